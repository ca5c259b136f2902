"""Plans the subgraphs that IF, WHILE and CALL_ONCE run, each inside its caller's workspace."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from allocator.backends.tflm.inner import Recorded, as_plan, inner_plan, order_of
from allocator.base.errors import InputError
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import ARENA, ModelGraph, Room, workspace
from allocator.frontends.tflite.loading import data_flow_fault
from allocator.frontends.tflite.model import Model, Operator, aligned
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.plan import InnerPlan, Plan

_SECONDS, _MOST_SECONDS = 0.15, 1.0
"""The counted work for one subgraph, and for all those of a model."""


@dataclass
class ModelLayout:
    """A plan in the model's terms."""

    orders: dict[int, list[int]] = field(default_factory=dict)
    """The positions of the ops, by subgraph."""
    offsets: dict[tuple[int, int], int] = field(default_factory=dict)
    """The offsets, by subgraph and tensor."""
    workspaces: dict[str, int] = field(default_factory=dict)
    """The offset of each op's workspace."""


class _Callee(NamedTuple):
    owner: str
    graph: ModelGraph
    inner: InnerPlan
    plan: Plan
    callees: "Callees"


class Callees:
    """The plans of the subgraphs that one subgraph calls, and the room that they need in it."""

    def __init__(
        self,
        model: Model | None = None,
        options: RuntimeOptions | None = None,
        index: int = 0,
        *,
        recorded: Recorded | None = None,
        seconds: float = _MOST_SECONDS,
    ) -> None:
        """Plans the callees. Those not `recorded` share the `seconds`. With no model, none is planned."""
        self.rooms: dict[str, Room] = {}
        self._planned: list[_Callee] = []
        if not (model and options) or hazards.why_unreliable(model):
            return
        each_gets = min(_SECONDS, min(seconds, _MOST_SECONDS) / len(model.subgraphs))
        for callers, called in _plannable(model, index):
            owner, size = callers[0].name, 0
            for callee in called:
                callees = Callees(model, options, callee, recorded=recorded, seconds=seconds)
                graph = ModelGraph(model, options, callee, callees.rooms)
                instance = graph.instance_with_views()
                inner = inner_plan(f"subgraph {callee}", instance, recorded or {}, each_gets)
                plan = as_plan(instance, inner)
                size = max([size, *(b.offset + b.size for b in plan.buffers if b.pool == ARENA.name)])
                self._planned.append(_Callee(owner, graph, inner, plan, callees))
            self.rooms |= {op.name: Room(aligned(size), owner) for op in callers}

    @property
    def inner(self) -> list[InnerPlan]:
        """The plans of these subgraphs, and of all that they call."""
        return [inner for each in self._planned for inner in (each.inner, *each.callees.inner)]

    def lay_out(
        self, graph: ModelGraph, plan: Plan, layout: ModelLayout, base: int = 0, without: Collection[int] = ()
    ) -> None:
        """Adds the calling subgraph's plan, from `base` on, and then those of all that it calls."""
        found = _arena_offsets(graph, plan, without)
        position = {op.name: index for index, op in enumerate(graph.operators)}
        layout.orders[graph.index] = [position[name] for name in order_of(plan)]
        # A tensor that nothing names is not in the plan. The runtime would still make room for it.
        for index in graph.in_arena.difference(without):
            layout.offsets[graph.index, index] = base + found.get(graph.names[index], 0)
        layout.workspaces |= {name: base + found.get(workspace(name), 0) for name in position}
        for each in self._planned:
            each.callees.lay_out(each.graph, each.plan, layout, layout.workspaces[each.owner])


def has_subgraphs_to_plan(model: Model) -> bool:
    """Whether the main subgraph calls any that can be planned, and that may have tensors in the head."""
    called = [model.subgraphs[callee] for _, each in _plannable(model, 0) for callee in each]
    has_work = any(each.arena_tensors or any(op.calls for op in each.operators) for each in called)
    return has_work and not hazards.why_unreliable(model)


def _plannable(model: Model, index: int) -> Iterator[tuple[list[Operator], list[int]]]:
    """The ops of a subgraph that share a workspace, and the subgraphs that are planned inside it."""
    for callers in _sharing_callees(model.subgraphs[index].operators):
        called = sorted({callee for op in callers for callee in op.calls})
        if all(_can_plan(model, callee, index) for callee in called):
            yield callers, called


def _sharing_callees(operators: Collection[Operator]) -> Iterator[list[Operator]]:
    """The groups of ops that call the same subgraphs. A tensor has one offset, so each has one workspace."""
    callers = [op for op in operators if op.calls]
    for names in nx.connected_components(
        nx.Graph([(op.name, callee) for op in callers for callee in op.calls])
    ):
        yield [op for op in callers if op.name in names]


def _can_plan(model: Model, index: int, caller: int) -> bool:
    callers = {at for at, each in enumerate(model.subgraphs) for op in each.operators if index in op.calls}
    return callers == {caller} and not data_flow_fault(model.subgraphs[index])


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
