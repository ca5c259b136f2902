"""Decisions, written out as a whole plan."""

from fractions import Fraction

from allocator.goal import Figures
from allocator.graph.decisions import Assignment, Decisions
from allocator.instance import Instance, Weights
from allocator.lower import ranges
from allocator.lower.commands import buffers_and_commands
from allocator.lower.figures import peak_of, sizes_and_cycles
from allocator.plan import Plan, figure


def to_plan(instance: Instance, decisions: Decisions, weights: Weights, bound: Fraction) -> Plan:
    """The plan is not yet checked."""
    sizes, cycles = sizes_and_cycles(instance, decisions)
    peak = peak_of(instance, sizes)
    objective = Figures(peak, cycles).weighted(weights)
    if isinstance(decisions, Assignment):
        buffers, commands = ranges.buffers(instance, decisions), None
    else:
        buffers, commands = buffers_and_commands(instance, decisions)
    return Plan(
        status="optimal" if bound >= objective else "feasible",
        weights=weights,
        objective=figure(objective),
        bound=figure(min(bound, objective)),
        peak=figure(peak),
        cycles=cycles,
        pools={pool.name: sizes.get(pool.name, 0) for pool in instance.pools},
        buffers=buffers,
        commands=commands,
    )
