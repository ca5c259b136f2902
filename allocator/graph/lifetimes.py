"""Builds the lifetime graph: a node for each candidate buffer, with what fills it and what reads it.

w in flash --copies--> w in sram --------reads--> conv, parts 0, 1 and 2 --writes--> y in sram
      |------copies--> half0 in sram ----reads--> conv, parts 0 and 2
      '------copies--> half1 in sram ----reads--> conv, part 1
"""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple, TypeAlias

import networkx as nx

from allocator.graph.candidates import CandidateFinder, OperandNeed, UsefulPools
from allocator.graph.nodes import (
    RING,
    STREAMS,
    BufferNode,
    LifetimeGraph,
    Node,
    PartNode,
    TensorSpec,
    stream_sizes,
)
from allocator.graph.orders import live_range, topological_order
from allocator.problem.accesses import OpSpec
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Tensor

_Attributes: TypeAlias = dict[str, Any]
_PRECEDES, _COPIES = {"kind": "precedes"}, {"kind": "copies"}
_AFTER = {"kind": "precedes", "after": True}


def lifetime_graph(instance: Instance) -> LifetimeGraph:
    """Builds the `networkx.DiGraph` that every solver works from. Its size is linear in the instance's.

    Every buffer has `size` and `live`. For live ranges it also has its candidate `pools`, and
    the only edges are the listed `conflicts`. In a graph, `live` counts parts in the default
    order (each part's `position`), from the first that needs the buffer to the last, and `fills`
    is how many times the tensor may have to be brought there. `origin` and `home` say whether it can
    start there and have its home there. A ring's `size` is the least that a stripe needs. A part has
    its `engine`, and the default order is the file's, or the nearest valid one. An edge's `kind` is
    `precedes`, `writes`, `reads`, `copies` or, between buffers that may share bytes, `views` or `overlaps`.
    The part of an op that may run again has `recompute`, and its outputs' nodes stand for every run's.
    In a loop each part has `runs`, every buffer is live throughout, and an edge that reads an earlier
    trip's value has its `distance`.

    `solve` takes the graph in place of the instance, and does without whatever you remove: buffers, the
    `views` and `overlaps` edges between them, and entries of a live range's `pools`. It refuses any other
    change. A stream can use a pool only if all its buffers there are left.

    >>> from allocator import Op, Operand, Path, Pool, Tensor
    >>> graph = lifetime_graph(Instance(
    ...     pools=[Pool("sram"), Pool("flash", kind="constant")],
    ...     paths=[Path("flash", "sram")],
    ...     tensors=[Tensor("w", 60, kind="constant", home="flash")],
    ...     ops=[Op("conv", [Operand("w", slices=[10, 30, 20])])],
    ... ))
    >>> graph.nodes[BufferNode("w", "sram", "conv", 0, "half1")]
    {'size': 30, 'live': (1, 2)}
    """
    graph: LifetimeGraph = nx.DiGraph(instance=instance, chip=instance.chip)
    if instance.ops is None:
        _add_live_ranges(graph, instance)
    else:
        builder = _Builder(instance)
        graph.graph.update(tensors=builder.tensors, reorder=instance.reorder, trips=instance.trips)
        for node, attributes in builder.nodes:  # `add_nodes_from` raises and catches an error for each.
            graph.add_node(node, **attributes)
        graph.add_edges_from(builder.edges)
    return graph


def _add_live_ranges(graph: LifetimeGraph, instance: Instance) -> None:
    for tensor in instance.tensors:
        pools = home_pools(instance.chip, tensor)
        graph.add_node(BufferNode(tensor.name), size=tensor.size, live=tensor.live, pools=pools)
    graph.add_edges_from(
        (
            (BufferNode(tensor.name), BufferNode(other))
            for tensor in instance.tensors
            for other in tensor.conflicts or ()
            if other != tensor.name
        ),
        kind="conflicts",
    )


class _Operand(NamedTuple):
    """An operand of an op, with the op's parts and the position of the first of them in the default order."""

    spec: OpSpec
    operand: int
    need: OperandNeed
    parts: Sequence[PartNode]
    position: int

    @property
    def least_rows(self) -> int | None:
        """The rows of the tensor that the thinnest stripe needs. `None` if it needs them all."""
        if window := self.spec.operands[self.operand].window:
            return window.rows
        return 1 if self.need.way == "write" and any(each.window for each in self.spec.operands) else None


class _Builder:
    """Lists the nodes and edges of a graph's lifetime graph: first the ops, and then each tensor."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.nodes: list[tuple[Node, _Attributes]] = []
        self.edges: list[tuple[Node, Node, _Attributes]] = []
        self.tensors: dict[str, TensorSpec] = {}
        self._last_parts: dict[str, PartNode] = {}
        self._uses: dict[str, list[_Operand]] = {tensor.name: [] for tensor in instance.tensors}
        self._wholes: dict[str, dict[str, BufferNode]] = {}
        ops = [instance.op_named[name] for name in topological_order(instance.prerequisites)]
        for op in ops:
            self._add_op(op)
        self._end = len(self.nodes)
        finder = CandidateFinder(instance)
        for tensor in instance.tensors:
            self._add_tensor(
                tensor, finder.useful_pools(tensor, [use.need for use in self._uses[tensor.name]])
            )
        for op in ops:
            self._add_sharings(op, instance.op_specs[op.name])

    def _add_op(self, op: Op) -> None:
        spec = self._instance.op_specs[op.name]
        parts = [PartNode(op.name, part) for part in range(spec.parts)]
        first = len(self.nodes)
        operands = (*op.inputs, *op.outputs)
        tensors = tuple([operand.tensor for operand in operands])
        for position, part in enumerate(parts, first):
            self.nodes.append(
                (part, {"engine": op.engine, "position": position, "spec": spec, "tensors": tensors})
            )
        for earlier, later in pairwise(parts):
            self.edges.append((earlier, later, _PRECEDES))
        after = set(op.after)
        for name in self._instance.prerequisites[op.name]:
            self.edges.append((self._last_parts[name], parts[0], _AFTER if name in after else _PRECEDES))
        self._last_parts[op.name] = parts[-1]
        shared = {each.input for each in spec.sharings if each.required or not each.overwrites}
        for index, operand in enumerate(operands):
            need = OperandNeed(spec.operands[index].way, operand.pools, index in shared)
            self._uses[operand.tensor].append(_Operand(spec, index, need, parts, first))
            if operand.initial:
                self._uses[operand.initial].append(_Operand(spec, index, need, parts, first))
        if op.recompute:
            self.nodes[first][1].update(recompute=True, outlets=sum(map(self._outlets, op.outputs)))
        if self._instance.trips:
            initials = {index: each.initial for index, each in enumerate(operands) if each.initial}
            self.nodes[first][1].update(runs=op.runs, initials=initials)

    def _outlets(self, output: Operand) -> int:
        """The number of pools in which an op can write an output, if that need not be in its home."""
        instance = self._instance
        allowed = set(instance.tensor_named[output.tensor].pools or instance.pool_named)
        reached = allowed.intersection(output.pools or allowed)
        return sum(instance.pool_named[pool].kind == "scratch" for pool in reached)

    def _add_tensor(self, tensor: Tensor, useful: UsefulPools) -> None:
        instance, name, uses = self._instance, tensor.name, self._uses[tensor.name]
        kind, kept = instance.kinds[name], name in instance.kept
        self.tensors[name] = TensorSpec(
            tensor.size,
            tensor.alignment,
            tensor.offset,
            tensor.rows,
            kind,
            kept,
            useful.preference,
            name in instance.varying,
        )
        ends = [uses[0].position, uses[-1].position + len(uses[-1].parts) - 1] if uses else []
        live = live_range(ends, self._end, at_start=instance.held_at_start(name), kept=kept)
        if instance.trips:
            live = 0, self._end
        wholes = self._wholes[name] = {pool: BufferNode(name, pool) for pool in useful.fills}
        rings = self._rings(tensor, useful)
        for pool, fills in useful.fills.items():
            origin, home = pool in useful.origins, pool in useful.homes
            attributes = {"size": tensor.size, "live": live, "fills": fills, "origin": origin, "home": home}
            self.nodes.append((wholes[pool], attributes))
            if pool in rings:
                rows = min(filter(None, (use.least_rows for use in uses)))
                self.nodes.append(
                    (rings[pool], attributes | {"size": min(tensor.size, rows * tensor.row_size)})
                )
        for sources, targets in product((wholes, rings), repeat=2) if rings else [(wholes, wholes)]:
            for a, b in useful.copies:
                if a in sources and b in targets:
                    self.edges.append((sources[a], targets[b], _COPIES))
        self._add_uses(uses, [*wholes.values(), *rings.values()], useful)
        for use in uses:
            if len(use.parts) > 1 and use.spec.operands[use.operand].cuts:
                self._add_streams(use, wholes, useful)

    def _rings(self, tensor: Tensor, useful: UsefulPools) -> dict[str, BufferNode]:
        """A tensor's rings by pool: an intermediate's home, a copy's target, or where an output is made."""
        if not (tensor.rows and tensor.size and any(use.least_rows for use in self._uses[tensor.name])):
            return {}
        pools = {destination for _, destination in useful.copies}
        if not self._instance.held_at_start(tensor.name):
            pools.update(useful.origins)
        return {pool: BufferNode(tensor.name, pool, stream=RING) for pool in useful.fills if pool in pools}

    def _add_uses(self, uses: Sequence[_Operand], buffers: Sequence[BufferNode], useful: UsefulPools) -> None:
        """Adds the edges that read and write a tensor. `operands` says which of the op's each can be."""
        edges: dict[tuple[Node, Node], tuple[int, ...]] = {}
        for use in uses:
            way, pools, _ = use.need
            reached = useful.origins if way == "write" else pools or useful.fills
            for buffer in buffers:
                if buffer.pool in reached and (buffer.stream is None or use.least_rows):
                    for part in use.parts:
                        ends = (part, buffer) if way == "write" else (buffer, part)
                        edges[ends] = (*edges.get(ends, ()), use.operand)
        for (source, target), operands in edges.items():
            kind = "writes" if type(source) is PartNode else "reads"
            attributes: _Attributes = {"kind": kind, "operands": operands}
            if self._instance.trips and isinstance(target, PartNode) and isinstance(source, BufferNode):
                read = (self._instance.op_named[target.op].inputs[at] for at in operands)
                attributes["distance"] = max(
                    each.distance if each.tensor == source.tensor else 0 for each in read
                )
            self.edges.append((source, target, attributes))

    def _add_streams(self, use: _Operand, wholes: dict[str, BufferNode], useful: UsefulPools) -> None:
        """Adds each buffer of each stream as a node of its own, which is live only for its own parts."""
        operand = use.spec.operands[use.operand]
        reads = {"kind": "reads", "operands": (use.operand,)}
        hops = [hop for hop in useful.copies if not use.need.pools or hop[1] in use.need.pools]
        pools = dict.fromkeys(pool for _, pool in hops)
        for count in range(1, min(operand.buffers or 2, len(use.parts)) + 1):
            sizes = stream_sizes(operand.slices, count)
            for (turn, name), pool in product(enumerate(STREAMS[count]), pools):
                node = BufferNode(wholes[pool].tensor, pool, use.parts[0].op, use.operand, name)
                parts = use.parts[turn::count]
                live = use.position + parts[0].part, use.position + parts[-1].part + 1
                self.nodes.append((node, {"size": sizes[turn], "live": live}))
                self.edges += [(wholes[source], node, _COPIES) for source, end in hops if end == pool]
                self.edges += [(node, part, reads) for part in parts]

    def _add_sharings(self, op: Op, spec: OpSpec) -> None:
        operands = (*op.inputs, *op.outputs) if spec.sharings else ()
        for sharing in spec.sharings:
            sources, targets = (self._wholes[operands[at].tensor] for at in (sharing.input, sharing.output))
            attributes = {"kind": "overlaps" if sharing.overwrites else "views"}
            self.edges += [
                (node, targets[pool], attributes) for pool, node in sources.items() if pool in targets
            ]
