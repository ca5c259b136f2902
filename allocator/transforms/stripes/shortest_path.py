"""The shortest path along forward edges, of those whose memory is within a limit.

Outputs that each lie below their input move down the pool, until there is no room left. So each position has
two labels: the best path whose last edge has no lead, and the best whose last edge has one.
"""

from collections.abc import Sequence

import cython
import numpy as np

from allocator.native.arrays import filled, ints, reals

NO_PATH = 1e300


class ShortestPath:
    """The edges, of which those that end at each position begin at `first`, and each position's labels."""

    def __init__(self, first: Sequence[int], edges: Sequence[Sequence[float]]) -> None:
        start, memory, cycles, lead = np.array(edges, dtype=np.float64).reshape(-1, 4).T.copy()
        self.count, self.first, self.start = len(first) - 1, ints(first), ints(start)
        self.memory, self.cycles, self.lead = reals(memory), reals(cycles), reals(lead)
        self.length, self.room = reals(np.zeros(2 * len(first))), reals(np.zeros(len(first)))
        self.edge, self.label_before = filled(2 * len(first)), filled(2 * len(first))

    def search(self, limit: float, lead_cycles: float) -> int:
        """Returns the label of the best path's end, or -1 if there is none. A lead adds `lead_cycles`."""
        with cython.nogil:
            self.length[0], self.length[1] = 0, NO_PATH
            for end in range(1, self.count + 1):
                self.length[2 * end] = self.length[2 * end + 1] = NO_PATH
                for edge in range(self.first[end - 1], self.first[end]):
                    if self.memory[edge] <= limit:
                        self.relax(end, edge, limit, lead_cycles)
        if self.length[2 * self.count + 1] < self.length[2 * self.count]:
            return 1
        return 0 if self.length[2 * self.count] < NO_PATH else -1

    def relax(self, end: int, edge: int, limit: float, lead_cycles: float) -> None:
        start, label, before = self.start[edge], self.lead[edge] >= 0, 0
        if self.length[2 * start + 1] < self.length[2 * start] and self.room[start] >= self.lead[edge]:
            before = 1
        total = self.length[2 * start + before] + self.cycles[edge] + (lead_cycles if label else 0)
        if total < self.length[2 * end + label]:
            self.length[2 * end + label] = total
            self.edge[2 * end + label], self.label_before[2 * end + label] = edge, before
            if label:
                self.room[end] = limit - self.memory[edge]
            if label and before:
                self.room[end] = min(self.room[end], self.room[start] - self.lead[edge])
