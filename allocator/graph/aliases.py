"""Which values may hold the same data, because views connect them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from allocator.graph.records import Value
from allocator.graph.routes import reachable, successors
from allocator.graph.tables import Tables
from allocator.problem.accesses import without

_MOST_RUNS_PER_VALUE = 40
"""Nested concatenations have quadratically many. Past this, they are not listed."""


class Segment(NamedTuple):
    """Bytes `[low, high)` of the value that first held them. Every view takes all of a segment or none."""

    origin: Value
    low: int
    high: int


class _Run(NamedTuple):
    """Bytes of a value, from `start` on, that are another's segment or segments."""

    start: int
    origin: Value
    low: int
    high: int


def alias_sets(tables: Tables) -> dict[Value, Value]:
    """For each value that has views, one value that stands for all that views connect it to."""
    pairs = [
        (task.uses[view.input].value, task.uses[view.output].value)
        for task in tables.tasks
        for view in task.views
    ]
    neighbours = successors([*pairs, *((target, source) for source, target in pairs)])
    found: dict[Value, Value] = {}
    for value in neighbours:
        if value not in found:
            found |= dict.fromkeys(reachable([value], neighbours), value)
    return found


def segments(tables: Tables) -> Mapping[Value, Sequence[Segment]] | None:
    """For each value that has views, the different segments that it holds. `None` if there are too many."""
    runs: dict[Value, list[_Run]] = {}
    room = _MOST_RUNS_PER_VALUE * (len(tables.values) + 1000)
    for task in tables.tasks:
        viewed = defaultdict[Value, list[_Run]](list)
        for view in task.views:
            source = task.uses[view.input].value
            held = runs.setdefault(source, [_Run(0, source, 0, source.size)])
            viewed[task.uses[view.output].value] += _cut_out(held, *view.in_input, view.distance)
        for target, own in viewed.items():
            fresh = without((0, target.size), [(run.start, run.start + run.high - run.low) for run in own])
            own += [_Run(low, target, low, high) for low, high in fresh]
            runs[target] = sorted(own, key=lambda run: run.start)
            if (room := room - len(own)) < 0:
                return None
    edges = defaultdict[Value, set[int]](set)
    for run in (run for own in runs.values() for run in own):
        edges[run.origin] |= {run.low, run.high}
    cuts, found = {origin: sorted(each) for origin, each in edges.items()}, {}
    for value, own in runs.items():
        inside = (
            (origin, cuts[origin][bisect_left(cuts[origin], low) : bisect_right(cuts[origin], high)])
            for _, origin, low, high in own
        )
        found[value] = list(
            dict.fromkeys(Segment(origin, *span) for origin, each in inside for span in pairwise(each))
        )
        if (room := room - len(found[value])) < 0:
            return None
    return found


def _cut_out(runs: Sequence[_Run], low: int, high: int, by: int) -> list[_Run]:
    """The runs of a value's bytes `[low, high)`, moved up by so much."""
    first = bisect_right(runs, low, key=lambda run: run.start) - 1
    return [
        _Run(
            max(start, low) + by, origin, its_low + max(low - start, 0), min(its_high, its_low + high - start)
        )
        for start, origin, its_low, its_high in runs[
            first : bisect_left(runs, high, key=lambda run: run.start)
        ]
    ]
