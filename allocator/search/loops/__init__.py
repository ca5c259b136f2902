"""Searches and bounds for loops: routes, software pipelining by decomposition, and local search."""
