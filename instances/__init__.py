"""Example instances, and generators of larger ones."""
