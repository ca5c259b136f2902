"""The cost model of cascades whose rows pass through rings, for a compiler that can run stripes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import inf
from operator import add, mul
from typing import NamedTuple

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.records import Task
from allocator.problem.objective import Objective
from allocator.transforms.stripes.costs import Costs, is_weight, rows_of
from allocator.transforms.stripes.paths import UNFIT, Edge, Route
from allocator.transforms.stripes.runs import Cascade, Held, Run, Style
from allocator.transforms.stripes.whole_ops import WholeOps

_MOST_TASKS = 40
_GAINS_PER_BYTE = (inf, 16.0, 4.0, 1.0, 0.0)
"""The thresholds to try: weights stay resident if they save more cycles than this for each byte."""
_MOST_SMALL_TASKS = 8
"""How far a cascade may go on after the last task that needs much memory."""
_HANDICAP = 1.01
"""A factor on a cascade's cycles, so that none is chosen for an error of the estimate."""


class _Details(NamedTuple):
    style: Style
    least_gain: float


class RingCosts:
    """Estimates the weighted bytes and the cycles of each cascade that one order of tasks allows."""

    taller = (2, 4, 8, 3, 16, 6, 32)

    def __init__(self, costs: Costs, order: Sequence[Task], objective: Objective) -> None:
        self.costs, self.order, self._objective = costs, order, objective
        self.whole = WholeOps(costs, order)
        self.whole_edges = self.whole.edges
        self.whole_memory = max(map(_least_memory, self.whole.near))
        self._large = self._find_large()
        self._options: dict[object, list[tuple[float, Held]]] = {}

    def _find_large(self) -> list[bool]:
        """Whether each task needs so much memory whole that it is worth striping."""
        costs, weights, price = self.costs, self._objective.weights, self.whole.prices[self.costs.main]
        least = list(map(_least_memory, self.whole_edges))
        fixed = [
            need
            for need, task in zip(least, self.order, strict=True)
            if need < inf and not costs.can_stripe(task)
        ]
        enough, capacity = (
            max([self.whole.entering[0] * price, *fixed]),
            costs.tables.pools[costs.main].capacity,
        )
        if not weights.peak or self._objective.first_fit:
            enough = max(enough, inf if capacity is None else 0.6 * capacity * price)
        if weights.cycles:  # A far pool saves memory too, but a cascade may be faster.
            least = list(map(_least_memory, self.whole.near))
        return [need > enough or need == inf for need in least]

    def rank(self, route: Route) -> tuple[float, ...]:
        weights, tie = self._objective.weights, self._objective.tie_break
        memory, cycles = max(edge.memory for _, edge in route), sum(edge.cycles for _, edge in route)
        return (
            cycles // UNFIT,
            *(float(w.peak) * memory + float(w.cycles) * cycles for w in (weights, tie) if w),
            cycles,
        )

    def most_useful(self, best: Route, quickest: Route) -> float:
        weights, (unfit, objective, *_) = self._objective.weights, self.rank(best)
        if not weights.peak or unfit:
            return inf
        fewest = sum(edge.cycles for _, edge in quickest)
        return (objective - float(weights.cycles) * fewest) / float(weights.peak)

    def corrected(self, end: int, edge: Edge, deadline: Deadline) -> None:
        """No edge has a more exact price, short of a search."""

    def cascades(self, heights: Sequence[int], most: float, deadline: Deadline) -> Iterator[tuple[int, Edge]]:
        styles = [Style()]
        if any(
            self.costs.far(use.value) is not None
            for task in self.order
            for use in task.uses
            if not is_weight(use)
        ):
            styles += [
                Style(True, double, streamed) for streamed in (False, True) for double in (True, False)
            ]
        for height, style, end in product(heights, styles, range(len(self.order))):
            last = self.order[end]
            if deadline.expired:
                return
            if height >= rows_of(last) > 1 or not any(self._large[max(0, end - _MOST_SMALL_TASKS) : end + 1]):
                continue
            if not style.streamed or any(use.streams for use in last.uses if is_weight(use)):
                yield from ((end, edge) for edge in self._ending_at(end, height, style, most, deadline))

    def _ending_at(
        self, end: int, height: int, style: Style, most: float, deadline: Deadline
    ) -> Iterator[Edge]:
        costs, whole, run = self.costs, self.whole, Run(self.costs, style)
        totals, weights = [0.0 for _ in _GAINS_PER_BYTE], [run.own.copy() for _ in _GAINS_PER_BYTE]
        output = self.order[end].uses[-1].value.size * max(whole.prices)
        for start in range(end, max(-1, end - _MOST_TASKS), -1):
            task = self.order[start]
            deadline.spend(Seconds.CASCADE_OP)
            if not run.prepend(task, costs.height(task, height)) or not whole.fits(run.own):
                return
            if (own := sum(map(mul, whole.prices, run.own))) > most:
                return
            for level, (cycles, held) in enumerate(self._options_of(run, task)):
                totals[level] += cycles
                weights[level] = list(map(add, weights[level], held))
            hopeless = own + whole.prices[costs.main] * whole.entering[start] - output > most
            if hopeless or not any(self._large[start : end + 1]) or not run.is_possible:
                continue
            if not run.allows(fetches := run.fetches()):
                continue
            levels = [level for level, total in enumerate(totals) if not level or total != totals[level - 1]]
            for (held, lead), level in product(self.placements(run, run.held(fetches), end), levels):
                memory = whole.memory(start, list(map(add, held, weights[level])))
                if memory <= most and memory < inf:
                    cycles = _HANDICAP * run.with_copies(totals[level], fetches)
                    yield Edge(start, memory, cycles, lead, height, _Details(style, _GAINS_PER_BYTE[level]))

    def _options_of(self, run: Run, task: Task) -> list[tuple[float, Held]]:
        """A task's cycles and weights' bytes, at each of the gains for which weights stay resident."""
        key = (task, run.heights[task], run.style, run.style.tiled and run.pools(task, resident=False))
        if (found := self._options.get(key)) is None:
            away, near = (run.task_cost(task, resident=resident) for resident in (False, True))
            found = self._options[key] = [
                near if gain(away, near) > least else away for least in _GAINS_PER_BYTE
            ]
        return found

    def placements(self, run: Run, held: Held, end: int) -> Iterator[tuple[Held, float]]:
        """The bytes that a run holds apart from weights: without a lead, and with the best one."""
        yield held, -1
        ending = [value for value in run.inputs if self.whole.live[value.index][1] <= end + 1]
        if lead := min(run.leads(ending), key=lambda each: each.distance, default=None):
            pool, less = run.outputs[lead.output], held.copy()
            less[pool] -= min(lead.output.size - lead.distance, lead.input.size)
            yield less, lead.distance * self.whole.prices[pool]

    def cascade(self, end: int, edge: Edge) -> Cascade:
        """The cascade that an edge stands for."""
        assert isinstance(edge.details, _Details)
        tasks, (style, least_gain) = tuple(self.order[edge.start : end + 1]), edge.details
        cascade = Cascade(tasks, tuple(self.costs.height(task, edge.height) for task in tasks), style=style)
        if least_gain == inf:
            return cascade
        run = Run.of(self.costs, cascade)
        assert run
        gains = {
            task: gain(run.task_cost(task, resident=False), run.task_cost(task, resident=True))
            for task in tasks
        }
        return replace(cascade, resident=frozenset(task for task in tasks if gains[task] > least_gain))


def _least_memory(edges: Sequence[Edge]) -> float:
    return min((edge.memory for edge in edges if edge.cycles < UNFIT), default=inf)


def gain(before: tuple[float, Held], after: tuple[float, Held]) -> float:
    """The cycles that a change saves for each further byte."""
    return (before[0] - after[0]) / (1 + max(0, sum(after[1]) - sum(before[1])))
