"""Makes the plan of a solution, of either form."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from allocator.base.errors import FalseProofError
from allocator.graph.ranges import Assignment
from allocator.problem.hardware import Chip
from allocator.problem.objective import Figures, Weights
from allocator.problem.plan import Buffer, Plan, figure

if TYPE_CHECKING:
    from allocator.schedule.model import Solution


def to_plan(chip: Chip, solution: "Solution", weights: Weights, bound: Fraction) -> Plan:
    """The plan of a solution, which is not yet checked."""
    buffers: Sequence[Buffer]
    if isinstance(solution, Assignment):
        buffers, commands = solution.buffers(), None
    else:
        from allocator.schedule.lowering import buffers_and_commands  # Live ranges should not wait for it.

        buffers, commands = buffers_and_commands(solution)
    figures = Figures(chip.peak(solution.sizes), solution.cycles)
    objective = figures.weighted(weights)
    FalseProofError.unless_below("objective", bound, objective)
    return Plan(
        status="optimal" if bound == objective else "feasible",
        weights=weights,
        objective=figure(objective),
        bound=figure(bound),
        peak=figure(figures.peak),
        cycles=figures.cycles,
        pools=dict(solution.sizes),
        buffers=buffers,
        commands=commands,
    )
