"""Offsets for live ranges whose pools are chosen: each pool is then a packing of its own."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from allocator.base.budget import Budget
from allocator.graph.ranges import LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.best import BestPacking
from allocator.packing.solve import first_packing, improve
from allocator.schedule.incumbent import Incumbent


class PoolPacker:
    """Packs each pool and offers the plans. If no tensor had a choice of pool, its bounds hold too.

    `targets` are sizes below which there is no need to go.
    """

    def __init__(
        self, ranges: LiveRanges, pools: IntArray, incumbent: Incumbent, targets: Sequence[int] | None = None
    ) -> None:
        self._ranges, self._pools, self._incumbent = ranges, pools, incumbent
        members = {pool: ranges.members(pools == pool) for pool in range(len(ranges.pools))}
        self._members = {pool: chosen for pool, chosen in members.items() if len(chosen)}
        self.packings = {pool: ranges.packing(pool, chosen) for pool, chosen in self._members.items()}
        self._targets = targets or [0] * len(ranges.pools)
        self._best: dict[int, BestPacking] = {}
        """Each pool's best packing. It is empty before the first `pack`, and after it if the pins clash."""
        self._reported_bounds: dict[int, int] | None = None
        self.offsets = np.zeros(len(ranges), dtype=np.int64)
        """The best offsets so far, even if they exceed a capacity."""

    @property
    def unsettled(self) -> list[int]:
        """The pools whose search could still matter, those over their capacity first."""
        if not all(self.packings[pool].fits(best.bound) for pool, best in self._best.items()):
            return []
        return sorted((pool for pool, best in self._best.items() if not best.settled), key=self._fits)

    def pack(
        self,
        budget: Budget,
        hints: IntArray | None = None,
        search: Callable[[BestPacking, Budget], None] = improve,
    ) -> None:
        """Improves the offsets. The first call finds some even with no time. A hint of -1 is none."""
        if not self._best:
            self._start(budget, hints)
        for pool, share in self._shares(budget):
            with self._best[pool].reporting(self._report):
                search(self._best[pool], share)

    def _start(self, budget: Budget, hints: IntArray | None) -> None:
        for pool, members in self._members.items():
            enough = self._incumbent.objective.good_enough(self._ranges.pools[pool], self._targets[pool])
            hint = None if hints is None else hints[members]
            if (best := first_packing(self.packings[pool], budget.deadline, enough, hint)) is None:
                self._best.clear()
                self._incumbent.prove_infeasible("the pins")  # Pinned tensors have no choice of pool.
                return
            self._best[pool] = best
        self._report()

    def _shares(self, budget: Budget) -> Iterator[tuple[int, Budget]]:
        pools = self.unsettled
        for index, pool in enumerate(pools):
            if pool in self.unsettled:
                yield pool, budget.share(1 / (len(pools) - index))

    def _fits(self, pool: int) -> bool:
        return self.packings[pool].fits(self._best[pool].size)

    def _report(self) -> None:
        """Tells the incumbent of new bounds, and of the offsets if they fit."""
        ranges, best = self._ranges, self._best
        for pool, members in self._members.items():
            self.offsets[members] = best[pool].offsets
        bounds = {pool: each.bound for pool, each in best.items()}
        if bounds != self._reported_bounds and ranges.forced.all():
            self._reported_bounds = bounds
            methods = " and ".join(dict.fromkeys(each.bound_method for each in best.values()))
            if not all(self.packings[pool].fits(bound) for pool, bound in bounds.items()):
                self._incumbent.prove_infeasible(methods)
                return
            peak = sum(
                (ranges.pools[pool].peak_weight * bound for pool, bound in bounds.items()), Fraction(0)
            )
            self._incumbent.prove(methods, peak=peak, cycles=int(ranges.least_cycles.sum()))
        if all(map(self._fits, best)):
            methods = " and ".join(dict.fromkeys(each.method for each in best.values())) or "first fit"
            self._incumbent.offer(ranges.assignment(self._pools, self.offsets), methods)
