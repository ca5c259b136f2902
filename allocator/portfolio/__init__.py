"""One call of the solver: its budget, its searches, and the checked plan that comes of them."""

from dataclasses import replace

from allocator import checker
from allocator.base.budget import Budget, Clock, Deadline, WorkClock
from allocator.graph.lifetimes import lifetime_graph
from allocator.portfolio import graphs, ranges
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.plan import Figure, Plan, figure
from allocator.schedule.incumbent import Best, Incumbent
from allocator.schedule.lowering import to_plan

_FINISH_SECONDS_PER_TENSOR = 1.4e-5
_FINISH_SECONDS_PER_PART = 2e-4
"""What it takes to write out, check and explain a plan."""

INTERRUPTED = "it was interrupted before it found a plan"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a search, whose result so far is `plan`."""

    @property
    def plan(self) -> Plan:
        plan: Plan = self.args[0]
        return plan


def solve(instance: Instance, settings: SolveOptions, *, interruptible: bool = False) -> Plan:
    """The best plan found, checked. If it is `interruptible`, Ctrl-C only ends the search."""
    finishing = _FINISH_SECONDS_PER_TENSOR * len(instance.tensors)
    finishing += _FINISH_SECONDS_PER_PART * sum(op.parts for op in instance.ops or ())
    deadline = Deadline(settings.time_limit - finishing, WorkClock() if settings.reproducible else Clock())
    budget = Budget(deadline, settings.threads, settings.seed % 2**24)
    incumbent = Incumbent(
        instance, Objective.of(instance, settings.objective), deadline, _Reporter(settings, deadline)
    )
    search = ranges.search if instance.ops is None else graphs.search
    try:
        search(lifetime_graph(instance), incumbent, budget, settings.solver, settings.warm_start)
    except KeyboardInterrupt:
        deadline.stop()
        if interruptible:
            return _result(incumbent, INTERRUPTED)
        raise Interrupted(_result(incumbent, INTERRUPTED)) from None
    deadline.stop()
    return _result(incumbent, "no plan was found in time")


def _result(incumbent: Incumbent, reason: str) -> Plan:
    if incumbent.best is not None:
        return _checked_plan(incumbent, incumbent.best)
    plan = Plan(status="unknown", weights=incumbent.goal.weights, reason=reason)
    if incumbent.infeasible:
        return replace(plan, status="infeasible", reason="no plan exists")
    return replace(plan, bound=figure(incumbent.bound))


def _checked_plan(incumbent: Incumbent, best: Best) -> Plan:
    plan = to_plan(incumbent.instance, best.decisions, incumbent.goal.weights, incumbent.bound)
    checker.check(incumbent.instance, plan)
    return plan


class _Reporter:
    """Tells the caller's callbacks what has changed. The incumbent calls it one thread at a time."""

    def __init__(self, settings: SolveOptions, deadline: Deadline) -> None:
        self._settings, self._deadline = settings, deadline
        self._best: Best | None = None
        self._progress: tuple[Figure | None, Figure] | None = None
        self._stopped = False

    def __call__(self, incumbent: Incumbent) -> None:
        best, settings = incumbent.best, self._settings
        if settings.on_progress:
            progress = (figure(best.objective) if best else None, figure(incumbent.bound))
            if progress != self._progress:
                self._progress = progress
                settings.on_progress(*progress)
        if settings.on_improvement and best is not None and best is not self._best and not self._stopped:
            self._best = best
            self._stopped = bool(settings.on_improvement(_checked_plan(incumbent, best)))
            if self._stopped:
                self._deadline.stop()
