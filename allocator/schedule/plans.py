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


def scored(chip: Chip, plan: Plan, weights: Weights, bound: Fraction) -> Plan:
    """The plan with the peak, objective and status that follow from its pools' sizes and its cycles."""
    figures = Figures(chip.peak(plan.pools), plan.cycles or 0)
    objective = figures.weighted(weights)
    FalseProofError.unless_below("objective", bound, objective)
    return replace(
        plan,
        status="optimal" if bound == objective else "feasible",
        weights=weights,
        objective=figure(objective),
        bound=figure(bound),
        peak=figure(figures.peak),
    )


def to_plan(chip: Chip, solution: "Solution", weights: Weights, bound: Fraction) -> Plan:
    """The plan of a solution, which is not yet checked."""
    plan = Plan(status="feasible", cycles=solution.cycles, pools=dict(solution.sizes))
    plan = scored(chip, plan, weights, bound)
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
