"""The cost model of cascades that run as TFLite Micro's loops. Their time is priced in bytes of arena."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.backends.tflm.selection.goal import Goal
from allocator.backends.tflm.selection.prices import LoopPrices, Price
from allocator.base.budget import Deadline
from allocator.problem.plan import TflmLoop
from allocator.transforms.stripes.paths import Edge, Route
from allocator.transforms.stripes.selection import Choice

_HEIGHTS, _TALLEST = (2, 4, 8), 32


class _Details(NamedTuple):
    tail: int
    work: float
    is_exact: bool


class LoopCosts:
    """The edges for a shortest path. Each is as long as its loop's tail, plus its work at a `weight`.

    `tail` is what the arena has beyond its head, before any loop.
    """

    def __init__(self, prices: LoopPrices, tail: int, goal: Goal, weight: float) -> None:
        self._prices, self._tail, self._goal, self._weight = prices, tail, goal, weight
        self.whole_edges = [[Edge(position, need, 0)] for position, need in enumerate(prices.needs)]
        self.whole_memory = max(prices.needs)
        self.taller = sorted({*_HEIGHTS, *(each for each in prices.upsamplings if each <= _TALLEST)})

    def cascades(self, heights: Sequence[int], most: float, deadline: Deadline) -> Iterator[tuple[int, Edge]]:
        for height in heights:
            for end in range(len(self.whole_edges)):
                if deadline.expired:
                    return
                for start, price in self._prices.ending_at(end, height, deadline):
                    yield from ((end, e) for e in self._edges(start, height, price) if e.memory <= most)

    def corrected(self, end: int, edge: Edge, deadline: Deadline) -> list[Edge] | None:
        if _details(edge).is_exact:
            return None
        price = self._prices.exact(edge.start, end, edge.height, deadline)
        return list(self._edges(edge.start, edge.height, price)) if price else []

    def _edges(self, start: int, height: int, price: Price) -> Iterator[Edge]:
        details = _Details(price.tail, price.work, price.is_exact)
        for memory, lead in price.placements:
            length = price.tail + self._weight * price.work * (memory + self._tail)
            yield Edge(start, memory, length, lead, height, details)

    def rank(self, route: Route) -> tuple[float, ...]:
        loops = [_details(edge) for _, edge in route if edge.height]
        head = max(edge.memory for _, edge in route)
        arena = head + self._tail + sum(each.tail for each in loops)
        return self._goal.rank(arena, head, sum(each.work for each in loops))

    def most_useful(self, best: Route, quickest: Route) -> float:
        if self._goal.arena is not None:
            return self._goal.arena - self._tail
        return max(edge.memory for _, edge in best) + sum(edge.cycles for _, edge in best)

    def loops(self, choice: Choice) -> tuple[TflmLoop, ...]:
        order = self._prices.order
        return tuple(TflmLoop(order[edge.start : end + 1], edge.height) for end, edge in choice.cascades)


def _details(edge: Edge) -> _Details:
    assert isinstance(edge.details, _Details)
    return edge.details
