"""Plumbing that knows nothing of random numbers."""
