"""The lifetime graph's nodes, and the typed tables that solvers read from its nodes and edges."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import networkx as nx

from allocator.base.pickling import public
from allocator.graph.candidates import Candidates, home_pools
from allocator.graph.routes import Route, quickest_routes
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Way


@public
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


@public
class PartNode(NamedTuple):
    """One part of an op. An op without slices has only part 0."""

    op: str
    part: int = 0


Node: TypeAlias = BufferNode | PartNode
if TYPE_CHECKING:
    _DiGraph: TypeAlias = nx.DiGraph[Node]
else:
    _DiGraph = nx.DiGraph

STREAMS = {"stream": slice(0, None, 1), "half0": slice(0, None, 2), "half1": slice(1, None, 2)}
"""For each kind of buffer for slices, the parts that it serves."""


class Use(NamedTuple):
    """An operand of an op, with the places in which the op may find it."""

    op: Op
    way: Way
    position: int
    """Among the op's inputs, and then its outputs."""
    operand: Operand
    pools: Sequence[str]
    last_hops: Sequence[Path]
    """The paths over which its slices can be streamed."""


class LifetimeGraph(_DiGraph):
    """The problem as solvers see it. The instance adds only sizes, addresses and costs.

    Each table is read from the nodes and edges when it is first used.
    """

    @property
    def instance(self) -> Instance:
        instance: Instance = self.graph["instance"]
        return instance

    @cached_property
    def op_order(self) -> Sequence[str]:
        """The ops in the file's order, or the nearest valid one."""
        return [node.op for node in self if isinstance(node, PartNode) and not node.part]

    @cached_property
    def prerequisites(self) -> Mapping[str, Sequence[str]]:
        """For each op, the ops that must end before it starts."""
        return {
            op: [node.op for node in self.predecessors(PartNode(op)) if isinstance(node, PartNode)]
            for op in self.op_order
        }

    @cached_property
    def dependants(self) -> Mapping[str, Sequence[str]]:
        """For each op, those whose prerequisite it is."""
        later: dict[str, list[str]] = {op: [] for op in self.op_order}
        for op, all_earlier in self.prerequisites.items():
            for earlier in all_earlier:
                later[earlier].append(op)
        return later

    @cached_property
    def can_reorder(self) -> bool:
        return any(first not in self.prerequisites[then] for first, then in pairwise(self.op_order))

    @cached_property
    def cut_ops(self) -> frozenset[str]:
        """The ops that every other op precedes or follows in all orders."""
        order, count = self.op_order, len(self.op_order)
        position = {op: index for index, op in enumerate(order)}.__getitem__
        # No earlier op may have its first dependant beyond it, and no later op its last prerequisite before.
        first = (min(map(position, self.dependants[op]), default=count) for op in order)
        last = (max(map(position, self.prerequisites[op]), default=-1) for op in reversed(order))
        ahead, behind = [0, *accumulate(first, max)], [count, *accumulate(last, min)][::-1]
        return frozenset(op for at, op in enumerate(order) if ahead[at] <= at <= behind[at + 1])

    @cached_property
    def _successors(self) -> Mapping[Any, Mapping[Any, Any]]:
        """Plain dictionaries, which are several times faster than NetworkX's views."""
        return dict(self.adjacency())

    @cached_property
    def candidates(self) -> Mapping[str, Candidates]:
        """Each tensor's whole buffers, and the copies between them. Equal ones are the same object."""
        rows = defaultdict(list)
        for node, data in self.nodes(data=True):
            if isinstance(node, BufferNode) and node.stream is None:
                targets = (to for to in self._successors[node] if isinstance(to, BufferNode))
                copies = frozenset(
                    to.pool for to in targets if to.stream is None and to.tensor == node.tensor
                )
                rows[node.tensor].append((node.pool, data["fills"], data["origin"], data["home"], copies))
        known: dict[object, Candidates] = {}
        found = {}
        for tensor in self.instance.tensors:
            own = rows[tensor.name]
            if (key := (tensor.pools, tensor.home, *own)) not in known:
                preferred = [*home_pools(self.instance, tensor), *self.instance.pool_named].index
                targets_of = {pool: copies for pool, _, _, _, copies in own}
                known[key] = Candidates(
                    origins=sorted((row[0] or "" for row in own if row[2]), key=preferred),
                    homes=sorted((row[0] or "" for row in own if row[3]), key=preferred),
                    fills={row[0] or "": row[1] for row in own},
                    copies=[p for p in self.instance.paths if p.destination in targets_of.get(p.source, ())],
                )
            found[tensor.name] = known[key]
        return found

    @cached_property
    def operands(self) -> Mapping[str, Sequence[Use]]:
        """Each op's uses of tensors: its inputs, then its outputs."""
        ops = (self.instance.op_named[name] for name in self.op_order)
        return {op.name: [self._use(op, at, *each) for at, each in enumerate(op.operands)] for op in ops}

    def _use(self, op: Op, position: int, way: Way, operand: Operand) -> Use:
        edges, name, part = self._successors, operand.tensor, PartNode(op.name)
        candidates = self.candidates[name]
        reached = [pool for pool in candidates.fills if pool in (operand.pools or [pool])]
        if way == "write":
            return Use(
                op, way, position, operand, [p for p in reached if BufferNode(name, p) in edges[part]], ()
            )
        last_hops = [
            path
            for path in (candidates.copies if operand.slices else ())
            if (name, path.destination, op.name, position, "stream") in edges[BufferNode(name, path.source)]
        ]
        pools = [pool for pool in reached if part in edges[BufferNode(name, pool)]]
        if op.overlaps and position in op.accumulators:  # The edges may be those of another operand.
            origins = self.candidates[op.operands[op.accumulators[position]][1].tensor].origins
            pools = [pool for pool in pools if pool in origins]
        return Use(op, way, position, operand, pools, last_hops)

    @cached_property
    def uses(self) -> Mapping[str, Sequence[Use]]:
        """Each tensor's uses, in `op_order`."""
        uses: dict[str, list[Use]] = {name: [] for name in self.candidates}
        for operands in self.operands.values():
            for use in operands:
                uses[use.operand.tensor].append(use)
        return uses

    @cached_property
    def producers(self) -> Mapping[str, str]:
        """The op that makes each tensor that is not there at the start."""
        return {
            name: uses[0].op.name for name, uses in self.uses.items() if not self.instance.held_at_start(name)
        }

    @cached_property
    def aliases(self) -> Mapping[str, str]:
        """For each tensor that may share bytes, one name for all that views connect it to."""
        views: nx.Graph[str] = nx.Graph()
        for source, targets in self._successors.items():
            views.add_edges_from(
                (source.tensor, to.tensor) for to, edge in targets.items() if edge["kind"] == "views"
            )
        return {name: min(names) for names in nx.connected_components(views) for name in names}

    def live_intervals(self, order: Sequence[str]) -> dict[str, tuple[int, int]]:
        """The positions at which each tensor is live if nothing is copied. The end has one of its own."""
        position = {op: index for index, op in enumerate(order)}
        return {
            name: live_interval(self.instance, name, [position[use.op.name] for use in uses], len(order) + 1)
            for name, uses in self.uses.items()
        }

    def nearest_order(self, preferred: Iterable[str]) -> list[str]:
        return topological_order(self.prerequisites, preferred)

    def routes(self, tensor: str, size: int, engine: str | None = None) -> Mapping[tuple[str, str], Route]:
        """The quickest routes for some bytes of a tensor, counting the work of one engine or of all."""
        candidates = self.candidates[tensor]
        if (key := (id(candidates), size, engine)) not in self._routes:
            self._routes[key] = quickest_routes(
                {
                    (p.source, p.destination): cost.copy_cycles(self.instance, p, size)
                    * (engine in (None, p.engine))
                    for p in candidates.copies
                }
            )
        return self._routes[key]

    @cached_property
    def _routes(self) -> dict[object, Mapping[tuple[str, str], Route]]:
        return {}


def live_interval(instance: Instance, tensor: str, uses: Sequence[int], end: int) -> tuple[int, int]:
    """From the start or the position of its first use, to the `end` or past its last."""
    start = 0 if instance.held_at_start(tensor) else min(uses)
    return start, end if tensor in instance.kept else max(uses) + 1


def topological_order(prerequisites: Mapping[str, Sequence[str]], preferred: Iterable[str] = ()) -> list[str]:
    """The ops in the preferred order or else as they are listed, but for those that wait for a later one."""
    names = dict.fromkeys(name for name in (*preferred, *prerequisites) if name in prerequisites)
    index = {name: i for i, name in enumerate(names)}
    pairs = [(earlier, name) for name, all_earlier in prerequisites.items() for earlier in all_earlier]
    if all(index[earlier] < index[name] for earlier, name in pairs):
        return list(index)
    precedence: nx.DiGraph[str] = nx.DiGraph(pairs)
    precedence.add_nodes_from(index)
    return list(nx.lexicographical_topological_sort(precedence, key=index.__getitem__))
