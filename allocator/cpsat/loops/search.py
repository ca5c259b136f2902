"""Runs the model of a loop: once for a proof about its steady state, and then for plans."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import floor

from allocator.base.budget import Budget, Deadline
from allocator.base.errors import FalseProofError
from allocator.cpsat.loops.model import LoopModel, Shape
from allocator.cpsat.model import Sum, Term, Values
from allocator.cpsat.solver import METHOD, Search
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.problem.pipeline import MOST_STAGES
from allocator.problem.workload import BODY, MOST_BUFFERS
from allocator.schedule.loops.body import Body, NoPipelineError, Stop
from allocator.schedule.loops.solution import Timetable
from allocator.search.loops.pipelining import one_at_a_time
from allocator.search.loops.routing import route
from allocator.search.loops.search import Judge

_SEARCHED_STAGES = 7
_UNSTEADY_TRIPS = 2 * MOST_STAGES + MOST_BUFFERS
"""The rounds that fill and drain a pipeline, and the most that one wait spans, with some to spare."""


def _longest_period(tables: Tables) -> int:
    """The period of the slowest body that runs one command at a time."""
    ops = (
        max(1, task.compute[0], sum(max(use.cycles[pool][0] for pool in use.pools) for use in task.uses))
        for task in tables.tasks
        if task.phase == BODY
    )
    copies = (max(1, tables.copy_cycles(link, v.size)) for v in tables.values for link in v.candidates.copies)
    return sum(ops) + sum(copies)


def steady_model(
    tables: Tables, weights: Weights, periods: tuple[int, int], deadline: Deadline
) -> tuple[LoopModel, Sum]:
    """The model that has a solution for every pipeline, and its objective: a trip counts as one period."""
    # A timetable of the least period spans its pipeline's stages, and at most one more for each engine.
    stages, least = MOST_STAGES + len(tables.engines) + 1, max(1, periods[0])
    shape = Shape((least, max(least, periods[1])), stages, least_cycles=0 if weights.cycles else 1)
    built, per_cycle = LoopModel(tables, shape, deadline), Fraction(weights.cycles) * (tables.trips or 1)
    # A period is at least 1, though a body may take no time at all.
    counted = built.period if periods[0] else built.period - 1
    return built, Sum([Term(per_cycle, counted, shape.periods[1]), *built.peak(Fraction(weights.peak))])


def every_period(tables: Tables, least: int) -> tuple[int, int]:
    return least, _longest_period(tables)


def prove(judge: Judge, least_interval: int, budget: Budget) -> None:
    """Bounds the steady state of every pipeline, and offers the plans that it meets."""
    tables, incumbent, weights = judge.tables, judge.incumbent, judge.incumbent.objective.weights
    trips, (low, high) = tables.trips or 1, every_period(tables, least_interval)
    per_cycle, known = Fraction(weights.cycles) * trips, judge.least_steady
    if known is not None and per_cycle:
        high = min(high, floor(known / per_cycle) + 1)
    built, total = steady_model(tables, weights, (low, high), budget.deadline)

    def proved(bound: Fraction) -> None:
        if judge.least_steady is not None:
            FalseProofError.unless_below("steady state", bound, judge.least_steady)
        # The longest path of a run follows a cycle of that interval for all but the unsteady trips.
        steady_share = Fraction(max(0, trips - _UNSTEADY_TRIPS) if per_cycle else trips, trips)
        incumbent.prove_steady(METHOD, bound, objective=steady_share * max(Fraction(0), bound - per_cycle))

    outcome = Search(built.model, total, _offering(built, judge, budget), proved).run(budget)
    if outcome.infeasible:
        incumbent.prove_infeasible(METHOD)
    else:
        proved(outcome.bound)


def search(judge: Judge, least_interval: int, budget: Budget, *, dedicated: bool) -> list[Timetable]:
    """Minimises the objective of a strictly periodic run. Returns the timetables met, the best last."""
    tables, objective, best = judge.tables, judge.incumbent.objective, judge.incumbent.best
    trips, (low, high) = tables.trips or 1, every_period(tables, max(1, least_interval))
    weights = (
        objective.weights if objective.weights.cycles or not objective.tie_break else objective.tie_break
    )
    if best and objective.weights.cycles:
        high = min(high, floor(best.objective / (Fraction(weights.cycles) * max(1, trips - 1))) + 1)
    built = LoopModel(tables, Shape((low, max(low, high)), _SEARCHED_STAGES, 1, dedicated), budget.deadline)
    if best and weights is not objective.weights:
        peak = Sum(built.peak(Fraction(1)))
        built.model.add(peak.expression <= peak.at_most(best.figures.peak))
    cycles = Fraction(weights.cycles)
    terms = [Term(cycles * (trips - 1), built.period, high), Term(cycles, built.latency(), 2 * built.horizon)]
    found: list[Timetable] = []
    total = Sum([*terms, *built.peak(Fraction(weights.peak))])
    Search(built.model, total, _offering(built, judge, budget, found)).run(budget)
    return found


def _offering(
    built: LoopModel, judge: Judge, budget: Budget, found: list[Timetable] | None = None
) -> Callable[[Values], None]:
    def offer(values: Values) -> None:
        with suppress(NoPipelineError):
            body = Body(judge.tables, route(judge.tables, judge.prices, built.routing(values)))
            times = list(one_at_a_time(body).times)
            for at in body.body:
                task, slots = body.steps[at].task, body.steps[at].outputs
                times[at] = built.start_of(task or Stop(slots[0].value, slots[0].pool, BODY), values)
            timetable = replace(Timetable(body, times, values[built.period]), shared=judge.shared)
            if judge.measured(timetable, METHOD, budget.deadline) and found is not None:
                found.append(timetable)

    return offer
