"""The head, tail and work of each loop that an order of ops allows: roughly, and on request exactly."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np

from allocator.backends.tflm.loops.geometry import geometry_of
from allocator.backends.tflm.loops.outline import Loop, loops_of
from allocator.backends.tflm.loops.stage import Stage
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.loops.work import call_and_rows, loop_instructions
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.selection.sketch import Sketch
from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.frontends.tflite.importer import scratch_size
from allocator.frontends.tflite.model import ModelTensor, Operator, aligned
from allocator.frontends.tflite.tail import op_tail, tensor_tail
from allocator.graph.building import graph_tables
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.whole_ops import WholeOps

_MOST_OPS = 32
_CALL = Operator(kind="WHILE", inputs=(), outputs=())
_HELPER = Operator(kind="RESHAPE", inputs=(), outputs=())


class Price(NamedTuple):
    """What a loop costs."""

    placements: list[tuple[int, int]]
    """The head that it needs, and the lead of its output that this counts on, or else -1."""
    tail: int
    work: float
    """Its extra instructions, as a share of the model's."""
    is_exact: bool


class LoopPrices:
    """Prices the loops of a program that has none yet. None of them has an op that is `kept_whole`."""

    def __init__(self, program: ModelProgram, order: tuple[str, ...], kept_whole: Collection[str]) -> None:
        graph, self._options = program.graph_for_loops, program.options
        named = {op.name: op for op in graph.operators}
        self.order = order = tuple(name for name in order if name in named)
        tables = graph_tables(graph.instance_with_views())
        tasks = {task.name: task for task in tables.tasks}
        whole = WholeOps(Costs(tables), [tasks[name] for name in order])
        self._entering = whole.entering
        self.needs = [min(edge.memory for edge in edges) for edges in whole.edges]
        """The head that each op needs whole."""
        ends = {value.name: end for value, (_, end) in zip(tables.values, whole.live, strict=True)}
        self._ends = {index: ends.get(graph.names[index], 0) for index in graph.in_arena}
        self._ends |= dict.fromkeys(graph.kept, len(order) + 1)
        self._stages = [None if name in kept_whole else self._stage(named[name]) for name in order]
        self._instructions = [call_and_rows(named[name]) for name in order]
        self._all_instructions = sum(map(sum, self._instructions))
        fixed = [need for need, stage in zip(self.needs, self._stages, strict=True) if not stage]
        self._floor = max([self._entering[0], *fixed])
        """The head that no choice of loops goes below."""
        self._build = max(self._options.planned_builds, key=lambda build: build.pointer)
        self._known: dict[tuple[int, int], dict[int, Price]] = {}
        """For each end and height, the loops by their starts."""
        self._scratch: dict[int, int] = {}

    def _stage(self, op: Operator) -> Stage | None:
        in_arena = all(tensor.constant or tensor.index in self._ends for tensor in op.given_inputs)
        stage = stage_of(op) if in_arena else None
        return stage if stage and stage.is_exact_with(self._options) else None

    @property
    def upsamplings(self) -> set[int]:
        """The factors by which runs of stages multiply rows. A loop's last stripe is at least as tall."""
        repeats = [stage.repeat for stage in self._stages if stage and stage.repeat > 1]
        return {each for start in range(len(repeats)) for each in accumulate(repeats[start:], mul)}

    def ending_at(self, end: int, height: int, deadline: Deadline) -> Iterable[tuple[int, Price]]:
        """The loops that may lower the head, each with the position of its first op."""
        if (end, height) not in self._known:
            self._known[end, height] = dict(self._sketched(end, height, deadline))
        return self._known[end, height].items()

    def _sketched(self, end: int, height: int, deadline: Deadline) -> Iterator[tuple[int, Price]]:
        last, lowest = self._stages[end], max(0, end + 1 - _MOST_OPS)
        if not last or height >= last.output.shape[1] or max(self.needs[lowest : end + 1]) <= self._floor:
            return
        sketch, most, scratch = Sketch(last, height), 0.0, 0
        calls = 3 * op_tail(_CALL, self._build) + 12 * tensor_tail(self._build)
        helper = op_tail(_HELPER, self._build) + 2 * tensor_tail(self._build)
        for start in range(end, lowest - 1, -1):
            deadline.spend(Seconds.SKETCH_OP)
            stage, most = self._stages[start], max(most, self.needs[start])
            if not stage or not sketch.prepend(
                stage, self._instructions[start], outlives=self._outlives(stage.output, end)
            ):
                return
            size, scratch = last.output.size, max(scratch, self._least_scratch(stage, deadline))
            leads = {t: max(0, size - t.size) for t in sketch.inputs.values() if not self._outlives(t, end)}
            placements = self._placements(
                start, sketch.workspace + scratch + sketch.stored, size, leads, most
            )
            if placements and most > self._floor:
                work = sketch.extra_instructions / self._all_instructions
                yield start, Price(placements, calls + helper * sketch.helpers, work, is_exact=False)

    def _least_scratch(self, stage: Stage, deadline: Deadline) -> int:
        """What its kernel asks for in a loop of its own. On an ESP32-S3 that can exceed all the rows."""
        if (index := stage.output.index) not in self._scratch:
            # A stripe of one row is padded otherwise than a taller one, and may ask for more.
            heights = (stage.repeat, 2 * stage.repeat) if scratch_size(stage.op, self._options) else ()
            geometries = filter(None, (geometry_of([stage], {index}, height) for height in heights))
            loops = [loop for each in geometries for loop in loops_of(self._options, [stage], each, {})]
            deadline.spend(Seconds.LOOP_OP * sum(len(loop.body.operators) for loop in loops))
            self._scratch[index] = min((loop.scratch for loop in loops), default=0)
        return self._scratch[index]

    def exact(self, start: int, end: int, height: int, deadline: Deadline) -> Price | None:
        """The price of a loop that `ending_at` gave, from its body. It is `None` if there is no such loop."""
        known = self._known[end, height]
        if start in known and not known[start].is_exact:
            stages = [stage for stage in self._stages[start : end + 1] if stage]
            needed = {stage.output.index for stage in stages if self._outlives(stage.output, end)}
            geometry = geometry_of(stages, needed, height)
            loops = loops_of(self._options, stages, geometry, {}) if geometry else []
            deadline.spend(Seconds.LOOP_OP * (sum(len(loop.body.operators) for loop in loops) or len(stages)))
            if loops:
                known[start] = self._price_of(loops, start, end)
            else:
                del known[start]
        return known.get(start)

    def _price_of(self, loops: Sequence[Loop], start: int, end: int) -> Price:
        loop, held = loops[0], max(map(_held, loops))
        ending = [t for t in loop.op.given_inputs if t.index in loop.leads and not self._outlives(t, end)]
        leads = {tensor: aligned(loop.leads[tensor.index]) for tensor in ending}
        output = loop.body.stored_sizes[loop.op.outputs[-1].index]
        placements = self._placements(start, held, output, leads, max(self.needs[start : end + 1]))
        extra = sum(map(loop_instructions, loops)) - sum(map(sum, self._instructions[start : end + 1]))
        return Price(
            placements, sum(map(self._tail_of, loops)), extra / self._all_instructions, is_exact=True
        )

    def _placements(
        self, start: int, held: int, output: int, leads: Mapping[ModelTensor, int], most: float
    ) -> list[tuple[int, int]]:
        """A loop's head with its output apart and over each input, where that is less than the `most`."""
        apart = self._entering[start] + held
        over = [(apart - min(output - lead, t.size), lead) for t, lead in leads.items() if output > lead]
        return [each for each in ((apart, -1), *over) if each[0] < most]

    def _outlives(self, tensor: ModelTensor, end: int) -> bool:
        return self._ends.get(tensor.index, 0) > end + 1

    def _tail_of(self, loop: Loop) -> int:
        """The tail that a loop adds. The tensors that only its ops named leave the main subgraph."""
        body, variables = loop.body, 1 + len(loop.op.inputs) + len(loop.op.outputs)
        moved = sum(op.origin is not None for op in body.operators)
        moved += sum(t.constant and t.origin is not None for t in body.tensors.all)
        new = [_CALL, _CALL, _CALL, _HELPER, *(op for op in body.operators if op.origin is None)]
        tensors = len(body.tensors.all) - moved + variables + 6
        return tensor_tail(self._build) * tensors + sum(op_tail(op, self._build) for op in new)


def _held(loop: Loop) -> int:
    """The most bytes that a loop holds at once, with its outputs and without its inputs."""
    body, loads = loop.body, np.zeros(len(loop.body.operators), int)
    for block, (first, last) in loop.live.items():
        loads[first:last] += aligned(body.sizes[block])
    return int(loads.max()) + loop.scratch + sum(map(aligned, body.stored_sizes.values()))
