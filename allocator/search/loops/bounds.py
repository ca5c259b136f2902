"""Lower bounds on a loop's interval and cycles, from each engine's work and from its recurrences."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.workload import BODY
from allocator.search.loops.routing import is_initial

METHOD = "the busiest engine and the recurrences"


class LoopBounds(NamedTuple):
    interval: int
    """A bound on the interval, rounded up to whole cycles."""
    cycles: int


class _Work(NamedTuple):
    """What an engine must do in every trip, with the least that precedes any of it and that follows."""

    cycles: int
    head: float
    tail: float


def lower_bounds(tables: Tables) -> LoopBounds:
    return _Bounds(tables).bounds()


class _Bounds:
    def __init__(self, tables: Tables) -> None:
        self._tables, self._trips = tables, tables.trips or 1
        self._lengths = {
            task: max(
                [task.compute[0], *(min(use.cycles[pool][0] for pool in use.pools) for use in task.uses)]
            )
            for task in tables.tasks
        }
        self._lags: dict[Task, dict[Task, int]] = {
            task: dict.fromkeys(task.prerequisites, 0) for task in tables.tasks
        }
        """For each task, those of its own trip that it follows, and the least copying between the two."""
        self._heads = dict.fromkeys(tables.tasks, 0)
        self._tails = {task: max(map(self._way_home, task.outputs), default=0) for task in tables.tasks}
        for task in tables.tasks:
            for use in (each.initial or each for each in task.inputs):
                copying = self._copying(use.value, use.pools)
                if producer := use.value.producer:
                    self._lags[task][producer] = max(self._lags[task][producer], copying)
                self._heads[task] = max(self._heads[task], copying)
        self._heads = self._longest(self._heads)
        for task in reversed(tables.tasks):
            for earlier, lag in self._lags[task].items():
                self._tails[earlier] = max(
                    self._tails[earlier], lag + self._lengths[task] + self._tails[task]
                )

    def _longest(self, starts: Mapping[Task, int]) -> dict[Task, int]:
        """The earliest starts within one trip, of these tasks and of all that follow from them."""
        found = dict(starts)
        for task in self._tables.tasks:
            for earlier, lag in self._lags[task].items():
                if earlier in found:
                    found[task] = max(found.get(task, 0), found[earlier] + self._lengths[earlier] + lag)
        return found

    def _copying(self, value: Value, pools: Sequence[int], engine: int | None = None) -> int:
        """The least cycles, of one engine or of all, that bring a value to one of these pools."""
        routes = self._tables.routes(value, value.size, engine)
        pairs = [(origin, pool) for origin in value.candidates.origins for pool in pools]
        return min(
            (0 if a == b else routes[a, b].cycles for a, b in pairs if a == b or (a, b) in routes), default=0
        )

    def _way_home(self, use: Use) -> int:
        return self._copying(use.value, use.value.candidates.homes) if use.value.kind == "output" else 0

    def bounds(self) -> LoopBounds:
        heads, lengths, trips = self._heads, self._lengths, self._trips
        interval = 0
        cycles = max(heads[task] + lengths[task] + self._tails[task] for task in self._tables.tasks)
        for engine in range(len(self._tables.engines)):
            if works := [work for work in self._works(engine) if work.cycles]:
                load = sum(work.cycles for work in works)
                ends = min(work.head for work in works) + min(work.tail for work in works)
                interval, cycles = max(interval, load), max(cycles, trips * load + int(ends))
        for reader, length, distance in self._recurrences():
            interval = max(interval, -(-length // distance))
            laps = (trips - 1) // distance * length
            cycles = max(cycles, heads[reader] + laps + lengths[reader] + self._tails[reader])
        return LoopBounds(interval, cycles)

    def _works(self, engine: int) -> Iterator[_Work]:
        for task in self._tables.tasks:
            if task.phase == BODY and task.engine == engine:
                yield _Work(self._lengths[task], self._heads[task], self._tails[task])
        for value in (each for each in self._tables.values if each.per_trip):
            producer = value.producer
            head = self._heads[producer] + self._lengths[producer] if producer else 0
            needs = [(value.candidates.homes, 0.0)] if value.kind == "output" else []
            for use in value.uses:
                if use.way == "read" and use.task.phase == BODY and not is_initial(use):
                    following = self._lengths[use.task] + self._tails[use.task]
                    needs.append((use.pools, 0 if use.spec.distance else following))
            works = (_Work(self._copying(value, pools, engine), head, tail) for pools, tail in needs)
            yield max(works, default=_Work(0, inf, inf))

    def _recurrences(self) -> Iterator[tuple[Task, int, int]]:
        """Each task that reads what it led to in an earlier trip, with that cycle's length and distance."""
        for task in self._tables.tasks:
            carried = [use for use in task.inputs if use.spec.distance]
            starts = self._longest({task: 0}) if carried else {}
            for use in carried:
                if (producer := use.value.producer) and producer in starts:
                    length = starts[producer] + self._lengths[producer] + self._copying(use.value, use.pools)
                    yield task, length, use.spec.distance
