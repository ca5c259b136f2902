"""Reads and writes instances and plans, one file format to a module."""
