"""One cascade: its rings, the lead at which its output may follow its input, its memory and its cycles."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allocator.graph.model import Use
from allocator.native.arrays import IntArray
from allocator.problem.hardware import Path
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.interleaving import Interleaving, Reader, stripe_edges


class Style(NamedTuple):
    """How a cascade reaches the tensors that enter and leave it."""

    tiled: bool = False
    """Whether those that have a far pool stay there, and pass through rings if the ops cannot reach it."""
    double: bool = False
    """Whether such rings have room for one more stripe, so that copies run beside the ops."""
    streamed: bool = False
    """Whether each stripe runs in parts, with its sliced weights copied again for each."""


@dataclass(frozen=True)
class Cascade:
    ops: tuple[str, ...]
    heights: tuple[int, ...]
    resident: frozenset[str] = frozenset()
    """The ops whose weights are copied near, although they could be read where they are."""
    style: Style = Style()  # noqa: RUF009


class Tiles(NamedTuple):
    """Copies of a tensor's rows along a route. `rings` has the rows that each pool but the far one holds."""

    route: Sequence[Path]
    rings: Mapping[str, int]
    edges: IntArray
    due: IntArray | None
    """For loads, the position before which each is made. A store follows its stripe."""


def overlapped(cycles: float, copying: float) -> float:
    """An op with the copies of its weights, taking half of the shorter to be hidden behind other work."""
    return max(cycles, copying) + min(cycles, copying) / 2


class Run:
    """Grows toward the start of an order, so that all the cascades that end at one op cost one pass."""

    def __init__(self, costs: Costs, style: Style) -> None:
        self.costs, self.style, self._graph, self._instance = costs, style, costs.graph, costs.instance
        self.order, self.heights = Interleaving(), dict[str, int]()
        self.inputs: dict[str, list[Use]] = {}
        """The tensors that it reads and does not make, apart from weights."""
        self.rings: dict[str, tuple[str, int]] = {}
        """The pool and the rows of each tensor that only it makes and reads."""
        self.outputs: dict[str, str] = {}
        """The pool in which each of the others lies."""
        self.stores: dict[str, Tiles] = {}
        self._held = Counter[str]()

    @staticmethod
    def of(costs: Costs, cascade: Cascade) -> "Run | None":
        run = Run(costs, cascade.style)
        built = all(run.prepend(*each) for each in zip(cascade.ops[::-1], cascade.heights[::-1], strict=True))
        return run if built else None

    def prepend(self, name: str, height: int) -> bool:
        """False, with nothing more to be done, if the op cannot join."""
        costs, op = self.costs, self._instance.op_named[name]
        if not costs.can_stripe(op) or not self._admits(name):
            return False
        *reads, write = self._graph.operands[name]
        tensor, pool, edges = write.operand.tensor, costs.near(write), stripe_edges(costs.rows(name), height)
        uses = self.inputs.pop(tensor, [])
        readers = self._readers(uses)
        due = self.order.due(edges, readers)
        if not self._instance.reorder and len(self.order) and due[0]:
            return False
        rows, far = self.order.ring_rows(edges, due, readers), costs.far(tensor) if self.style.tiled else None
        if costs.may_be_ring(tensor) and len(uses) == len(self._graph.uses[tensor]) - 1:
            self.rings[tensor] = pool, rows
            self._held[pool] += costs.size(tensor, pool, rows)
        elif far and far not in write.pools:
            route = costs.route(tensor, pool, far)
            rings = {path.source: height * (1 + self.style.double) for path in route}
            rings[pool] += rows - height
            self.outputs[tensor], self.stores[tensor] = far, Tiles(route, rings, edges, None)
            self._held.update({each: costs.size(tensor, each, count) for each, count in rings.items()})
        else:
            self.outputs[tensor] = far if far and all(far in use.pools for use in uses) else pool
            self._held[self.outputs[tensor]] += costs.size(tensor, self.outputs[tensor])
        self.order.insert(name, due)
        self.heights[name] = height
        for use in (each for each in reads if not costs.is_constant(each)):
            self.inputs.setdefault(use.operand.tensor, []).append(use)
        return True

    def _admits(self, name: str) -> bool:
        """Its ops share an engine and one pool, and depend on each other only through windows."""
        if not self.heights:
            return True
        costs, ops, (*reads, write) = self.costs, self._instance.op_named, self._graph.operands[name]
        last = self._graph.operands[next(iter(self.heights))]
        uses = self.inputs.get(write.operand.tensor, [])
        pools = {costs.near(use) for use in (*reads, write, *last) if not costs.is_constant(use)}
        later = (ops[each] for each in self._graph.dependants[name] if each in self.heights)
        states = any(name in op.after for op in later) or not all(use.operand.window for use in uses)
        return (
            len(pools) == 1 and ops[name].engine == last[0].op.engine and not (states or self.style.streamed)
        )

    def _readers(self, uses: Sequence[Use]) -> list[Reader]:
        return [self.costs.reader(use.op.name, use.position, self.heights[use.op.name]) for use in uses]

    def pool_of_input(self, tensor: str) -> str:
        """Where it lies whole."""
        uses, far = self.inputs[tensor], self.costs.far(tensor) if self.style.tiled else None
        near = {self.costs.near(use) for use in uses}
        if far and (
            all(far in use.pools for use in uses) or (len(near) == 1 and all(u.operand.window for u in uses))
        ):
            return far
        return self.costs.near(uses[0])

    def loads(self) -> dict[str, Tiles]:
        found = {}
        for tensor, uses in self.inputs.items():
            if any((far := self.pool_of_input(tensor)) not in use.pools for use in uses):
                readers, rows = self._readers(uses), self._instance.tensor_named[tensor].rows or 1
                height = max(-(-rows // len(reader.lows)) for reader in readers)
                edges = stripe_edges(rows, height)
                route = self.costs.route(tensor, far, self.costs.near(uses[0]))
                due = self.order.due(edges, readers)
                rings = {path.destination: height * (1 + self.style.double) for path in route}
                rings[route[-1].destination] += self.order.ring_rows(edges, due, readers) - height
                found[tensor] = Tiles(route, rings, edges, due)
        return found

    @property
    def is_possible(self) -> bool:
        """Whether each input is loaded in tiles, or else all its readers can reach one copy of it."""
        return all(len({self.costs.near(use) for use in uses}) == 1 for uses in self.inputs.values())

    def leads(self, ending: Collection[str]) -> list[tuple[str, str, int]]:
        """How far below each `ending` input the last op's output must start, to cover only dead rows."""
        last = next(iter(self.heights))
        output = self._instance.tensor_named[self._instance.op_named[last].outputs[0].tensor]
        if output.name in self.stores or output.name not in self.outputs:
            return []
        found, written = [], stripe_edges(output.rows or 1, self.heights[last])[1:] * output.row_size
        for name, uses in self.inputs.items():
            if (
                name in ending
                and self.pool_of_input(name) == self.outputs[output.name]
                and all(u.operand.window for u in uses)
            ):
                tensor = self._instance.tensor_named[name]
                oldest = self.order.oldest(self.order.positions(last), self._readers(uses), tensor.rows or 0)
                lead = int((written - oldest * tensor.row_size)[oldest < (tensor.rows or 0)].max(initial=0))
                found += [(output.name, name, lead)] * (lead < output.size)
        return found

    def pools(self, op: str, *, resident: bool) -> tuple[str, ...]:
        """Where an op finds each operand."""

        def pool(use: Use) -> str:
            tensor = use.operand.tensor
            if self.costs.is_constant(use):
                at_home = not resident and self.costs.home(tensor) in use.pools
                return self.costs.home(tensor) if at_home else self.costs.near(use)
            whole = self.pool_of_input(tensor) if tensor in self.inputs else self.outputs.get(tensor)
            reached = tensor not in self.stores and all(
                whole in each.pools for each in self.inputs.get(tensor, [use])
            )
            return whole if whole and reached else self.costs.near(use)

        return tuple(map(pool, self._graph.operands[op]))

    def op_cost(self, op: str, *, resident: bool) -> tuple[float, Counter[str]]:
        """An op's cycles with the copies of its weights, and the bytes that those take."""
        costs, pools, height = self.costs, self.pools(op, resident=resident), self.heights[op]
        cycles, held = float(costs.of_op(op, height, pools, self.style.streamed).cycles), Counter[str]()
        copying = 0
        for use, pool in zip(self._graph.operands[op], pools, strict=True):
            tensor, slices = use.operand.tensor, use.operand.slices
            if costs.is_constant(use) and (route := costs.route(tensor, costs.home(tensor), pool)):
                copies = costs.copy_cycles(route, self._instance.tensor_named[tensor].size)
                if self.style.streamed and slices:
                    streaming = copies.pop() * -(-costs.rows(op) // height)
                    cycles = max(cycles, streaming) if self.style.double else cycles + streaming
                    held[pool] += max(slices) * (1 + self.style.double)
                    pool = route[-1].source
                held[pool] += costs.size(tensor, pool) * bool(copies)
                copying += sum(copies)
        return overlapped(cycles, copying), held

    def held(self, loads: Mapping[str, Tiles]) -> Counter[str]:
        """The bytes of its rings and outputs, and of those inputs that could have waited in a far pool."""
        held = self._held.copy()
        for tensor in self.inputs:
            if tensor in loads:
                held.update(
                    {pool: self.costs.size(tensor, pool, rows) for pool, rows in loads[tensor].rings.items()}
                )
            elif self.costs.far(tensor):
                held[self.pool_of_input(tensor)] += self.costs.size(tensor, self.pool_of_input(tensor))
        return held

    def with_copies(self, cycles: float, loads: Mapping[str, Tiles]) -> float:
        """The time of the ops, with that of its loads and stores."""
        work, first = defaultdict[str, float](float), 0
        for tensor, tiles in (*loads.items(), *self.stores.items()):
            size = int(tiles.edges[1]) * self._instance.tensor_named[tensor].row_size
            for path, each in zip(tiles.route, self.costs.copy_cycles(list(tiles.route), size), strict=True):
                work[path.engine] += each * (len(tiles.edges) - 1)
                first += each
        return max([cycles, *work.values()]) + first if self.style.double else cycles + sum(work.values())
