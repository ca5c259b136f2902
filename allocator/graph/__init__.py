"""The lifetime graph, and the decisions that solvers make on it."""
