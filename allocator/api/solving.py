"""The steps around a search: rewriting a model before it, and explaining a failure after it."""

import time
from dataclasses import replace
from fractions import Fraction

from allocator import portfolio
from allocator.backends import rewrites
from allocator.base.budget import Deadline
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures, Objective
from allocator.problem.plan import Plan

_RIVAL_SHARE = 0.15
"""The share of the time limit for a model's other graph, if it has one."""


def solved(instance: Instance, settings: SolveOptions) -> tuple[Instance, Plan]:
    """The best plan found or why there is none, and the instance that its buffers and commands are for."""
    rival = None if settings.removals else rewrites.rival_of(instance)
    return _better_of(instance, rival, settings) if rival else _searched(instance, settings)


def _searched(instance: Instance, settings: SolveOptions) -> tuple[Instance, Plan]:
    instance, settings, expand = rewrites.restate(instance, settings)
    searching = time.monotonic()
    plan = portfolio.solve(instance, settings, interruptible=True)
    if not plan.found and plan.reason != portfolio.INTERRUPTED:
        spent = (
            (1 - settings.explaining_share) * settings.time_limit
            if settings.reproducible
            else time.monotonic() - searching
        )
        left = max(0.0, settings.time_limit - spent)
        plan = _explained_failure(instance, plan, replace(settings, time_limit=left, explaining_share=0))
    return instance, expand(plan)


def _better_of(instance: Instance, rival: Instance, settings: SolveOptions) -> tuple[Instance, Plan]:
    """Searches both graphs of a model. The rival has no cascades to choose, so a short search does."""
    deadline, seconds = Deadline(settings.time_limit), _RIVAL_SHARE * settings.time_limit
    rival, brief, expand = rewrites.restate(
        rival,
        replace(settings, time_limit=seconds, explaining_share=0, on_improvement=None, on_progress=None),
    )
    other = expand(portfolio.solve(rival, brief))
    left = settings.time_limit - seconds if settings.reproducible else deadline.remaining
    instance, plan = _searched(instance, replace(settings, time_limit=left))
    objective = Objective.of(instance.objective, settings.objective)

    def rank(each: Plan) -> tuple[Fraction, Fraction]:
        return objective.rank(Figures(Fraction(each.peak or 0), each.cycles or 0))

    return (
        (rival, other) if other.found and (not plan.found or rank(other) < rank(plan)) else (instance, plan)
    )


def _explained_failure(instance: Instance, plan: Plan, settings: SolveOptions) -> Plan:
    """The result with its cause. Looking for that may settle what the search did not, either way."""
    from allocator.analysis.explain.no_plan import why_no_plan

    explanation = why_no_plan(instance, plan, replace(settings, on_improvement=None, on_progress=None))
    if explanation.overflowing_plan and explanation.bytes_short is None and settings.solver == "auto":
        return portfolio.solve(
            instance, replace(settings, time_limit=0, warm_start=explanation.overflowing_plan)
        )
    if isinstance(instance.meta, dict) and instance.meta.get("may_cascade") and explanation.pool:
        advice = "That is with whole tensors: --cascade may help, if your compiler can run ops in stripes."
        explanation = replace(explanation, text=f"{explanation.text} {advice}")
    plan = replace(plan, explanation=explanation, reason=explanation.text)
    return replace(plan, status="infeasible", bound=None) if explanation.proved else plan
