"""The loops that one order of ops allows, as edges for the shortest paths that also choose cascades."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.cascade.costs import Costs
from allocator.cascade.paths import Edge, Paths, Route
from allocator.cascade.whole_ops import WholeOps
from allocator.firmware.loops.outline import Loop, Run, loop_of
from allocator.firmware.loops.stages import stage_of
from allocator.firmware.loops.work import instructions, loop_instructions
from allocator.firmware.program import Program
from allocator.frontends.tflite.importer import ARENA
from allocator.frontends.tflite.model import aligned
from allocator.frontends.tflite.tail import op_tail, tensor_tail
from allocator.graph.lifetimes import lifetime_graph

TIME_WEIGHT = 0.2
"""A tenth more instructions must save 2% of the arena."""
_HEIGHTS = (1, 2, 4, 8)
_MOST_OPS = 32
_MOST_ROUTES = 12


class _Cost(NamedTuple):
    tail: int
    work: float
    """As a share of the model's."""


class Candidates:
    """`tail` is what the arena has beyond its head, before any loop."""

    def __init__(self, program: Program, order: Sequence[str], tail: int) -> None:
        self._graph, self._options, self._order, self._tail = program.graph, program.options, order, tail
        self._whole = WholeOps(Costs(lifetime_graph(program.graph.instance_with_views())), order)
        named = {op.name: op for op in self._graph.operators}
        self._stages = [stage_of(named[name]) for name in order]
        self._instructions = [instructions(named[name]) for name in order]
        self._needs = [min(edge.memory for edge in edges) for edges in self._whole.edges]
        self._ends = {
            index: self._whole.live.get(self._graph.names[index], (0, 0))[1] for index in self._graph.in_arena
        }
        self._ends |= dict.fromkeys(self._graph.kept, len(order) + 1)
        self._build = max(self._options.planned_builds, key=lambda build: build.pointer)
        self._costs: dict[tuple[int, Edge], _Cost] = {}
        """By each edge of a loop, and the position at which it ends."""

    def choices(self, deadline: Deadline) -> list[tuple[tuple[float, float], tuple[Run, ...]]]:
        """Each with a rank: the lower, the likelier."""
        self._add_loops(deadline)
        target, found = self._options.arena_size, []
        for weight, lead_cost in product((TIME_WEIGHT, 0.01, *[100] * (target is not None)), (1, inf)):
            paths = self._paths(weight, lead_cost)
            least = paths.least_limit()
            # A higher limit can gain no more than all that the loops cost at the lowest.
            limit = max(
                least + sum(edge.cycles for _, edge in paths.shortest(least) or ()),
                (target or 0) - self._tail,
            )
            for limit in np.linspace(limit, least, _MOST_ROUTES):  # noqa: B020
                if route := paths.shortest(limit):
                    found.append((self._rank(route), self._runs(route)))
            deadline.spend(Seconds.LOOP_PATH_OP * len(self._order))
        return found

    def _paths(self, weight: float, lead_cost: float) -> Paths:
        """An edge's length is in bytes: what it adds to the tail, and the price of its time."""
        edges = [[Edge(position, need, 0)] for position, need in enumerate(self._needs)]
        for (end, edge), cost in self._costs.items():
            edges[end].append(
                edge._replace(cycles=cost.tail + weight * cost.work * (edge.memory + self._tail))
            )
        return Paths(edges, lead_cost)

    def _rank(self, route: Route) -> tuple[float, float]:
        costs = [self._costs[end, edge._replace(cycles=0)] for end, edge in route if edge.height]
        arena = max(edge.memory for _, edge in route) + self._tail + sum(cost.tail for cost in costs)
        work, target = sum(cost.work for cost in costs), self._options.arena_size
        return arena * (1 + TIME_WEIGHT * work) if target is None else max(arena, target), work

    def _runs(self, route: Route) -> tuple[Run, ...]:
        return tuple(
            Run(tuple(self._order[edge.start : end + 1]), edge.height) for end, edge in route if edge.height
        )

    def _add_loops(self, deadline: Deadline) -> None:
        """Around the op that needs most memory, then the next, until the rest need less than those loops."""
        cuts, fixed = (
            self._whole.entering,
            (n for n, stage in zip(self._needs, self._stages, strict=True) if not stage),
        )
        enough = max(cuts[0], *fixed, 0.9 * ((self._options.arena_size or 0) - self._tail))
        ceiling, tried = max(self._needs, default=0), set[tuple[int, int]]()
        for largest in sorted(range(len(self._order)), key=lambda position: -self._needs[position]):
            if self._needs[largest] <= enough:
                return
            spans = {
                span: max(cuts[span[0]], cuts[span[1] + 1])
                for span in self._spans(largest)
                if span not in tried
            }
            tried.update(spans)
            for start, end in sorted(spans, key=lambda span: (spans[span], span[1] - span[0])):
                if spans[start, end] < min(ceiling, self._needs[largest]) and not (
                    deadline.expired and self._costs
                ):
                    self._add(start, end, self._needs[largest], deadline)
            paths = self._paths(TIME_WEIGHT, 1)
            least = paths.least_limit()
            if self._options.arena_size is None:
                ceiling = least + sum(edge.cycles for _, edge in paths.shortest(least) or ())
            if deadline.expired or least >= self._needs[largest]:
                return

    def _spans(self, position: int) -> Iterator[tuple[int, int]]:
        low = high = position
        while low > max(0, position - _MOST_OPS) and self._stages[low - 1]:
            low -= 1
        while high < min(len(self._order) - 1, position + _MOST_OPS) and self._stages[high + 1]:
            high += 1
        spans = product(range(low, position + 1), range(position, high + 1))
        return (span for span in spans if span[1] - span[0] < _MOST_OPS)

    def _add(self, start: int, end: int, most: float, deadline: Deadline) -> None:
        stages = [stage for stage in self._stages[start : end + 1] if stage]
        needed = {stage.output.index for stage in stages if self._ends.get(stage.output.index, 0) > end + 1}
        for height in _HEIGHTS:
            if not (loop := loop_of(self._graph.model, self._options, stages, needed, height)):
                continue
            deadline.spend(Seconds.LOOP_OP * len(loop.body.operators))
            edges = [edge for edge in self._edges(loop, start, end) if edge.memory < most]
            work = (loop_instructions(loop) - sum(self._instructions[start : end + 1])) / sum(
                self._instructions
            )
            cost = _Cost(self._tail_of(loop), work)
            self._costs |= {(end, edge): cost for edge in edges}
            if not edges:  # Taller stripes need more.
                return

    def _edges(self, loop: Loop, start: int, end: int) -> Iterator[Edge]:
        loads, body = np.zeros(len(loop.body.operators), int), loop.body
        for block, (first, last) in loop.live.items():
            loads[first:last] += aligned(body.sizes[block])
        held = int(loads.max()) + loop.scratch + sum(map(aligned, body.stored_sizes.values()))
        yield Edge(start, self._whole.memory(start, {ARENA.name: held}), 0, height=loop.run.height)
        output = body.stored_sizes[loop.op.outputs[-1].index]
        for source in loop.op.given_inputs:
            if source.index in loop.leads and self._ends[source.index] <= end + 1:
                lead = aligned(loop.leads[source.index])
                memory = self._whole.memory(start, {ARENA.name: held - min(output - lead, source.size)})
                yield from [Edge(start, memory, 0, lead, loop.run.height)] * (output > lead)

    def _tail_of(self, loop: Loop) -> int:
        """The tensors that only its ops named leave the main subgraph."""
        body, variables = loop.body, 1 + len(loop.op.inputs) + len(loop.op.outputs)
        moved = len(body.stages) + sum(t.constant and t.origin is not None for t in body.tensors.all)
        new = [loop.op, loop.op, loop.op, *(op for op in body.operators if op.origin is None)]
        tensors = len(body.tensors.all) - moved + 2 * variables + 4
        return tensor_tail(self._build) * tensors + sum(op_tail(op, self._build) for op in new)
