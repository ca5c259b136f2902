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

_MOST_STRETCHES_PER_VALUE = 40
"""The average past which segments are not listed. Nested concatenations have quadratically many."""


class Segment(NamedTuple):
    """Bytes `[low, high)` of the value that first held them. Every view takes all of a segment or none."""

    origin: Value
    low: int
    high: int


class _Stretch(NamedTuple):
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
    stretches: dict[Value, list[_Stretch]] = {}
    room = _MOST_STRETCHES_PER_VALUE * (len(tables.values) + 1000)
    for task in tables.tasks:
        viewed = defaultdict[Value, list[_Stretch]](list)
        for view in task.views:
            source = task.uses[view.input].value
            held = stretches.setdefault(source, [_Stretch(0, source, 0, source.size)])
            viewed[task.uses[view.output].value] += _cut_out(held, *view.in_input, view.distance)
        for target, own in viewed.items():
            fresh = without(
                (0, target.size),
                [(stretch.start, stretch.start + stretch.high - stretch.low) for stretch in own],
            )
            own += [_Stretch(low, target, low, high) for low, high in fresh]
            stretches[target] = sorted(own, key=lambda stretch: stretch.start)
            room -= len(own)
            if room < 0:
                return None
    edges = defaultdict[Value, set[int]](set)
    for stretch in (stretch for own in stretches.values() for stretch in own):
        edges[stretch.origin] |= {stretch.low, stretch.high}
    cuts = {origin: sorted(each) for origin, each in edges.items()}
    found = {}
    for value, own in stretches.items():
        pieces = []
        for _, origin, low, high in own:
            inside = cuts[origin][bisect_left(cuts[origin], low) : bisect_right(cuts[origin], high)]
            pieces += [Segment(origin, *span) for span in pairwise(inside)]
        found[value] = list(dict.fromkeys(pieces))
        room -= len(found[value])
        if room < 0:
            return None
    return found


def _cut_out(stretches: Sequence[_Stretch], low: int, high: int, by: int) -> list[_Stretch]:
    """The stretches of a value's bytes `[low, high)`, each moved up `by` bytes."""
    first = bisect_right(stretches, low, key=lambda stretch: stretch.start) - 1
    end = bisect_left(stretches, high, key=lambda stretch: stretch.start)
    cut = []
    for start, origin, its_low, its_high in stretches[first:end]:
        skipped = max(low - start, 0)
        cut.append(
            _Stretch(start + skipped + by, origin, its_low + skipped, min(its_high, its_low + high - start))
        )
    return cut
