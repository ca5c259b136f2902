"""The choice of a pool for each live range. `solve` is the entry point.

The tensors that are live at one time, or all in conflict, form a clique, and each pool must hold its part of
every clique.
"""
