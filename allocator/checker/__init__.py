"""Checks a plan against its instance.

It works out precedence, liveness, hazards and times by itself. It shares `problem/` with the solvers, so
it would not notice a mistake in the data model or the cycle formulas.
"""

from collections.abc import Iterable
from itertools import chain, islice

from allocator.base.errors import InvalidPlanError, Verdict
from allocator.checker import contention, events, figures, live_ranges, placement, shape
from allocator.checker.replay import Replay
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

__all__ = ["check", "check_safety"]

_MOST_PROBLEMS = 20


def check(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe and each figure that it states is true."""
    sizes, replay = _safe_run(instance, plan)
    cycles = _timed_run(instance, plan, replay) if replay else live_ranges.cycles(instance, plan.buffers)
    _refuse(figures.cycle_problems(plan, cycles), "mistimed")
    _refuse(figures.objective_problems(instance, plan, sizes, cycles), "misreported")


def check_safety(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe, whatever times, objective and bound it states."""
    _safe_run(instance, plan)


def _safe_run(instance: Instance, plan: Plan) -> tuple[dict[str, int], Replay | None]:
    """Refuses an unsafe plan, and returns the pools' sizes and, for a graph, the finished replay."""
    _refuse(shape.problems(plan))
    _refuse(placement.naming_problems(instance, plan))
    sizes, replay = placement.pool_sizes(instance, plan.buffers), None
    problems = placement.problems(instance, plan.buffers, sizes)
    if instance.ops is None:
        _refuse(chain(problems, live_ranges.problems(instance, plan)))
    else:
        _refuse(problems)
        replay = Replay(instance, plan)
        _refuse(replay.problems())
        if instance.events:
            _refuse(events.problems(instance.events, plan.commands or (), replay.order))
    _refuse(figures.size_problems(plan, sizes))  # The caller provides as much memory as the plan says.
    return sizes, replay


def _timed_run(instance: Instance, plan: Plan, replay: Replay) -> int:
    """Refuses wrong times of commands, and returns the cycles that count toward the objective."""
    _refuse(replay.timing_problems(), "mistimed")
    if not instance.chip.has_contention:
        return replay.cycles
    _refuse(contention.problems(instance, plan, replay), "mistimed")
    return contention.cycles(instance, plan, replay) if plan.cycles is None else int(plan.cycles)


def _refuse(problems: Iterable[str], verdict: Verdict = "unsafe") -> None:
    """Raises the first few problems, if there are any. Each stage relies on the earlier ones."""
    found = list(islice(problems, _MOST_PROBLEMS + 1))
    if len(found) > _MOST_PROBLEMS:
        found[-1] = "there are more problems than these"
    if found:
        raise InvalidPlanError(found, verdict)
