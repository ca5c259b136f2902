"""Interval graph recognition, to turn conflict lists back into live ranges."""
