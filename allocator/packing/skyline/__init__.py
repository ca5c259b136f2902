"""Skyline heuristics, which fill a pool from the bottom up."""
