"""General utilities that do not depend on anything about random numbers."""
