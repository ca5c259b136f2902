"""Cuts an order into whole ops and cascades: a shortest path, for each of many limits on memory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.problem.objective import Objective
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.paths import UNFIT, Edge, Paths, Route
from allocator.transforms.stripes.runs import Cascade, Run, Style, Tiles
from allocator.transforms.stripes.whole_ops import WholeOps

_HEIGHTS = (1, 2, 4, 8, 3, 16, 6, 32)
_MOST_OPS = 40
_GAINS_PER_BYTE = (inf, 16.0, 4.0, 1.0, 0.0)
"""Weights stay resident if they save more cycles than this for each of their bytes."""
_LIMITS = 24
_LIMIT_FACTORS = (1, 1.04, 0.96, 1.1, 0.9, 1.02, 1.2, 0.8, 1.4, 0.65)
"""The limits to try, as multiples of the one whose estimate is best."""
_LEAD_CYCLES = (1e11, inf, 0.0)
"""Leads may not pack as the estimate hopes. So it tries as few as will do, none, and any."""
_MOST_SMALL_OPS = 8
"""After the last op that needs much memory."""
_HANDICAP = 1.01
"""On a cascade's cycles, so that none is chosen for an error of the estimate."""


class Choice(NamedTuple):
    """Cascades, and the limit on weighted bytes under which they were chosen."""

    cascades: tuple[Cascade, ...]
    limit: float


class Selection:
    def __init__(self, costs: Costs, order: Sequence[str], objective: Objective) -> None:
        self.costs, self._order, self._objective = costs, order, objective
        self._whole = WholeOps(costs, order)
        self._edges = [list(each) for each in self._whole.edges]

    def choices(self, deadline: Deadline) -> list[Choice]:
        """The likeliest first. There are none if no op needs less memory than it takes whole."""
        self._add_cascades(deadline)
        families = [self._family(Paths(self._edges, lead_cycles)) for lead_cycles in _LEAD_CYCLES]
        found: dict[tuple[Cascade, ...], Choice] = {}
        for each in zip(*families, strict=True):
            for limit, route in each:
                cascades = tuple(self._cascade(end, edge) for end, edge in route if edge.height)
                found.setdefault(cascades, Choice(cascades, limit))
        return [choice for choice in found.values() if choice.cascades]

    def _family(self, paths: Paths) -> Iterator[tuple[float, Route]]:
        weights, tie, least = self._objective.weights, self._objective.tie_break, paths.least_limit()

        def estimate(route: Route) -> list[float]:
            memory, cycles = max(edge.memory for _, edge in route), sum(edge.cycles for _, edge in route)
            return [
                cycles // UNFIT,
                *(float(w.peak) * memory + float(w.cycles) * cycles for w in (weights, tie) if w),
                cycles,
            ]

        limits = np.geomspace(least + 1e-3, paths.most + 1, _LIMITS)
        best = max(edge.memory for _, edge in min(filter(None, map(paths.shortest, limits)), key=estimate))
        for limit in (max(least, best * factor) for factor in _LIMIT_FACTORS):
            yield limit, paths.shortest(limit) or []

    def _add_cascades(self, deadline: Deadline) -> None:
        costs, ops = self.costs, self.costs.instance.op_named
        least = list(map(_least_memory, self._edges))
        fixed = [
            need
            for need, op in zip(least, self._order, strict=True)
            if need < inf and not costs.can_stripe(ops[op])
        ]
        capacity = costs.instance.pool_named[costs.main].capacity
        enough = max([self._whole.entering[0] * self._whole.prices[costs.main], *fixed])
        if not self._objective.weights.peak or self._objective.first_fit:
            enough = max(enough, inf if capacity is None else 0.6 * capacity * self._whole.prices[costs.main])
        if self._objective.weights.cycles:  # A far pool saves memory too, but a cascade may be faster.
            least = list(map(_least_memory, self._whole.near))
        large = [need > enough or need == inf for need in least]
        styles = [Style()]
        uses = (use for each in costs.graph.operands.values() for use in each if not costs.is_constant(use))
        if any(costs.far(use.operand.tensor) for use in uses):
            styles += [
                Style(True, double, streamed) for streamed in (False, True) for double in (True, False)
            ]
        for height, style, end in product(_HEIGHTS, styles, range(len(self._order))):
            if deadline.expired and height > 1:
                return
            if any(large[max(0, end - _MOST_SMALL_OPS) : end + 1]):
                self._edges[end] += self._ending_at(end, height, style, large, max(least))
                deadline.spend(Seconds.CASCADE_OP * min(end + 1, _MOST_OPS) / 3)

    def _ending_at(
        self, end: int, height: int, style: Style, large: Sequence[bool], most: float
    ) -> Iterator[Edge]:
        costs, run = self.costs, Run(self.costs, style)
        totals, weights = [0.0] * len(_GAINS_PER_BYTE), [Counter[str]() for _ in _GAINS_PER_BYTE]
        if (height >= costs.rows(self._order[end]) > 1 and height > 1) or (
            style.streamed and not costs.can_stream(self._order[end])
        ):
            return
        for start in range(end, max(-1, end - _MOST_OPS), -1):
            op = self._order[start]
            if not run.prepend(op, costs.height(op, height)):
                return
            options = [run.op_cost(op, resident=resident) for resident in (False, True)]
            for level, least_gain in enumerate(_GAINS_PER_BYTE):
                cycles, held = options[_gain(*options) > least_gain]
                totals[level] += cycles
                weights[level] += held
            rings = sum(costs.size(name, *ring) for name, ring in run.rings.items())
            if self._whole.memory(0, {costs.main: rings - self._whole.entering[0]}) > most:
                return  # Its rings alone are too large, and more ops would only add to them.
            if not any(large[start : end + 1]) or not run.is_possible:
                continue
            loads = run.loads()
            for (held, lead), level in product(self._placements(run, loads, end), range(len(totals))):
                if level and totals[level] == totals[level - 1]:
                    continue
                if (memory := self._whole.memory(start, held + weights[level])) < inf:
                    cycles = _HANDICAP * run.with_copies(totals[level], loads)
                    yield Edge(start, memory, cycles, lead, height, style, _GAINS_PER_BYTE[level])

    def _placements(
        self, run: Run, loads: Mapping[str, Tiles], end: int
    ) -> Iterator[tuple[Counter[str], float]]:
        """The bytes that it holds apart from weights, without a lead and with the best one."""
        held, tensors = run.held(loads), self.costs.instance.tensor_named
        yield held, -1
        ending = [name for name in run.inputs if self._whole.live[name][1] <= end + 1]
        for output, source, lead in sorted(run.leads(ending), key=lambda each: each[2])[:1]:
            pool = run.outputs[output]
            yield (
                held - Counter({pool: min(tensors[output].size - lead, tensors[source].size)}),
                lead * self._whole.prices[pool],
            )

    def _cascade(self, end: int, edge: Edge) -> Cascade:
        ops = tuple(self._order[edge.start : end + 1])
        cascade = Cascade(ops, tuple(self.costs.height(op, edge.height) for op in ops), style=edge.style)
        run = Run.of(self.costs, cascade)
        assert run
        gains = {op: _gain(run.op_cost(op, resident=False), run.op_cost(op, resident=True)) for op in ops}
        return replace(cascade, resident=frozenset(op for op in ops if gains[op] > edge.least_gain))

    def refined(self, choice: Choice, deadline: Deadline) -> tuple[Cascade, ...]:
        """Spends what each cascade has left of the limit on taller stripes and resident weights."""
        return tuple(self._refined(each, choice.limit, deadline) for each in choice.cascades)

    def _refined(self, cascade: Cascade, limit: float, deadline: Deadline) -> Cascade:
        (memory, least), before = self._figures(cascade), inf
        if memory[0] > limit:  # A longer lead would move all that follows down the pool.
            return cascade
        while least < before:
            before = least
            for index in self._by_promise(cascade):
                other = self._changed(cascade, *divmod(index, 2))
                if deadline.expired:
                    return cascade
                deadline.spend(Seconds.CASCADE_OP * len(cascade.ops))
                memory, cycles = self._figures(other)
                if memory[0] <= limit and cycles < least:
                    cascade, least = other, cycles
        return cascade

    def _changed(self, cascade: Cascade, position: int, keeps_weights: int) -> Cascade:
        op, heights = cascade.ops[position], list(cascade.heights)
        if keeps_weights:
            return replace(cascade, resident=cascade.resident | {op})
        heights[position] = self.costs.height(op, 2 * heights[position])
        return replace(cascade, heights=tuple(heights))

    def _by_promise(self, cascade: Cascade) -> list[int]:
        """By cycles saved a byte: twice an op's index to double its height, one more to keep its weights."""
        costs, run, gains = self.costs, Run.of(self.costs, cascade), []
        assert run
        for op, height in zip(cascade.ops, cascade.heights, strict=True):
            now = run.op_cost(op, resident=op in cascade.resident)
            keeping = _gain(now, run.op_cost(op, resident=True))
            run.heights[op] = costs.height(op, 2 * height)
            rows = sum(
                costs.size(u.operand.tensor, costs.main, height)
                for u in costs.graph.operands[op]
                if not costs.is_constant(u)
            )
            gains += [(now[0] - run.op_cost(op, resident=op in cascade.resident)[0]) / (rows + 1), keeping]
        return sorted(
            (index for index, gain in enumerate(gains) if gain > 0), key=lambda index: -gains[index]
        )

    def _figures(self, cascade: Cascade) -> tuple[list[float], float]:
        """Its memory without a lead and with one, and its cycles."""
        if not (run := Run.of(self.costs, cascade)):
            return [inf], inf
        start, loads = self._order.index(cascade.ops[0]), run.loads()
        costs = [run.op_cost(op, resident=op in cascade.resident) for op in cascade.ops]
        weights = sum((held for _, held in costs), Counter[str]())
        memory = [
            self._whole.memory(start, held + weights)
            for held, _ in self._placements(run, loads, start + len(cascade.ops) - 1)
        ]
        return memory, run.with_copies(sum(cycles for cycles, _ in costs), loads)


def _least_memory(edges: Sequence[Edge]) -> float:
    return min((edge.memory for edge in edges if edge.cycles < UNFIT), default=inf)


def _gain(before: tuple[float, Counter[str]], after: tuple[float, Counter[str]]) -> float:
    """The cycles saved for each further byte."""
    return (before[0] - after[0]) / (1 + max(0, after[1].total() - before[1].total()))
