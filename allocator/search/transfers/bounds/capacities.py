"""Lower bounds on cycles from the copies that a small pool cannot take early, with any number of engines."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.search.transfers.bounds.cycles import Job


class _Fetch(NamedTuple):
    """The last hop of a copy that every plan makes, of a whole value to the only pool that a task reads."""

    size: int
    cycles: int
    engine: int | None
    """The engine that makes the copy, or `None` if there is a choice."""
    readers: list[Task]
    alone: bool
    """Whether nothing else reads the value."""


def capacity_bound(tables: Tables, jobs: Mapping[Task, Job]) -> int:
    """The best bound of any pool and engine. `jobs` has each task's head, length and tail."""
    best = 0
    for pool, fetches in _fetches(tables).items():
        capacity = tables.pools[pool].capacity or 0
        for engine in {fetch.engine for fetch in fetches} - {None}:
            own = [each for each in fetches if each.engine == engine]
            best = max(best, _prefetch_bound(own, capacity, jobs))
        by_engine: defaultdict[int, dict[Task, list[_Fetch]]] = defaultdict(dict)
        for fetch in (each for each in fetches if each.alone):
            by_engine[fetch.readers[0].engine].setdefault(fetch.readers[0], []).append(fetch)
        for fetches_of in by_engine.values():
            free = capacity - min(_held(task, pool) for task in fetches_of)
            best = max(best, _setup_bound(fetches_of, free, jobs))
    return best


def _fetches(tables: Tables) -> dict[int, list[_Fetch]]:
    """The fetches into each pool that has a capacity."""
    found = defaultdict(list)
    for value in tables.values:
        readers = defaultdict(list)
        for use in value.uses:
            if len(use.pools) == 1 and use.pools[0] not in value.candidates.origins and not use.spec.cuts:
                readers[use.pools[0]].append(use.task)
        for pool, tasks in readers.items():
            if value.size and tables.pools[pool].capacity is not None:
                links = [link for link in value.candidates.copies if link.destination == pool]
                engine = links[0].engine if len({link.engine for link in links}) == 1 else None
                cycles = min(tables.copy_cycles(link, value.size) for link in links)
                alone = sum(use.way == "read" for use in value.uses) == 1
                found[pool].append(_Fetch(value.size, cycles, engine, tasks, alone))
    return found


def _most_work(fetches: Collection[_Fetch], room: int) -> Fraction:
    """The most cycles of these copies that so many bytes can hold: a fractional knapsack."""
    work = Fraction(0)
    alike = Counter((fetch.size, fetch.cycles) for fetch in fetches)
    for size, cycles in sorted(alike, key=lambda each: -Fraction(each[1], each[0])):
        taken = min(room, size * alike[size, cycles])
        work, room = work + Fraction(cycles * taken, size), room - taken
    return work


def _prefetch_bound(fetches: Collection[_Fetch], capacity: int, jobs: Mapping[Task, Job]) -> int:
    """A bound for one copy engine: the copies that do not fit start only once a reader has ended."""
    readers = [jobs[task] for fetch in fetches for task in fetch.readers]
    rest = ceil(sum(fetch.cycles for fetch in fetches) - _most_work(fetches, capacity))
    if not rest:
        return 0
    return min(j.head + j.work for j in readers) + rest + min(j.work + j.tail for j in readers)


def _held(task: Task, pool: int) -> int:
    """The least that a task's own operands take of a pool as it ends."""
    overwriting = {overlap.output for overlap in task.overlaps}
    confined = (use for use in task.uses if use.pools == (pool,) and not use.spec.cuts)
    return sum(value.size for value in {use.value for use in confined if use.position not in overwriting})


def _setup_bound(fetches_of: Mapping[Task, Collection[_Fetch]], free: int, jobs: Mapping[Task, Job]) -> int:
    """A bound for one engine: an input that does not fit beside the task before is copied after it."""
    setups = [
        min(fetch.cycles for fetch in fetches) if sum(fetch.size for fetch in fetches) > free else 0
        for fetches in fetches_of.values()
    ]
    own = [jobs[task] for task in fetches_of]
    between = sum(job.work for job in own) + sum(setups) - max(setups)
    return min(job.head for job in own) + between + min(job.tail for job in own)
