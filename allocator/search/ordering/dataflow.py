"""Turns a graph and the bytes that its values take into the order kernels' tables, and cuts them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.rounding import rounded_up
from allocator.base.timings import Seconds
from allocator.graph.aliases import Segment, alias_sets, segments
from allocator.graph.records import Task, Value
from allocator.graph.tables import Tables
from allocator.native.batches import SLOWDOWN
from allocator.search.ordering.min_cut import Cutter
from allocator.search.ordering.tables import Dataflow, Demand, Held, Profile

STEP_SECONDS = Seconds.ORDER_STEP * SLOWDOWN
FRUITLESS_STEPS = 30_000_000
"""The steps with no gain after which cutting stops, since the most promising cuts come first."""


class Footprint(NamedTuple):
    """What a value adds to a load between tasks: at least its size, rounded up to `unit`, times `price`."""

    price: int
    unit: int
    """What its offsets are multiples of, apart from the pool's base."""


class Operands(NamedTuple):
    """The least that each of a task's values takes in its fullest part, and their most padding."""

    sizes: Mapping[Value, int]
    padding: int = 0


class _Holdings:
    """The data that takes bytes between tasks. Views are taken to be shared, so their data counts once."""

    def __init__(
        self, tables: Tables, number: Mapping[Task, int], footprints: Mapping[Value, Footprint]
    ) -> None:
        self.held: list[Held] = []
        self.of_value: dict[Value, list[int]] = {}
        """The indices in `held` of each value's data."""
        self.aliased = alias_sets(tables)
        self._number, self._footprints = number, footprints
        for value in footprints:
            if value not in self.aliased:
                self._add(Segment(value, 0, value.size), [value])
        holders = defaultdict[Segment, list[Value]](list)
        for value, own in (segments(tables) or {}).items():
            for segment in own:
                holders[segment].append(value)
        for segment, values in holders.items():
            if all(value in footprints for value in values):
                self._add(segment, values)

    def _add(self, segment: Segment, values: Sequence[Value]) -> None:
        size, kept = segment.high - segment.low, any(value.kept for value in values)
        footprints = [self._footprints[value] for value in values]
        is_whole = all(value.size == size for value in values)
        rounded = min(rounded_up(size, footprint.unit) for footprint in footprints) if is_whole else size
        idle = rounded * min(footprint.price for footprint in footprints)
        producer = segment.origin.producer
        if idle and (kept or any(use.way == "read" for value in values for use in value.uses)):
            for value in values:
                self.of_value.setdefault(value, []).append(len(self.held))
            self.held.append(Held(idle, rounded - size, self._number[producer] if producer else -1, kept))

    def size(self, value: Value) -> int:
        """What a value's data takes between tasks."""
        return sum([self.held[index].size for index in self.of_value.get(value, ())])


def dataflow(
    tables: Tables,
    order: Sequence[Task],
    footprints: Mapping[Value, Footprint],
    operands: Callable[[Task], Operands] | None = None,
) -> Dataflow:
    """The order kernels' tables. Tasks are numbered by their place in `order`.

    Values with no footprint take nothing. By default a task's values take no more while it runs than they
    do between tasks.
    """
    number = {task: index for index, task in enumerate(order)}
    holdings, demands = _Holdings(tables, number, footprints), []
    for task in order:
        own = {use.value: footprints[use.value] for use in task.uses if use.value in footprints}
        least = {value: price * rounded_up(value.size, unit) for value, (price, unit) in own.items()}
        running, padding = operands(task) if operands else Operands(least)
        idle = {value: holdings.size(value) for value in own}
        sizes = {value: idle[value] if value in holdings.aliased else running[value] for value in own}
        extra = sum(sizes.values()) - sum(idle.values())
        savings, most_saved = _savings(task, own, sizes) if task.overlaps else ({}, 0)
        # It may overwrite a copy of what is still needed.
        if any(value.candidates.copies for value in savings):
            extra, most_saved = extra - most_saved, 0
        inputs: dict[int, int] = {}
        for use in task.inputs:
            for index in holdings.of_value.get(use.value, ()):
                saving = min(savings.get(use.value, 0), holdings.held[index].size)
                inputs[index] = max(inputs.get(index, 0), saving)
        before = [number[earlier] for earlier in task.prerequisites]
        demands.append(Demand(before, inputs, most_saved, extra, padding))
    return Dataflow(demands, holdings.held)


def _savings(
    task: Task, footprints: Mapping[Value, Footprint], sizes: Mapping[Value, int]
) -> tuple[dict[Value, int], int]:
    """The most that overlaps can save on each input, and on all together.

    A value shares its offset with one other at most, but with leads it can straddle several.
    """
    flush: Counter[Value] = Counter()
    straddled: Counter[Value] = Counter()
    spans: dict[Value, int] = {}
    for overlap in task.overlaps:
        source, target = pair = task.uses[overlap.input].value, task.uses[overlap.output].value
        if source not in footprints or target not in footprints:
            continue
        unit = footprints[source].unit
        spans |= {value: rounded_up(value.size, unit) for value in pair}
        shared = min(spans[source], spans[target] - rounded_up(overlap.distance, unit))
        if shared <= 0:
            continue
        for value in pair:
            if overlap.exact:
                flush[value] = max(flush[value], shared)
            else:
                straddled[value] += shared
    saved = {
        value: -(-sizes[value] * min(shared, spans[value]) // spans[value])
        for value, shared in (flush + straddled).items()
    }
    on_outputs = sum(saved.pop(use.value, 0) for use in task.outputs)
    return saved, min(on_outputs, sum(saved.values()))


def _largest_op(flow: Dataflow) -> int:
    """The op whose own tensors take the most. Where many branches join, no cut is stronger."""
    sizes = np.asarray(flow.size, dtype=float)[np.asarray(flow.inputs)]
    read = np.append(0, np.cumsum(sizes))[np.asarray(flow.first_input)]
    return int(np.argmax(np.diff(read) + flow.made + flow.extra))


def strongest_cut(profile: Profile, deadline: Deadline, above: int, *, unpadded: bool = False) -> int:
    """The largest load that some op has in every order, or `above` if that is more.

    No op's least load exceeds its load in `profile`, so a good order leaves few to try.
    `unpadded` leaves out the padding that the topmost buffer does not need.
    """
    flow, order = profile.flow, np.asarray(profile.order)
    upper_bounds = np.array(profile.load)
    if unpadded:
        upper_bounds -= np.asarray(flow.op_padding)[order]
    cutter = Cutter(flow)
    reported = gained_at = 0
    for place in [profile.place[_largest_op(flow)], *np.argsort(-upper_bounds, kind="stable").tolist()]:
        if cutter.steps - gained_at > FRUITLESS_STEPS:
            break
        if upper_bounds[place] <= above:
            continue
        cutter.begin(int(order[place]))
        unfinished = True
        while unfinished:
            if deadline.expired:
                return above
            unfinished = cutter.advance()
            deadline.spend((cutter.steps - reported) * STEP_SECONDS)
            reported = cutter.steps
        load = cutter.least_load() - (cutter.most_padding() if unpadded else 0)
        if load > above:
            above, gained_at = load, cutter.steps
    return above
