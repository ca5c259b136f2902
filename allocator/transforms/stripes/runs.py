"""One cascade: its rings, the lead at which its output may follow its input, its memory and its cycles."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from allocator.graph.records import Link, Task, Use, Value
from allocator.native.arrays import IntArray
from allocator.transforms.stripes.costs import Costs, RowsRead, is_weight, may_be_ring, rows_of
from allocator.transforms.stripes.interleaving import Interleaving

Held: TypeAlias = list[int]
"""The bytes that are held in each pool."""


class Style(NamedTuple):
    """How a cascade reaches the values that enter and leave it."""

    tiled: bool = False
    """Whether values with a far pool stay there, and pass through rings if the tasks cannot reach it."""
    double: bool = False
    """Whether such rings have room for one more stripe, so that copies run beside the tasks."""
    streamed: bool = False
    """Whether each stripe runs in parts, with its sliced weights copied again for each."""

    @property
    def buffers(self) -> int:
        return 2 if self.double else 1


@dataclass(frozen=True)
class Cascade:
    """Tasks whose stripes alternate, with the height of each one's."""

    tasks: tuple[Task, ...]
    heights: tuple[int, ...]
    resident: frozenset[Task] = frozenset()
    """The tasks whose weights are copied near, although they could be read where they are."""
    style: Style = field(default=Style())


class Tiles(NamedTuple):
    """Copies of a value's rows along a route. `rings` has the rows that each pool but the far one holds."""

    route: Sequence[Link]
    rings: Mapping[int, int]
    edges: IntArray
    due: IntArray | None
    """The position before which each copy of a fetch is made. A store follows its stripe."""


class Lead(NamedTuple):
    """How far below an input the output must start, to cover only rows that are no longer needed."""

    output: Value
    input: Value
    distance: int


def overlapped(cycles: float, copying: float) -> float:
    """The time of a task and of its weights' copies, if half of the shorter is hidden behind other work."""
    return max(cycles, copying) + min(cycles, copying) / 2


class Run:
    """A cascade that grows toward the start of an order, so that all that end at one task cost one pass."""

    def __init__(self, costs: Costs, style: Style) -> None:
        self.costs, self.style = costs, style
        self.order, self.heights = Interleaving(), dict[Task, int]()
        self.inputs: dict[Value, list[Use]] = {}
        """The values that it reads and does not make, apart from weights."""
        self.rings: dict[Value, tuple[int, int]] = {}
        """The pool and the rows of each value that only it makes and reads."""
        self.outputs: dict[Value, int] = {}
        """The pool of each value that it makes and that is not a ring."""
        self.stores: dict[Value, Tiles] = {}
        self.own: Held = [0] * len(costs.tables.pools)
        """The bytes of its rings and outputs, to which more tasks can only add."""

    @staticmethod
    def of(costs: Costs, cascade: Cascade) -> "Run | None":
        run = Run(costs, cascade.style)
        built = all(
            run.prepend(*each) for each in zip(cascade.tasks[::-1], cascade.heights[::-1], strict=True)
        )
        return run if built and run.is_possible else None

    def prepend(self, task: Task, height: int) -> bool:
        """Adds a task at the front. False, with nothing more to be done, if it cannot join."""
        costs, write = self.costs, task.uses[-1]
        if not costs.can_stripe(task) or not self._admits(task):
            return False
        edges, uses = costs.edges(rows_of(task), height), self.inputs.pop(write.value, [])
        readers = self._readers(uses)
        due = self.order.due(edges, readers)
        if costs.tables.keeps_order and len(self.order) and due[0]:
            return False
        if not self._add_output(write, uses, edges, self.order.ring_rows(edges, due, readers)):
            return False
        self.order.insert(task, due)
        self.heights[task] = height
        for use in task.uses[:-1]:
            if not is_weight(use):
                self.inputs.setdefault(use.value, []).append(use)
        return True

    def _add_output(self, write: Use, readers: Sequence[Use], edges: IntArray, rows: int) -> bool:
        """Puts a task's output in a ring, in stored tiles, or whole. False if the graph lacks that buffer."""
        costs, value, height = self.costs, write.value, int(edges[1])
        pool = costs.near(write)
        far = costs.far(value) if self.style.tiled else None
        if may_be_ring(value) and len(readers) == len(value.uses) - 1 and _can_hold(value, pool, rows):
            self.rings[value], buffers = (pool, rows), {pool: rows}
        elif far is not None and far not in write.pools:
            route = costs.route(value, pool, far) or ()
            buffers = {link.source: height * self.style.buffers for link in route}
            buffers[pool] += rows - height
            self.outputs[value], self.stores[value] = far, Tiles(route, buffers, edges, None)
        else:
            is_far = far is not None and all(far in use.pools for use in readers)
            self.outputs[value] = far if far is not None and is_far else pool
            buffers = {self.outputs[value]: value.rows or 1}
        for each, count in buffers.items():
            self.own[each] += costs.size(value, each, count)
        return all(_can_hold(value, *each) for each in buffers.items())

    def _admits(self, task: Task) -> bool:
        """Whether a task shares the run's engine and pool, and later ones need it only through windows."""
        if not self.heights:
            return True
        last, output = next(iter(self.heights)), task.uses[-1].value
        if self.style.streamed or task.engine != last.engine:
            return False
        if len({self.costs.near(use) for use in (*task.uses, *last.uses) if not is_weight(use)}) > 1:
            return False
        waiting = any(later in self.heights and task in later.follows for later in task.dependants)
        return not waiting and all(use.spec.window for use in self.inputs.get(output, ()))

    def _readers(self, uses: Sequence[Use]) -> list[RowsRead]:
        return [self.costs.reader(use, self.heights[use.task]) for use in uses]

    def pool_of_input(self, value: Value) -> int:
        """The pool in which an input lies whole."""
        uses = self.inputs[value]
        far = self.costs.far(value) if self.style.tiled else None
        if far is not None and (
            all(far in use.pools for use in uses) or all(use.spec.window for use in uses)
        ):
            return far
        return self.costs.near(uses[0])

    def fetches(self) -> dict[Value, Tiles]:
        """The inputs that are copied in from their far pools, some rows at a time."""
        if not self.style.tiled:
            return {}
        found = {}
        for value, uses in self.inputs.items():
            far = self.pool_of_input(value)
            if any(far not in use.pools for use in uses):
                readers, rows = self._readers(uses), value.rows or 1
                height = max(-(-rows // len(reader.lows)) for reader in readers)
                edges = self.costs.edges(rows, height)
                route = self.costs.route(value, far, self.costs.near(uses[0]))
                assert route
                due = self.order.due(edges, readers)
                rings = {link.destination: height * self.style.buffers for link in route}
                rings[route[-1].destination] += self.order.ring_rows(edges, due, readers) - height
                found[value] = Tiles(route, rings, edges, due)
        return found

    @property
    def is_possible(self) -> bool:
        """Whether all the readers of each input can reach one buffer of it, which the graph has."""
        for value, uses in self.inputs.items():
            if (
                len({self.costs.near(use) for use in uses}) > 1
                or not value.candidates.fills[self.pool_of_input(value)]
            ):
                return False
        return True

    def allows(self, fetches: Mapping[Value, Tiles]) -> bool:
        """Whether the graph has the rings of these fetches."""
        return all(
            _can_hold(value, *ring) for value, tiles in fetches.items() for ring in tiles.rings.items()
        )

    def leads(self, ending: Collection[Value]) -> list[Lead]:
        """The leads at which the last task's output may lie over those of its inputs that are `ending`."""
        last = next(iter(self.heights))
        output, found = last.uses[-1].value, []
        if output in self.stores or output not in self.outputs:
            return []
        for value in ending:
            uses, rows = self.inputs[value], value.rows or 0
            if self.pool_of_input(value) == self.outputs[output] and all(use.spec.window for use in uses):
                written = self.costs.edges(output.rows or 1, self.heights[last])[1:] * output.row_size
                oldest = self.order.oldest(self.order.positions(last), self._readers(uses), rows)
                distance = int((written - oldest * value.row_size)[oldest < rows].max(initial=0))
                if distance < output.size:
                    found.append(Lead(output, value, distance))
        return found

    def pools(self, task: Task, *, resident: bool) -> tuple[int, ...]:
        """Where a task finds each operand."""
        costs = self.costs
        return tuple(
            [
                costs.weight_pool(use, resident=resident) if is_weight(use) else self._pool(use)
                for use in task.uses
            ]
        )

    def _pool(self, use: Use) -> int:
        value = use.value
        if not self.style.tiled or value in self.stores:
            return self.costs.near(use)
        whole = self.pool_of_input(value) if value in self.inputs else self.outputs.get(value)
        if whole is not None and all(whole in each.pools for each in self.inputs.get(value, [use])):
            return whole
        return self.costs.near(use)

    def streams(self, use: Use, pool: int) -> bool:
        """Whether each stripe copies the slices of a weight again, to that pool."""
        wanted = (pool, self.style.buffers)
        return (
            self.style.streamed
            and pool != self.costs.home(use.value)
            and any((stream.link.destination, len(stream.sizes)) == wanted for stream in use.streams)
        )

    def task_cost(self, task: Task, *, resident: bool) -> tuple[float, Held]:
        """A task's cycles with the copies of its weights, and the bytes that those take."""
        costs, pools, height = self.costs, self.pools(task, resident=resident), self.heights[task]
        cycles = float(costs.of_task(task, height, pools, in_parts=self.style.streamed).cycles)
        held, copying = [0] * len(self.own), 0
        for use, pool in zip(task.uses, pools, strict=True):
            value = use.value
            if is_weight(use) and (route := costs.route(value, costs.home(value), pool)):
                copies = [costs.tables.copy_cycles(link, value.size) for link in route]
                if self.streams(use, pool):
                    streaming = copies.pop() * -(-rows_of(task) // height)
                    cycles = max(cycles, streaming) if self.style.double else cycles + streaming
                    held[pool] += max(use.spec.slices) * self.style.buffers
                    pool = route[-1].source
                if copies:
                    held[pool] += costs.size(value, pool)
                copying += sum(copies)
        return overlapped(cycles, copying), held

    def held(self, fetches: Mapping[Value, Tiles]) -> Held:
        """The bytes of its rings and outputs, and of those inputs that could have waited in a far pool."""
        costs, held = self.costs, self.own.copy()
        for value in self.inputs:
            if value in fetches:
                for pool, rows in fetches[value].rings.items():
                    held[pool] += costs.size(value, pool, rows)
            elif costs.far(value) is not None:
                held[self.pool_of_input(value)] += costs.size(value, self.pool_of_input(value))
        return held

    def with_copies(self, cycles: float, fetches: Mapping[Value, Tiles]) -> float:
        """The time of the tasks, with that of its fetches and stores."""
        if not (fetches or self.stores):
            return cycles
        work, first = defaultdict[int, float](float), 0
        for value, tiles in (*fetches.items(), *self.stores.items()):
            for link in tiles.route:
                each = self.costs.tables.copy_cycles(link, int(tiles.edges[1]) * value.row_size)
                work[link.engine] += each * (len(tiles.edges) - 1)
                first += each
        return max([cycles, *work.values()]) + first if self.style.double else cycles + sum(work.values())


def _can_hold(value: Value, pool: int, rows: int) -> bool:
    """Whether the graph has a buffer for that many of a value's rows in a pool."""
    return pool in value.candidates.rings if rows < (value.rows or 0) else value.candidates.fills[pool] > 0
