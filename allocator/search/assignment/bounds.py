"""Lower bounds for a live-range instance that hold whichever pools are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.ranges import LiveRanges
from allocator.packing.bounds.load import size_bound
from allocator.packing.problem import UNPINNED, Packing
from allocator.problem.columns import Mask
from allocator.problem.hardware import Pool, is_free

_MOST_GROUPS = 16


@dataclass(frozen=True)
class LowerBounds:
    sizes: Sequence[int]
    """The least size of each pool."""
    peak: Fraction
    cycles: int


def lower_bounds(ranges: LiveRanges, deadline: Deadline) -> LowerBounds | None:
    """Bounds on the sizes, peak and cycles, or `None` if no plan exists. Each tensor must have a pool."""
    pools, allowed = ranges.pools, ranges.allowed
    packings = [ranges.packing(i, ranges.members(ranges.forced & allowed[:, i])) for i in range(len(pools))]
    sizes = [size_bound(packing) for packing in packings]
    if not all(map(Packing.fits, packings, sizes)):
        return None
    peak = base = sum((pool.peak_weight * size for pool, size in zip(pools, sizes, strict=True)), Fraction(0))
    for group in _groups(ranges):
        if deadline.expired:
            break
        shared = [(pools[pool], sizes[pool]) for pool in np.flatnonzero(group).tolist()]
        extra = _cheapest_room(shared, _bytes_needed(ranges, allowed[:, ~group].sum(axis=1) == 0))
        deadline.spend(Seconds.POOL_BOUND_TENSOR * len(ranges))
        if extra is None:
            return None
        peak = max(peak, base + extra)
    return LowerBounds(sizes, peak, int(ranges.least_cycles.sum()))


def _groups(ranges: LiveRanges) -> list[Mask]:
    """Sets of pools that some tensors cannot leave, and of which none is free."""
    choices = ranges.allowed[~ranges.forced]
    if not len(choices):
        return []
    bits = np.uint64(1) << np.arange(len(ranges.pools), dtype=np.uint64)
    codes = np.unique((choices * bits).sum(axis=1))
    free = np.array([is_free(pool) for pool in ranges.pools])
    unions = [np.bitwise_or.reduce(codes), bits[~free].sum()]
    groups = [(code & bits) > 0 for code in dict.fromkeys([*unions, *codes])]
    return [group for group in groups if not group[free].any()][:_MOST_GROUPS]


def _bytes_needed(ranges: LiveRanges, confined: Mask) -> int:
    """The least that the pools of these tensors add up to: end to end, they are one pool with no pins."""
    members = ranges.members(confined)
    packing, ones = ranges.packing(0, members), np.ones_like(members)
    return size_bound(replace(packing, alignments=ones, pins=UNPINNED * ones, base=0, capacity=None))


def _cheapest_room(pools: Sequence[tuple[Pool, int]], needed: int) -> Fraction | None:
    """The least that the peak grows if pools of these sizes must add up to `needed`."""
    missing, growth = max(needed - sum(size for _, size in pools), 0), Fraction(0)
    for pool, size in sorted(pools, key=lambda each: each[0].peak_weight):
        taken = missing if pool.capacity is None else min(missing, pool.capacity - size)
        missing, growth = missing - taken, growth + pool.peak_weight * taken
    return None if missing else growth
