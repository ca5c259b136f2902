"""Cascades: runs of ops that make a few rows at a time, through rings. Also known as layer fusion."""
