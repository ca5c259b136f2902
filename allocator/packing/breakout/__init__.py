"""Breakout local search, for packings that are nearly full or split up by pins."""
