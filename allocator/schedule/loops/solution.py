"""From the choices of a search to a pipeline, with its sizes and cycles."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

from allocator.problem.pipeline import LoopBuffer, LoopCommand, LoopWait, Pipeline
from allocator.problem.recurrence import Recurrence, Timed
from allocator.problem.workload import PHASES
from allocator.schedule.loops.body import Body, LoopSlot, Order, serial_orders
from allocator.schedule.loops.events import Events, within_events
from allocator.schedule.loops.handover import Tenant, handovers
from allocator.schedule.loops.ordering import LoopWaits, Rounds
from allocator.schedule.loops.places import Lifetimes, Places

_CHECKED_TRIPS = 12
_RUNS = {phase: runs for runs, phase in PHASES.items()}


@dataclass(frozen=True, eq=False)
class Timetable:
    """The choices of a search. Trip `i` of a step is meant to start at its time plus `i * period`.

    The times only give the stages, the order and the lifetimes. Each command starts as early as it may.
    """

    body: Body
    times: Sequence[int]
    period: int
    counts: Mapping[int, int] = field(default_factory=dict)
    """The places that some chains get, in place of those that the times need."""
    shared: Collection[int] = frozenset()
    """The pools in which values share bytes even if they need not."""
    is_serial: bool = False
    """Whether each command waits for the last, with which one event is enough."""


@dataclass(frozen=True, eq=False)
class LoopSolution:
    """A pipeline with its figures, and the timetable that it came from, unless it is an earlier plan's."""

    pipeline: Pipeline
    sizes: Mapping[str, int]
    cycles: int
    timetable: Timetable | None = None

    @property
    def extent(self) -> tuple[int, int]:
        """About how many buffers and commands the checker runs through."""
        return _CHECKED_TRIPS * len(self.pipeline.buffers), _CHECKED_TRIPS * len(self.pipeline.commands)


class Draft:
    """A timetable's places. Its waits and events follow on request. Each step raises `NoPipelineError`."""

    def __init__(self, timetable: Timetable) -> None:
        self.timetable, self._body = timetable, timetable.body
        self._rounds = Rounds(self._body, timetable.times, timetable.period)
        lifetimes = Lifetimes(self._rounds, timetable.times, timetable.period)
        self.places = Places(self._rounds, lifetimes, timetable.counts, timetable.shared)
        self.sizes, self.stages = self.places.sizes, 1 + max(self._rounds.stages)

    @cached_property
    def _orders(self) -> list[Order]:
        orders, by_pool = list(self._body.orders), dict[tuple[int, int], list[Tenant]]()
        for slot in self._body.slots:
            if slot.value.size and not slot.is_row:
                places = [(offset, offset + slot.value.size) for offset in self.places.offsets[slot]]
                tenant = Tenant(slot.phase, places, slot.writer, slot.users, slot.first_readers)
                by_pool.setdefault((slot.pool, self.places.growths[slot]), []).append(tenant)
        for tenants in by_pool.values():
            for first, then in product(tenants, repeat=2):
                orders += handovers(self._rounds, first, then)
        if self.timetable.is_serial:
            in_body = [at for at in self._rounds.sequence if at in self._body.body]
            orders += serial_orders(self._rounds.sequence, in_body)
        return orders

    @cached_property
    def cycles(self) -> int:
        """The cycles with any number of events. With fewer, they can only rise."""
        return self._cycles(LoopWaits(self._rounds, self._orders))

    def _cycles(self, waits: LoopWaits) -> int:
        rounds, timed = self._rounds, []
        for at in rounds.sequence:
            step, own = (
                self._body.steps[at],
                [(rounds.positions[other], far) for other, far in waits.needed[at]],
            )
            timed.append(Timed(step.engine, step.cycles, step.phase, rounds.stages[at], own))
        return Recurrence(timed).cycles(self._body.tables.trips or 1)

    def solution(self) -> LoopSolution:
        if count := self._body.tables.chip.events:
            waits, events = within_events(self._rounds, self._orders, count)
        else:
            waits, events = LoopWaits(self._rounds, self._orders), Events()
        names = _names(self._body)
        pipeline = Pipeline(
            buffers=tuple(self._buffer(slot, name) for slot, name in names.items()),
            commands=tuple(self._command(at, names, waits, events) for at in self._rounds.sequence),
        )
        return LoopSolution(pipeline, self.sizes, self._cycles(waits), self.timetable)

    def _buffer(self, slot: LoopSlot, name: str) -> LoopBuffer:
        return LoopBuffer(
            name=name,
            tensor=slot.value.name,
            pool=self._body.tables.pools[slot.pool].name,
            size=slot.value.size,
            offsets=tuple(self.places.offsets[slot]),
            per_trip=slot.rotates or slot.is_row,
            row=slot.is_row,
            growth=self.places.growths[slot],
        )

    def _command(
        self, at: int, names: Mapping[LoopSlot, str], waits: LoopWaits, events: Events
    ) -> LoopCommand:
        step, rounds = self._body.steps[at], self._rounds
        return LoopCommand(
            op=step.task.name if step.task else None,
            copy=None if step.task else step.inputs[0].value.name,
            runs=_RUNS[step.phase],
            stage=rounds.stages[at],
            engine=self._body.tables.engines[step.engine],
            cycles=step.cycles,
            inputs=tuple(names[slot] for slot in step.inputs),
            initials=tuple(names[slot] if slot else None for slot in step.initials)
            if any(step.initials)
            else None,
            outputs=tuple(names[slot] for slot in step.outputs),
            waits=tuple(
                LoopWait(rounds.positions[other], distance, events.get(Order(other, at, distance)))
                for other, distance in waits.needed[at]
            ),
        )


def _names(body: Body) -> dict[LoopSlot, str]:
    """The slots' names. A home has its tensor's, and a copy adds its pool, and maybe a number."""
    taken, names = Counter(value.name for value in body.tables.values), {}
    for slot in sorted(body.slots, key=lambda each: (each.value.index, not each.is_home)):
        name = slot.value.name
        if not slot.is_home:
            name = stem = f"{name}.{body.tables.pools[slot.pool].name}".replace("@", "_")
            while taken[name]:
                taken[stem] += 1
                name = f"{stem}.{taken[stem]}"
            taken[name] += 1
        names[slot] = name
    return names
