"""Builds the lifetime graph: a node for each candidate buffer, with what fills it and what reads it."""

from itertools import pairwise, product

import networkx as nx

from allocator.graph.candidates import CandidateFinder, Candidates, OperandNeed, home_pools
from allocator.graph.model import (
    STREAMS,
    BufferNode,
    LifetimeGraph,
    PartNode,
    live_interval,
    topological_order,
)
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Tensor


def lifetime_graph(instance: Instance) -> LifetimeGraph:
    """Builds the graph that every solver works from. Its size is linear in the instance's.

    Every buffer has `size` and `live`. For live ranges it also has its candidate `pools`, and
    the only edges are the listed `conflicts`. In a graph, `live` counts parts in the default
    order (each part's `position`), from the first that needs the buffer to the last, and `fills`
    is how many times the tensor may have to be brought there. An edge's `kind` is `precedes`,
    `writes`, `reads`, `copies` or, between buffers that may share bytes, `views`.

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
    graph = LifetimeGraph(instance=instance)
    if instance.ops is None:
        _add_live_ranges(graph, instance)
    else:
        _Builder(graph, instance).add_tensors()
    return graph


def _add_live_ranges(graph: LifetimeGraph, instance: Instance) -> None:
    shared: dict[object, tuple[str, ...]] = {}
    for tensor in instance.tensors:
        key = (tensor.home, tensor.pools, tensor.kind)
        if key not in shared:
            shared[key] = home_pools(instance, tensor)
        graph.add_node(BufferNode(tensor.name), size=tensor.size, live=tensor.live, pools=shared[key])
    graph.add_edges_from(
        (
            (BufferNode(tensor.name), BufferNode(other))
            for tensor in instance.tensors
            for other in tensor.conflicts or ()
            if other != tensor.name
        ),
        kind="conflicts",
    )


class _Builder:
    def __init__(self, graph: LifetimeGraph, instance: Instance) -> None:
        self._graph, self._instance = graph, instance
        self._parts: dict[str, list[PartNode]] = {}
        self._positions: dict[PartNode, int] = {}
        self._order = topological_order(instance.prerequisites)
        self._uses: dict[str, list[tuple[Op, int]]] = {tensor.name: [] for tensor in instance.tensors}
        self._needs: dict[tuple[str, int], OperandNeed] = {}
        for op in map(instance.op_named.__getitem__, self._order):
            for position, (way, operand) in enumerate(op.operands):
                self._uses[operand.tensor].append((op, position))
                shared = way == "read" and any(view.input == operand.tensor for view in op.views)
                self._needs[op.name, position] = OperandNeed(way, operand.pools, overwritten=shared)
        self._finder, self._prerequisites = CandidateFinder(instance), dict(instance.prerequisites)
        self._blocked: set[str] = set()
        self._follow_accumulators()
        for name in self._order:
            self._add_op(instance.op_named[name])

    def _candidates(self, tensor: str) -> Candidates:
        if tensor in self._blocked:
            return Candidates([], [], {}, [])
        needs = [self._needs[op.name, position] for op, position in self._uses[tensor]]
        return self._finder.candidates(self._instance.tensor_named[tensor], needs)

    def _follow_accumulators(self) -> None:
        """Such an input is read where its output is made. With no copies, its other readers come first."""
        instance, ops = self._instance, map(self._instance.op_named.__getitem__, reversed(self._order))
        sources = []
        for op in (op for op in ops if op.overlaps):
            for source, target in op.accumulators.items():
                operand, origins = op.inputs[source], self._candidates(op.operands[target][1].tensor).origins
                pools = tuple(pool for pool in origins if pool in (operand.pools or origins))
                self._needs[op.name, source] = OperandNeed("read", pools, overwritten=True)
                sources.append((operand.tensor, op.name))
        reordered = set()
        for tensor, name in sources:
            if not self._candidates(tensor).copies:
                others = [op.name for op, _ in self._uses[tensor] if op.name != name]
                if new := [
                    other for other in dict.fromkeys(others) if other not in self._prerequisites[name]
                ]:
                    self._prerequisites[name] += tuple(new)
                    reordered.add(tensor)
                self._blocked |= {tensor} & instance.kept
        try:
            self._order = topological_order(self._prerequisites) if reordered else self._order
        except nx.NetworkXUnfeasible:
            self._blocked |= reordered
            self._prerequisites = dict(instance.prerequisites)

    def _add_op(self, op: Op) -> None:
        parts = self._parts[op.name] = [PartNode(op.name, part) for part in range(op.parts)]
        for part in parts:
            self._positions[part] = len(self._positions)
            self._graph.add_node(part, engine=op.engine, position=self._positions[part])
        earlier = [(self._parts[name][-1], parts[0]) for name in self._prerequisites[op.name]]
        self._graph.add_edges_from([*pairwise(parts), *earlier], kind="precedes")

    def add_tensors(self) -> None:
        for tensor in self._instance.tensors:
            candidates = self._candidates(tensor.name)
            nodes = self._add_whole_buffers(tensor, candidates)
            for op, position in self._uses[tensor.name]:
                (way, pools, _), parts = self._needs[op.name, position], self._parts[op.name]
                reached = {pool: node for pool, node in nodes.items() if pools is None or pool in pools}
                if way == "write":
                    edges = [(part, nodes[pool]) for pool in candidates.origins for part in parts]
                    self._graph.add_edges_from(edges, kind="writes")
                    continue
                self._graph.add_edges_from(
                    [(node, p) for node in reached.values() for p in parts], kind="reads"
                )
                for path in candidates.copies if len(op.inputs[position].slices or ()) > 1 else ():
                    if path.destination in reached:
                        self._add_streams(op, position, nodes[path.source], path.destination)

        self._add_views()

    def _add_views(self) -> None:
        for op in self._instance.ops or ():
            for view, pool in product(op.views, self._instance.pool_named):
                ends = BufferNode(view.input, pool), BufferNode(view.output, pool)
                if all(end in self._graph for end in ends):
                    self._graph.add_edge(*ends, kind="views")

    def _add_whole_buffers(self, tensor: Tensor, candidates: Candidates) -> dict[str, BufferNode]:
        ends = [
            self._positions[self._parts[op.name][end]] for op, _ in self._uses[tensor.name] for end in (0, -1)
        ]
        live = live_interval(self._instance, tensor.name, ends, len(self._positions))
        nodes = {pool: BufferNode(tensor.name, pool) for pool in candidates.fills}
        for pool, fills in candidates.fills.items():
            origin, home = pool in candidates.origins, pool in candidates.homes
            self._graph.add_node(
                nodes[pool], size=tensor.size, live=live, fills=fills, origin=origin, home=home
            )
        for path in candidates.copies:
            self._graph.add_edge(nodes[path.source], nodes[path.destination], kind="copies")
        return nodes

    def _add_streams(self, op: Op, position: int, source: BufferNode, pool: str) -> None:
        for stream, served in STREAMS.items():
            node, parts = (
                BufferNode(source.tensor, pool, op.name, position, stream),
                self._parts[op.name][served],
            )
            live = (self._positions[parts[0]], self._positions[parts[-1]] + 1)
            self._graph.add_node(node, size=max((op.inputs[position].slices or ())[served]), live=live)
            self._graph.add_edge(source, node, kind="copies")
            self._graph.add_edges_from([(node, part) for part in parts], kind="reads")
