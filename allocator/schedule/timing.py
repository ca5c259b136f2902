"""Each step's engine, waits and times."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from operator import itemgetter

from allocator.problem import cost
from allocator.problem.accesses import Place, Work, work_at, work_of
from allocator.problem.hardware import Path
from allocator.problem.instance import Instance
from allocator.schedule.contention import shared_times
from allocator.schedule.hazards import hazards
from allocator.schedule.model import CopyStep, OpStep, Schedule, Step

_ROUNDING = 1e-6
_MOST_ENGINES_KNOWN = 32
"""Only the engines that ran last are tracked. Leaving one out can only add a redundant wait."""


def step_work(instance: Instance, schedule: Schedule, step: Step) -> Work | None:
    """Only for a stripe, or an op with views. The others have the plain formulas."""
    if not isinstance(step, OpStep):
        return None
    op, slots = instance.op_named[step.op], schedule.slots
    if step.stripe:
        return work_of(instance, op, step.part, step.stripe)
    if not op.views:
        return None
    places = [Place(slots[slot].pool, schedule.offsets[slot], not slots[slot].ring) for slot in step.slots]
    return work_at(instance, op, 0, places)


def _path_and_size(instance: Instance, schedule: Schedule, copy: CopyStep) -> tuple[Path, int]:
    source, destination = schedule.slots[copy.source], schedule.slots[copy.destination]
    first, end = copy.slice or (0, source.size)
    return instance.path_between[source.pool, destination.pool], end - first


def _engine_and_cycles(
    instance: Instance, schedule: Schedule, step: Step, work: Work | None
) -> tuple[str, int]:
    if isinstance(step, CopyStep):
        path, size = _path_and_size(instance, schedule, step)
        return path.engine, cost.copy_cycles(instance, path, size)
    op, pools = instance.op_named[step.op], [schedule.slots[slot].pool for slot in step.slots]
    return op.engine, work.cycles(instance, pools) if work else cost.part_cycles(
        instance, op, step.part, pools
    )


def _busy_cycles(
    instance: Instance, schedule: Schedule, step: Step, work: Work | None
) -> dict[str, Fraction]:
    if isinstance(step, CopyStep):
        return cost.copy_busy_cycles(instance, *_path_and_size(instance, schedule, step))
    work = work or work_of(instance, instance.op_named[step.op], step.part)
    return work.busy_cycles(instance, [schedule.slots[slot].pool for slot in step.slots])


class Timing:
    """Starts every step as early as its hazards and its engine allow. `durations` are for a step alone."""

    def __init__(self, instance: Instance, schedule: Schedule) -> None:
        self._works = [step_work(instance, schedule, step) for step in schedule.steps]
        alone = [
            _engine_and_cycles(instance, schedule, *each)
            for each in zip(schedule.steps, self._works, strict=True)
        ]
        self.engines, self.durations = [engine for engine, _ in alone], [cycles for _, cycles in alone]
        self._hazards = list(hazards(instance, schedule, self.engines, self._works))
        self.times = self.earliest(self.durations)
        if instance.has_contention and schedule.steps:
            self._contend(instance, schedule)
        self.cycles = max((end for _, end in self.times), default=0)

    def _contend(self, instance: Instance, schedule: Schedule) -> None:
        """The replay is in floats, so its result is kept above the two exact figures that bounds rely on."""
        total, loads = defaultdict[str, Fraction](Fraction), []
        for step, work, duration in zip(schedule.steps, self._works, self.durations, strict=True):
            busy = _busy_cycles(instance, schedule, step, work)
            shared = [pool for pool in busy if instance.pool_named[pool].shared]
            loads.append([(pool, float(busy[pool]) / duration) for pool in shared])
            for pool in shared:
                total[pool] += busy[pool]
        replayed = shared_times(self.engines, self.durations, self._hazards, loads)
        self.times = [
            (max(start, ceil(later_start - _ROUNDING)), max(end, ceil(later_end - _ROUNDING)))
            for (start, end), (later_start, later_end) in zip(self.times, replayed, strict=True)
        ]
        last = max(range(len(self.times)), key=lambda step: self.times[step][::-1])
        self.times[last] = self.times[last][0], max([self.times[last][1], *map(ceil, total.values())])

    def earliest(self, durations: Sequence[int]) -> list[tuple[int, int]]:
        """When each step would start and end, if they took this long whatever else ran."""
        times: list[tuple[int, int]] = []
        free_at: dict[str, int] = {}
        for engine, duration, earlier in zip(self.engines, durations, self._hazards, strict=True):
            start = max([free_at.get(engine, 0), *(times[other][1] for other in earlier)])
            free_at[engine] = start + duration
            times.append((start, start + duration))
        return times

    def waits(self) -> list[list[int]]:
        """For each step, the hazards that neither its engine's order nor another wait implies."""
        # For each step, the latest step of each engine that is sure to have ended when it has.
        ended: list[dict[str, int]] = []
        latest: dict[str, dict[str, int]] = {}
        waits = []
        for position, (engine, earlier) in enumerate(zip(self.engines, self._hazards, strict=True)):
            known, needed = dict(latest.get(engine, {})), []
            for other in sorted(earlier, reverse=True):
                if known.get(self.engines[other], -1) < other:
                    needed.append(other)
                    for name, step in ended[other].items():
                        known[name] = max(known.get(name, -1), step)
            known[engine] = position
            if len(known) > _MOST_ENGINES_KNOWN:
                known = dict(sorted(known.items(), key=itemgetter(1))[-_MOST_ENGINES_KNOWN:])
            ended.append(known)
            latest[engine] = known
            waits.append(needed)
        return waits
