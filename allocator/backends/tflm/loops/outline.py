"""Puts one op, with a workspace, in the place of each run of ops, so that the solvers can plan it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import networkx as nx

from allocator.backends.tflm.loops.body import Body
from allocator.backends.tflm.loops.builder import WORKSPACE
from allocator.backends.tflm.loops.geometry import Geometry, geometry_of
from allocator.backends.tflm.loops.stages import NoLoopError, Stage, stage_of
from allocator.backends.tflm.quick import quick_plan
from allocator.base.errors import InputError
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import ARENA, Room, scratch_size
from allocator.frontends.tflite.model import Model, Operator, aligned
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor

PACKING_SECONDS = 0.05


class LoopOps(NamedTuple):
    ops: tuple[str, ...]
    height: int
    """The rows of its last output that a pass makes."""


class Loop:
    """Its workspace has the blocks of its body, and above them room for the scratch of any one op."""

    def __init__(self, options: RuntimeOptions, run: LoopOps, body: Body) -> None:
        self.run, self.body = run, body
        ends = (name.rpartition("#")[2] for name in (run.ops[0], run.ops[-1]))
        self.op = Operator(
            kind="WHILE",
            name=f"LOOP#{'-'.join(ends)}",
            inputs=tuple(body.inputs),
            outputs=tuple(body.geometry.outputs),
        )
        self.scratch = max(scratch_size(op, options) for op in body.operators)
        self.live = body.live
        self.leads = {t.index: lead for t in body.inputs if (lead := body.lead(t)) is not None}
        self.spare_sizes = {
            t.index: body.stored_sizes[t.index]
            for t in self.op.outputs
            if body.stored_sizes[t.index] > t.size
        }

    @cached_property
    def offsets(self) -> Mapping[str, int]:
        """Of the blocks."""
        blocks = [Tensor(name, size, live=self.live[name]) for name, size in self.body.sizes.items()]
        plan = quick_plan(Instance(pools=[ARENA], tensors=blocks), PACKING_SECONDS)
        return {WORKSPACE: 0} | {buffer.name: buffer.offset for buffer in plan.buffers}

    @cached_property
    def size(self) -> int:
        """Of all the blocks. The runtime rounds up each tensor's size, wherever it starts."""
        tensors, offsets = self.body.tensors, self.offsets
        ends = [offsets[name] + size for name, size in self.body.sizes.items()]
        for index, (block, offset) in tensors.places.items():
            if isinstance(block, str):
                ends.append(offsets[block] + offset + aligned(tensors.all[index].size))
        return aligned(max(ends))

    @property
    def room(self) -> Room:
        return Room(self.size + self.scratch, self.op.name, self.spare_sizes, self.leads)


def loop_of(options: RuntimeOptions, stages: Sequence[Stage], geometry: Geometry) -> Loop | None:
    run = LoopOps(tuple(stage.op.name for stage in stages), geometry.rate[stages[-1].output.index])
    try:
        return Loop(options, run, Body(stages, geometry, options))
    except NoLoopError:
        return None


def outlined(model: Model, options: RuntimeOptions, runs: Sequence[LoopOps]) -> tuple[Model, list[Loop]]:
    loops = [_checked_loop(model, options, run) for run in runs]
    standing_for = {name: loop.op for loop in loops for name in loop.run.ops}
    ops = list(
        {op.name: op for op in (standing_for.get(op.name, op) for op in model.main.operators)}.values()
    )
    makers = {
        tensor.index: position
        for position, op in enumerate(ops)
        for tensor in op.outputs
        if not tensor.variable
    }
    precedence: nx.DiGraph[int] = nx.DiGraph()
    precedence.add_nodes_from(range(len(ops)))
    precedence.add_edges_from(
        (makers[t.index], position)
        for position, op in enumerate(ops)
        for t in op.given_inputs
        if t.index in makers
    )
    stateful = (
        hazards.has_effects(op) or any(t.variable for t in (*op.given_inputs, *op.outputs)) for op in ops
    )
    precedence.add_edges_from(pairwise(position for position, keeps in enumerate(stateful) if keeps))
    if len(standing_for) < sum(len(run.ops) for run in runs) or not nx.is_directed_acyclic_graph(precedence):
        raise InputError("its loops overlap; load the model again and solve that")
    main = replace(
        model.main, operators=tuple(ops[i] for i in nx.lexicographical_topological_sort(precedence))
    )
    return replace(model, subgraphs=(main, *model.subgraphs[1:])), loops


def _checked_loop(model: Model, options: RuntimeOptions, run: LoopOps) -> Loop:
    """A run may come from a file that someone has edited."""
    named = {op.name: op for op in model.main.operators}
    stages = [stage for name in run.ops if name in named and (stage := stage_of(named[name]))]
    outside = (t for op in model.main.operators if op.name not in run.ops for t in op.given_inputs)
    needed = {tensor.index for tensor in (*outside, *model.main.outputs)}
    made = {stage.output.index: position for position, stage in enumerate(stages)}
    ordered = all(
        made.get(t.index, -1) < position for position, stage in enumerate(stages) for t in stage.sources
    )
    possible = 0 < len(stages) == len(run.ops) and ordered and run.height > 0
    geometry = geometry_of(stages, needed, run.height) if possible else None
    if not (geometry and (loop := loop_of(options, stages, geometry))):
        raise InputError("it has a loop that these ops cannot make; load the model again and solve that")
    return loop
