"""Offsets for live ranges whose pools are chosen: each pool is then a packing of its own."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from threading import Lock
from typing import Protocol

import numpy as np

from allocator.base.budget import Budget
from allocator.graph.ranges import LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packed, Packing
from allocator.packing.solve import pack, quick_pack
from allocator.schedule.incumbent import Incumbent

_ANY_SIZE = 2**62


class Improver(Protocol):
    def __call__(
        self,
        packing: Packing,
        budget: Budget,
        start: Packed,
        *,
        good_enough: int,
        on_better: Callable[[Packed], None],
    ) -> Packed: ...


class PoolPacker:
    """Offers each better plan to the incumbent. If no tensor had a choice of pool, its bounds hold too.

    `targets` are sizes below which there is no need to go.
    """

    def __init__(
        self, ranges: LiveRanges, pools: IntArray, incumbent: Incumbent, targets: Sequence[int] | None = None
    ) -> None:
        self._ranges, self._pools, self._incumbent = ranges, pools, incumbent
        members = {pool: ranges.members(pools == pool) for pool in range(len(ranges.pools))}
        self._members = {pool: chosen for pool, chosen in members.items() if len(chosen)}
        self.packings = {pool: ranges.packing(pool, chosen) for pool, chosen in self._members.items()}
        self._enough = {
            pool: self._good_enough(pool, targets[pool] if targets else 0) for pool in self._members
        }
        self._best: dict[int, Packed] = {}
        self.offsets = np.zeros(len(ranges), dtype=np.int64)
        """The best so far, even if they exceed a capacity."""
        self._lock = Lock()

    def _good_enough(self, pool: int, target: int) -> int:
        goal, memory = self._incumbent.goal, self._ranges.pools[pool]
        counts = memory.peak_weight and (goal.weights.peak or (goal.tie_break and goal.tie_break.peak))
        room = _ANY_SIZE if memory.capacity is None else memory.capacity
        return min(target, room) if counts and not goal.first_fit else room

    @property
    def unsettled(self) -> list[int]:
        """The pools whose search could still matter, those over their capacity first."""
        if any(
            packed.offsets is None or self._exceeds(pool, packed.bound) for pool, packed in self._best.items()
        ):
            return []
        known = self._best
        pools = [
            p for p in self._members if p not in known or known[p].size > max(known[p].bound, self._enough[p])
        ]
        return sorted(pools, key=lambda pool: pool in known and not self._exceeds(pool, known[pool].size))

    def pack(self, budget: Budget, hints: IntArray | None = None) -> None:
        """The first call gives every pool offsets, however little time there is. `hints` has -1 for none."""
        if not self._members:
            self._report(improved=True)
        if len(self._members) > 1 and not self._best:
            for pool, packing in self.packings.items():
                self._record(pool, quick_pack(packing))
        hints = self.offsets if hints is None and self._best else hints
        for pool, share in self._in_turn(budget):
            hint = None if hints is None else hints[self._members[pool]]
            if share.deadline.expired and pool in self._best and hints is self.offsets:
                break
            record, enough = partial(self._record, pool), self._enough[pool]
            record(pack(self.packings[pool], share, good_enough=enough, hint=hint, on_better=record))

    def improve(self, improver: Improver, budget: Budget) -> None:
        """Call `pack` first."""
        for pool, share in self._in_turn(budget):
            record, enough = partial(self._record, pool), self._enough[pool]
            record(
                improver(self.packings[pool], share, self._best[pool], good_enough=enough, on_better=record)
            )

    def _in_turn(self, budget: Budget) -> Iterator[tuple[int, Budget]]:
        pools = self.unsettled
        for turn, pool in enumerate(pools):
            if pool in self.unsettled:
                yield pool, budget.share(1 / (len(pools) - turn))

    def _exceeds(self, pool: int, size: int) -> bool:
        capacity = self._ranges.pools[pool].capacity
        return capacity is not None and size > capacity

    def _record(self, pool: int, packed: Packed) -> None:
        with self._lock:
            known = self._best.get(pool)
            improved = known is None or packed.size < known.size
            if known is not None and not improved:
                if packed.bound <= known.bound:
                    return
                packed = Packed(known.offsets, known.size, packed.bound)
            self._best[pool] = Packed(
                packed.offsets, packed.size, max(packed.bound, known.bound if known else 0)
            )
            if packed.offsets is None:  # Pinned tensors have no choice of pool.
                self._incumbent.prove_infeasible()
                return
            self.offsets[self._members[pool]] = packed.offsets
            self._report(improved=improved)

    def _report(self, *, improved: bool) -> None:
        ranges, best = self._ranges, self._best
        if any(packed.offsets is None for packed in best.values()):
            return
        if ranges.forced.all():
            if any(self._exceeds(pool, packed.bound) for pool, packed in best.items()):
                self._incumbent.prove_infeasible()
                return
            peak = sum((ranges.pools[pool].peak_weight * best[pool].bound for pool in best), Fraction(0))
            self._incumbent.prove(peak=peak, cycles=int(ranges.least_cycles.sum()))
        fits = not any(self._exceeds(pool, packed.size) for pool, packed in best.items())
        if improved and fits and len(best) == len(self._members):
            self._incumbent.offer(ranges.assignment(self._pools, self.offsets))
