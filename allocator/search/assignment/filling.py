"""Greedy assignment: buffers are placed one at a time, each in whichever pool is then cheapest."""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.ranges import NO_POOL, Assignment, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.first_fit.kernel import FirstFit
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packing

Costs: TypeAlias = NDArray[np.float64]
"""A cost for each buffer and pool, which is infinite where the buffer may not lie."""

_BATCH = 256


class OffsetRule(Protocol):
    """One pool, and a rule for choosing offsets in it."""

    @property
    def work(self) -> int: ...

    def offset_for(self, buffer: int) -> int: ...

    def take(self, buffer: int, offset: int) -> None: ...


class Filled(NamedTuple):
    pools: IntArray
    """Each buffer's pool, or `NO_POOL` if it fitted nowhere."""
    offsets: IntArray

    @property
    def complete(self) -> bool:
        return bool((self.pools != NO_POOL).all())

    def assignment(self, ranges: LiveRanges) -> Assignment:
        """The assignment of all tensors, from a complete filling of those that take room."""
        pools, offsets = np.zeros((2, len(ranges)), dtype=np.int64)
        pools[ranges.sizes > 0], offsets[ranges.sizes > 0] = self
        return ranges.assignment(pools, offsets)


class Filler:
    """Fills pools greedily. The packings are of the same buffers, as each pool would hold them."""

    def __init__(self, packings: Sequence[Packing]) -> None:
        self.packings, self.buffers = packings, packings[0]
        self.layout = Layout(self.buffers)

    @staticmethod
    def of(ranges: LiveRanges) -> "Filler":
        members = np.flatnonzero(ranges.sizes)
        return Filler([ranges.packing(pool, members) for pool in range(len(ranges.pools))])

    def lowest_gap(self, packing: Packing) -> OffsetRule:
        layout, pins = self.layout, packing.pins
        fit = FirstFit(
            layout.pieces.rows, layout.first_piece, layout.conflicts, packing.alignments, packing.base
        )
        fit.begin(pins[:0], np.maximum(pins, 0), 0)
        return fit

    def fill(
        self,
        order: IntArray,
        costs: Costs,
        deadline: Deadline,
        rule: Callable[[Packing], OffsetRule] | None = None,
        byte_costs: Sequence[float] = (),
        free_sizes: Sequence[int] = (),
    ) -> Filled | None:
        """Places the pinned buffers, and then the others in order. `None` if pins clash or time runs out.

        Each byte by which a pool grows past its free size adds that pool's byte cost.
        """
        count, pins = len(self.buffers), self.buffers.pins
        used = np.flatnonzero(np.isfinite(costs).any(axis=0)).tolist()
        rules = {pool: (rule or self.lowest_gap)(self.packings[pool]) for pool in used}
        filled = Filled(np.full(count, NO_POOL), np.maximum(pins, 0))
        if not self._pin(rules, costs, filled, deadline):
            return None
        rates = list(byte_costs) or [0.0] * len(self.packings)
        free = list(free_sizes) or [0] * len(self.packings)
        capacities = [inf if packing.capacity is None else packing.capacity for packing in self.packings]
        order, work = order[pins[order] == UNPINNED], 0
        for at in range(0, len(order), _BATCH):
            if deadline.expired:
                return None
            batch, places = order[at : at + _BATCH], []
            rows = costs[batch]
            sizes, choices = self.buffers.sizes[batch].tolist(), rows.argsort(axis=1, kind="stable").tolist()
            for buffer, size, row, pools in zip(batch.tolist(), sizes, rows.tolist(), choices, strict=True):
                least, best, best_offset = inf, NO_POOL, 0
                for pool in pools:
                    if row[pool] >= least:
                        break
                    offset = rules[pool].offset_for(buffer)
                    price = row[pool] + rates[pool] * max(offset + size - free[pool], 0)
                    if price < least and offset + size <= capacities[pool]:
                        least, best, best_offset = price, pool, offset
                if best != NO_POOL:
                    rules[best].take(buffer, best_offset)
                    free[best] = max(free[best], best_offset + size)
                places.append((best, best_offset))
            filled.pools[batch], filled.offsets[batch] = np.array(places).T
            before = work
            work = sum(each.work for each in rules.values())
            deadline.spend(len(batch) * Seconds.FILL_BUFFER + (work - before) * Seconds.FIRST_FIT_STEP)
        return filled

    def _pin(self, rules: dict[int, OffsetRule], costs: Costs, filled: Filled, deadline: Deadline) -> bool:
        pinned = self.layout.pinned
        filled.pools[pinned] = costs[pinned].argmin(axis=1)
        for pool in np.unique(filled.pools[pinned]).tolist():
            packing = self.packings[pool]
            judge = self.lowest_gap(packing)
            for count, buffer in enumerate(pinned[filled.pools[pinned] == pool].tolist(), 1):
                if count % _BATCH == 0 and deadline.expired:
                    return False
                pin = int(packing.pins[buffer])
                if judge.offset_for(buffer) != pin:
                    return False
                judge.take(buffer, pin)
                rules[pool].take(buffer, pin)
        return True
