"""One call of the solver: its budget, its searches, and the checked plan that comes of them."""

from dataclasses import replace

from allocator.base.budget import Budget, Clock, Deadline, WorkClock
from allocator.base.timings import Seconds
from allocator.graph.lifetimes import lifetime_graph
from allocator.portfolio import graphs, ranges, variants
from allocator.portfolio.monitor import Monitor, checked_plan
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.plan import Plan, figure
from allocator.schedule.incumbent import Incumbent

INTERRUPTED = "it was interrupted before it found a plan"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a search, whose result so far is `plan`."""

    @property
    def plan(self) -> Plan:
        plan: Plan = self.args[0]
        return plan


def solve(instance: Instance, options: SolveOptions, *, interruptible: bool = False) -> Plan:
    """The best plan found, checked. If it is `interruptible`, Ctrl-C only ends the search."""
    finishing = Seconds.FINISH_TENSOR * len(instance.tensors)
    finishing += Seconds.FINISH_PART * sum(op.parts for op in instance.ops or ())
    deadline = Deadline(options.time_limit - finishing, WorkClock() if options.reproducible else Clock())
    incumbent = Incumbent(
        instance, Objective.of(instance, options.objective), deadline, Monitor(options, deadline)
    )
    search = ranges.search if instance.ops is None else graphs.search
    search = variants.search if instance.has_views or instance.has_windows else search
    try:
        budget = Budget(deadline, options.threads, options.seed % 2**24)
        search(lifetime_graph(instance), incumbent, budget, options.solver, options.warm_start)
    except KeyboardInterrupt:
        if interruptible:
            return _result(incumbent, INTERRUPTED)
        raise Interrupted(_result(incumbent, INTERRUPTED)) from None
    return _result(incumbent, "no plan was found in time")


def _result(incumbent: Incumbent, reason: str) -> Plan:
    if incumbent.best is not None:
        return checked_plan(incumbent, incumbent.best)
    plan = Plan(
        status="unknown",
        space=incumbent.instance.space,
        weights=incumbent.objective.weights,
        reason=reason,
        bound_by=incumbent.bound_method,
    )
    if incumbent.infeasible:
        return replace(plan, status="infeasible", reason="no plan exists")
    return replace(plan, bound=figure(incumbent.bound))
