"""Solves the small instances that lie inside a model's own: subgraphs, loops and trials of loops."""

from allocator import portfolio
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

SECONDS = 0.15


def quick_plan(instance: Instance, seconds: float = SECONDS) -> Plan:
    """The same on every run, because a model is written by working these out again."""
    return portfolio.solve(instance, SolveOptions(time_limit=seconds, objective="peak", reproducible=True))
