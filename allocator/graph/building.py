"""Makes the tables of an instance's graph, and finds what a caller has removed from a graph."""

from collections.abc import Iterator
from typing import Any

from allocator.base.errors import InputError
from allocator.graph.lifetimes import lifetime_graph
from allocator.graph.nodes import BufferNode, LifetimeGraph, Node
from allocator.graph.removals import Removals
from allocator.graph.tables import Tables
from allocator.graph.tabulation import tabulate
from allocator.problem.instance import Instance


def graph_tables(instance: Instance, removals: Removals | None = None) -> Tables:
    """The tables of what is left of the lifetime graph of an instance that has ops."""
    graph = lifetime_graph(instance)
    if removals:
        graph.remove_edges_from(removals.sharings)
        graph.remove_nodes_from(removals.buffers)
    return tabulate(graph)


def removals_from(graph: LifetimeGraph) -> tuple[Instance, Removals]:
    """A lifetime graph's instance, and what has been removed from it. Any other change is an error."""
    if not isinstance(instance := graph.graph.get("instance"), Instance):
        raise InputError(
            "it is not from lifetime_graph; from_networkx makes an instance of any other", "the graph"
        )
    full = lifetime_graph(instance)
    for node in graph:
        if node not in full:
            raise _not_allowed(f"it has a new node, {node!r}")
    for source, target in graph.edges:
        if not full.has_edge(source, target):
            raise _not_allowed(f"it has a new edge from {source!r} to {target!r}")
    buffers = [
        each for node, own in full.nodes(data=True) for each in _removed(node, own, graph.nodes.get(node))
    ]
    sharings = []
    for source, target in full.edges:
        if source in graph and target in graph and not graph.has_edge(source, target):
            if (kind := full.edges[source, target]["kind"]) not in ("views", "overlaps"):
                raise _not_allowed(f"it lacks the {kind!r} edge from {source!r} to {target!r}")
            sharings.append((source, target))
    return instance, Removals(frozenset(buffers), frozenset(sharings))


def _removed(node: Node, original: dict[str, Any], left: dict[str, Any] | None) -> Iterator[Node]:
    """The candidates that are gone, given a node's attributes as they were and as they are."""
    if not isinstance(node, BufferNode) and left is None:
        raise _not_allowed(f"it lacks {node!r}")
    for key, value in original.items():
        if left is not None and key != "pools" and left.get(key) != value:
            raise _not_allowed(f"the {key!r} of {node!r} has changed")
    if isinstance(node, BufferNode) and "pools" in original:
        pools = left.get("pools", ()) if left else ()
        if not isinstance(pools, tuple | list) or any(pool not in original["pools"] for pool in pools):
            raise _not_allowed(f"the 'pools' of {node!r} are not a list of some of {original['pools']}")
        yield from (BufferNode(node.tensor, pool) for pool in original["pools"] if pool not in pools)
    elif left is None:
        yield node


def _not_allowed(change: str) -> InputError:
    return InputError(
        f"{change}, but you may only remove buffers, and 'views' and 'overlaps' edges", "the graph"
    )
