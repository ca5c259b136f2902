"""The order of a cascade's stripes: each comes just before the first that needs it."""

from collections.abc import Sequence

import numpy as np

from allocator.graph.records import Task
from allocator.native.arrays import IntArray
from allocator.transforms.stripes.costs import RowsRead


class Interleaving:
    """The order of the stripes, built from the last task back. A *position* counts all stripes."""

    def __init__(self) -> None:
        self._positions = np.zeros(0, dtype=np.int64)
        self._stripes: dict[Task, slice] = {}

    def __len__(self) -> int:
        return len(self._positions)

    def positions(self, task: Task) -> IntArray:
        return self._positions[self._stripes[task]]

    def due(self, edges: IntArray, readers: Sequence[RowsRead]) -> IntArray:
        """The position at which each stripe of a value is first needed. With no readers, they spread out."""
        if not readers:
            spread: IntArray = edges[1:] * len(self) // edges[-1]
            return spread
        needs = [
            np.concatenate((self.positions(task), [len(self)]))[highs.searchsorted(edges[:-1], "right")]
            for task, _, highs in readers
        ]
        return needs[0] if len(needs) == 1 else np.min(needs, axis=0)

    def oldest(self, times: IntArray, readers: Sequence[RowsRead], rows: int) -> IntArray:
        """The first row that is still needed at each of these positions, or `rows` if none is."""
        firsts = [
            np.concatenate((lows, [rows]))[self.positions(task).searchsorted(times)]
            for task, lows, _ in readers
        ]
        return firsts[0] if len(firsts) == 1 else np.min([np.full(len(times), rows), *firsts], axis=0)

    def ring_rows(self, edges: IntArray, due: IntArray, readers: Sequence[RowsRead]) -> int:
        """The most rows ever between a value's newest and the oldest that is still needed."""
        return int((edges[1:] - np.minimum(self.oldest(due, readers, edges[-1]), edges[:-1])).max())

    def insert(self, task: Task, due: IntArray) -> None:
        self._stripes[task] = slice(len(self), len(self) + len(due))
        later = self._positions + due.searchsorted(self._positions, "right")
        self._positions = np.concatenate((later, due + np.arange(len(due))))
