"""The CUDA headers, shipped as package data."""
