"""The cooling schedule of the annealer that moves live ranges between pools."""

from collections.abc import Sequence

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.ranges import NO_POOL
from allocator.native.arrays import to_array
from allocator.native.batches import SLOWDOWN
from allocator.search.assignment.annealer import PoolAnnealer
from allocator.search.assignment.filling import Costs, Filled, Filler

_BATCH = 2_000_000 // SLOWDOWN
_FEWEST_STAGES = 24
_HOTTEST, _COLDEST = 0.05, 0.002
"""The first and last temperatures, as shares of what a typical buffer has to lose."""


class PoolAnnealing:
    def __init__(self, filler: Filler, costs: Costs, seed: int) -> None:
        sizes, packings = filler.buffers.sizes, filler.packings
        at_stake = np.where(np.isfinite(costs), costs, 0).max(axis=1)
        if not at_stake.any():
            at_stake = sizes.astype(float)
        self._typical = float(at_stake[at_stake > 0].mean())
        unplaced = 2 * at_stake + 2 * self._typical * sizes / sizes.mean()
        costs = np.column_stack([costs, unplaced])
        alignments, bases = np.array([p.alignments for p in packings]), [p.base for p in packings]
        self._annealer = PoolAnnealer(
            filler.layout.separations, costs, sizes, alignments, bases, filler.buffers.pins, seed
        )

    def run(self, start: Filled, limits: Sequence[int], deadline: Deadline) -> Filled | None:
        """Anneals until the deadline. `None` if some buffer ends in no pool.

        Offsets mean nothing in a pool whose limit is -1.
        """
        annealer, seconds = self._annealer, deadline.remaining
        annealer.start_from(np.where(start.pools == NO_POOL, len(limits), start.pools), start.offsets, limits)
        budget = min(_BATCH, 1 + int(seconds / _FEWEST_STAGES / Seconds.POOL_ANNEALING_STEP))
        while (left := deadline.remaining) > 0:
            annealer.anneal(budget, self._typical * _COLDEST * (_HOTTEST / _COLDEST) ** (left / seconds))
            deadline.spend(budget * Seconds.POOL_ANNEALING_STEP)
        deadline.spend(Seconds.POOL_ANNEALING_RUN + Seconds.POOL_ANNEALING_BUFFER * len(start.pools))
        return None if annealer.unplaced else Filled(to_array(annealer.pools), to_array(annealer.offsets))
