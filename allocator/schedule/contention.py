"""Processor sharing: steps that use a shared pool at once are slowed by the factor that it is overloaded.

An access keeps its pool busy for `moved / bandwidth`; its latency does not. A running step loads each shared
pool by its busy time over the time that it would take alone. It is slowed by the highest total load among the
pools that it uses, if that is above 1. A plan's `start`, `end` and `cycles` come from replaying that.

The search for copies simulates it too, on up to 16 engines. The bounds and CP-SAT relax it: steps run at full
speed, but the cycles are at least each shared pool's busy time.
"""

from collections.abc import Collection, Mapping, Sequence
from math import inf


def shared_times(
    engines: Sequence[int],
    durations: Sequence[int],
    hazards: Sequence[Collection[int]],
    shares: Sequence[Sequence[tuple[int, float]]],
) -> list[tuple[float, float]]:
    """When each step starts and ends. `shares` has the share of each pool's time that it takes alone."""
    waiting = []
    waiters: list[list[int]] = [[] for _ in engines]
    previous: dict[int, int] = {}
    for step, engine in enumerate(engines):
        earlier = {*hazards[step], previous[engine]} if engine in previous else hazards[step]
        previous[engine] = step
        waiting.append(len(earlier))
        for other in earlier:
            waiters[other].append(step)
    starts, ends, now = [0.0] * len(engines), [0.0] * len(engines), 0.0
    left = {step: float(durations[step]) for step, count in enumerate(waiting) if not count}
    while left:
        slowdowns = _slowdowns(left, shares)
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


def _slowdowns(
    running: Collection[int], shares: Sequence[Sequence[tuple[int, float]]]
) -> Mapping[int, float]:
    total: dict[int, float] = {}
    for step in running:
        for pool, share in shares[step]:
            total[pool] = total.get(pool, 0.0) + share
    return {step: max([1.0, *(total[pool] for pool, _ in shares[step])]) for step in running}
