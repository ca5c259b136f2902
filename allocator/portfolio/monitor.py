"""Follows a search: logs it, calls the caller's callbacks, and stops it at a gap or when it stalls."""

import logging
from dataclasses import replace
from fractions import Fraction

from allocator import checker
from allocator.base.budget import Deadline
from allocator.base.text import number
from allocator.portfolio.options import SolveOptions
from allocator.problem.plan import Plan, figure
from allocator.schedule.incumbent import Best, Incumbent
from allocator.schedule.lowering import to_plan

_LOG = logging.getLogger("allocator")
_PROGRESS = Fraction(99, 100)
"""A higher bound counts as progress only once the gap has shrunk to this share."""


def checked_plan(incumbent: Incumbent, best: Best) -> Plan:
    plan = to_plan(incumbent.instance, best.solution, incumbent.objective.weights, incumbent.bound)
    checker.check(incumbent.instance, plan)
    return replace(plan, found_by=best.method, bound_by=incumbent.bound_method)


class Monitor:
    """The incumbent calls it after each change, one thread at a time."""

    def __init__(self, options: SolveOptions, deadline: Deadline) -> None:
        self._options, self._deadline, self._started = options, deadline, deadline.now()
        self._best: Best | None = None
        self._bound = self._gap = Fraction(-1)
        self._stopped = False

    def __call__(self, incumbent: Incumbent) -> None:
        best, bound, options = incumbent.best, incumbent.bound, self._options
        earlier = self._best
        better = (best and (best.objective, best.tie)) != (earlier and (earlier.objective, earlier.tie))
        if (best and best.objective, bound) != (earlier and earlier.objective, self._bound):
            method = best.method if best and better else incumbent.bound_method or "no method yet"
            seconds, objective = (
                self._deadline.now() - self._started,
                figure(best.objective) if best else None,
            )
            _LOG.info(
                "%7.2f s  objective %s  bound %s  (%s)", seconds, number(objective), number(bound), method
            )
            if options.on_progress:
                options.on_progress(objective, figure(bound))
        self._best, self._bound = best, bound
        if best is None:
            return
        if options.on_improvement and better and not self._stopped:
            self._stopped = bool(options.on_improvement(checked_plan(incumbent, best)))
        if self._stopped or (options.gap and best.objective - bound <= options.gap * best.objective):
            self._deadline.stop()
        elif options.patience is not None and (better or best.objective - bound < _PROGRESS * self._gap):
            self._gap = best.objective - bound
            self._deadline.stop_in(float(options.patience))
