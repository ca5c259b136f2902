"""The choice of a pool for each live range. `solve` is the entry point."""
