"""The model of a graph: a file for each family of constraints, and the searches that run it."""
