"""A lower bound on cycles: the time for which every plan keeps some shared pool busy."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from math import ceil

from allocator.graph.records import Use, Value
from allocator.graph.tables import Tables
from allocator.problem import cost


def busy_bound(tables: Tables) -> int:
    """The least time for which the busiest shared pool is busy."""
    totals = defaultdict[int, Fraction](Fraction)
    for value in tables.values:
        for pool in value.candidates.fills:
            if tables.pools[pool].shared:
                totals[pool] += _least_busy(tables, value, pool)
    return ceil(max(totals.values(), default=0))


def _least_busy(tables: Tables, value: Value, pool: int) -> Fraction:
    """The least time for which a value keeps a pool busy: its accesses, and one copy if need be."""
    forced = [use for use in value.uses if use.pools == (pool,)]
    others = [use for use in value.uses if use.pools != (pool,)]
    busy = sum((_in_place(tables, use, pool) for use in forced), Fraction())
    if any(use.spec.window for use in value.uses):  # Rows that no window needs are never copied.
        return busy
    if forced and pool not in value.candidates.origins:
        return busy + cost.busy_cycles(tables.chip, tables.pools[pool], "write", value.size)
    if others and value.candidates.origins == (pool,):
        choices = [cost.busy_cycles(tables.chip, tables.pools[pool], "read", value.size)]
        if all(pool in use.pools for use in others):
            choices.append(sum((_in_place(tables, use, pool) for use in others), Fraction()))
        return busy + min(choices)
    return busy


def _in_place(tables: Tables, use: Use, pool: int) -> Fraction:
    """The least time for which a task's own accesses to an operand keep its pool busy."""
    if use.task.views or use.spec.window:
        return Fraction()
    if use.task.has_windows:  # Stripes move at least as many bytes, but may waste less of their bursts.
        exact = replace(tables.pools[pool], burst=1)
        return cost.busy_cycles(tables.chip, exact, use.way, use.value.size, passes=use.spec.passes)
    return sum(use.busy[pool], Fraction())
