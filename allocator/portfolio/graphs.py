"""Which searches run on a graph, in what order, and with what share of the time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from math import inf

from allocator.base.budget import Budget
from allocator.baselines.schedules import baseline_placement
from allocator.graph.model import LifetimeGraph
from allocator.native.arrays import IntArray
from allocator.ordering.solve import improve_order
from allocator.packing.problem import Packed, Packing
from allocator.packing.solve import pack, quick_pack
from allocator.portfolio import warm_start
from allocator.portfolio.graph_proofs import Proofs
from allocator.portfolio.options import BASELINES
from allocator.problem.hardware import Pool
from allocator.problem.plan import Plan
from allocator.schedule.addresses import lay_out
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Draft
from allocator.transfers.bounds.streaming import StreamingBound
from allocator.transfers.encoding import Codec, Genome
from allocator.transfers.greedy import GreedyScheduler
from allocator.transfers.numbering import Numbering
from allocator.transfers.search import Scheduler, offer_draft

_MOST_BUFFERS_FOR_CPSAT = 260
_HEAD_START_PER_BUFFER = 0.003
"""Seconds of annealing before CP-SAT starts, since it then has only better plans to rule out."""
_LEAST_SECONDS_FOR_CPSAT = 0.8
"""Importing it takes half a second, and cannot be interrupted."""


def search(
    graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, solver: str, earlier: Plan | None
) -> None:
    if not all(candidates.origins for candidates in graph.candidates.values()):
        incumbent.prove_infeasible()
        return
    if earlier and (placement := warm_start.placement_of(graph.instance, earlier)):
        incumbent.offer(placement, in_space=False)
    portfolio = _Portfolio(graph, incumbent, earlier)
    if solver == "auto":
        portfolio.auto(budget)
    elif solver == "cpsat":
        portfolio.cpsat(budget, alone=True)
    else:
        portfolio.baseline(solver, budget)
        portfolio.proofs.floors(budget.share(0.5, at_most=1))


class _Portfolio:
    def __init__(self, graph: LifetimeGraph, incumbent: Incumbent, earlier: Plan | None) -> None:
        self._graph, self._incumbent, self._earlier = graph, incumbent, earlier
        self._instance = instance = graph.instance
        self._order = warm_start.order_of(graph, earlier) if earlier else graph.op_order
        self._reorder = any(
            first not in instance.prerequisites[then] for first, then in pairwise(self._order)
        )
        candidates = graph.candidates.values()
        self._one_pool_each = all(len(each.fills) == 1 for each in candidates)
        self._buffers = sum(sum(each.fills.values()) for each in candidates)
        self.proofs = Proofs(graph, incumbent)

    @cached_property
    def _codec(self) -> Codec:
        return Codec(Numbering(self._graph))

    def auto(self, budget: Budget) -> None:
        incumbent, goal = self._incumbent, self._incumbent.goal
        first = Draft(self._greedy_draft().schedule)

        def fitted(pool: Pool, packing: Packing) -> IntArray | None:
            if pool.capacity is None:
                return quick_pack(packing).offsets
            return pack(packing, budget.share(0.1).at_least(0.1), good_enough=pool.capacity).offsets

        if placement := lay_out(self._instance, first, fitted):
            incumbent.offer(placement)
        self.proofs.floors(budget.share(0.1))
        if budget.deadline.expired:
            return
        if self._one_pool_each and not self._reorder:
            self._pack_thoroughly(first, budget, only_schedule=True)
            return
        several_engines = len({op.engine for op in self._instance.ops or ()}) > 1
        if self._one_pool_each and not (several_engines and (goal.weights.cycles or goal.tie_break)):
            self._search_orders(budget)
        else:
            self._search_schedules(budget)

    def baseline(self, name: str, budget: Budget) -> None:
        if placement := baseline_placement(name, self._graph, self._codec, budget):
            self._incumbent.offer(placement)

    def _baselines(self, budget: Budget) -> None:
        for name in sorted(BASELINES, key=lambda name: (name != "greedy-prefetch", name == "hill-climb")):
            if not budget.deadline.expired:
                self.baseline(name, budget)

    def _greedy_draft(self) -> Draft:
        return self._codec.draft_of(self._codec.encode(GreedyScheduler(self._graph, self._order, {}).plain()))

    def _search_orders(self, budget: Budget) -> None:
        """Only the order and the offsets are free."""
        self._reorder_and_pack(budget.share(0.1 if self._suits_cpsat(budget) else 0.7))
        self._baselines(budget.share(0.1))

        def keep_ordering(budget: Budget) -> None:
            while budget.deadline.remaining > 0.05:
                budget = replace(budget, seed=budget.seed + 1)
                self._reorder_and_pack(budget)

        budget.side_by_side([self.cpsat, keep_ordering] if self._suits_cpsat(budget) else [keep_ordering])

    def _reorder_and_pack(self, budget: Budget) -> None:
        self._improve_order(budget.share(0.7))
        self._pack_thoroughly(Draft(self._greedy_draft().schedule), budget)

    def _improve_order(self, budget: Budget) -> None:
        if budget.deadline.expired:
            return
        counted = [
            pool.name for pool in self._instance.pools if pool.peak_weight or pool.capacity is not None
        ]
        enough = self.proofs.least_sizes[counted[0]] if len(counted) == 1 else 0
        ordering = improve_order(self._graph, budget, start=self._order, good_enough=enough)
        self._order = ordering.ops
        if len(counted) == 1:
            self.proofs.sizes({counted[0]: ordering.size_bound})

    def _pack_thoroughly(self, draft: Draft, budget: Budget, *, only_schedule: bool = False) -> None:
        """If there is no other schedule, what the packers prove holds for the instance."""
        incumbent = self._incumbent

        def packer(pool: Pool, packing: Packing) -> IntArray | None:
            minimise = pool.peak_weight and incumbent.goal.peak_counts
            if not minimise and pool.capacity is None:
                packed = quick_pack(packing)
            else:
                enough = self.proofs.least_sizes[pool.name] if minimise else pool.capacity or 0
                packed = _pack_and_prove(
                    packing, budget, enough, exact=only_schedule or bool(packing.sharings)
                )
            if only_schedule and packed.offsets is None:
                incumbent.prove_infeasible()
            elif only_schedule:
                self.proofs.sizes({pool.name: packed.bound})
            return packed.offsets

        budget.deadline.spend(1e-4 * len(draft.schedule.steps) + 1e-3)
        if placement := lay_out(self._instance, draft, packer):
            incumbent.offer(placement)

    def _search_schedules(self, budget: Budget) -> None:
        self._baselines(budget.share(0.1))
        if bound := StreamingBound.of(self._graph, budget.share(0.12).deadline):
            self.proofs.streaming(bound, budget.share(0.08))
        if budget.deadline.expired:
            return
        starts = self._starts(bound, budget)
        schedulers = [
            Scheduler(
                self._codec, starts, self._incumbent, reorder=self._reorder, seed=budget.seed * 64 + worker
            )
            for worker in range(min(budget.workers, 16))
        ]
        if not self._suits_cpsat(budget):
            budget.side_by_side([scheduler.run for scheduler in schedulers])
            return
        head_start = _HEAD_START_PER_BUFFER * self._buffers
        budget.share(0.5).side_by_side([partial(each.run, seconds=head_start) for each in schedulers])
        budget.side_by_side([self.cpsat, schedulers[0].run])

    def _starts(self, bound: StreamingBound | None, budget: Budget) -> Sequence[Genome]:
        orders = [self._order]
        if self._reorder and (self._incumbent.goal.weights.peak or self._incumbent.best is None):
            self._improve_order(budget.share(0.1))
            orders += [self._order] * (self._order != orders[0])
        choices = [GreedyScheduler(self._graph, order, {}).prefetching() for order in orders]
        if bound:
            sizes = [bound.pool.capacity]
            if self._incumbent.goal.weights.peak and (least := self.proofs.least_sizes[bound.pool.name]):
                sizes.append(least)
            for size in sizes:
                advice = {(op, position): buffers for op, position, buffers in bound.reads(size)}
                choices.append(GreedyScheduler(self._graph, self._order, {}).prefetching(advice))
        if self._earlier:
            choices.append(warm_start.choices_of(self._graph, self._earlier))
        starts = list(map(self._codec.encode, choices))
        if self._incumbent.goal.weights.peak:
            lean = self._codec.encode(GreedyScheduler(self._graph, self._order, {}).plain())
            starts.append(self._codec.with_budgets(lean, [0] * len(self._instance.pools)))
        return starts

    def _suits_cpsat(self, budget: Budget) -> bool:
        return (
            self._buffers <= _MOST_BUFFERS_FOR_CPSAT and budget.deadline.remaining >= _LEAST_SECONDS_FOR_CPSAT
        )

    def cpsat(self, budget: Budget, *, alone: bool = False) -> None:
        if budget.deadline.expired:
            return
        from allocator.cpsat import graph_search

        def on_draft(draft: Draft, has_addresses: bool) -> None:
            if has_addresses or not alone:
                offer_draft(draft, self._incumbent, budget.share(0.2, at_most=0.1))

        graph_search.search(self._graph, self._incumbent, budget, on_draft)


def _pack_and_prove(packing: Packing, budget: Budget, good_enough: int, *, exact: bool) -> Packed:
    exact = exact and len(packing) <= 4 * _MOST_BUFFERS_FOR_CPSAT
    packed = pack(packing, budget.share(0.5 if exact and packing.sharings else 0.9), good_enough=good_enough)
    settled = packed.size <= max(packed.bound, good_enough) or packed.bound > (packing.capacity or inf)
    if not exact or settled or packed.offsets is None or budget.deadline.remaining < _LEAST_SECONDS_FOR_CPSAT:
        return packed
    from allocator.cpsat.packing import improve

    return improve(packing, budget, packed, good_enough=good_enough)
