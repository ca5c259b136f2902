"""Processor sharing: steps that use a shared pool at once are slowed by the factor that it is overloaded."""

from collections.abc import Collection, Mapping, Sequence
from math import inf


def shared_times(
    engines: Sequence[str],
    durations: Sequence[int],
    hazards: Sequence[Collection[int]],
    loads: Sequence[Sequence[tuple[str, float]]],
) -> list[tuple[float, float]]:
    """When each step starts and ends. `loads` has the share of each pool's time that it takes alone."""
    waiting, waiters, previous = [], [list[int]() for _ in engines], dict[str, int]()
    for step, engine in enumerate(engines):
        earlier = {*hazards[step], previous[engine]} if engine in previous else hazards[step]
        previous[engine] = step
        waiting.append(len(earlier))
        for other in earlier:
            waiters[other].append(step)
    starts, ends, now = [0.0] * len(engines), [0.0] * len(engines), 0.0
    left = {step: float(durations[step]) for step, count in enumerate(waiting) if not count}
    while left:
        slowdowns = _slowdowns(left, loads)
        length, first = inf, 0
        for step, work in left.items():
            if work * slowdowns[step] < length:
                length, first = work * slowdowns[step], step
        del left[first]
        for step in left:
            left[step] = max(left[step] - length / slowdowns[step], 0.0)
        ends[first] = now = now + length
        for step in waiters[first]:
            waiting[step] -= 1
            if not waiting[step]:
                starts[step], left[step] = now, float(durations[step])
    return list(zip(starts, ends, strict=True))


def _slowdowns(running: Collection[int], loads: Sequence[Sequence[tuple[str, float]]]) -> Mapping[int, float]:
    total: dict[str, float] = {}
    for step in running:
        for pool, load in loads[step]:
            total[pool] = total.get(pool, 0.0) + load
    return {step: max([1.0, *(total[pool] for pool, _ in loads[step])]) for step in running}
