"""The data model: instances, hardware targets, plans, and the cycle formulas."""
