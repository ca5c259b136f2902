"""The shortest path through the ways to run an order of tasks, under a limit on memory."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import accumulate, chain
from math import inf
from typing import NamedTuple, TypeAlias

from allocator.transforms.stripes.shortest_path import ShortestPath

UNFIT = 1e15
"""The cycles of a task that by the estimate does not fit. The searches know more ways than the estimate."""


class Edge(NamedTuple):
    """A way to run the tasks from `start` on. Without a `height`, it is one whole task."""

    start: int
    memory: float
    cycles: float
    lead: float = -1
    """If it is not negative, `memory` counts on the output lying this far below the input."""
    height: int = 0
    details: Hashable = None
    """Whatever else the cost model needs to make a cascade of it."""


Route: TypeAlias = list[tuple[int, Edge]]
"""Edges, each with the position of its last task."""


class Paths:
    """Finds routes through these edges, which are listed by the task at which they end."""

    def __init__(self, edges: Sequence[Sequence[Edge]]) -> None:
        self._edges = list(chain.from_iterable(edges))
        self._count = len(edges)
        self._kernel = ShortestPath([0, *accumulate(map(len, edges))], [edge[:4] for edge in self._edges])
        self._limits = sorted({edge.memory for edge in self._edges})
        self.most = self._limits[-1]

    def least_limit(self, lead_cycles: float) -> float:
        """The least limit that leaves no more tasks unfit than any limit does."""

        def unfit(limit: float) -> float:
            route = self.shortest(limit, lead_cycles)
            return sum(edge.cycles >= UNFIT for _, edge in route) if route else inf

        fewest = unfit(self.most)
        return self._limits[
            bisect_left(self._limits, True, hi=len(self._limits) - 1, key=lambda at: unfit(at) <= fewest)
        ]

    def shortest(self, limit: float, lead_cycles: float) -> Route | None:
        """The quickest route within a limit, if each edge with a lead costs `lead_cycles` more."""
        kernel, route, end = self._kernel, Route(), self._count
        if (label := kernel.search(limit, lead_cycles)) < 0:
            return None
        while end:
            edge, label = self._edges[kernel.edge[2 * end + label]], kernel.label_before[2 * end + label]
            route.append((end - 1, edge))
            end = edge.start
        return route[::-1]
