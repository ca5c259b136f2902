"""The loops that one order of ops allows, as edges for the shortest paths that also choose cascades."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np

from allocator.backends.tflm.loops.geometry import geometry_of
from allocator.backends.tflm.loops.outline import Loop, LoopOps, loop_of
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.loops.work import instructions, loop_instructions
from allocator.backends.tflm.program import Program
from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.frontends.tflite.model import Operator, aligned
from allocator.frontends.tflite.tail import op_tail, tensor_tail
from allocator.graph.building import graph_tables
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.paths import Edge, Paths, Route
from allocator.transforms.stripes.whole_ops import WholeOps

TIME_WEIGHT = 0.2
"""A tenth more instructions must save 2% of the arena."""
_HEIGHTS = (1, 2, 4, 8)
_MOST_OPS = 32
_MOST_ROUTES = 12
_MOST_OPS_FOR_ALL_PATHS = 300


class Choice(NamedTuple):
    rank: tuple[float, float]
    """The lower, the likelier."""
    runs: tuple[LoopOps, ...]


class _Cost(NamedTuple):
    tail: int
    work: float
    """As a share of the model's."""


class Candidates:
    """`tail` is what the arena has beyond its head, before any loop."""

    def __init__(self, program: Program, order: Sequence[str], tail: int) -> None:
        self._graph, self._options, self._order, self._tail = program.graph, program.options, order, tail
        tables = graph_tables(program.graph.instance_with_views())
        tasks = {task.name: task for task in tables.tasks}
        self._whole = WholeOps(Costs(tables), [tasks[name] for name in order])
        ends = {value.name: end for value, (_, end) in zip(tables.values, self._whole.live, strict=True)}
        named = {op.name: op for op in self._graph.operators}
        self._stages = [stage_of(named[name]) if self._is_in_arena(named[name]) else None for name in order]
        self._instructions = [instructions(named[name]) for name in order]
        self._needs = [min(edge.memory for edge in edges) for edges in self._whole.edges]
        self._ends = {index: ends.get(self._graph.names[index], 0) for index in self._graph.in_arena}
        self._ends |= dict.fromkeys(self._graph.kept, len(order) + 1)
        self._build = max(self._options.planned_builds, key=lambda build: build.pointer)
        self._tried: set[tuple[int, int]] = set()
        self._costs: dict[tuple[int, Edge], _Cost] = {}
        """By each edge of a loop, and the position at which it ends."""

    def _is_in_arena(self, op: Operator) -> bool:
        return all(t.constant or t.index in self._graph.in_arena for t in op.given_inputs)

    def choices(self, deadline: Deadline, target: int | None) -> list[Choice]:
        """For the least arena, or for the least work in an arena of the `target` size."""
        self._add_loops(deadline, None if target is None else target - self._tail)
        found = []
        for weight, lead_cost in product((TIME_WEIGHT, 0.01, *[100] * (target is not None)), (1, inf)):
            paths = self._paths(weight)
            least, most = _useful_limits(paths, lead_cost)
            for limit in np.linspace(max(most, (target or 0) - self._tail), least, _MOST_ROUTES):
                if route := paths.shortest(limit, lead_cost):
                    found.append(Choice(self._rank(route, target), self._runs(route)))
            deadline.spend(Seconds.LOOP_PATH_OP * len(self._order))
            if deadline.expired and len(self._order) > _MOST_OPS_FOR_ALL_PATHS:
                break
        return found

    def _paths(self, weight: float) -> Paths:
        """An edge's length is in bytes: what it adds to the tail, and the price of its time."""
        edges = [[Edge(position, need, 0)] for position, need in enumerate(self._needs)]
        for (end, edge), cost in self._costs.items():
            edges[end].append(
                edge._replace(cycles=cost.tail + weight * cost.work * (edge.memory + self._tail))
            )
        return Paths(edges)

    def _rank(self, route: Route, target: int | None) -> tuple[float, float]:
        costs = [self._costs[end, edge._replace(cycles=0)] for end, edge in route if edge.height]
        arena = max(edge.memory for _, edge in route) + self._tail + sum(cost.tail for cost in costs)
        work = sum(cost.work for cost in costs)
        return arena * (1 + TIME_WEIGHT * work) if target is None else max(arena, target), work

    def _runs(self, route: Route) -> tuple[LoopOps, ...]:
        return tuple(
            LoopOps(tuple(self._order[edge.start : end + 1]), edge.height)
            for end, edge in route
            if edge.height
        )

    def _add_loops(self, deadline: Deadline, head: int | None) -> None:
        """Around the op that needs most memory, then the next, until the rest need less than those loops."""
        cuts, needs = self._whole.entering, self._needs
        fixed = [need for need, stage in zip(needs, self._stages, strict=True) if not stage]
        enough, ceiling = max(cuts[0], *fixed, 0.9 * (head or 0)), head or max(needs)
        for largest in sorted(range(len(needs)), key=lambda position: -needs[position]):
            if needs[largest] <= enough:
                return
            # A loop needs at least what is live before it, and what is live after it.
            spans = sorted((max(cuts[a], cuts[b + 1]), b - a, a, b) for a, b in self._spans(largest))
            for bound, _, start, end in spans:
                is_late = deadline.expired and self._costs
                if bound < min(ceiling, needs[largest]) and (start, end) not in self._tried and not is_late:
                    self._add(start, end, deadline)
            least, most = _useful_limits(self._paths(TIME_WEIGHT), 1)
            ceiling = head or most
            if deadline.expired or least >= needs[largest]:
                return

    def _spans(self, position: int) -> Iterator[tuple[int, int]]:
        low = high = position
        while low > max(0, position - _MOST_OPS) and self._stages[low - 1]:
            low -= 1
        while high < min(len(self._order) - 1, position + _MOST_OPS) and self._stages[high + 1]:
            high += 1
        spans = product(range(low, position + 1), range(position, high + 1))
        return (span for span in spans if span[1] - span[0] < _MOST_OPS)

    def _add(self, start: int, end: int, deadline: Deadline) -> None:
        self._tried.add((start, end))
        most, whole = max(self._needs[start : end + 1]), sum(self._instructions[start : end + 1])
        stages = [stage for stage in self._stages[start : end + 1] if stage]
        needed = {stage.output.index for stage in stages if self._ends.get(stage.output.index, 0) > end + 1}
        for height in _HEIGHTS:
            if not (geometry := geometry_of(stages, needed, height)):
                continue
            if not (loop := loop_of(self._options, stages, geometry)):
                deadline.spend(Seconds.LOOP_OP * len(stages) / 2)  # Checking the stripes' shapes took time.
                continue
            deadline.spend(Seconds.LOOP_OP * len(loop.body.operators))
            edges = [edge for edge in self._edges(loop, start, end) if edge.memory < most]
            cost = _Cost(self._tail_of(loop), (loop_instructions(loop) - whole) / sum(self._instructions))
            self._costs |= {(end, edge): cost for edge in edges}
            if not edges:  # Taller stripes need more.
                return

    def _edges(self, loop: Loop, start: int, end: int) -> Iterator[Edge]:
        loads, body = np.zeros(len(loop.body.operators), int), loop.body
        for block, (first, last) in loop.live.items():
            loads[first:last] += aligned(body.sizes[block])
        held = int(loads.max()) + loop.scratch + sum(map(aligned, body.stored_sizes.values()))
        yield Edge(start, self._memory(start, held), 0, height=loop.run.height)
        output = body.stored_sizes[loop.op.outputs[-1].index]
        for source in loop.op.given_inputs:
            if source.index in loop.leads and self._ends[source.index] <= end + 1:
                lead = aligned(loop.leads[source.index])
                memory = self._memory(start, held - min(output - lead, source.size))
                yield from [Edge(start, memory, 0, lead, loop.run.height)] * (output > lead)

    def _memory(self, start: int, held: int) -> int:
        return self._whole.entering[start] + held

    def _tail_of(self, loop: Loop) -> int:
        """The tensors that only its ops named leave the main subgraph."""
        body, variables = loop.body, 1 + len(loop.op.inputs) + len(loop.op.outputs)
        moved = len(body.stages) + sum(t.constant and t.origin is not None for t in body.tensors.all)
        new = [loop.op, loop.op, loop.op, *(op for op in body.operators if op.origin is None)]
        tensors = len(body.tensors.all) - moved + 2 * variables + 4
        return tensor_tail(self._build) * tensors + sum(op_tail(op, self._build) for op in new)


def _useful_limits(paths: Paths, lead_cost: float) -> tuple[float, float]:
    """On the head. One above the least can gain no more than all that the loops cost at the least."""
    least = paths.least_limit(lead_cost)
    return least, least + sum(edge.cycles for _, edge in paths.shortest(least, lead_cost) or ())
