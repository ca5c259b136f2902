"""Turns a packing into the tables of the valley search."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from allocator.graph.packing import UNPINNED, Packing
from allocator.kernels.arrays import IntArray
from allocator.kernels.valley_tables import Buffers, Pieces, ValleyTables


class Holdings(NamedTuple):
    """Which bytes each buffer holds in which sections, sorted by owner and then by time."""

    owner: IntArray
    first: IntArray
    end: IntArray
    bottom: IntArray
    top: IntArray

    @property
    def meetings(self) -> int:
        """How many ordered pairs of them share a section."""
        apart = np.searchsorted(np.sort(self.end), self.first, side="right").sum()
        return len(self.first) * (len(self.first) - 1) - 2 * int(apart)


def holdings(packing: Packing) -> Holdings:
    """Sections are the largest sets of holdings that meet. A buffer that meets none has its own."""
    whole = packing.starts < packing.ends
    whole[list(packing.gaps)] = False
    owner = np.flatnonzero(whole)
    rows = np.stack(
        [owner, packing.starts[owner], packing.ends[owner], 0 * owner, packing.sizes[owner]], axis=1
    )
    if packing.gaps:
        parts = [(buffer, *part) for buffer in packing.gaps for part in _parts(packing, buffer)]
        rows = np.concatenate([rows, np.array(parts, dtype=np.int64).reshape(-1, 5)])

    # A section begins at the last start before each end.
    starts = np.sort(rows[:, 1])
    begins = np.zeros(len(rows), dtype=np.bool_)
    begins[np.searchsorted(starts, rows[:, 2]) - 1] = True
    rows[:, 1:3] = np.searchsorted(starts[begins], rows[:, 1:3])

    idle = np.flatnonzero(np.bincount(rows[:, 0], minlength=len(packing)) == 0)
    own = np.arange(len(idle)) + begins.sum()
    rows = np.concatenate([rows, np.stack([idle, own, own + 1, 0 * idle, packing.sizes[idle]], axis=1)])
    return Holdings(*rows[np.lexsort((rows[:, 1], rows[:, 0]))].T)


def _parts(packing: Packing, buffer: int) -> Iterator[tuple[int, int, int, int]]:
    """The start, end, bottom and top of all that a buffer with gaps holds."""
    time, end, size = int(packing.starts[buffer]), int(packing.ends[buffer]), int(packing.sizes[buffer])
    for gap in sorted(packing.gaps[buffer], key=lambda gap: gap.live):
        if time < gap.live[0]:
            yield time, gap.live[0], 0, size
        if gap.window and gap.window[0] < gap.window[1] and gap.live[0] < gap.live[1]:
            yield *gap.live, *gap.window
        time = gap.live[1]
    if time < end:
        yield time, end, 0, size


def grain(packing: Packing) -> int:
    """A number that divides every offset the search can give, and the smallest possible size."""
    edges = [edge for gaps in packing.gaps.values() for gap in gaps for edge in gap.window or ()]
    pins = packing.pins[packing.pins != UNPINNED]
    unit = math.gcd(int(np.gcd.reduce(packing.sizes)), int(np.gcd.reduce(pins)), *edges)
    # An alignment that every multiple of the unit meets cannot move anything off it.
    while (binding := packing.alignments[math.gcd(unit, packing.base) % packing.alignments != 0]).size:
        finer = math.gcd(unit, packing.base, int(np.gcd.reduce(binding)))
        if finer == unit:
            break
        unit = finer
    return unit


def tabulate(packing: Packing) -> tuple[ValleyTables, IntArray]:
    """The tables, and the index in the packing of each buffer in them."""
    held = holdings(packing)
    order = np.argsort(held.first[np.searchsorted(held.owner, np.arange(len(packing)))], kind="stable")
    number = np.argsort(order)
    most_edges = held.meetings + 2 * len(packing.conflicts)
    by_number = np.argsort(number[held.owner], kind="stable")
    held = Holdings(*(column[by_number] for column in held))
    owner = number[held.owner]

    # All offsets differ by multiples of this, so whoever holds the first byte of such a block has it all.
    block = int(np.gcd.reduce(packing.alignments))
    weight = (-held.bottom // block - -held.top // block) * block
    padding = np.zeros(len(packing), dtype=np.int64)
    np.maximum.at(padding, owner, -held.top % block)

    pairs = number[np.concatenate([packing.conflicts, packing.conflicts[:, ::-1]])]
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
    buffers = Buffers(
        packing.sizes[order], packing.alignments[order], packing.pins[order], padding, packing.base
    )
    pieces = Pieces(owner, held.first, held.end, held.bottom, held.top, weight)
    return ValleyTables(buffers, pieces, pairs, most_edges), order
