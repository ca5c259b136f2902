"""The fewest waits that keep every hazard in order: a transitive reduction, by vector clocks."""

from collections.abc import Collection, Sequence
from math import inf
from operator import itemgetter
from typing import NamedTuple


class Waits(NamedTuple):
    """The waits of a schedule's steps, which are known by their place in one safe order."""

    needed: list[list[int]]
    """For each step, the earlier steps that neither its engine's order nor another wait implies."""
    ended: list[dict[int, int]]
    """For each step, the latest step of each engine that is sure to have ended when it has."""


def reduced(engines: Sequence[int], earlier: Sequence[Collection[int]], most_engines: float = inf) -> Waits:
    """The fewest waits that put each step after those that are `earlier`.

    A clock keeps only the `most_engines` that ran last. Leaving one out can only add a redundant wait.
    """
    waits, latest = Waits([], []), dict[int, dict[int, int]]()
    for step, (engine, others) in enumerate(zip(engines, earlier, strict=True)):
        known, needed = dict(latest.get(engine, {})), []
        for other in sorted(others, reverse=True):
            if known.get(engines[other], -1) < other:
                needed.append(other)
                for its_engine, its_step in waits.ended[other].items():
                    if known.get(its_engine, -1) < its_step:
                        known[its_engine] = its_step
        known[engine] = step
        if len(known) > most_engines:
            known = dict(sorted(known.items(), key=itemgetter(1))[-int(most_engines) :])
        latest[engine] = known
        waits.ended.append(known)
        waits.needed.append(needed[::-1])
    return waits
