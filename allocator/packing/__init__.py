"""Offsets for one pool whose lifetimes are fixed. `pack` is the way in."""
