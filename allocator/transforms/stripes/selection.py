"""Cuts an order into whole tasks and cascades: a shortest path, for each of many limits on memory.

What a cascade costs depends on what runs it. A compiler's rings have the cost model in `ring_costs.py`, and
TFLite Micro's loops have theirs in the back end.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple, Protocol

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.transforms.stripes.paths import Edge, Paths, Route

_LIMITS = 24
_LIMIT_FACTORS = (1, 1.04, 0.96, 1.1, 0.9, 1.02, 1.2, 0.8, 1.4, 0.65)
"""The limits to try, as multiples of the one whose estimate is best."""
_LEAD_CYCLES = (1e11, inf, 0.0)
"""The prices of a lead. Leads may not pack as hoped, so routes have as few as will do, none, and any."""
_CORRECTED_CHOICES, _MOST_CORRECTIONS = 6, 40
"""The best choices get exact figures, in at most so many rounds."""


class CostModel(Protocol):
    """Prices the ways to run one order of tasks."""

    @property
    def whole_edges(self) -> Sequence[Sequence[Edge]]:
        """For each task, the ways to run it whole."""

    @property
    def whole_memory(self) -> float:
        """The memory that the order needs with no cascade. No cascade is worth more."""

    @property
    def taller(self) -> Sequence[int]:
        """The heights of stripes to try, beyond one row."""

    def cascades(self, heights: Sequence[int], most: float, deadline: Deadline) -> Iterable[tuple[int, Edge]]:
        """The cascades that need at most that memory, each with the position of its last task."""

    def corrected(self, end: int, edge: Edge, deadline: Deadline) -> Sequence[Edge] | None:
        """The exact edges of a cascade that was priced roughly, or `None` if this edge is exact."""

    def rank(self, route: Route) -> tuple[float, ...]:
        """A route's figures. Lower is better."""

    def most_useful(self, best: Route, quickest: Route) -> float:
        """The memory beyond which a route would lose to the best, even if it were as quick as any."""


class Choice(NamedTuple):
    """The cascades of a route, the limit on memory under which they were chosen, and the route's rank."""

    cascades: tuple[tuple[int, Edge], ...]
    limit: float
    rank: tuple[float, ...]


class Selection:
    """Lists the cascades that one order of tasks allows, and chooses among them by a cost model."""

    def __init__(self, model: CostModel, deadline: Deadline) -> None:
        self._model, self._deadline = model, deadline
        self._edges = [list(each) for each in model.whole_edges]
        # Stripes of one row need least memory, and so show how much the taller ones may take.
        self._add([1], model.whole_memory)
        self._correct_the_best()
        self._add(model.taller, min(model.whole_memory, self._most_useful()))
        self._correct_the_best()
        self.estimate = model.rank(self._best_route(0))
        """The rank of its best route."""

    def _add(self, heights: Sequence[int], most: float) -> None:
        for end, edge in self._model.cascades(heights, most, self._deadline):
            self._edges[end].append(edge)

    def _correct_the_best(self) -> None:
        """Finds `choices`, again and again until the best of them have only exact edges."""
        for _ in range(_MOST_CORRECTIONS):
            self._paths = Paths(self._edges)
            self._deadline.spend(Seconds.ROUTE_EDGE * sum(map(len, self._edges)))
            self.choices = self._choices()
            """The likeliest first. There are none if no task needs less memory than it takes whole."""
            best = sorted(self.choices, key=lambda choice: choice.rank)[:_CORRECTED_CHOICES]
            corrections = [self._correct(end, edge) for choice in best for end, edge in choice.cascades]
            if not any(corrections):
                return

    def _correct(self, end: int, edge: Edge) -> bool:
        if self._deadline.expired or (exact := self._model.corrected(end, edge, self._deadline)) is None:
            return False
        others = (each for each in self._edges[end] if (each.start, each.height) != (edge.start, edge.height))
        self._edges[end] = [*others, *exact]
        return True

    def _choices(self) -> list[Choice]:
        found: dict[tuple[tuple[int, Edge], ...], Choice] = {}
        for each in zip(*map(self._family, _LEAD_CYCLES), strict=True):
            for limit, route in each:
                cascades = tuple((end, edge) for end, edge in route if edge.height)
                if cascades and cascades not in found:
                    found[cascades] = Choice(cascades, limit, self._model.rank(route))
        return list(found.values())

    def _family(self, lead_cycles: float) -> Iterator[tuple[float, Route]]:
        least = self._paths.least_limit(lead_cycles)
        best = max(edge.memory for _, edge in self._best_route(lead_cycles))
        for factor in _LIMIT_FACTORS:
            limit = max(least, best * factor)
            yield limit, self._paths.shortest(limit, lead_cycles) or []

    def _best_route(self, lead_cycles: float) -> Route:
        paths = self._paths
        limits = np.geomspace(paths.least_limit(lead_cycles) + 1e-3, paths.most + 1, _LIMITS)
        routes = (paths.shortest(limit, lead_cycles) for limit in limits)
        return min(filter(None, routes), key=self._model.rank)

    def _most_useful(self) -> float:
        return self._model.most_useful(self._best_route(inf), self._paths.shortest(inf, 0) or [])
