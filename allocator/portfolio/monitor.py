"""Follows a search: logs it, calls the caller's callbacks, and stops it at a gap or when it stalls."""

import logging
from dataclasses import replace
from fractions import Fraction

from allocator import checker
from allocator.base.budget import Deadline
from allocator.base.text import number
from allocator.base.timings import Seconds
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import figure
from allocator.program.traffic import traffic
from allocator.schedule.incumbent import Best, Incumbent
from allocator.schedule.plans import to_plan

_LOG = logging.getLogger("allocator")
_PROGRESS = Fraction(99, 100)
"""The share to which the gap must shrink before a higher bound counts as progress."""


def space_of(instance: Instance, options: SolveOptions) -> str:
    """The name of the plans that a proof covers."""
    return f"{instance.space}-restricted" if options.removals else instance.space


def checked_plan(instance: Instance, options: SolveOptions, incumbent: Incumbent, best: Best) -> Plan:
    """The plan of a solution, once the checker has passed it."""
    plan = to_plan(instance.chip, best.solution, incumbent.objective.weights, incumbent.bound)
    plan = replace(plan, space=space_of(instance, options))
    if plan.pipeline:
        plan = replace(plan, pipeline=replace(plan.pipeline, steady_bound=figure(incumbent.steady_bound)))
    checker.check(instance, plan)
    if options.removals:
        for buffer in plan.buffers:
            if options.removals.forbid(buffer, instance.tensor_named[buffer.tensor].size):
                raise AssertionError(f"buffer {buffer.name!r} was removed from the graph")
    copies = traffic(instance, plan) if plan.commands and instance.paths else None
    return replace(plan, traffic=copies or None, found_by=best.method, bound_by=incumbent.bound_method)


def _finishing(buffers: int, steps: int) -> float:
    """The seconds that it takes to lower, check and explain a plan."""
    return Seconds.FINISH_TENSOR * buffers + Seconds.FINISH_STEP * steps


class Monitor:
    """Follows one search. The incumbent calls it after each change, one thread at a time."""

    def __init__(self, instance: Instance, options: SolveOptions, deadline: Deadline) -> None:
        self._instance, self._options, self._deadline = instance, options, deadline
        self._started = deadline.now()
        self._best: Best | None = None
        self._bound = self._gap = Fraction(-1)
        self._stopped = False
        steps = sum(op.parts for op in instance.ops or ())
        deadline.keep_back(
            _finishing(len(instance.tensors), steps) + options.explaining_share * options.time_limit
        )

    def __call__(self, incumbent: Incumbent) -> None:
        best, bound, options = incumbent.best, incumbent.bound, self._options
        earlier = self._best
        better = (best and (best.objective, best.tie)) != (earlier and (earlier.objective, earlier.tie))
        if (best and best.objective, bound) != (earlier and earlier.objective, self._bound):
            method = best.method if best and better else incumbent.bound_method or "no method yet"
            seconds = self._deadline.now() - self._started
            objective = figure(best.objective) if best else None
            if _LOG.isEnabledFor(logging.INFO):
                _LOG.info(
                    "%7.2f s  objective %s  bound %s  (%s)", seconds, number(objective), number(bound), method
                )
            if options.on_progress:
                options.on_progress(objective, figure(bound))
        self._best, self._bound = best, bound
        if best is None:
            return
        if better:
            self._deadline.keep_back(_finishing(*best.solution.extent))
        if options.on_improvement and better and not self._stopped:
            self._stopped = bool(
                options.on_improvement(checked_plan(self._instance, options, incumbent, best))
            )
        if self._stopped or (options.gap and best.objective - bound <= options.gap * best.objective):
            self._deadline.stop()
        elif options.patience is not None and (better or best.objective - bound < _PROGRESS * self._gap):
            self._gap = best.objective - bound
            self._deadline.stop_in(float(options.patience))
