"""Heuristics and compiled searches."""
