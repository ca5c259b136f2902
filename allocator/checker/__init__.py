"""Checks a plan against its instance.

It works out precedence, liveness, hazards and times by itself. It shares `problem/` with the solvers, so
it would not notice a mistake in the data model or the cycle formulas.

A plan is safe if all of this holds, by the instance's rules and figures, whatever the plan's `space` says:

- Each buffer satisfies its tensor's `home`, `offset`, `pools` and alignment, and each pool its capacity.
- Nothing shares a byte with a constant or a state or, for live ranges, with a conflict or a tensor that is
  live at the same time.
- In list order, every byte that a command reads holds the right data, and at the end so does the home of
  every tensor that must be kept. A command's own buffers overlap only as its op allows.
- Two commands that touch the same byte, one of them writing, are ordered by engines and `waits`. So are
  `after` pairs, writers and their readers, and ops that name the same state.
- No event is set before it has been cleared.
- The sizes, live ranges and engines that it states are true.

The times and figures that it states are then checked too, a `bound` only for agreement with the objective and
the status. With shared pools, `cycles` must be within 5% of the replay, and `start` and `end` are not
compared with it. `traffic`, `seconds`, `found_by` and `bound_by` are not checked.
"""

from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING

from allocator.base.errors import InvalidPlanError, Verdict
from allocator.checker import figures, live_ranges, shape
from allocator.checker.placement import Placement
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

if TYPE_CHECKING:
    from allocator.checker.replay import Replay

__all__ = ["check", "check_safety"]

_MOST_PROBLEMS = 20


def check(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe and each figure that it states is true."""
    if instance.trips:
        _check_loop(instance, plan, with_figures=True)
        return
    placed, replay = _safe_run(instance, plan)
    cycles = _timed_run(instance, plan, replay) if replay else live_ranges.cycles(placed)
    _refuse(figures.cycle_problems(plan, cycles), "mistimed")
    _refuse(figures.objective_problems(instance, plan, placed.pool_sizes(), cycles), "misreported")


def check_safety(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe, whatever times, objective and bound it states."""
    if instance.trips:
        _check_loop(instance, plan, with_figures=False)
    else:
        _safe_run(instance, plan)


def _check_loop(instance: Instance, plan: Plan, *, with_figures: bool) -> None:
    """Checks a pipeline for every count of trips.

    Engines keep their order for any count, but a wait vanishes with either of its trips. So two runs count as
    ordered only by a chain within the trips from the one to the other, which is the same wherever it lies.

    1. The ordinary plans of 1 trip, of `d + 1` trips for each distance `d`, and of enough trips to use every
       place show each command's operands, each place's alignment, and each dependence within its own trips.
    2. Of two buffers with a byte in common, or two waits with an event in common, all users of the earlier
       must be ordered before the later is taken. Which trips meet repeats with the counts of places, and
       engine order extends an order to all later trips, so only a few distances need checking. A value that
       is read after the loop must not be overwritten by its own trip or an earlier one.
    3. The ends of rows are linear in the count, so two that are apart for the least and the greatest count
       are always so.
    """
    from allocator.checker import pipeline, reuse
    from allocator.problem import unrolling
    from allocator.problem.recurrence import Recurrence

    _refuse(shape.problems(plan))
    _refuse(pipeline.problems(instance, plan.pipeline))
    assert plan.pipeline
    assert instance.trips
    short_runs = [
        unrolling.unrolled(instance, plan, trips) for trips in pipeline.short_counts(instance, plan.pipeline)
    ]
    for short, its_plan in short_runs:
        _safe_run(short, its_plan)
    _refuse(reuse.problems(instance, plan.pipeline))
    sizes = plan.pipeline.sizes(instance.pool_named, instance.trips)
    _refuse(chain(pipeline.layout_problems(instance, plan.pipeline), figures.size_problems(plan, sizes)))
    if with_figures:
        check(*short_runs[0])  # Each command runs once there, for the cycles that it states.
        timing = Recurrence.of(plan.pipeline)
        cycles = timing.cycles(instance.trips)
        _refuse(figures.cycle_problems(plan, cycles, timing.interval), "mistimed")
        _refuse(figures.objective_problems(instance, plan, sizes, cycles), "misreported")


def _safe_run(instance: Instance, plan: Plan) -> "tuple[Placement, Replay | None]":
    """Refuses an unsafe plan, and returns its placement and, for a graph, the finished replay."""
    _refuse(shape.problems(plan))
    if plan.pipeline:
        _refuse(["it is the plan of a loop, but the instance has no 'trips'; unroll it first"])
    placed, replay = Placement(instance, plan.columns), None
    _refuse(placed.naming_problems())
    if instance.ops is None:
        _refuse(chain(placed.problems(), live_ranges.problems(placed, plan)))
    else:
        # Live ranges should not wait for these to load.
        from allocator.checker import events
        from allocator.checker.replay import Replay

        _refuse(placed.problems())
        replay = Replay(instance, plan)
        _refuse(replay.problems())
        if instance.events:
            _refuse(events.problems(instance.events, plan.commands or (), replay.order))
    # The caller provides as much memory as the plan says.
    _refuse(figures.size_problems(plan, placed.pool_sizes()))
    return placed, replay


def _timed_run(instance: Instance, plan: Plan, replay: "Replay") -> int:
    """Refuses wrong times of commands, and returns the cycles that count toward the objective."""
    _refuse(replay.timing_problems(), "mistimed")
    if not instance.chip.has_contention:
        return replay.cycles
    from allocator.checker import contention

    _refuse(contention.problems(instance, plan, replay), "mistimed")
    return contention.cycles(instance, plan, replay) if plan.cycles is None else int(plan.cycles)


def _refuse(problems: Iterable[str], verdict: Verdict = "unsafe") -> None:
    """Raises the first few problems, if there are any. Each stage relies on the earlier ones."""
    found = list(islice(problems, _MOST_PROBLEMS + 1))
    if len(found) > _MOST_PROBLEMS:
        found[-1] = "there are more problems than these"
    if found:
        raise InvalidPlanError(found, verdict)
