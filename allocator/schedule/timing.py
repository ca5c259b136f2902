"""Each step's engine, waits and times."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from operator import itemgetter

from allocator.problem import cost
from allocator.problem.instance import Instance
from allocator.schedule.contention import shared_times
from allocator.schedule.hazards import hazards
from allocator.schedule.model import OpStep, Schedule, Step

_ROUNDING = 1e-6
_MOST_ENGINES_KNOWN = 32
"""A step remembers only the engines that ran last. To forget one can only add a redundant wait."""


def engine_and_cycles(instance: Instance, schedule: Schedule, step: Step) -> tuple[str, int]:
    slots = schedule.slots
    if isinstance(step, OpStep):
        op = instance.op_named[step.op]
        pools = [slots[slot].pool for slot in step.inputs], [slots[slot].pool for slot in step.outputs]
        return op.engine, cost.part_cycles(instance, op, step.part, *pools)
    path = instance.path_between[slots[step.source].pool, slots[step.destination].pool]
    first, end = step.slice or (0, slots[step.source].size)
    return path.engine, cost.copy_cycles(instance, path, end - first)


def _busy_cycles(instance: Instance, schedule: Schedule, step: Step) -> dict[str, Fraction]:
    slots = schedule.slots
    if isinstance(step, OpStep):
        pools = [slots[slot].pool for slot in step.inputs + step.outputs]
        return cost.part_busy_cycles(instance, instance.op_named[step.op], step.part, pools)
    path = instance.path_between[slots[step.source].pool, slots[step.destination].pool]
    first, end = step.slice or (0, slots[step.source].size)
    return cost.copy_busy_cycles(instance, path, end - first)


class Timing:
    """Starts every step as early as its hazards and its engine allow. `durations` are for a step alone."""

    def __init__(self, instance: Instance, schedule: Schedule) -> None:
        work = [engine_and_cycles(instance, schedule, step) for step in schedule.steps]
        self.engines, self.durations = [engine for engine, _ in work], [cycles for _, cycles in work]
        self._hazards = list(hazards(instance, schedule, self.engines))
        self.times = self.earliest(self.durations)
        if instance.has_contention and schedule.steps:
            self._contend(instance, schedule)
        self.cycles = max((end for _, end in self.times), default=0)

    def _contend(self, instance: Instance, schedule: Schedule) -> None:
        """The replay is in floats, so its result is kept above the two exact figures that bounds rely on."""
        total, loads = defaultdict[str, Fraction](Fraction), []
        for step, duration in zip(schedule.steps, self.durations, strict=True):
            busy = _busy_cycles(instance, schedule, step)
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
