"""The order of a cascade's stripes: each comes just before the first that needs it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from allocator.native.arrays import IntArray


class Reader(NamedTuple):
    """An op, with the rows `[low, high)` of some tensor that each of its stripes reads."""

    op: str
    lows: IntArray
    highs: IntArray


def stripe_edges(rows: int, height: int) -> IntArray:
    return np.append(np.arange(0, rows, height), rows)


class Interleaving:
    """Built from the last op back. A *position* counts the stripes of all ops."""

    def __init__(self) -> None:
        self._positions = np.zeros(0, dtype=np.int64)
        self._stripes: dict[str, slice] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def positions(self, op: str) -> IntArray:
        return self._positions[self._stripes[op]]

    def due(self, edges: IntArray, readers: Sequence[Reader]) -> IntArray:
        """The position at which each stripe of a tensor is first needed. With no readers, they spread out."""
        if not readers:
            spread: IntArray = edges[1:] * len(self) // edges[-1]
            return spread
        needs = [
            np.append(self.positions(op), len(self))[highs.searchsorted(edges[:-1], "right")]
            for op, _, highs in readers
        ]
        return needs[0] if len(needs) == 1 else np.min(needs, axis=0)

    def oldest(self, times: IntArray, readers: Sequence[Reader], rows: int) -> IntArray:
        """The first row that is still needed at each of these positions, or `rows` if none is."""
        firsts = [np.append(lows, rows)[self.positions(op).searchsorted(times)] for op, lows, _ in readers]
        return firsts[0] if len(firsts) == 1 else np.min([np.full(len(times), rows), *firsts], axis=0)

    def ring_rows(self, edges: IntArray, due: IntArray, readers: Sequence[Reader]) -> int:
        """The most rows ever between a tensor's newest and the oldest that is still needed."""
        return int((edges[1:] - np.minimum(self.oldest(due, readers, edges[-1]), edges[:-1])).max())

    def insert(self, op: str, due: IntArray) -> None:
        self._stripes[op] = slice(len(self), len(self) + len(due))
        later = self._positions + due.searchsorted(self._positions, "right")
        self._positions = np.concatenate([later, due + np.arange(len(due))])
