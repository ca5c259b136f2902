"""Reads a lifetime graph's nodes and edges into its tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

from allocator.graph.nodes import RING, STREAMS, BufferNode, LifetimeGraph, PartNode, TensorSpec
from allocator.graph.records import Candidates, Stream, Task, Use, Value
from allocator.graph.tables import Tables, links_of
from allocator.problem.accesses import OpSpec, Transfer, work_of
from allocator.problem.hardware import Chip, Pool
from allocator.problem.workload import PHASES

T = TypeVar("T")


def tabulate(graph: LifetimeGraph) -> Tables:
    """The tables of a graph that has ops. A buffer that is not in the graph is in no plan made from them."""
    return _Tabulator(graph).tables()


class _ByPool(dict[int, list[T]]):
    """A price of one operand, by pool and part. A pool's are worked out when they are first asked for."""

    def __init__(
        self, chip: Chip, parts: Sequence[Transfer], price: Callable[[Transfer, Chip, Pool], T]
    ) -> None:
        self._chip, self._parts, self._price = chip, parts, price

    def __missing__(self, pool: int) -> list[T]:
        memory = self._chip.pools[pool]
        return self.setdefault(pool, [self._price(part, self._chip, memory) for part in self._parts])


_Prices: TypeAlias = tuple[_ByPool[int], _ByPool[Fraction]]


class _Tabulator:
    def __init__(self, graph: LifetimeGraph) -> None:
        self._graph = graph
        self._chip: Chip = graph.graph["chip"]
        # Plain dictionaries are several times faster than NetworkX's views.
        self._nodes: dict[Any, Any] = dict(iter(graph.nodes(data=True)))
        self._successors: dict[Any, Any] = dict(graph.adjacency())
        self._predecessors: dict[Any, Any] = dict(graph.reverse(copy=False).adjacency())
        self._buffers: defaultdict[str, list[BufferNode]] = defaultdict(list)
        self._first_parts: list[PartNode] = []
        for node in self._nodes:
            if isinstance(node, BufferNode):
                self._buffers[node.tensor].append(node)
            elif not node.part:
                self._first_parts.append(node)
        self._first_parts.sort(key=lambda part: self._nodes[part]["position"])
        engines = [path.engine for path in self._chip.paths]
        engines += [self._nodes[part]["engine"] for part in self._first_parts]
        self._engines = {name: index for index, name in enumerate(dict.fromkeys(engines))}
        self._pools: dict[str | None, int] = {pool.name: index for index, pool in enumerate(self._chip.pools)}
        self._links = {link[:2]: link for link in links_of(self._chip, list(self._engines))}
        self._candidates: dict[object, Candidates] = {}
        self._prices: dict[object, tuple[list[int], list[_Prices]]] = {}
        self._values: dict[str, Value] = {}
        self._tasks: dict[str, Task] = {}

    def tables(self) -> Tables:
        for name, spec in self._graph.graph["tensors"].items():
            self._values[name] = self._value(name, spec)
        for part in self._first_parts:
            self._tasks[part.op] = self._task(part)
        values, tasks = list(self._values.values()), list(self._tasks.values())
        keeps_order, trips = not self._graph.graph["reorder"], self._graph.graph["trips"]
        return Tables(self._chip, list(self._engines), values, tasks, keeps_order=keeps_order, trips=trips)

    def _value(self, name: str, spec: TensorSpec) -> Value:
        rows, hops = [], []
        for node in self._buffers[name]:
            attributes = self._nodes[node]
            if node.op is None:
                rows.append(
                    (node.pool, node.stream, attributes["fills"], attributes["origin"], attributes["home"])
                )
                edges = self._successors[node].items()
                hops += [(node.pool, target.pool) for target, edge in edges if edge["kind"] == "copies"]
        key = (spec.preference, *rows, *hops)
        if (candidates := self._candidates.get(key)) is None:
            candidates = self._candidates[key] = self._numbered(spec.preference, rows, hops)
        return Value(
            name,
            spec.size,
            spec.alignment,
            spec.pin,
            spec.rows,
            spec.kind,
            spec.kept,
            candidates,
            spec.per_trip,
        )

    def _numbered(
        self, preference: Sequence[str], rows: Sequence[tuple[Any, ...]], hops: Sequence[tuple[Any, Any]]
    ) -> Candidates:
        """A value's candidates, from `rows` for its whole buffers and rings, and `hops` for its copies."""
        pools = self._pools
        fills = {pools[pool]: 0 for pool in (*(row[0] for row in rows), *(pool for _, pool in hops))}
        fills |= {pools[pool]: count for pool, stream, count, _, _ in rows if stream is None}
        origins, homes = {row[0] for row in rows if row[3]}, {row[0] for row in rows if row[4]}
        preferred = dict.fromkeys([*preference, *pools])
        copied = {(pools[a], pools[b]) for a, b in hops}
        return Candidates(
            origins=tuple(pools[pool] for pool in preferred if pool in origins),
            homes=tuple(pools[pool] for pool in preferred if pool in homes),
            fills=dict(sorted(fills.items())),
            copies=tuple(link for ends, link in self._links.items() if ends in copied),
            rings=frozenset(pools[row[0]] for row in rows if row[1] == RING),
        )

    def _task(self, first: PartNode) -> Task:
        attributes = self._nodes[first]
        spec: OpSpec = attributes["spec"]
        found: list[list[BufferNode]] = [[] for _ in spec.operands]
        prerequisites, follows = [], []
        initials: defaultdict[int, list[BufferNode]] = defaultdict(list)
        for node, edge in (*self._predecessors[first].items(), *self._successors[first].items()):
            if edge["kind"] != "precedes":
                for position in edge["operands"]:
                    is_initial = node.tensor != attributes["tensors"][position]
                    (initials[position] if is_initial else found[position]).append(node)
            elif node.op in self._tasks:
                prerequisites.append(self._tasks[node.op])
                if "after" in edge:
                    follows.append(self._tasks[node.op])
        compute, prices = self._priced(spec)
        uses, sharings = [], []
        for name, operand, nodes, price in zip(
            attributes["tensors"], spec.operands, found, prices, strict=True
        ):
            streams = self._streams(nodes) if spec.parts > 1 else ()
            uses.append(Use(self._values[name], operand, self._pools_of(nodes, streams), streams, *price))
        for position, name in attributes.get("initials", {}).items():
            pools = self._pools_of(initials[position], ())
            operand = spec.operands[position]._replace(distance=0)
            uses[position].initial = Use(self._values[name], operand, pools, (), *prices[position])
        for each in spec.sharings:
            if (shared := self._sharing_pools(found[each.input], found[each.output])) or each.required:
                sharings.append(each._replace(pools=shared))
        engine = self._engines[attributes["engine"]]
        phase = PHASES[attributes.get("runs")]
        task = Task(first.op, engine, spec, compute, uses, sharings, prerequisites, follows, phase)
        task.repeatable, task.outlets = "recompute" in attributes, attributes.get("outlets", 0)
        return task

    def _streams(self, read: Sequence[BufferNode]) -> tuple[Stream, ...]:
        """The streams that begin with these buffers, and of which no buffer is missing."""
        streams = []
        for names in STREAMS.values():
            for first in (node for node in read if node.stream == names[0]):
                buffers = [first._replace(stream=name) for name in names]
                if all(buffer in self._nodes for buffer in buffers):
                    sizes = tuple(self._nodes[buffer]["size"] for buffer in buffers)
                    ends = [
                        (self._pools[source.pool], self._pools[first.pool])
                        for source in self._predecessors[first]
                    ]
                    streams += [Stream(self._links[each], sizes) for each in ends]
        return tuple(streams)

    def _pools_of(self, buffers: Sequence[BufferNode], streams: Sequence[Stream]) -> tuple[int, ...]:
        pools = {self._pools[node.pool] for node in buffers if node.op is None}
        for stream in streams:
            pools.add(stream.link.destination)
        return tuple(sorted(pools))

    def _sharing_pools(self, sources: Sequence[BufferNode], targets: Sequence[BufferNode]) -> frozenset[int]:
        return frozenset([self._pools[x.pool] for x in sources for y in targets if y in self._successors[x]])

    def _priced(self, spec: OpSpec) -> tuple[list[int], list[_Prices]]:
        """Each part's compute, and each operand's prices."""
        if (found := self._prices.get(id(spec))) is None:
            works = [work_of(spec, part) for part in range(spec.parts)]
            prices = [
                (
                    _ByPool(self._chip, parts, Transfer.cycles),
                    _ByPool(self._chip, parts, Transfer.busy_cycles),
                )
                for parts in zip(*(work.transfers for work in works), strict=True)
            ]
            found = self._prices[id(spec)] = [work.compute for work in works], prices
        return found
