"""Decisions, written out as a whole plan."""

from fractions import Fraction

from allocator.base.errors import FalseProofError
from allocator.graph.ranges import Assignment
from allocator.problem.instance import Instance, Weights
from allocator.problem.objective import Figures
from allocator.problem.plan import Plan, figure
from allocator.schedule import ranges
from allocator.schedule.commands import buffers_and_commands
from allocator.schedule.figures import peak_of, placement_sizes
from allocator.schedule.model import Decisions


def to_plan(instance: Instance, decisions: Decisions, weights: Weights, bound: Fraction) -> Plan:
    """The plan is not yet checked."""
    if isinstance(decisions, Assignment):
        sizes, cycles = decisions.sizes, decisions.cycles
        buffers, commands = ranges.buffers(instance, decisions), None
    else:
        buffers, commands = buffers_and_commands(instance, decisions)
        sizes, cycles = placement_sizes(instance, decisions), max((c.end or 0 for c in commands), default=0)
    peak = peak_of(instance, sizes)
    objective = Figures(peak, cycles).weighted(weights)
    FalseProofError.unless_below("objective", bound, objective)
    return Plan(
        status="optimal" if bound == objective else "feasible",
        weights=weights,
        objective=figure(objective),
        bound=figure(bound),
        peak=figure(peak),
        cycles=cycles,
        pools={pool.name: sizes.get(pool.name, 0) for pool in instance.pools},
        buffers=buffers,
        commands=commands,
    )
