"""Solves the whole model of a graph, from the best schedule so far: for better ones, and for proofs."""

import math
from fractions import Fraction

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.model import Values
from allocator.cpsat.solver import METHOD, Outcome, Search
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.schedule.addresses import pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule

# Quick restarts without the linear relaxation find the proofs soonest.
_ONE_WORKER = {"linearization_level": 0, "search_branching": cp_model.PORTFOLIO_WITH_QUICK_RESTART_SEARCH}
_MORE_WORKERS = {"subsolvers": ["quick_restart_no_lp", "default_lp", "no_lp", "quick_restart"]}


def search_whole(tables: Tables, incumbent: Incumbent, budget: Budget, *, use_packer: bool) -> None:
    """Settles the objective, and then any tie-break. Without the packer, CP-SAT chooses every offset."""
    objective, best = incumbent.objective, incumbent.best
    if not incumbent.optimal:
        limits = {objective.weights: best.objective} if best else {}
        _minimise(tables, incumbent, objective.weights, limits, budget, use_packer=use_packer)
    if objective.tie_break and (best := incumbent.best) and incumbent.optimal and not incumbent.done:
        limits = {objective.weights: best.objective, objective.tie_break: best.tie}
        _minimise(tables, incumbent, objective.tie_break, limits, budget, use_packer=use_packer)


def _minimise(
    tables: Tables,
    incumbent: Incumbent,
    weights: Weights,
    limits: dict[Weights, Fraction],
    budget: Budget,
    *,
    use_packer: bool,
) -> None:
    """Minimises with loads alone, which is much quicker and nearly always packs, and then with offsets."""
    breaks_tie, best = weights is incumbent.objective.tie_break, incumbent.best
    start = best.solution if best and isinstance(best.solution, Schedule) else None
    model = GraphModel(tables, weights, budget.deadline, limits, incumbent.lower_bounds, start)

    def prove(bound: Fraction) -> None:
        incumbent.prove(METHOD, objective=0 if breaks_tie else bound, tie=bound if breaks_tie else 0)

    def run(budget: Budget, hint: list[int], *, relaxed: bool) -> Outcome:
        def on_solution(values: Values) -> None:
            if use_packer or not relaxed:
                pack_and_offer(model.schedule(values), incumbent, budget.share(0.2, at_most=0.1), METHOD)
            if (incumbent.optimal and not breaks_tie) or (incumbent.objective.first_fit and relaxed):
                budget.deadline.stop()

        model.model.set_hint(hint)
        parameters = _ONE_WORKER if budget.workers == 1 else _MORE_WORKERS
        outcome = Search(model.model, model.objective, on_solution, prove).run(budget, parameters)
        if not outcome.infeasible:
            prove(outcome.bound)
        elif weights in limits:  # Only a user's plan can be better than the whole model.
            prove(limits[weights] + model.objective.unit / 2**64)
        else:
            incumbent.prove_infeasible(METHOD)
        return outcome

    def hint() -> list[int]:
        best = incumbent.best
        values = model.hint(best.solution) if best and isinstance(best.solution, Schedule) else None
        return values.all() if values else []

    relaxed = run(budget.share(0.8 if use_packer and start else 0.5), hint(), relaxed=True)
    if relaxed.infeasible or budget.deadline.expired or (incumbent.optimal and not breaks_tie):
        return
    loads = relaxed.best.all() if relaxed.best else []
    model.model.add(model.objective.expression >= math.floor(relaxed.bound / model.objective.unit))
    model.place()
    best = incumbent.best
    placed = not relaxed.best or (
        best
        and best.figures.weighted(weights) <= model.objective.value(relaxed.best[model.objective.expression])
    )
    run(budget.share(1), hint() if placed else loads, relaxed=False)
