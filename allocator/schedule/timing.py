"""Each step's engine, waits and times."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from math import ceil

from allocator.graph.records import Link
from allocator.graph.tables import Tables
from allocator.problem.accesses import Place, Work, command_cycles, shared_views, work_of
from allocator.schedule.contention import shared_times
from allocator.schedule.events import ALWAYS_ENOUGH, within_events
from allocator.schedule.hazards import hazards
from allocator.schedule.steps import CopyStep, OpStep, Slot, Step
from allocator.schedule.waits import Waits, reduced

_ROUNDING = 1e-6
_MOST_ENGINES_KNOWN = 32


class Timing:
    """Starts every step as early as its hazards and its engine allow. `durations` are for a step alone."""

    def __init__(
        self, tables: Tables, slots: Sequence[Slot], steps: Sequence[Step], offsets: Mapping[int, int]
    ) -> None:
        self._tables, self._slots, self._steps = tables, slots, steps
        self._works = {
            position: _work(step, slots, offsets)
            for position, step in enumerate(steps)
            if isinstance(step, OpStep) and (step.stripe or step.task.spec.views)
        }
        alone = [self._engine_and_cycles(position, step) for position, step in enumerate(steps)]
        self.engines, self.durations = [engine for engine, _ in alone], [cycles for _, cycles in alone]
        self._hazards: list[Collection[int]] = list(hazards(slots, steps, offsets, self.engines, self._works))
        self.order = list(range(len(steps)))
        """The steps' positions by start. Steps that start together keep an order that is safe."""
        self._time()
        if tables.chip.events and tables.chip.events < ALWAYS_ENOUGH:
            for position, waits in zip(self.order, self.waits().needed, strict=True):
                self._hazards[position] = [self.order[place] for place in waits]
            self._time()

    def _time(self) -> None:
        self.times = self.earliest(self.durations)
        if self._tables.chip.has_contention and self._steps:
            self._contend()
        self.cycles = max((end for _, end in self.times), default=0)
        self.order.sort(key=[start for start, _ in self.times].__getitem__)

    def _link_and_size(self, copy: CopyStep) -> tuple[Link, int]:
        source, destination = self._slots[copy.source], self._slots[copy.destination]
        first, end = copy.slice or (0, source.size)
        return self._tables.links[source.pool, destination.pool], end - first

    def _engine_and_cycles(self, position: int, step: Step) -> tuple[int, int]:
        tables = self._tables
        if isinstance(step, CopyStep):
            link, size = self._link_and_size(step)
            return link.engine, tables.copy_cycles(link, size)
        task, pools = step.task, [self._slots[slot].pool for slot in step.slots]
        if work := self._works.get(position):
            operands = zip(pools, work.transfers, strict=True)
            traffic = [(pool, each.cycles(tables.chip, tables.pools[pool])) for pool, each in operands]
            return task.engine, command_cycles(work.compute, traffic)
        traffic = [(pool, use.cycles[pool][step.part]) for pool, use in zip(pools, task.uses, strict=True)]
        return task.engine, command_cycles(task.compute[step.part], traffic)

    def _busy_cycles(self, position: int, step: Step) -> Mapping[int, Fraction]:
        """The time for which a step keeps each shared pool busy."""
        tables = self._tables
        if isinstance(step, CopyStep):
            return tables.copy_busy_cycles(*self._link_and_size(step))
        busy, work = defaultdict[int, Fraction](Fraction), self._works.get(position)
        for use, slot in zip(step.task.uses, step.slots, strict=True):
            pool = self._slots[slot].pool
            if tables.pools[pool].shared and work:
                busy[pool] += work.transfers[use.position].busy_cycles(tables.chip, tables.pools[pool])
            elif tables.pools[pool].shared:
                busy[pool] += use.busy[pool][step.part]
        return busy

    def _contend(self) -> None:
        """Slows the steps that share a pool. This is in floats, so it keeps to the exact lower bounds too."""
        totals, shares = defaultdict[int, Fraction](Fraction), []
        for position, (step, duration) in enumerate(zip(self._steps, self.durations, strict=True)):
            busy = self._busy_cycles(position, step)
            shares.append([(pool, float(cycles) / duration) for pool, cycles in busy.items() if cycles])
            for pool, cycles in busy.items():
                totals[pool] += cycles
        replayed = shared_times(self.engines, self.durations, self._hazards, shares)
        self.times = [
            (max(start, ceil(later_start - _ROUNDING)), max(end, ceil(later_end - _ROUNDING)))
            for (start, end), (later_start, later_end) in zip(self.times, replayed, strict=True)
        ]
        last = max(range(len(self.times)), key=lambda step: self.times[step][::-1])
        self.times[last] = self.times[last][0], max([self.times[last][1], *map(ceil, totals.values())])

    def earliest(self, durations: Sequence[int]) -> list[tuple[int, int]]:
        """When each step would start and end, if they took this long whatever else ran."""
        starts, ends, free_at = [0] * len(durations), [0] * len(durations), [0] * len(self._tables.engines)
        for step in self.order:
            engine = self.engines[step]
            starts[step] = start = max([free_at[engine], *map(ends.__getitem__, self._hazards[step])])
            ends[step] = free_at[engine] = start + durations[step]
        return list(zip(starts, ends, strict=True))

    def waits(self) -> Waits:
        """What each step must wait for. Here steps are known by their places in `order`."""
        place = {position: index for index, position in enumerate(self.order)}
        engines = [self.engines[position] for position in self.order]
        earlier = [[place[other] for other in self._hazards[position]] for position in self.order]
        if count := self._tables.chip.events:
            return within_events(count, engines, earlier, [self.times[position] for position in self.order])
        return reduced(engines, earlier, _MOST_ENGINES_KNOWN)


def _work(step: OpStep, slots: Sequence[Slot], offsets: Mapping[int, int]) -> Work:
    """The work of a stripe, or of an op whose views are shared if its slots lie so."""
    spec = step.task.spec
    if step.stripe:
        return work_of(spec, step.part, step.stripe)
    places = [Place(slots[slot].pool, offsets[slot], bool(slots[slot].ring)) for slot in step.slots]
    return work_of(spec, shared=shared_views(spec.views, places), buffers=step.slots)
