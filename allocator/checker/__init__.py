"""Judges a plan against its instance alone.

Nothing here is shared with the solvers but the formula for one access, so that a mistake in them
cannot hide by being made twice.
"""

from collections.abc import Iterable
from itertools import chain, islice

from allocator.base.errors import InvalidPlanError
from allocator.checker import figures, live_ranges, placement, shape
from allocator.checker.replay import Replay
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

__all__ = ["check"]

_MOST_PROBLEMS = 20


def check(instance: Instance, plan: Plan) -> None:
    """Raises `InvalidPlanError` unless the plan is safe and each figure that it states is true."""
    _refuse(shape.problems(plan))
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
    _refuse(figures.problems(instance, plan, sizes, cycles))


def _refuse(problems: Iterable[str]) -> None:
    """Each stage relies on the earlier ones, so the first with a problem is the last."""
    found = list(islice(problems, _MOST_PROBLEMS + 1))
    if len(found) > _MOST_PROBLEMS:
        found[-1] = "there are more problems than these"
    if found:
        raise InvalidPlanError(found)
