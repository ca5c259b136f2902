"""Instances and plans as JSON."""
