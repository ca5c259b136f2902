"""Starts a search from an earlier plan."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from allocator import checker
from allocator.base.errors import InvalidPlanError
from allocator.graph.ranges import Assignment
from allocator.graph.tables import Tables
from allocator.packing.solve import quick_pack
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.recurrence import Recurrence
from allocator.schedule.addresses import lay_out
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.lifting import schedule_of
from allocator.schedule.loops.solution import LoopSolution
from allocator.schedule.model import Schedule
from allocator.schedule.plans import to_plan


def started_from(instance: Instance, tables: Tables, options: SolveOptions, incumbent: Incumbent) -> Schedule:
    """The warm start's schedule, which is offered if it is safe. Otherwise it only guides the search."""
    assert options.warm_start
    schedule = schedule_of(tables, options.warm_start)
    if not options.removals:
        with suppress(InvalidPlanError):
            # Its events are numbered anew, so it need not have any.
            checker.check_safety(
                replace(instance, events=None) if instance.events else instance, options.warm_start
            )
            timed = schedule.with_true_times()
            placed = lay_out(timed, lambda _, packing: quick_pack(packing).offsets) or timed
            # A safe plan may share bytes more finely than our waits allow for.
            checker.check(instance, to_plan(tables.chip, placed, incumbent.objective.weights, Fraction(0)))
            incumbent.offer(placed, "the warm start", in_space=False)
    return schedule


def offer_assignment(instance: Instance, plan: Plan, hint: Assignment, incumbent: Incumbent) -> None:
    """Offers an earlier plan of live ranges if it is safe. `hint` has its places."""
    with suppress(InvalidPlanError):
        checker.check_safety(instance, plan)
        if (hint.offsets >= 0).all():
            incumbent.offer(
                hint.ranges.assignment(hint.pools, hint.offsets), "the warm start", in_space=False
            )


def offer_pipeline(loop: Instance, plan: Plan, incumbent: Incumbent) -> None:
    """Offers an earlier plan of a loop if it still holds, which it does for any count of trips."""
    with suppress(InvalidPlanError):
        checker.check(loop, Plan(status="feasible", pipeline=plan.pipeline))
        assert plan.pipeline
        assert loop.trips
        sizes, timing = plan.pipeline.sizes(loop.pool_named, loop.trips), Recurrence.of(plan.pipeline)
        incumbent.offer(
            LoopSolution(plan.pipeline, sizes, timing.cycles(loop.trips)), "the warm start", in_space=False
        )
