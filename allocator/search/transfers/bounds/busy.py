"""A lower bound on cycles: the time for which every plan keeps some shared pool busy."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from math import ceil

from allocator.graph.model import LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.hardware import Pool


def busy_bound(graph: LifetimeGraph) -> int:
    instance, total = graph.instance, defaultdict[str, Fraction](Fraction)

    def in_place(use: Use, pool: Pool) -> Fraction:
        if use.op.views or use.operand.window:
            return Fraction(0)
        if use.op.has_windows:  # Stripes move at least as many bytes, but may waste less of their bursts.
            size, exact = instance.tensor_named[use.operand.tensor].size, replace(pool, burst=1)
            return cost.busy_cycles(instance, exact, use.way, size, passes=use.operand.passes)
        parts = range(use.op.parts)
        each = (cost.operand_busy_cycles(instance, use.op, use.operand, use.way, at, pool) for at in parts)
        return sum(each, Fraction(0))

    for name, uses in graph.uses.items() if instance.has_contention else ():
        candidates, size = graph.candidates[name], instance.tensor_named[name].size
        for pool in (p for p in map(instance.pool_named.__getitem__, candidates.fills) if p.shared):
            forced = [use for use in uses if use.pools == [pool.name]]
            total[pool.name] += sum(in_place(use, pool) for use in forced)
            if any(use.operand.window for use in uses):  # Rows that no window needs are never copied.
                continue
            if pool.name not in candidates.origins and forced:
                total[pool.name] += cost.busy_cycles(instance, pool, "write", size)
            elif candidates.origins == [pool.name] and (others := [use for use in uses if use not in forced]):
                # They all read it here, or it is copied out at least once.
                choices = [cost.busy_cycles(instance, pool, "read", size)]
                if all(pool.name in use.pools for use in others):
                    choices.append(sum((in_place(use, pool) for use in others), Fraction(0)))
                total[pool.name] += min(choices)
    return ceil(max(total.values(), default=0))
