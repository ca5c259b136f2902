"""Puts one op, with a workspace, in the place of each run of ops, so that the solvers can plan it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import networkx as nx

from allocator.backends.tflm.inner import Recorded, inner_plan
from allocator.backends.tflm.loops.body import StripePass
from allocator.backends.tflm.loops.builder import WORKSPACE
from allocator.backends.tflm.loops.geometry import Geometry, geometry_of
from allocator.backends.tflm.loops.reductions import Reduction
from allocator.backends.tflm.loops.stage import NoLoopError, Stage
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.loops.surrogates import Surrogates
from allocator.base.errors import InputError
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import ARENA, Room, scratch_size
from allocator.frontends.tflite.model import Model, Operator, aligned
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import InnerPlan, TflmLoop
from allocator.problem.workload import Tensor

PACKING_SECONDS = 0.05
LOOP = "LOOP#"
"""The start of the name of an op that stands for a loop."""


class Loop:
    """A run of ops as one. Its workspace has its body's blocks, and above them the scratch of any one op."""

    def __init__(
        self, options: RuntimeOptions, run: TflmLoop, body: StripePass | Surrogates, recorded: Recorded
    ) -> None:
        self.run, self.body = run, body
        self._recorded = recorded
        ends = (name.rpartition("#")[2] for name in (run.ops[0], run.ops[-1]))
        self.op = Operator(
            kind="WHILE",
            name=f"{LOOP}{'-'.join(ends)}",
            inputs=tuple(body.inputs),
            outputs=tuple(body.outputs),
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
    def inner(self) -> InnerPlan:
        """The packing of its blocks."""
        blocks = [Tensor(name, size, live=self.live[name]) for name, size in self.body.sizes.items()]
        return inner_plan(
            self.op.name, Instance(pools=[ARENA], tensors=blocks), self._recorded, PACKING_SECONDS
        )

    @cached_property
    def offsets(self) -> Mapping[str, int]:
        """Where each block starts in the workspace."""
        return {WORKSPACE: 0} | {name: self.inner.offsets[name] for name in self.body.sizes}

    @cached_property
    def size(self) -> int:
        """The bytes of all the blocks. The runtime rounds up each tensor's size, wherever it starts."""
        tensors, offsets = self.body.tensors, self.offsets
        ends = [offsets[name] + size for name, size in self.body.sizes.items()]
        for index, (block, offset) in tensors.places.items():
            if isinstance(block, str):
                ends.append(offsets[block] + offset + aligned(tensors.all[index].size))
        return aligned(max(ends))

    @property
    def room(self) -> Room:
        return Room(self.size + self.scratch, self.op.name, self.spare_sizes, self.leads)


def loops_of(
    options: RuntimeOptions, stages: Sequence[Stage], geometry: Geometry, recorded: Recorded
) -> list[Loop]:
    """The loop of a run, and a second if the run ends in a mean. There are none if it cannot be made."""
    last = stages[-1]
    run = TflmLoop(tuple(stage.op.name for stage in stages), geometry.rate[last.output.index])
    try:
        loops = [Loop(options, run, StripePass(stages, geometry, options), recorded)]
        if isinstance(last, Reduction) and last.is_mean:
            body = Surrogates(last, room=max(loops[0].body.sizes.values()))
            loops.append(Loop(options, TflmLoop(run.ops[-1:], body.channels), body, recorded))
    except NoLoopError:
        return []
    return loops


def outlined(
    model: Model, options: RuntimeOptions, runs: Sequence[TflmLoop], recorded: Recorded
) -> tuple[Model, list[Loop]]:
    """The model with one op for each run, and those runs' loops."""
    loops, tensors = list[Loop](), list(model.main.tensors)
    for run in runs:
        loops += _checked_loops(model, options, run, recorded, len(tensors))
        tensors += [tensor for tensor in loops[-1].op.given_inputs if tensor.index == len(tensors)]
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
    precedence.add_edges_from(
        pairwise(position for position, op in enumerate(ops) if hazards.is_stateful(op))
    )
    if len(standing_for) < sum(len(run.ops) for run in runs) or not nx.is_directed_acyclic_graph(precedence):
        raise InputError("its loops overlap; load the model again and solve that")
    main = replace(
        model.main,
        tensors=tuple(tensors),
        operators=tuple(ops[i] for i in nx.lexicographical_topological_sort(precedence)),
    )
    return model.with_main(main), loops


def _checked_loops(
    model: Model, options: RuntimeOptions, run: TflmLoop, recorded: Recorded, free: int
) -> list[Loop]:
    """The loops of a run, perhaps from a file that someone has edited. Totals get the index `free`."""
    named = {op.name: op for op in model.main.operators}
    stages = [stage for name in run.ops if name in named and (stage := stage_of(named[name]))]
    stages = [stage.with_totals_at(free) if isinstance(stage, Reduction) else stage for stage in stages]
    outside = (t for op in model.main.operators if op.name not in run.ops for t in op.given_inputs)
    needed = {tensor.index for tensor in (*outside, *model.main.outputs)}
    made = {stage.output.index: position for position, stage in enumerate(stages)}
    ordered = all(
        made.get(t.index, -1) < position for position, stage in enumerate(stages) for t in stage.sources
    )
    possible = 0 < len(stages) == len(run.ops) and ordered and run.rows > 0
    geometry = geometry_of(stages, needed, run.rows) if possible else None
    if not (geometry and (loops := loops_of(options, stages, geometry, recorded))):
        raise InputError("it has a loop that these ops cannot make; load the model again and solve that")
    return loops
