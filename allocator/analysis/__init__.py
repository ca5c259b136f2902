"""Calls that solve several times: explanations, Pareto fronts and comparisons."""
