"""Packs a long schedule from start to end, a window at a time.

A schedule is full at hundreds of moments that barely interact. A search over the whole of it must
get them all right at once, whereas each window is easy.
"""

from dataclasses import replace
from math import inf

import numpy as np

from allocator.bounds.packing import size_bound
from allocator.deadline import Effort
from allocator.graph.packing import Packed, Packing, Sharing
from allocator.kernels.arrays import IntArray
from allocator.search.pack import pack

_WINDOW, _LOOKAHEAD = 40, 24
_LOOKBACKS = (0, 20, 60, 140)
"""How many placed buffers are freed again, in turn, while a window does not fit."""
_SECONDS_PER_BUFFER = 2e-4
_MOST_LIVE_TOGETHER = 100


def pack_schedule(packing: Packing, effort: Effort, good_enough: int = 0) -> Packed:
    """As `pack`, for buffers without listed conflicts."""
    hint = None
    if len(packing) > 3 * _WINDOW and _most_live_together(packing) <= _MOST_LIVE_TOGETHER:
        aim = max(good_enough, size_bound(packing))
        if packing.capacity is None or aim <= packing.capacity:
            hint = _sweep(packing, effort.share(0.9), aim)
    return pack(packing, effort, good_enough=good_enough, hint=hint)


def _most_live_together(packing: Packing) -> int:
    ended = np.searchsorted(np.sort(packing.ends), np.sort(packing.starts), side="right")
    return int((np.arange(1, len(packing) + 1) - ended).max())


def _sweep(packing: Packing, effort: Effort, aim: int) -> IntArray:
    """Offsets for as many buffers as time allows, and -1 for the rest. The aim rises if it is missed."""
    order, offsets = np.argsort(packing.starts, kind="stable"), np.full(len(packing), -1)
    for position in range(0, len(order), _WINDOW):
        best: tuple[int, IntArray, IntArray] | None = None
        for first in dict.fromkeys(max(0, position - back) for back in _LOOKBACKS):
            free = order[first : position + _WINDOW + _LOOKAHEAD]
            placed = order[:first][packing.ends[order[:first]] > packing.starts[free[0]]]
            window = _part(packing, np.concatenate([free, placed]))
            window = replace(window, pins=np.concatenate([packing.pins[free], offsets[placed]]))
            packed = pack(window, effort.share(1, _SECONDS_PER_BUFFER * len(free)), good_enough=aim)
            if packed.offsets is not None and (best is None or packed.size < best[0]):
                best = packed.size, free, packed.offsets[: len(free)]
            if (best and best[0] <= aim) or effort.deadline.expired:
                break
        if best is None or best[0] > (packing.capacity or inf) or effort.deadline.expired:
            break
        aim, offsets[best[1]] = max(aim, best[0]), best[2]
    return offsets


def _part(packing: Packing, members: IntArray) -> Packing:
    number = {int(member): index for index, member in enumerate(members)}
    return replace(
        packing,
        sizes=packing.sizes[members],
        starts=packing.starts[members],
        ends=packing.ends[members],
        alignments=packing.alignments[members],
        pins=packing.pins[members],
        gaps={number[buffer]: gaps for buffer, gaps in packing.gaps.items() if buffer in number},
        sharings=[
            Sharing(number[sharing.output], number[sharing.input], sharing.lead)
            for sharing in packing.sharings
            if sharing.output in number and sharing.input in number
        ],
    )
