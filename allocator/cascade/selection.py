"""Cuts an order into whole ops and cascades: a shortest path, for each of many limits on memory."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, product
from math import inf
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.cascade.costs import Costs
from allocator.cascade.runs import Cascade, Run, Style, Tiles
from allocator.graph.candidates import is_free
from allocator.problem.objective import Objective

_HEIGHTS = (1, 2, 4, 8, 3, 16, 6, 32)
_MOST_OPS = 40
_GAINS_PER_BYTE = (inf, 16.0, 4.0, 1.0, 0.0)
"""Weights stay resident if they save more cycles than this for each of their bytes."""
_LIMITS = 60
_LIMIT_FACTORS = (1, 1.04, 0.96, 1.1, 0.9, 1.02, 1.2, 0.8, 1.4, 0.65)
"""The limits to try, as multiples of the one whose estimate is best."""
_UNFIT = 1e30
"""Cycles. By the estimate the op does not fit, but the solvers know more ways."""


class Choice(NamedTuple):
    """Cascades, and the limit on weighted bytes under which they were chosen."""

    cascades: tuple[Cascade, ...]
    limit: float


class _Edge(NamedTuple):
    """A way to run the ops from `start` on. Without a `height`, it is one whole op."""

    start: int
    memory: float
    cycles: float
    height: int = 0
    style: Style = Style()
    least_gain: float = inf


class Selection:
    def __init__(self, costs: Costs, order: Sequence[str], objective: Objective) -> None:
        self._costs, self._order, self._objective, instance = costs, order, objective, costs.instance
        self._live = costs.graph.live_intervals(order)
        # A byte of a pool that only has a capacity counts a little, so that limits can leave room there.
        self._prices = {p.name: float(p.peak_weight) or 1e-3 * (not is_free(p)) for p in instance.pools}
        changes = [0] * (len(order) + 2)
        for name, (first, end) in self._live.items():
            near = (
                costs.home(name) == costs.main if instance.kinds[name] == "constant" else not costs.far(name)
            )
            if near:
                changes[first + (not instance.held_at_start(name))] += costs.size(name, costs.main)
                changes[end] -= costs.size(name, costs.main)
        self._entering = list(accumulate(changes))
        """At each op, the bytes that are live already and cannot leave the main pool."""
        self._edges = [list(self._whole(position)) for position in range(len(order))]

    def choices(self, deadline: Deadline) -> list[Choice]:
        """The likeliest first. There are none if no op needs less memory than it takes whole."""
        self._add_cascades(deadline)
        tables = [np.array([edge[:3] for edge in edges]).T for edges in self._edges]
        least = self._least_limit(tables)
        most = max(least, *(table[1].max() for table in tables))
        paths = {
            limit: self._shortest(tables, limit) for limit in np.geomspace(least + 1e-9, most + 1, _LIMITS)
        }
        weights, tie = self._objective.weights, self._objective.tie_break

        def estimate(limit: float) -> tuple[float, ...]:
            memory, cycles = (
                max(edge.memory for _, edge in paths[limit]),
                sum(e.cycles for _, e in paths[limit]),
            )
            ranks = [float(w.peak) * memory + float(w.cycles) * cycles for w in (weights, tie) if w]
            return cycles >= _UNFIT, *ranks, cycles

        best = max(edge.memory for _, edge in paths[min(paths, key=estimate)])
        found: dict[tuple[Cascade, ...], Choice] = {}
        for limit in (max(least, best * factor) + 1e-9 for factor in _LIMIT_FACTORS):
            cascades = tuple(
                self._cascade(end, edge) for end, edge in self._shortest(tables, limit) if edge.height
            )
            found.setdefault(cascades, Choice(cascades, limit))
        return [choice for choice in found.values() if choice.cascades]

    def _memory(self, start: int, held: Mapping[str, int]) -> float:
        """In weighted bytes; infinite if a capacity is exceeded."""
        main, pools = self._costs.main, self._costs.instance.pool_named
        sizes = {**held, main: held.get(main, 0) + self._entering[start]}
        if any(
            pools[name].capacity is not None and size > (pools[name].capacity or 0)
            for name, size in sizes.items()
        ):
            return inf
        return sum(self._prices[name] * size for name, size in sizes.items())

    def _whole(self, position: int) -> Iterator[_Edge]:
        costs, name = self._costs, self._order[position]
        uses, op = costs.graph.operands[name], costs.instance.op_named[name]
        for far, buffers in product((False, True), (None, 0, 2, 1)):
            held, pools, copying = Counter[str](), [], 0
            for use in uses:
                tensor, pool, slices = use.operand.tensor, costs.near(use), use.operand.slices
                if costs.is_constant(use):
                    pool = costs.home(tensor) if buffers is None and costs.home(tensor) in use.pools else pool
                    if route := costs.route(tensor, costs.home(tensor), pool):
                        held[pool] += (
                            buffers * max(slices) if buffers and slices else costs.size(tensor, pool)
                        )
                        copying += sum(costs.copy_cycles(route, costs.instance.tensor_named[tensor].size))
                elif use.way == "write" or costs.far(tensor):
                    pool = (costs.far(tensor) or pool) if far and costs.far(tensor) in use.pools else pool
                    held[pool] += costs.size(tensor, pool)
                pools.append(pool)
            ending = [o for o in op.overlaps if self._live[o.input][1] == position + 1]
            savings = [
                min(costs.size(o.output, pools[-1]) - (o.lead or 0), costs.size(o.input, pools[-1]))
                for o in ending
            ]
            shared = sum(
                min(costs.size(v.input, pools[-1]), costs.size(v.output, pools[-1])) for v in op.views
            )
            if uses:
                held[pools[-1]] -= max([shared, *savings])
            cycles = costs.of_op(name, None, tuple(pools), False).cycles
            total = (
                cycles + copying
                if buffers == 1
                else max(cycles, copying) + min(cycles, copying) / (2 + 2 * (buffers or 0))
            )
            memory = self._memory(position, held)
            yield _Edge(position, 0, _UNFIT) if memory == inf else _Edge(position, memory, total)

    def _add_cascades(self, deadline: Deadline) -> None:
        costs, ops = self._costs, self._costs.instance.op_named
        least = [min((e.memory for e in edges if e.cycles < _UNFIT), default=inf) for edges in self._edges]
        fixed = [
            need
            for need, op in zip(least, self._order, strict=True)
            if need < inf and not costs.can_stripe(ops[op])
        ]
        capacity = costs.instance.pool_named[costs.main].capacity
        enough = max(fixed, default=0)
        if not self._objective.weights.peak or self._objective.first_fit:
            enough = max(enough, inf if capacity is None else 0.6 * capacity * self._prices[costs.main])
        large = [need > enough or need == inf for need in least]
        styles = [Style()]
        if any(
            costs.far(use.operand.tensor)
            for uses in costs.graph.operands.values()
            for use in uses
            if not costs.is_constant(use)
        ):
            styles += [
                Style(True, double, streamed) for streamed in (False, True) for double in (True, False)
            ]
        for height, style, end in product(_HEIGHTS, styles, range(len(self._order))):
            if deadline.expired and height > 1:
                return
            if any(large[max(0, end - _MOST_OPS) : end + 1]):
                self._edges[end] += self._ending_at(end, height, style, large, max(least))
                deadline.spend(Seconds.CASCADE_OP * min(end + 1, _MOST_OPS) / 3)

    def _ending_at(
        self, end: int, height: int, style: Style, large: Sequence[bool], most: float
    ) -> Iterator[_Edge]:
        costs, run = self._costs, Run(self._costs, style)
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
            if (
                self._memory(
                    0,
                    {
                        costs.main: sum(costs.size(t, *ring) for t, ring in run.rings.items())
                        - self._entering[0]
                    },
                )
                > most
            ):
                return
            if not any(large[start : end + 1]) or not run.is_possible:
                continue
            loads = run.loads()
            held = self._held(run, loads, end)
            for level, least_gain in enumerate(_GAINS_PER_BYTE):
                memory = self._memory(
                    start, {pool: held[pool] + weights[level][pool] for pool in {*held, *weights[level]}}
                )
                if memory < inf and not (level and totals[level] == totals[level - 1]):
                    yield _Edge(
                        start, memory, run.with_copies(totals[level], loads), height, style, least_gain
                    )

    def _held(self, run: Run, loads: Mapping[str, Tiles], end: int) -> Counter[str]:
        held, sizes = run.held(loads), self._costs.instance.tensor_named
        for output, source, lead in sorted(run.leads(self.ending(run, end)), key=lambda each: each[2])[:1]:
            held[run.outputs[output]] -= min(sizes[output].size - lead, sizes[source].size)
        return held

    def ending(self, run: Run, end: int) -> dict[str, bool]:
        return {name: self._live[name][1] <= end + 1 for name in run.inputs}

    @staticmethod
    def _least_limit(tables: Sequence[np.ndarray]) -> float:
        """Among the paths with the fewest ops that do not fit."""
        best = [(0, 0.0)]
        for starts, memory, cycles in tables:
            counts, needs = np.array(best)[starts.astype(int)].T
            counts, needs = counts + (cycles >= _UNFIT), np.maximum(needs, memory)
            best.append((counts.min(), needs[counts == counts.min()].min()))
        return float(best[-1][1])

    def _shortest(self, tables: Sequence[np.ndarray], limit: float) -> list[tuple[int, _Edge]]:
        distances, taken = np.zeros(len(tables) + 1), []
        for end, (starts, memory, cycles) in enumerate(tables):
            lengths = np.where(memory <= limit, distances[starts.astype(int)] + cycles, inf)
            taken.append(self._edges[end][lengths.argmin()])
            distances[end + 1] = lengths.min()
        path, end = [], len(tables) - 1
        while end >= 0:
            path.append((end, taken[end]))
            end = taken[end].start - 1
        return path[::-1]

    def _cascade(self, end: int, edge: _Edge) -> Cascade:
        ops = tuple(self._order[edge.start : end + 1])
        cascade = Cascade(ops, tuple(self._costs.height(op, edge.height) for op in ops), style=edge.style)
        run = Run.of(self._costs, cascade)
        assert run
        gains = {op: _gain(run.op_cost(op, resident=False), run.op_cost(op, resident=True)) for op in ops}
        return replace(cascade, resident=frozenset(op for op in ops if gains[op] > edge.least_gain))

    def refined(self, choice: Choice, deadline: Deadline) -> tuple[Cascade, ...]:
        """Spends what each cascade has left of the limit on taller stripes and resident weights, op by op."""
        return tuple(self._refined(each, choice.limit, deadline) for each in choice.cascades)

    def _refined(self, cascade: Cascade, limit: float, deadline: Deadline) -> Cascade:
        least, before = self._figures(cascade)[1], inf
        while least < before:
            before = least
            for index in self._by_promise(cascade):
                op, height = cascade.ops[index // 2], cascade.heights[index // 2]
                taller = (
                    *cascade.heights[: index // 2],
                    self._costs.height(op, 2 * height),
                    *cascade.heights[index // 2 + 1 :],
                )
                other = (
                    replace(cascade, resident=cascade.resident | {op})
                    if index % 2
                    else replace(cascade, heights=taller)
                )
                if deadline.expired:
                    return cascade
                deadline.spend(Seconds.CASCADE_OP * len(cascade.ops))
                memory, cycles = self._figures(other)
                if memory <= limit and cycles < least:
                    cascade, least = other, cycles
        return cascade

    def _by_promise(self, cascade: Cascade) -> list[int]:
        """Twice an op's index to double its height, and one more to keep its weights, by cycles saved a byte."""
        costs, run, gains = self._costs, Run.of(self._costs, cascade), []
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

    def _figures(self, cascade: Cascade) -> tuple[float, float]:
        if not (run := Run.of(self._costs, cascade)):
            return inf, inf
        start, loads = self._order.index(cascade.ops[0]), run.loads()
        held, total = self._held(run, loads, start + len(cascade.ops) - 1), 0.0
        for op in cascade.ops:
            cycles, weights = run.op_cost(op, resident=op in cascade.resident)
            total += cycles
            held.update(weights)
        return self._memory(start, held), run.with_copies(total, loads)


def _gain(before: tuple[float, Counter[str]], after: tuple[float, Counter[str]]) -> float:
    """The cycles saved for each further byte."""
    return (before[0] - after[0]) / (1 + max(0, after[1].total() - before[1].total()))
