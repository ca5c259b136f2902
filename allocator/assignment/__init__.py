"""The choice of a pool for each live range."""
