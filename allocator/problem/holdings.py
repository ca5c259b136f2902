"""Which bytes live ranges hold at which times, once their gaps are cut out."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from allocator.problem.columns import IntArray, constant
from allocator.problem.workload import Gap


def gap_table(gaps: Mapping[int, Sequence[Gap]]) -> IntArray:
    """The gaps as five rows: each gap's owner, start and end, and the low and high of the bytes it holds."""
    rows = [(owner, *gap.live, *(gap.window or (0, 0))) for owner, own in gaps.items() for gap in own]
    table = np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, 5).T
    return table[:, np.lexsort(table[2::-1])]


def holdings(
    starts: IntArray, ends: IntArray, sizes: IntArray, gaps: Mapping[int, Sequence[Gap]]
) -> list[IntArray]:
    """Five arrays that say that an owner holds its bytes `[low, high)` over the times `[start, end)`.

    They are the owners, starts, ends, lows and highs, sorted by owner and then by time. No entry is empty.
    """
    table = [np.arange(len(sizes)), starts, ends, constant(0, len(sizes)), sizes]
    if gaps:
        within = gap_table(gaps)
        gapped, begins, finishes = within[:3]
        # A gap cuts a range in two, and its window goes between the halves.
        owners = np.insert(table[0], gapped, gapped)
        starts, ends = np.insert(starts, gapped + 1, finishes), np.insert(ends, gapped, begins)
        whole = owners, starts, ends, np.zeros_like(owners), sizes[owners]
        between = gapped + 1 + np.arange(len(gapped))
        table = [np.insert(column, between, windows) for column, windows in zip(whole, within, strict=True)]
    held = (table[1] < table[2]) & (table[3] < table[4])
    return table if held.all() else [column[held] for column in table]
