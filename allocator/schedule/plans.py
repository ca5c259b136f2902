"""Makes the plan of a solution, of any form."""

from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

from allocator.base.errors import FalseProofError
from allocator.graph.ranges import Assignment
from allocator.problem.hardware import Chip
from allocator.problem.objective import Figures, Weights
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import figure

if TYPE_CHECKING:
    from allocator.schedule.model import Solution


def to_plan(chip: Chip, solution: "Solution", weights: Weights, bound: Fraction) -> Plan:
    """The plan of a solution, which is not yet checked."""
    figures = Figures(chip.peak(solution.sizes), solution.cycles)
    objective = figures.weighted(weights)
    FalseProofError.unless_below("objective", bound, objective)
    plan = Plan(
        status="optimal" if bound == objective else "feasible",
        weights=weights,
        objective=figure(objective),
        bound=figure(bound),
        peak=figure(figures.peak),
        cycles=figures.cycles,
        pools=dict(solution.sizes),
    )
    if isinstance(solution, Assignment):
        return replace(plan, buffers=solution.buffers())
    # Live ranges should not wait for these to load.
    from allocator.problem.recurrence import Recurrence
    from allocator.schedule.loops.solution import LoopSolution
    from allocator.schedule.lowering import buffers_and_commands

    if isinstance(solution, LoopSolution):
        return replace(
            plan, pipeline=solution.pipeline, interval=figure(Recurrence.of(solution.pipeline).interval)
        )
    buffers, commands = buffers_and_commands(solution)
    return replace(plan, buffers=buffers, commands=commands)
