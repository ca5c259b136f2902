"""What a page draws beside our plan: the best greedy plan, or the runtime's own layout."""

import time
from dataclasses import replace
from fractions import Fraction

from allocator import portfolio
from allocator.analysis.explain.peak import what_sets_peak
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures, Objective, ObjectiveName
from allocator.problem.plan import Plan, TflmArena
from allocator.report.context import BaselinePlan
from allocator.search import baselines

_SHARE = 0.1
_MOST_TENSORS_PER_SECOND = 10_000
"""The most tensors for each second of the limit. Past that, even one baseline takes too long."""
_MOST_TENSORS_FOR_ALL = 2000
_SEARCHING = {name for name, baseline in baselines.METHODS.items() if not baseline.one_pass}


def best_baseline(
    instance: Instance,
    time_limit: float = 10,
    objective: ObjectiveName = "weighted",
    *,
    reproducible: bool = False,
) -> tuple[str, Plan] | None:
    """The best of the baselines that need no search, of as many as a small share of the time allows."""
    if len(instance.tensors) > time_limit * _MOST_TENSORS_PER_SECOND:
        return None
    names = [name for name in portfolio.baselines_for(instance) if name not in _SEARCHING]
    if reproducible and len(instance.tensors) > _MOST_TENSORS_FOR_ALL:
        del names[1:]
    share, started, found = time_limit * _SHARE, time.monotonic(), []
    # On a large instance, the share would not even cover the check that is kept back for.
    limit = max(share, len(instance.tensors) / _MOST_TENSORS_PER_SECOND / 2)
    for name in names:
        settings = SolveOptions(time_limit=limit, objective=objective, solver=name, reproducible=reproducible)
        if (plan := portfolio.solve(instance, settings)).found:
            found.append((name, plan))
        if not reproducible and time.monotonic() - started > share / 2:
            break
    return min(found, key=lambda named: named[1].objective or 0, default=None)


def runtime_baseline(model: bytes, ours: Instance, figures: TflmArena) -> BaselinePlan:
    """A model as it came, laid out by TFLite Micro's own planner. `figures` are those of a plan of `ours`."""
    from allocator.backends.tflm.record import record_of
    from allocator.backends.tflm.stock import stock_layout
    from allocator.frontends.tflite.loading import load_model

    instance, plan = stock_layout(load_model(model), record_of(ours).options)
    own = replace(figures, arena=figures.stock_arena, head=figures.stock_head, changed=False, arenas={})
    return BaselinePlan(
        "TFLite Micro's own planner", replace(instance, meta=ours.meta), replace(plan, tflm=own)
    )


def better_of(instance: Instance, plan: Plan, baseline: Plan, objective: ObjectiveName) -> Plan:
    """The search's plan, unless it had so little time that the baseline beats it."""

    def rank(each: Plan) -> tuple[Fraction, Fraction]:
        figures = Figures(instance.chip.peak(each.pools), each.cycles or 0)
        return Objective.of(instance.objective, objective).rank(figures)

    if plan.found and rank(plan) <= rank(baseline):
        return plan
    # Only the search's bound is kept, since the baseline's may hold for just one of Vela's lowerings.
    return replace(
        baseline,
        status="optimal" if plan.bound == baseline.objective else "feasible",
        bound=plan.bound or 0,
        bound_by=plan.bound_by,
        explanation=what_sets_peak(instance, baseline),
        seconds=plan.seconds,
    )
