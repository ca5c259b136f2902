"""Each step's engine, waits and times."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil
from operator import itemgetter

from allocator.graph.records import Link
from allocator.graph.tables import Tables
from allocator.problem.accesses import Place, Work, command_cycles, shared_views, work_of
from allocator.schedule.contention import shared_times
from allocator.schedule.hazards import hazards
from allocator.schedule.steps import CopyStep, OpStep, Slot, Step

_ROUNDING = 1e-6
_MOST_ENGINES_KNOWN = 32
"""Only the engines that ran last are tracked. Leaving one out can only add a redundant wait."""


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
        self._hazards = list(hazards(slots, steps, offsets, self.engines, self._works))
        self.times = self.earliest(self.durations)
        if tables.chip.has_contention and steps:
            self._contend()
        self.cycles = max((end for _, end in self.times), default=0)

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
            if tables.pools[pool := self._slots[slot].pool].shared and work:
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
        starts: list[int] = []
        ends: list[int] = []
        free_at = [0] * len(self._tables.engines)
        for engine, duration, earlier in zip(self.engines, durations, self._hazards, strict=True):
            start = max([free_at[engine], *map(ends.__getitem__, earlier)])
            free_at[engine] = start + duration
            starts.append(start)
            ends.append(start + duration)
        return list(zip(starts, ends, strict=True))

    def waits(self) -> list[list[int]]:
        """For each step, the hazards that neither its engine's order nor another wait implies."""
        # For each step, the latest step of each engine that is sure to have ended when it has.
        ended: list[dict[int, int]] = []
        latest: dict[int, dict[int, int]] = {}
        waits = []
        for position, (engine, earlier) in enumerate(zip(self.engines, self._hazards, strict=True)):
            known, needed = dict(latest.get(engine, {})), []
            for other in sorted(earlier, reverse=True):
                if known.get(self.engines[other], -1) < other:
                    needed.append(other)
                    for its_engine, step in ended[other].items():
                        if known.get(its_engine, -1) < step:
                            known[its_engine] = step
            known[engine] = position
            if len(known) > _MOST_ENGINES_KNOWN:
                known = dict(sorted(known.items(), key=itemgetter(1))[-_MOST_ENGINES_KNOWN:])
            ended.append(known)
            latest[engine] = known
            waits.append(needed)
        return waits


def _work(step: OpStep, slots: Sequence[Slot], offsets: Mapping[int, int]) -> Work:
    """The work of a stripe, or of an op whose views are shared if its slots lie so."""
    spec = step.task.spec
    if step.stripe:
        return work_of(spec, step.part, step.stripe)
    places = [Place(slots[slot].pool, offsets[slot], bool(slots[slot].ring)) for slot in step.slots]
    return work_of(spec, shared=shared_views(spec.views, places), buffers=step.slots)
