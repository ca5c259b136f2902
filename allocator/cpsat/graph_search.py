"""Runs the graph model for plans that beat the incumbent, and for the proof that none does."""

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from math import lcm
from typing import TypeAlias

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.cpsat.graph_model import GraphModel
from allocator.cpsat.solver import Outcome, OutOfTimeError, TooLargeError, Values, minimise
from allocator.graph.model import LifetimeGraph
from allocator.problem.instance import Instance, Weights
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Draft

OnDraft: TypeAlias = Callable[[Draft, bool], object]
"""Gets each solution, to pack and offer, and whether the model has chosen its addresses."""

# Quick restarts without the linear relaxation find the proofs soonest.
_ONE_WORKER = {"linearization_level": 0, "search_branching": cp_model.PORTFOLIO_WITH_QUICK_RESTART_SEARCH}
_MORE_WORKERS = {"subsolvers": ["quick_restart_no_lp", "default_lp", "no_lp", "quick_restart"]}


def search(graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, on_draft: OnDraft) -> None:
    """Settles the objective, and then any tie-break."""
    goal = incumbent.goal
    with suppress(OutOfTimeError, TooLargeError):
        if not incumbent.optimal:
            limits = {} if incumbent.best is None else {goal.weights: incumbent.best.objective}
            _minimise(graph, incumbent, goal.weights, limits, budget, on_draft)
        if goal.tie_break and incumbent.best and incumbent.optimal and not incumbent.done:
            limits = {goal.weights: incumbent.best.objective, goal.tie_break: incumbent.best.tie}
            _minimise(graph, incumbent, goal.tie_break, limits, budget, on_draft)


def _minimise(
    graph: LifetimeGraph,
    incumbent: Incumbent,
    weights: Weights,
    limits: dict[Weights, Fraction],
    budget: Budget,
    on_draft: OnDraft,
) -> None:
    """Loads come before addresses: that is much quicker, and the best loads nearly always pack."""
    breaks_tie, to_beat = weights is incumbent.goal.tie_break, limits.get(weights)
    if to_beat is not None:
        limits = {**limits, weights: to_beat - _smallest_step(incumbent.instance, weights)}
    model = GraphModel(graph, weights, limits, incumbent.floor, budget.deadline)
    solution: list[int] = []

    def prove(bound: Fraction) -> None:
        # The model holds only plans better than `to_beat`, so it says nothing beyond that.
        bound = bound if to_beat is None else min(bound, to_beat)
        incumbent.prove(objective=0 if breaks_tie else bound, tie=bound if breaks_tie else 0)

    def run(budget: Budget) -> Outcome:
        def on_solution(values: Values) -> None:
            solution[:] = list(values.response_proto.solution)[: len(model.model.proto.variables)]
            on_draft(model.draft(values), model.has_addresses)
            if (incumbent.optimal and not breaks_tie) or (
                incumbent.goal.first_fit and not model.has_addresses
            ):
                budget.deadline.stop()

        parameters = _ONE_WORKER if budget.workers == 1 else _MORE_WORKERS
        outcome = minimise(model.model, model.objective, budget, on_solution, prove, parameters)
        if not outcome.infeasible:
            prove(outcome.bound)
        elif to_beat is None:
            incumbent.prove_infeasible()
        else:
            prove(to_beat)
        return outcome

    relaxed = run(budget.share(0.5 if to_beat is None else 0.9))
    if not (relaxed.infeasible or budget.deadline.expired or (incumbent.optimal and not breaks_tie)):
        model.add_addresses(relaxed.bound, solution)
        run(budget.share(1))


def _smallest_step(instance: Instance, weights: Weights) -> Fraction:
    """Every plan's weighted sum is a multiple of this."""
    per_byte = [Fraction(weights.peak) * pool.peak_weight for pool in instance.pools]
    return Fraction(1, lcm(*(weight.denominator for weight in (Fraction(weights.cycles), *per_byte))))
