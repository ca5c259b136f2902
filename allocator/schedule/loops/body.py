"""A loop's commands and buffers once each value has its route, and the order that data flow gives them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import lcm
from typing import NamedTuple

from allocator.graph.orders import topological_order
from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.accesses import command_cycles
from allocator.problem.hardware import is_free
from allocator.problem.sharing import Sharing
from allocator.problem.workload import BEFORE, BODY


class NoPipelineError(Exception):
    """These choices make no pipeline."""


class Stop(NamedTuple):
    """A buffer on a value's route. It is filled before the loop, in each trip, or after the loop."""

    value: Value
    pool: int
    phase: int


class Routing(NamedTuple):
    """Each value's tree of copies, where each operand finds its value, and which ops work in place."""

    sources: Mapping[Stop, Stop | None]
    """What each stop is copied from. A value starts, or is written, at the one that has none."""
    operands: Mapping[Use, Stop]
    homes: Mapping[Value, Stop]
    in_place: Collection[tuple[Task, Sharing]]


class Order(NamedTuple):
    """One command must end before another starts, so many trips later. Outside the loop that is 0."""

    first: int
    then: int
    distance: int = 0


@dataclass(eq=False)
class LoopSlot:
    """A buffer of a loop, without its name or offsets."""

    value: Value
    pool: int
    phase: int
    is_home: bool
    writer: int | None = None
    readers: list[tuple[int, int]] = field(default_factory=list)
    """Each command that reads it, with its distance."""
    first_readers: list[tuple[int, int]] = field(default_factory=list)
    """Each command that reads it as an initial, and in how many trips."""

    @property
    def is_row(self) -> bool:
        return self.is_home and self.value.per_trip and self.value.kind != "intermediate"

    @property
    def rotates(self) -> bool:
        return self.phase == BODY and not self.is_row

    @property
    def users(self) -> list[tuple[int, int]]:
        return self.readers if self.writer is None else [(self.writer, 0), *self.readers]


class LoopStep(NamedTuple):
    """A task, or else a copy."""

    task: Task | None
    engine: int
    cycles: int
    phase: int
    inputs: Sequence[LoopSlot]
    outputs: Sequence[LoopSlot]
    initials: Sequence[LoopSlot | None] = (None,)


class Chain(NamedTuple):
    """Slots that ops overwrite in turn, and that so rotate through the same places."""

    shifts: Mapping[LoopSlot, int]
    """Trip `i` of a slot uses the chain's place `i + shift`."""
    is_cycle: bool
    """Whether the last slot is overwritten by the next trip's first: an accumulator, which has one place."""
    initials: dict[LoopSlot, LoopSlot]
    """The initials that lie where trip -1 of a slot would, by that slot."""


def may_work_in_place(task: Task) -> list[Sharing]:
    """The overlaps that a pipeline can take. Each is about the first operand that names its input."""
    firsts = {use.value: use.position for use in reversed(task.inputs)}
    return [
        each
        for each in task.overlaps
        if task.phase == BODY and each.input in firsts.values() and task.uses[each.input].spec.distance <= 1
    ]


def row_pools(tables: Tables, value: Value, pools: Sequence[int]) -> list[int]:
    """The pools among these in which a value's trips can lie in a row: for any count, if one has room."""
    aligned = [at for at in pools if not value.size % lcm(value.alignment, tables.pools[at].alignment)]
    return [at for at in aligned if tables.pools[at].capacity is None] or aligned


class Body:
    """The steps of a loop, in an order in which one trip can run them. Raises `NoPipelineError`."""

    def __init__(self, tables: Tables, routing: Routing) -> None:
        self.tables, self.routing = tables, routing
        self._slots = {stop: LoopSlot(*stop, routing.homes[stop.value] == stop) for stop in routing.sources}
        self.slots = list(self._slots.values())
        self.steps = self._steps_just_in_time()
        self._link()
        self.orders = list(dict.fromkeys([*self._data_flow(), *self._overwrites()]))
        self.chains = self._chains()
        self.body = [at for at, step in enumerate(self.steps) if step.phase == BODY]
        within_a_trip: dict[int, list[int]] = {at: [] for at in range(len(self.steps))}
        for first, then, distance in self.orders:
            if not distance:
                within_a_trip[then].append(first)
        self.sequence = topological_order(within_a_trip)
        """The steps in an order that suits one trip alone."""
        if len(self.sequence) < len(self.steps):
            raise NoPipelineError

    def _steps_just_in_time(self) -> list[LoopStep]:
        """Each task after the copies that it needs, and before those that only take its outputs home."""
        steps, filled = list[LoopStep](), set[Stop]()

        def fill(stop: Stop) -> None:
            if stop not in filled and (source := self.routing.sources[stop]):
                filled.add(stop)
                fill(source)
                link = self.tables.links[source.pool, stop.pool]
                cycles = self.tables.copy_cycles(link, stop.value.size)
                steps.append(
                    LoopStep(
                        None, link.engine, cycles, stop.phase, [self._slots[source]], [self._slots[stop]]
                    )
                )

        for task in self.tables.tasks:
            for use in task.inputs:
                fill(self.routing.operands[use.initial or use])
            steps.append(self._step_of(task))
            for use in task.outputs:
                fill(self.routing.homes[use.value])
        for stop in self.routing.sources:
            fill(stop)
        return sorted(steps, key=lambda step: step.phase)

    def _step_of(self, task: Task) -> LoopStep:
        def slot(use: Use) -> LoopSlot:
            return self._slots[self.routing.operands[use]]

        traffic = [(slot(use).pool, use.cycles[slot(use).pool][0]) for use in task.uses]
        return LoopStep(
            task,
            task.engine,
            command_cycles(task.compute[0], traffic),
            task.phase,
            list(map(slot, task.inputs)),
            list(map(slot, task.outputs)),
            [slot(use.initial) if use.initial else None for use in task.inputs],
        )

    def _link(self) -> None:
        self._index = {step.task: at for at, step in enumerate(self.steps) if step.task}
        for at, step in enumerate(self.steps):
            for slot in step.outputs:
                slot.writer = at
            for position, (slot, initial) in enumerate(zip(step.inputs, step.initials, strict=True)):
                distance = step.task.uses[position].spec.distance if step.task else 0
                slot.readers.append((at, distance))
                if initial:
                    initial.first_readers.append((at, distance))

    def _data_flow(self) -> Iterator[Order]:
        for slot in self.slots:
            if slot.writer is not None:
                yield from (Order(slot.writer, *reader) for reader in slot.readers)
                yield from (Order(slot.writer, reader) for reader, _ in slot.first_readers)
        engines: dict[int, list[int]] = {}
        for task, at in self._index.items():
            yield from (Order(self._index[earlier], at) for earlier in task.prerequisites)
            if task.phase == BODY and self.tables.keeps_order:
                engines.setdefault(task.engine, []).append(at)
        yield from (Order(own[-1], own[0], 1) for own in engines.values())

    def _links(self) -> Iterator[tuple[int, LoopSlot, LoopSlot, int]]:
        """Each step that works in place, the slot that it overwrites, its output, and the distance."""
        for task, sharing in self.routing.in_place:
            old, new = (self._slots[self.routing.operands[task.uses[at]]] for at in sharing[:2])
            yield self._index[task], old, new, task.uses[sharing.input].spec.distance

    def _overwrites(self) -> Iterator[Order]:
        for at, old, new, distance in self._links():
            if not (old.rotates and new.rotates and old.pool == new.pool):
                raise NoPipelineError
            for reader, its_distance in old.readers:
                if self.steps[reader].phase == BODY and (reader, its_distance) != (at, distance):
                    yield Order(reader, at, distance - its_distance)
                elif reader != at and not distance:  # The last trip's value is needed after the loop.
                    raise NoPipelineError

    def _chains(self) -> list[Chain]:
        onward = {old: (new, distance) for _, old, new, distance in self._links()}
        overwriting = {new for new, _ in onward.values()}
        if not len(onward) == len(overwriting) == len(self.routing.in_place):
            raise NoPipelineError
        chains, taken = [], set[LoopSlot]()
        for slot in sorted((each for each in self.slots if each.rotates), key=overwriting.__contains__):
            shifts, shift, following = dict[LoopSlot, int](), 0, slot
            while following not in taken:
                taken.add(following)
                shifts[following] = shift
                following, distance = onward.get(following, (following, 0))
                shift -= distance
            if shifts:
                is_cycle = slot in overwriting
                if is_cycle and shift != -1:
                    raise NoPipelineError
                chains.append(Chain(shifts, is_cycle, {}))
        self._merge_initials(chains)
        return chains

    def _merge_initials(self, chains: Sequence[Chain]) -> None:
        """Puts an initial where the trip before the first would have left its value, as authors do."""
        required = {
            (self._index[task], sharing.input) for task, sharing in self.routing.in_place if sharing.required
        }
        operands = [
            ((at, position) in required, step.inputs[position], initial)
            for at, step in enumerate(self.steps)
            for position, initial in enumerate(step.initials)
            if initial
        ]
        chain_of = {slot: chain for chain in chains for slot in chain.shifts}
        for is_required, slot, initial in sorted(operands, key=lambda each: not each[0]):
            serves_one = all(other is slot for _, other, its in operands if its is initial)
            chain = chain_of.get(slot)
            if chain and not chain.initials and serves_one and self._may_be_overwritten(initial, is_required):
                # Working in place would overwrite an initial that a later trip has yet to read.
                is_read_once = all(trips == 1 for _, trips in initial.first_readers)
                if is_read_once or (len(chain.shifts) == 1 and not chain.is_cycle):
                    chain.initials[slot] = initial
            if is_required and not (chain and chain.initials.get(slot) is initial):
                raise NoPipelineError

    def _may_be_overwritten(self, initial: LoopSlot, is_required: bool) -> bool:
        value = initial.value
        is_callers = value.at_start and is_free(self.tables.pools[initial.pool]) and not is_required
        if initial.is_home and (value.kept or value.pin is not None or is_callers):
            return False
        return all(self.steps[reader].phase == BEFORE for reader, _ in initial.readers)

    def loads(self) -> list[int]:
        """The cycles for which each engine is busy in one trip."""
        loads = [0] * len(self.tables.engines)
        for at in self.body:
            loads[self.steps[at].engine] += self.steps[at].cycles
        return loads


def serial_orders(sequence: Sequence[int], body: Sequence[int]) -> list[Order]:
    """The orders with which nothing runs beside anything else, given all steps and those of the body."""
    return [*(Order(*pair) for pair in pairwise(sequence)), Order(body[-1], body[0], 1)]
