"""Plans the subgraphs that IF, WHILE and CALL_ONCE run, each inside its caller's workspace."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from allocator.backends.tflm.quick import SECONDS, quick_plan
from allocator.base.errors import InputError
from allocator.frontends.tflite.importer import ARENA, ModelGraph, Room, workspace
from allocator.frontends.tflite.loading import data_flow_fault
from allocator.frontends.tflite.model import Model, Operator, aligned
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.plan import OpCommand, Plan

_MOST_SECONDS = 1.0
"""For all the subgraphs of a model."""


@dataclass
class Layout:
    """A plan in the model's terms."""

    orders: dict[int, list[int]] = field(default_factory=dict)
    """The positions of the ops, by subgraph."""
    offsets: dict[tuple[int, int], int] = field(default_factory=dict)
    """By subgraph and tensor."""
    workspaces: dict[str, int] = field(default_factory=dict)
    """By op."""


class _Callee(NamedTuple):
    owner: str
    graph: ModelGraph
    plan: Plan
    callees: "Callees"


class Callees:
    """The plans of the subgraphs that one subgraph calls, and the room that they need in it."""

    def __init__(
        self, model: Model | None = None, options: RuntimeOptions | None = None, index: int = 0
    ) -> None:
        self.rooms: dict[str, Room] = {}
        self._planned: list[_Callee] = []
        if not (model and options):
            return
        for callers in _sharing_callees(model.subgraphs[index].operators):
            called = sorted({callee for op in callers for callee in op.calls})
            if all(_can_plan(model, callee, index) for callee in called):
                planned = [_planned(model, options, callee, callers[0].name) for callee in called]
                size = max(aligned(each.plan.pools[ARENA.name]) for each in planned)
                self.rooms |= {op.name: Room(size, callers[0].name) for op in callers}
                self._planned += planned

    def lay_out(
        self, graph: ModelGraph, plan: Plan, layout: Layout, base: int = 0, without: Collection[int] = ()
    ) -> None:
        """Adds the calling subgraph's plan, from `base` on, and then those of all that it calls."""
        found = _arena_offsets(graph, plan, without)
        position = {op.name: index for index, op in enumerate(graph.operators)}
        commands = (c for c in plan.commands or () if isinstance(c, OpCommand) and not c.part)
        layout.orders[graph.index] = [position[command.op] for command in commands]
        # A tensor that nothing names is not in the plan. The runtime would still make room for it.
        for index in graph.in_arena.difference(without):
            layout.offsets[graph.index, index] = base + found.get(graph.names[index], 0)
        layout.workspaces |= {name: base + found.get(workspace(name), 0) for name in position}
        for each in self._planned:
            each.callees.lay_out(each.graph, each.plan, layout, layout.workspaces[each.owner])


def _sharing_callees(operators: Collection[Operator]) -> Iterator[list[Operator]]:
    """A subgraph's tensors have one offset each, so all the ops that call it need the same workspace."""
    callers = [op for op in operators if op.calls]
    for names in nx.connected_components(
        nx.Graph([(op.name, callee) for op in callers for callee in op.calls])
    ):
        yield [op for op in callers if op.name in names]


def _can_plan(model: Model, index: int, caller: int) -> bool:
    callers = {at for at, each in enumerate(model.subgraphs) for op in each.operators if index in op.calls}
    return callers == {caller} and not data_flow_fault(model.subgraphs[index])


def _planned(model: Model, options: RuntimeOptions, index: int, owner: str) -> _Callee:
    callees = Callees(model, options, index)
    graph = ModelGraph(model, options, index, callees.rooms)
    plan = quick_plan(graph.instance_with_views(), min(SECONDS, _MOST_SECONDS / len(model.subgraphs)))
    return _Callee(owner, graph, plan, callees)


def _arena_offsets(graph: ModelGraph, plan: Plan, without: Collection[int]) -> Mapping[str, int]:
    """The plan's offsets, closed up over bytes that only constants, variables or `without` use."""
    absent = {
        name for index, name in enumerate(graph.names) if index not in graph.in_arena or index in without
    }
    buffers = sorted((b for b in plan.buffers if b.size and b.name not in absent), key=lambda b: b.offset)
    if len({buffer.pool for buffer in buffers}) > 1:
        raise InputError("a .tflite holds one arena, but the plan spreads its tensors over several pools")
    found, top, closed = {}, 0, 0
    for buffer in buffers:
        closed += max(0, buffer.offset - top)
        top = max(top, buffer.offset + aligned(buffer.size))
        found[buffer.name] = buffer.offset - closed
    if any(offset != aligned(offset) for offset in found.values()):
        raise InputError("the plan's offsets are not multiples of 16, which TFLite Micro needs")
    return found
