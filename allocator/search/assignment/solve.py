"""The entry point for choosing pools: greedy fills, Lagrangian relaxation, and then simulated annealing."""

from collections.abc import Sequence
from functools import partial
from random import Random

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.graph.ranges import NO_POOL, Assignment, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.solve import quick_pack
from allocator.schedule.incumbent import Incumbent
from allocator.search.assignment.annealing import PoolAnnealing
from allocator.search.assignment.bounds import LowerBounds
from allocator.search.assignment.cliques import find_cliques
from allocator.search.assignment.filling import Filled, Filler
from allocator.search.assignment.lagrangian import relax
from allocator.search.assignment.packer import PoolPacker

_TIE_WEIGHT = 1e-9
_BRIEF, _BRIEF_PER_TENSOR = 0.02, 2e-4  # Seconds for a first packing, and for the first annealing run.
# Shares of the time that is left.
_FIRST_PACKING_SHARE, _PACKING_SHARE, _ANNEALING_SHARE = 0.05, 0.8, 0.93
_RELAXATION_SHARE, _RELAXATION_SHARE_ALONE, _CLIQUES_SHARE, _DUAL_SHARE = 0.3, 0.7, 0.2, 0.7
_ROUNDING_STEPS = (1, 3, 12)  # Into how many classes the relaxation's choices sort the tensors.
_GROWTH = 1.6  # From one annealing run to the next.
_RESIZING_SHARE, _RESIZINGS = 0.7, (0.003, 0.02, 0.1)


class PoolSearch:
    """The search for pools: call `start`, then `improve`. Its arrays have the tensors that take room."""

    def __init__(self, ranges: LiveRanges, incumbent: Incumbent, bounds: LowerBounds) -> None:
        self._ranges, self._incumbent, self._bounds = ranges, incumbent, bounds
        self._members, self._filler = np.flatnonzero(ranges.sizes), Filler.of(ranges)
        self._sizes = ranges.sizes[self._members]
        weights, tie = incumbent.objective.weights, incumbent.objective.tie_break
        per_byte = float(weights.peak) + _TIE_WEIGHT * float(tie.peak if tie else 0)
        per_cycle = float(weights.cycles) + _TIE_WEIGHT * float(tie.cycles if tie else 0)
        self._costs = ranges.cost_deltas(per_cycle)
        self._byte_costs = [per_byte * float(pool.peak_weight) for pool in ranges.pools]
        self.brief = _BRIEF + _BRIEF_PER_TENSOR * len(ranges)
        self._wanted_sizes = list(bounds.sizes)
        self._closest: Filled | None = None
        """The best filling that is not complete, as a start while there is no plan."""

    def start(self, budget: Budget, hint: Assignment | None) -> None:
        """Offers the first plans and proves the Lagrangian bound. One fill runs even with no time left."""
        first = partial(budget.share, _FIRST_PACKING_SHARE, self.brief)
        if hint:
            self.pack(hint.pools, first(), hints=hint.offsets)
        if not self._incumbent.done:
            order = np.lexsort((-self._sizes, ~self._ranges.forced[self._members]))
            self._fill(order, self._bounds.sizes, Deadline(float("inf")))
        if self._incumbent.best is None:  # Pins that clash show up here.
            self.pack(self._ranges.first_choices, first())
        self._repack_best(first())
        self._relax(
            budget.share(_RELAXATION_SHARE if self._filler.layout.listable else _RELAXATION_SHARE_ALONE)
        )

    def improve(self, budget: Budget) -> None:
        """Anneals the best plan on every worker, and packs the result again."""
        if self._filler.layout.listable and not budget.deadline.expired:
            budget.share(_ANNEALING_SHARE).side_by_side([self._anneal] * budget.workers)
        self._repack_best(budget)

    def _relax(self, budget: Budget) -> None:
        """Proves the Lagrangian bound, and fills the pools as the relaxation suggests."""
        ranges, deadline = self._ranges, budget.deadline
        always_live = ranges.always_live[self._members]
        cliques = find_cliques(self._filler.layout, always_live, budget.share(_CLIQUES_SHARE).deadline)
        if not cliques.sections or deadline.expired:
            return
        weights = self._incumbent.objective.weights
        relaxed = relax(ranges, cliques, weights, self._bounds, budget.share(_DUAL_SHARE).deadline)
        self._incumbent.prove("Lagrangian relaxation", objective=relaxed.bound)
        self._wanted_sizes = relaxed.sizes
        mean_rank = relaxed.shares @ self._pool_ranks()
        for steps in _ROUNDING_STEPS:
            order = np.lexsort((-self._sizes, np.round(mean_rank * steps), ~ranges.forced[self._members]))
            self._fill(order, relaxed.sizes, deadline)

    def pack(
        self,
        pools: IntArray,
        budget: Budget,
        *,
        hints: IntArray | None = None,
        targets: Sequence[int] | None = None,
    ) -> None:
        """Packs one choice of pools for all tensors. What then sticks out of a pool goes elsewhere."""
        packer = PoolPacker(self._ranges, pools, self._incumbent, targets)
        packer.pack(budget.share(_PACKING_SHARE), hints)
        if budget.deadline.expired:
            return
        packed = self._ranges.assignment(pools, packer.offsets)
        chosen, offsets = pools[self._members], packer.offsets[self._members]
        order = np.lexsort((offsets, self._pool_ranks()[chosen]))
        self._fill(order, list(packed.sizes.values()), budget.deadline)

    def _repack_best(self, budget: Budget) -> None:
        best = self._incumbent.best
        if best and isinstance(best.solution, Assignment) and not budget.deadline.expired:
            self.pack(best.solution.pools, budget, hints=best.solution.offsets)

    def _pool_ranks(self) -> IntArray:
        """Each pool's rank, with 0 for the one that tensors want most: the fastest, and then the cheapest."""
        usable = np.isfinite(self._costs) & ~self._ranges.forced[self._members, None]
        lost = np.where(usable, self._costs, 0).sum(axis=0) / np.maximum(self._sizes @ usable, 1)
        return np.lexsort((self._byte_costs, lost)).argsort()

    def _fill(self, order: IntArray, free_sizes: Sequence[int], deadline: Deadline) -> None:
        if deadline.expired:
            return
        filled = self._filler.fill(
            order, self._costs, deadline, byte_costs=self._byte_costs, free_sizes=free_sizes
        )
        if filled and filled.complete:
            self._incumbent.offer(filled.assignment(self._ranges), "greedy assignment")
        elif filled and (not self._closest or self._left_out(filled) < self._left_out(self._closest)):
            self._closest = filled

    def _left_out(self, filled: Filled) -> int:
        return int(self._sizes[filled.pools == NO_POOL].sum())

    def _anneal(self, budget: Budget) -> None:
        """Runs from the best plan again and again, each time for longer and with other sizes of pool."""
        annealing = PoolAnnealing(self._filler, self._costs, budget.seed)
        rng, deadline, seconds = Random(budget.seed), budget.deadline, self.brief
        while (left := deadline.remaining) > 0 and (start := self._best_filling()):
            last = left < 3 * seconds
            limits = self._limits(start, None if seconds == self.brief else rng)
            if filled := annealing.run(start, limits, deadline.within(0.95 * left if last else seconds)):
                self._offer(filled, limits)
            if last:
                break
            seconds *= _GROWTH

    def _best_filling(self) -> Filled | None:
        best = self._incumbent.best
        if best and isinstance(best.solution, Assignment):
            return Filled(best.solution.pools[self._members], best.solution.offsets[self._members])
        return self._closest

    def _limits(self, start: Filled, rng: Random | None) -> list[int]:
        """Each pool's limit for a run: if its size costs, about that size or what the dual suggests."""
        limits, tops = [], start.offsets + self._sizes
        for pool, memory in enumerate(self._ranges.pools):
            limit = -1 if memory.capacity is None else memory.capacity
            if self._byte_costs[pool] and self._incumbent.best:
                size, wanted = int(tops[start.pools == pool].max(initial=0)), self._wanted_sizes[pool]
                if rng is None:
                    size = max(wanted, (size + wanted) // 2)
                elif rng.random() < _RESIZING_SHARE:
                    size += round(rng.gauss(0, 1) * max(size, wanted) * rng.choice(_RESIZINGS))
                size = max(size, self._bounds.sizes[pool])
                limit = size if memory.capacity is None else min(size, memory.capacity)
            limits.append(limit)
        return limits

    def _offer(self, filled: Filled, limits: Sequence[int]) -> None:
        """Gives offsets to the pools that had no limit."""
        for pool, limit in enumerate(limits):
            if limit < 0:
                chosen = filled.pools == pool
                offsets = quick_pack(self._ranges.packing(pool, self._members[chosen])).offsets
                assert offsets is not None  # The pins held when the pools were filled.
                filled.offsets[chosen] = offsets
        self._incumbent.offer(filled.assignment(self._ranges), "simulated annealing")
