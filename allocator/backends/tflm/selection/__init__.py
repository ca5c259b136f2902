"""Chooses the runs of ops to rewrite into loops."""
