"""Checks a plan against its instance.

It works out precedence, liveness, hazards and times by itself. It shares `problem/` with the solvers, so
it would not notice a mistake in the data model or the cycle formulas.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice

from allocator.base.errors import InvalidPlanError
from allocator.checker import contention, figures, live_ranges, placement, shape
from allocator.checker.earlier_figures import with_earlier_figures
from allocator.checker.replay import Replay
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

__all__ = ["check"]

_MOST_PROBLEMS = 20


def check(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe and each figure that it states is true."""
    _refuse(shape.problems(plan))
    try:
        _check(instance, plan)
    except InvalidPlanError:
        if plan.space != "v1" or not (earlier := with_earlier_figures(instance)):
            raise
        with suppress(InvalidPlanError):
            return _check(earlier, plan)
        raise


def _check(instance: Instance, plan: Plan) -> None:
    _refuse(placement.naming_problems(instance, plan))
    sizes = placement.pool_sizes(instance, plan.buffers)
    problems = placement.problems(instance, plan.buffers, sizes)
    if instance.ops is None:
        _refuse(chain(problems, live_ranges.problems(instance, plan)))
        cycles = live_ranges.cycles(instance, plan.buffers)
    else:
        _refuse(problems)
        replay = Replay(instance, plan)
        _refuse(replay.problems())
        cycles = replay.cycles
        if replay.has_contention:
            _refuse(contention.problems(instance, plan, replay))
            cycles = contention.cycles(instance, plan, replay) if plan.cycles is None else int(plan.cycles)
    _refuse(figures.problems(instance, plan, sizes, cycles))


def _refuse(problems: Iterable[str]) -> None:
    """Each stage relies on the earlier ones, so the first with a problem is the last."""
    found = list(islice(problems, _MOST_PROBLEMS + 1))
    if len(found) > _MOST_PROBLEMS:
        found[-1] = "there are more problems than these"
    if found:
        raise InvalidPlanError(found)
