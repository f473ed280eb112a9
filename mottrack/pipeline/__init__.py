"""Runs: building components, the grid and its stages, the cache and run records."""
