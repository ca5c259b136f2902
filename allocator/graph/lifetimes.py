"""The lifetime graph: a node for each candidate buffer, with what fills it and what reads it."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import networkx as nx

from allocator.graph.routes import Candidates, Use, candidates_by_tensor, home_pools, uses_by_tensor
from allocator.problem.instance import Instance


class BufferNode(NamedTuple):
    """A tensor's place in memory.

    For live ranges only `tensor` is set. In a graph, `pool` says where a whole copy may lie, and
    a buffer for slices also has the `op` and input `operand` that it serves, and its `stream`:
    `stream` for a single buffer, `half0` and `half1` for the halves of a double buffer.
    """

    tensor: str
    pool: str | None = None
    op: str | None = None
    operand: int | None = None
    stream: str | None = None


class PartNode(NamedTuple):
    """One part of an op. An op without slices has only part 0."""

    op: str
    part: int = 0


Node: TypeAlias = BufferNode | PartNode
if TYPE_CHECKING:
    LifetimeGraph: TypeAlias = nx.DiGraph[Node]
else:
    LifetimeGraph = nx.DiGraph

STREAMS = {"stream": (0, 1), "half0": (0, 2), "half1": (1, 2)}
"""For each kind of buffer for slices, the first part that it serves and the step to the next."""


def lifetime_graph(instance: Instance) -> LifetimeGraph:
    """Builds the graph that every solver works from. Its size is linear in the instance's.

    Every buffer has `size` and `live`. For live ranges it also has its candidate `pools`, and
    the only edges are the listed `conflicts`. In a graph, `live` counts parts in the default
    order (each part's `position`), from the first that needs the buffer to the last, and `fills`
    is how many separate stays the tensor may have in that pool. An edge's `kind` is `precedes`,
    `writes`, `reads` or `copies`.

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
    graph: LifetimeGraph = nx.DiGraph(instance=instance)
    if instance.ops is None:
        _add_live_ranges(graph, instance)
    else:
        _add_parts(graph, instance)
        graph.graph["candidates"], end = candidates_by_tensor(instance), len(graph)
        for name, uses in uses_by_tensor(instance).items():
            _add_buffers(graph, instance, name, uses, end)
    return graph


def instance_of(graph: LifetimeGraph) -> Instance:
    instance: Instance = graph.graph["instance"]
    return instance


def candidates_of(graph: LifetimeGraph) -> Mapping[str, Candidates]:
    """The pools and paths of each tensor's nodes and edges, as a table."""
    candidates: Mapping[str, Candidates] = graph.graph["candidates"]
    return candidates


def default_order(instance: Instance, preferred: Iterable[str] = ()) -> list[str]:
    """The ops in the preferred order or else the file's, but for those that must wait for a later one."""
    names = dict.fromkeys(name for name in (*preferred, *instance.op_named) if name in instance.op_named)
    index = {name: i for i, name in enumerate(names)}
    pairs = [
        (earlier, name) for name, all_earlier in instance.prerequisites.items() for earlier in all_earlier
    ]
    if all(index[earlier] < index[name] for earlier, name in pairs):
        return list(index)
    precedence: nx.DiGraph[str] = nx.DiGraph(pairs)
    precedence.add_nodes_from(index)
    return list(nx.lexicographical_topological_sort(precedence, key=index.__getitem__))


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


def _add_parts(graph: LifetimeGraph, instance: Instance) -> None:
    for name in default_order(instance):
        op = instance.op_named[name]
        parts = [PartNode(name, part) for part in range(op.parts)]
        for part in parts:
            graph.add_node(part, engine=op.engine, position=len(graph))
        graph.add_edges_from(pairwise(parts), kind="precedes")
        for earlier in instance.prerequisites[name]:
            graph.add_edge(PartNode(earlier, instance.op_named[earlier].parts - 1), parts[0], kind="precedes")


def _add_buffers(graph: LifetimeGraph, instance: Instance, name: str, uses: list[Use], end: int) -> None:
    tensor = instance.tensor_named[name]
    candidates = candidates_of(graph)[name]
    positions = [
        graph.nodes[PartNode(u.op.name, part)]["position"] for u in uses for part in range(u.op.parts)
    ]
    first = min(positions) if instance.kinds[name] in ("intermediate", "output") else 0
    live = (first, end if name in instance.kept else max(positions) + 1)
    for pool, fills in candidates.fills.items():
        graph.add_node(
            BufferNode(name, pool),
            size=tensor.size,
            live=live,
            fills=fills,
            origin=pool in candidates.origins,
            home=pool in candidates.homes,
        )
    for path in candidates.copies:
        graph.add_edge(BufferNode(name, path.source), BufferNode(name, path.destination), kind="copies")
    for use in uses:
        parts = [PartNode(use.op.name, part) for part in range(use.op.parts)]
        for pool in candidates.fills:
            if use.way == "write" and pool in candidates.origins:
                graph.add_edges_from(((part, BufferNode(name, pool)) for part in parts), kind="writes")
            elif use.way == "read" and use.reaches(pool):
                graph.add_edges_from(((BufferNode(name, pool), part) for part in parts), kind="reads")
        for path in candidates.last_hops(use):
            _add_streams(graph, use, parts, BufferNode(name, path.source), path.destination)


def _add_streams(
    graph: LifetimeGraph, use: Use, parts: list[PartNode], source: BufferNode, pool: str
) -> None:
    slices = use.operand.slices or ()
    for stream, (first, step) in STREAMS.items():
        node, served = BufferNode(source.tensor, pool, use.op.name, use.position, stream), parts[first::step]
        live = (graph.nodes[served[0]]["position"], graph.nodes[served[-1]]["position"] + 1)
        graph.add_node(node, size=max(slices[first::step]), live=live)
        graph.add_edge(source, node, kind="copies")
        graph.add_edges_from(((node, part) for part in served), kind="reads")
