"""The heuristics for loops: the baselines, and pipelines for ever better balanced routes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import ceil, inf
from random import Random
from typing import TypeAlias

from allocator.base.budget import Budget, Deadline
from allocator.base.errors import FalseProofError
from allocator.base.timings import Seconds
from allocator.graph.tables import Tables
from allocator.problem.hardware import is_free
from allocator.problem.objective import Figures, Weights
from allocator.problem.recurrence import Recurrence
from allocator.problem.workload import MOST_BUFFERS
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.loops.body import Body, NoPipelineError
from allocator.schedule.loops.solution import Draft, LoopSolution, Timetable
from allocator.search.baselines import NO_PIPELINING
from allocator.search.loops.pipelining import one_at_a_time, timetables
from allocator.search.loops.routing import Prices, route

METHOD = "software pipelining"
_ROUTINGS, _FITTING_ROUNDS = 12, 8

Rank: TypeAlias = tuple[Fraction | int, ...]
"""A pipeline's overflow in bytes, its objective and tie-break, and then its stages and places together."""


class Judge:
    """Measures timetables, and offers those that beat the best plan."""

    def __init__(self, tables: Tables, incumbent: Incumbent) -> None:
        self.tables, self.incumbent = tables, incumbent
        counts = incumbent.objective.peak_counts
        self.shared = frozenset(at for at, pool in enumerate(tables.pools) if counts and pool.peak_weight)
        """The pools whose size counts, and in which values therefore share bytes."""
        self.least_steady: Fraction | None = None
        """The least objective of the plans offered, if each trip counts as an interval of whole cycles."""
        self.prices = _plain_prices(tables, incumbent.objective.weights)
        """The prices at which routes come nearest to fitting."""
        self._offered: Rank | None = None
        self.nearest: tuple[Rank, Timetable] | None = None
        """The best timetable so far, even if it overflows or has too many waits for the events."""

    def overflows(self, draft: Draft) -> list[int]:
        """The bytes by which each pool exceeds its capacity."""
        pools = self.tables.pools
        return [0 if p.capacity is None else max(0, draft.sizes[p.name] - p.capacity) for p in pools]

    def measured(self, timetable: Timetable, method: str, deadline: Deadline) -> tuple[Rank, Draft] | None:
        """A timetable's rank and places, or `None` if it makes no pipeline."""
        steps = len(timetable.body.steps)
        deadline.spend(Seconds.LOOP_STEP * steps)
        try:
            draft = Draft(timetable)
            deadline.spend(draft.places.work)
            rank, best = self._rank(draft, draft.cycles), self.incumbent.best
            is_better = best is None or rank[1:3] < (best.objective, best.tie)
            if not rank[0] and (is_better or (self._offered and rank < self._offered)):
                deadline.spend(3 * Seconds.LOOP_STEP * steps)
                solution = draft.solution()
                rank = self._rank(draft, solution.cycles)
                self._offer(solution, rank, method)
        except NoPipelineError:
            return None
        if self.nearest is None or rank < self.nearest[0]:
            self.nearest = rank, timetable
        return rank, draft

    def _rank(self, draft: Draft, cycles: int) -> Rank:
        objective = self.incumbent.objective.rank(Figures(self.tables.chip.peak(draft.sizes), cycles))
        return sum(self.overflows(draft)), *objective, draft.stages + sum(draft.places.counts)

    def _offer(self, solution: LoopSolution, rank: Rank, method: str) -> None:
        cycles = (self.tables.trips or 1) * ceil(Recurrence.of(solution.pipeline).interval)
        steady = Figures(self.tables.chip.peak(solution.sizes), cycles).weighted(
            self.incumbent.objective.weights
        )
        FalseProofError.unless_below("steady state", self.incumbent.steady_bound, steady)
        self.least_steady = steady if self.least_steady is None else min(self.least_steady, steady)
        if (self._offered is None or rank < self._offered) and self.incumbent.offer(
            solution, method, wins_ties=True
        ):
            self._offered = rank

    @property
    def start(self) -> Timetable | None:
        """The timetable from which to search on."""
        best = self.incumbent.best
        if best and isinstance(best.solution, LoopSolution) and best.solution.timetable:
            return best.solution.timetable
        return self.nearest and self.nearest[1]


def _plain_prices(tables: Tables, weights: Weights) -> Prices:
    """Every cycle alike, and bytes as the objective weighs them against the cycles of a trip."""
    per_byte = float(weights.peak) / (float(weights.cycles) * (tables.trips or 1) or 1e-6)
    pools = [0 if is_free(pool) else 1e-7 + per_byte * float(pool.peak_weight) for pool in tables.pools]
    return Prices([1.0] * len(tables.engines), pools)


def _fitting(judge: Judge, method: str, deadline: Deadline) -> Timetable | None:
    """Offers a plan with no pipelining. It raises the prices of the pools that overflow, until none does."""
    prices, least = judge.prices, inf
    for turn in range(_FITTING_ROUNDS):
        over = [0] * len(prices.pools)
        with suppress(NoPipelineError):
            plain = replace(
                one_at_a_time(Body(judge.tables, route(judge.tables, prices))), shared=judge.shared
            )
            for timetable in (plain, replace(plain, is_serial=True)):
                if measured := judge.measured(timetable, method, deadline):
                    over = judge.overflows(measured[1])
                    if sum(over) < least:
                        judge.prices, least = prices, sum(over)
                    if not least:
                        return timetable
                    break
        if turn and deadline.expired:
            break
        full = [pool for pool, excess in enumerate(over) if excess]
        raised = [
            max(30 * price, 1e-3) if at in full and turn else price for at, price in enumerate(prices.pools)
        ]
        prices = Prices(prices.engines, raised, {*prices.reloaded, *full}, bool(full) or not prices.in_place)
    return None


def run_baseline(name: str, judge: Judge, budget: Budget) -> None:
    """Issues the trips one after another. Ping-pong gives each value two places, if its pool has room."""
    if name == NO_PIPELINING:
        _fitting(judge, name, budget.deadline)
        return
    tables, objective = judge.tables, judge.incumbent.objective
    # A judge of its own, since a baseline's plan is the one that it makes, and not the best that it passes.
    own = Judge(tables, Incumbent(tables.chip, objective, budget.deadline.within(budget.deadline.remaining)))
    own.shared = frozenset()
    if not (timetable := _fitting(own, name, budget.deadline)):
        return
    chains = timetable.body.chains
    for pool in range(len(tables.pools)):
        if budget.deadline.expired and judge.incumbent.best:
            return
        doubled = {at: 2 for at, chain in enumerate(chains) if next(iter(chain.shifts)).pool == pool}
        wider = replace(timetable, counts={**timetable.counts, **doubled})
        with suppress(NoPipelineError):
            if doubled and not any(own.overflows(draft := Draft(wider))) and draft.solution():
                timetable = wider
    judge.measured(timetable, name, budget.deadline)


def pipeline(judge: Judge, budget: Budget) -> None:
    """Offers pipelines of each depth, for routes that share the work among the engines in various ways."""
    prices, random, seen = judge.prices, Random(budget.seed), set()
    for _ in range(_ROUTINGS):
        if budget.deadline.expired:
            return
        busiest = 1
        with suppress(NoPipelineError):
            body = Body(judge.tables, route(judge.tables, prices))
            budget.deadline.spend(Seconds.LOOP_STEP * len(body.steps))
            busiest = max(busiest, *body.loads())
            if (key := (frozenset(body.routing.sources.items()), len(body.routing.in_place))) not in seen:
                seen.add(key)
                for timetable in _with_more_places(judge, body, budget.deadline):
                    judge.measured(timetable, METHOD, budget.deadline)
        prices = replace(
            judge.prices,
            engines=[random.uniform(1, 1.5) for _ in prices.engines],
            reloaded={
                *judge.prices.reloaded,
                *(pool for pool in sorted(judge.shared) if random.random() < 0.5),
            },
            in_place=random.random() < 0.75,
            doubling=busiest / random.uniform(2, 8),
        )


def _with_more_places(judge: Judge, body: Body, deadline: Deadline) -> Iterator[Timetable]:
    """Each timetable with a spare place for each value, which lets its rounds overlap, once it is offered."""
    for timetable in sorted([*timetables(body), one_at_a_time(body)], key=lambda each: each.period):
        if deadline.expired:
            return
        timetable = replace(timetable, shared=judge.shared)
        if (measured := judge.measured(timetable, METHOD, deadline)) and not measured[0][0]:
            counts = measured[1].places.counts
            yield replace(
                timetable, counts={at: min(count + 1, MOST_BUFFERS) for at, count in enumerate(counts)}
            )
