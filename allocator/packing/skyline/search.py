"""Skyline heuristics: always the lowest place, for the best-ranked buffer that fits there."""

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray, to_array
from allocator.native.batches import cache_penalty, run_to_end
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED
from allocator.packing.skyline.best_fit import Skyline
from allocator.packing.skyline.lowest_first import LowestFirst


def skyline(layout: Layout, ranking: IntArray, deadline: Deadline | None = None) -> IntArray | None:
    """Offsets that respect live ranges and alignment alone, as a guide for a first fit.

    Buffers that are pinned, never live or not in `ranking` get 0. `None` if time runs out.
    """
    if deadline and deadline.expired:
        return None
    packing = layout.packing
    starts, ends = layout.hulls
    ranking = ranking[(starts < ends)[ranking] & (packing.pins[ranking] == UNPINNED)]
    starts, ends = starts[ranking], ends[ranking]
    nearby = np.argsort(_spread_bits(starts) << 1 | _spread_bits(ends))
    kernel = Skyline(starts, ends, packing.sizes[ranking], packing.alignments[ranking], packing.base, nearby)
    if deadline:
        deadline.spend(Seconds.SKYLINE_BUFFER * len(packing))
    if not run_to_end(kernel, Seconds.SKYLINE_STEP * cache_penalty(len(packing)), deadline):
        return None
    offsets = np.zeros(len(packing), dtype=np.int64)
    offsets[ranking] = to_array(kernel.offsets)
    return offsets


def lowest_first(layout: Layout, ranking: IntArray, deadline: Deadline) -> IntArray | None:
    """Skyline offsets from the listed pairs, which also respect conflicts. `None` if time runs out."""
    kernel = LowestFirst(layout.separations, ranking, layout.packing.alignments, layout.packing.base)
    return to_array(kernel.offsets) if run_to_end(kernel, Seconds.LOWEST_FIRST_STEP, deadline) else None


def _spread_bits(values: IntArray) -> IntArray:
    """Puts a zero between each two bits, so that two such numbers interleave along a Z-order curve."""
    for shift in (16, 8, 4, 2, 1):
        values = (values | values << shift) & ((1 << 64) - 1) // ((1 << shift) + 1)
    return values
