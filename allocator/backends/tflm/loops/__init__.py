"""Rewrites runs of ops into WHILE loops that make a few rows in each pass."""
