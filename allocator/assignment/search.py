"""The search for each live range's pool: greedy fills, guided by tolls, and then annealing."""

from collections.abc import Sequence
from random import Random

import numpy as np

from allocator.assignment.annealing import PoolAnnealing
from allocator.assignment.bounds import LowerBounds
from allocator.assignment.cliques import find_cliques
from allocator.assignment.filling import Filled, Filler, Rent
from allocator.assignment.lagrangian import relax
from allocator.assignment.packer import PoolPacker
from allocator.base.budget import Budget, Deadline
from allocator.graph.ranges import NO_POOL, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.solve import quick_pack
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Assignment

_TIE_WEIGHT = 1e-9
_GROWTH = 1.6


class PoolSearch:
    """Its arrays have a row for each tensor that takes room. Some of those must have a choice."""

    def __init__(self, ranges: LiveRanges, incumbent: Incumbent, floors: LowerBounds) -> None:
        self._ranges, self._incumbent, self._floors = ranges, incumbent, floors
        self._members, self._filler = np.flatnonzero(ranges.sizes), Filler.of(ranges)
        self._sizes = ranges.sizes[self._members]
        weights, tie = incumbent.goal.weights, incumbent.goal.tie_break
        per_byte = float(weights.peak) + _TIE_WEIGHT * float(tie.peak if tie else 0)
        self._costs = ranges.cost_deltas(
            float(weights.cycles) + _TIE_WEIGHT * float(tie.cycles if tie else 0)
        )
        self._rates = [per_byte * float(pool.peak_weight) for pool in ranges.pools]
        self._wanted_sizes = list(floors.sizes)
        self._closest: Filled | None = None
        """The best filling that is not complete, as a start while there is no plan."""

    def start(self) -> None:
        """Largest first, after those that have no choice. It takes as long as it takes."""
        order = np.lexsort((-self._sizes, ~self._ranges.forced[self._members]))
        self._fill(order, self._floors.sizes, Deadline(float("inf")))

    def follow_tolls(self, budget: Budget) -> None:
        """Proves the Lagrangian bound, and fills the pools as its tolls suggest."""
        ranges, deadline = self._ranges, budget.deadline
        cliques = find_cliques(
            self._filler.layout, ranges.always_live[self._members], budget.share(0.2).deadline
        )
        if not cliques.sections or deadline.expired:
            return
        weights = self._incumbent.goal.weights
        relaxed = relax(ranges, cliques, weights, self._floors, budget.share(0.7).deadline)
        self._incumbent.prove(objective=relaxed.bound)
        self._wanted_sizes = relaxed.sizes
        standing = relaxed.shares @ self._pool_ranks()
        for steps in (1, 3, 12):
            order = np.lexsort((-self._sizes, np.round(standing * steps), ~ranges.forced[self._members]))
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
        packer.pack(budget.share(0.8), hints)
        if budget.deadline.expired:
            return
        packed = self._ranges.assignment(pools, packer.offsets)
        chosen, offsets = pools[self._members], packer.offsets[self._members]
        order = np.lexsort((offsets, self._pool_ranks()[chosen]))
        self._fill(order, list(packed.sizes.values()), budget.deadline)

    def repack_best(self, budget: Budget) -> None:
        best = self._incumbent.best
        if best and isinstance(best.decisions, Assignment) and not budget.deadline.expired:
            self.pack(best.decisions.pools, budget, hints=best.decisions.offsets)

    def _pool_ranks(self) -> IntArray:
        """0 for the pool that tensors want most: the fastest, and then the cheapest."""
        usable = np.isfinite(self._costs) & ~self._ranges.forced[self._members, None]
        lost = np.where(usable, self._costs, 0).sum(axis=0) / np.maximum(self._sizes @ usable, 1)
        return np.lexsort((self._rates, lost)).argsort()

    def _fill(self, order: IntArray, paid: Sequence[int], deadline: Deadline) -> None:
        if deadline.expired:
            return
        filled = self._filler.fill(order, self._costs, deadline, rent=Rent(self._rates, paid))
        if filled and filled.complete:
            self._incumbent.offer(filled.assignment(self._ranges))
        elif filled and (not self._closest or self._left_out(filled) < self._left_out(self._closest)):
            self._closest = filled

    def _left_out(self, filled: Filled) -> int:
        return int(self._sizes[filled.pools == NO_POOL].sum())

    @property
    def can_anneal(self) -> bool:
        return self._filler.layout.listable

    def anneal(self, budget: Budget, first_seconds: float) -> None:
        """Runs from the best plan again and again, each time for longer and with other sizes of pool."""
        annealing = PoolAnnealing(self._filler, self._costs, budget.seed)
        rng, deadline, seconds = Random(budget.seed), budget.deadline, first_seconds
        while (left := deadline.remaining) > 0 and (start := self._best_filling()):
            last = left < 3 * seconds
            limits = self._limits(start, None if seconds == first_seconds else rng)
            if filled := annealing.run(start, limits, deadline.within(0.95 * left if last else seconds)):
                self._offer(filled, limits)
            if last:
                break
            seconds *= _GROWTH

    def _best_filling(self) -> Filled | None:
        best = self._incumbent.best
        if best and isinstance(best.decisions, Assignment):
            return Filled(best.decisions.pools[self._members], best.decisions.offsets[self._members])
        return self._closest

    def _limits(self, start: Filled, rng: Random | None) -> list[int]:
        """A pool whose size costs something keeps about the size that it has, or that the tolls suggest."""
        limits, tops = [], start.offsets + self._sizes
        for pool, memory in enumerate(self._ranges.pools):
            limit = -1 if memory.capacity is None else memory.capacity
            if self._rates[pool] and self._incumbent.best:
                size, wanted = int(tops[start.pools == pool].max(initial=0)), self._wanted_sizes[pool]
                if rng is None:
                    size = max(wanted, (size + wanted) // 2)
                elif rng.random() < 0.7:
                    size += round(rng.gauss(0, 1) * max(size, wanted) * rng.choice((0.003, 0.02, 0.1)))
                size = max(size, self._floors.sizes[pool])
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
        self._incumbent.offer(filled.assignment(self._ranges))
