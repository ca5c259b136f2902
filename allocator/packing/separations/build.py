"""A packing's rules pair by pair, as the differences of offsets that each pair must avoid.

That one form holds a conflict, a window, a lead (a shorter range on one side) and an output that may
lie exactly on its input (two ranges, with 0 left out).
"""

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.pieces import Pieces
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import Separations

_BATCH = 1 << 18
_NO_LEAD = 1 << 62


def separations_of(packing: Packing, pieces: Pieces | None) -> Separations:
    """The listed conflicts and, if `pieces` are given, all that live ranges and sharings imply."""
    conflicts = packing.conflicts
    implied = np.zeros((4, 0), dtype=np.int64) if pieces is None else _implied(packing, pieces)
    degrees = np.bincount(np.append(conflicts, implied[:2]), minlength=len(packing))
    separations = Separations(degrees)
    for at in range(0, implied.shape[1], _BATCH):
        separations.add(*(row.data for row in np.ascontiguousarray(implied[:, at : at + _BATCH])))
    for at in range(0, len(conflicts), _BATCH):
        ones, others = np.array(conflicts[at : at + _BATCH].T, dtype=np.int64, order="C")
        separations.add(ones.data, others.data, (1 - packing.sizes[ones]).data, packing.sizes[others].data)
    return separations


def _implied(packing: Packing, pieces: Pieces) -> IntArray:
    """Rows of one buffer, the other, and the range that the first's offset less the other's avoids."""
    mine, theirs = pieces.pairs()
    ones, others = pieces.owners[mine], pieces.owners[theirs]
    lows, highs = pieces.lows[theirs] - pieces.highs[mine] + 1, pieces.highs[theirs] - pieces.lows[mine]
    if not packing.sharings:
        return np.array([ones, others, lows, highs])
    leads: dict[int, int] = {}
    in_place: dict[int, int] = {}
    count = len(packing)
    for output, input_, lead in packing.sharings:
        pair = output * count + input_
        if lead is None:
            in_place[pair] = in_place[input_ * count + output] = 1
        else:
            leads[pair] = min(lead, leads.get(pair, lead))
    forward, backward = ones * count + others, others * count + ones
    lows = np.maximum(lows, 1 - _look_up(leads, forward, _NO_LEAD))
    highs = np.minimum(highs, _look_up(leads, backward, _NO_LEAD))
    split = _look_up(in_place, forward, 0) == 1
    below = [ones, others, lows, np.where(split, np.minimum(highs, 0), highs)]
    above = [ones[split], others[split], np.maximum(lows[split], 1), highs[split]]
    table = np.hstack([np.array(below), np.array(above)])
    return table[:, table[2] < table[3]]


def _look_up(table: dict[int, int], keys: IntArray, default: int) -> IntArray:
    known, values = np.array([(-1, default), *sorted(table.items())], dtype=np.int64).T
    at = np.searchsorted(known, keys, side="right") - 1
    return np.where(known[at] == keys, values[at], default)
