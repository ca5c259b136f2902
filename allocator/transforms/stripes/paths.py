"""The shortest path through the ways to run an order of ops, under a limit on memory."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from allocator.transforms.stripes.runs import Style

UNFIT = 1e15
"""Cycles, for an op that by the estimate does not fit. The solvers know more ways than the estimate."""


class Edge(NamedTuple):
    """A way to run the ops from `start` on. Without a `height`, it is one whole op."""

    start: int
    memory: float
    cycles: float
    lead: float = -1
    """If it is not negative, `memory` counts on the output lying this far below the input."""
    height: int = 0
    style: Style = Style()
    least_gain: float = inf


Route = list[tuple[int, Edge]]
"""Edges, each with the position of its last op."""


class Paths:
    """`edges` has those that end at each op. Each edge with a lead costs `lead_cycles` more."""

    def __init__(self, edges: Sequence[Sequence[Edge]], lead_cycles: float) -> None:
        self._edges = [[edge for edge in each if edge.lead < 0 or lead_cycles < inf] for each in edges]
        self._tables = []
        for each in self._edges:
            starts, memory, cycles, leads = np.array([edge[:4] for edge in each]).T
            self._tables.append(
                (starts.astype(int), memory, cycles + np.where(leads < 0, 0, lead_cycles), leads)
            )
        self.most = max(float(memory.max()) for _, memory, _, _ in self._tables)

    def least_limit(self) -> float:
        """By bisection, the least that leaves no more ops unfit than any limit does."""
        limits = np.unique(np.concatenate([memory for _, memory, _, _ in self._tables]))
        unfit, low, high = self._unfit(self.most), 0, len(limits) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._unfit(limits[middle]) <= unfit else (middle + 1, high)
        return float(limits[low])

    def _unfit(self, limit: float) -> float:
        return sum(edge.cycles >= UNFIT for _, edge in route) if (route := self.shortest(limit)) else inf

    def shortest(self, limit: float) -> Route | None:
        """Outputs that each lie below their input move down the pool, until there is no room left.

        So each position has two labels: the best path that ends without a lead, and the best with one.
        """
        count = len(self._tables)
        lengths, room = np.full((2, count + 1), inf), np.zeros(count + 1)
        taken, lengths[0, 0] = np.zeros((2, count + 1, 2), dtype=int), 0
        for end, (starts, memory, cycles, leads) in enumerate(self._tables, 1):
            before = lengths[:, starts]
            before[1, room[starts] < leads] = inf
            totals = np.where(memory <= limit, before.min(axis=0) + cycles, inf)
            for label, own in enumerate((np.where(leads < 0, totals, inf), np.where(leads < 0, inf, totals))):
                lengths[label, end] = own[best := own.argmin()]
                taken[label, end] = best, before[:, best].argmin()
            room[end] = min(
                limit - memory[best], room[starts[best]] - leads[best] if taken[1, end, 1] else inf
            )
        route, end, label = [], count, int(lengths[:, count].argmin())
        if lengths[label, end] == inf:
            return None
        while end:
            index, label = taken[label, end]
            route.append((end - 1, self._edges[end - 1][index]))
            end = route[-1][1].start
        return route[::-1]
