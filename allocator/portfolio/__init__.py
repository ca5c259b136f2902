"""One call of the solver: its budget, its methods, and the checked plan that comes of them.

`auto` makes the quickest valid plan, computes cheap lower bounds, and searches until the objective equals the
bound or time is up. OR-Tools is loaded only if that does not happen early. The baselines run too while time
allows, so that `auto` is no worse than any of them. On tens of thousands of buffers, the hill climb gets only
the time that is left.
"""

from dataclasses import replace
from functools import partial

from allocator.base.budget import Budget
from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.graph.ranges import LiveRanges
from allocator.portfolio import range_methods
from allocator.portfolio.monitor import Monitor, checked_plan, space_of
from allocator.portfolio.options import SolveOptions
from allocator.portfolio.range_searches import LOAD, RangesState
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.plan import Plan
from allocator.problem.plan_fields import figure
from allocator.schedule.incumbent import Incumbent
from allocator.search import baselines

INTERRUPTED = "it was interrupted before it found a plan"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a search, whose result so far is `plan`."""

    @property
    def plan(self) -> Plan:
        plan: Plan = self.args[0]
        return plan


def baselines_for(instance: Instance) -> list[str]:
    """The names of the baselines that apply to an instance, by priority."""
    copies = instance.ops is not None and bool(instance.paths)
    return baselines.suited_to(
        copies=copies, is_loop=bool(instance.trips), repeats=instance.has_recomputation
    )


def solve(instance: Instance, options: SolveOptions, *, interruptible: bool = False) -> Plan:
    """The best plan found, checked. If it is `interruptible`, Ctrl-C only ends the search."""
    if options.is_baseline and (options.solver in baselines.FOR_LOOPS) != bool(instance.trips):
        own = listed(baselines_for(instance), "or")
        raise InputError(f"the {options.solver} baseline is not for this kind of instance; try {own}")
    deadline = options.deadline()
    objective = Objective.of(instance.objective, options.objective)
    incumbent = Incumbent(instance.chip, objective, deadline, Monitor(instance, options, deadline))
    budget = Budget(deadline, options.threads, options.seed % 2**24, options.without)
    try:
        if instance.ops is None:
            _solve_ranges(instance, options, incumbent, budget)
        elif instance.trips:
            _solve_loop(instance, options, incumbent, budget)
        else:
            _solve_graph(instance, options, incumbent, budget)
    except KeyboardInterrupt:
        plan = _result(instance, options, incumbent, INTERRUPTED)
        if interruptible:
            return plan
        raise Interrupted(plan) from None
    return _result(instance, options, incumbent, "no plan was found in time")


def _solve_ranges(instance: Instance, options: SolveOptions, incumbent: Incumbent, budget: Budget) -> None:
    ranges = LiveRanges(instance.chip, instance.columns, options.removals.tensors_and_pools)
    if not ranges.allowed.any(axis=1).all():
        incumbent.prove_infeasible(LOAD)
        return
    state = RangesState(ranges, incumbent, options.warm_start)
    # The other solvers start from the hint themselves.
    if options.is_baseline and options.warm_start and state.hint and not options.removals:
        from allocator.portfolio.warm_start import offer_assignment

        offer_assignment(instance, options.warm_start, state.hint, incumbent)
    range_methods.solve(options.solver, state, budget)


def _solve_graph(instance: Instance, options: SolveOptions, incumbent: Incumbent, budget: Budget) -> None:
    # Live ranges need none of this, and a small solve should not wait for it to load.
    from allocator.graph.building import graph_tables
    from allocator.portfolio import graph_methods
    from allocator.portfolio.graph_state import GraphState
    from allocator.portfolio.warm_start import started_from
    from allocator.search.views import early_copy_cycles

    tables = graph_tables(instance, options.removals)
    incumbent.leeway = early_copy_cycles(tables)
    starts = [started_from(instance, tables, options, incumbent)] if options.warm_start else []
    state = GraphState(tables, incumbent, partial(graph_methods.solve, options.solver), starts)
    state.solve(state, budget)


def _solve_loop(instance: Instance, options: SolveOptions, incumbent: Incumbent, budget: Budget) -> None:
    from allocator.graph.building import graph_tables
    from allocator.portfolio import loop_methods
    from allocator.portfolio.warm_start import offer_pipeline

    if options.warm_start and not options.removals:
        offer_pipeline(instance, options.warm_start, incumbent)
    loop_methods.solve(options.solver, graph_tables(instance, options.removals), incumbent, budget)


def _result(instance: Instance, options: SolveOptions, incumbent: Incumbent, reason: str) -> Plan:
    if incumbent.best is not None:
        return checked_plan(instance, options, incumbent, incumbent.best)
    plan = Plan(
        status="unknown",
        space=space_of(instance, options),
        weights=incumbent.objective.weights,
        reason=reason,
        bound_by=incumbent.bound_method,
    )
    if incumbent.infeasible:
        return replace(plan, status="infeasible", reason="no plan exists")
    return replace(plan, bound=figure(incumbent.bound))
