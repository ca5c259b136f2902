"""Lower bounds on a graph's cycles that ignore capacities: the critical path, and each engine's work."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.accesses import work_of

_MOST_COPY_ENGINES = 8
"""The most engines counted for a value. Each costs a search, and omitting one only weakens the bound."""


class Job(NamedTuple):
    """Work for one engine, with the least time that must pass before and after it."""

    head: int
    work: int
    tail: int


def least_part_cycles(task: Task, pools: Sequence[Sequence[int]] | None = None) -> list[int]:
    """For each part, a time that it cannot beat when each operand lies in one of its `pools`."""
    if task.views:
        return [work_of(task.spec, shared=task.views).compute]
    operands = list(zip(task.uses, pools or [use.pools for use in task.uses], strict=True))
    least = []
    for part, compute in enumerate(task.compute):
        forced: defaultdict[int, int] = defaultdict(int)
        for use, own in operands:
            if len(own) == 1:
                forced[own[0]] += use.cycles[own[0]][part]
        free = [
            min(forced[pool] + use.cycles[pool][part] for pool in own)
            for use, own in operands
            if len(own) > 1
        ]
        least.append(max([compute, *forced.values(), *free]))
    return least


def task_jobs(tables: Tables) -> dict[Task, Job]:
    """Each task's least head, length and tail in any plan."""
    lengths = [sum(least_part_cycles(task)) for task in tables.tasks]
    # For each task: what must end before it, or -1 for the start, and the copying that must come between.
    delays = []
    for task in tables.tasks:
        own = [(earlier.index, 0) for earlier in task.prerequisites] or _first_copies(tables, task)
        for use in task.inputs:
            producer = use.value.producer
            own.append((producer.index if producer else -1, least_delay(tables, use)))
        delays.append(own)
    heads, tails = [0] * len(lengths), [0] * len(lengths)
    for index, own in enumerate(delays):
        ends = [delay if earlier < 0 else heads[earlier] + lengths[earlier] + delay for earlier, delay in own]
        heads[index] = max(ends, default=0)
    for value in tables.values:
        if producer := value.producer:
            going_home = _least_copying(tables, value, value.candidates.homes)
            tails[producer.index] = max(tails[producer.index], going_home)
    for index in reversed(range(len(delays))):
        for earlier, delay in delays[index]:
            if earlier >= 0:
                tails[earlier] = max(tails[earlier], delay + lengths[index] + tails[index])
    return {task: Job(heads[task.index], lengths[task.index], tails[task.index]) for task in tables.tasks}


def _first_copies(tables: Tables, task: Task) -> list[tuple[int, int]]:
    """What each engine must copy between the start and a task."""
    work = Counter[int]()
    for value, use in {use.value: use for use in task.inputs}.items():
        if use.spec.cuts:
            continue
        for engine in _copy_engines(value):
            work[engine] += _least_copying(tables, value, use.pools, engine)
    return [(-1, cycles) for cycles in work.values()]


def _copy_engines(value: Value) -> Iterable[int]:
    return islice(dict.fromkeys(link.engine for link in value.candidates.copies), _MOST_COPY_ENGINES)


def cycles_bound(tables: Tables, tasks: Mapping[Task, Job]) -> int:
    """The one-machine bound of the busiest engine, with the copies that it must make among its jobs."""
    jobs: defaultdict[int, list[Job]] = defaultdict(list)
    for task, job in tasks.items():
        jobs[task.engine].append(job)
    for value in tables.values:
        needs = []
        for use in (each for each in value.uses if each.way == "read"):
            reader = tasks[use.task]
            after = reader.tail if use.spec.cuts else reader.tail + reader.work
            needs.append((use.pools, _least_in_one_pool(use), after))
        if value.kind == "output":
            needs.append((value.candidates.homes, value.size, 0))
        for engine in _copy_engines(value):
            # One copy may serve all of a value's readers, so only the dearest counts.
            copies = (
                (_least_copying(tables, value, pools, engine, size), tail) for pools, size, tail in needs
            )
            work, tail = max(copies, default=(0, 0))
            if work:
                producer = tasks[value.producer] if value.producer else Job(0, 0, 0)
                jobs[engine].append(Job(producer.head + producer.work, work, tail))
    return max(map(_one_machine_bound, jobs.values()), default=0)


def _least_in_one_pool(use: Use) -> int:
    """The bytes of an input that must all go to one pool."""
    return max(use.spec.slices) if use.is_banked else use.value.size


def _one_machine_bound(jobs: Collection[Job]) -> int:
    """The least head, all the work and the least tail of a subset of the jobs (Carlier, 1982)."""

    def from_heads(jobs: Iterable[Job]) -> int:
        best, work, least_tail = 0, 0, None
        for job in sorted(jobs, reverse=True):
            work += job.work
            least_tail = job.tail if least_tail is None else min(least_tail, job.tail)
            best = max(best, job.head + work + least_tail, sum(job))
        return best

    return max(from_heads(jobs), from_heads(Job(job.tail, job.work, job.head) for job in jobs))


def least_delay(tables: Tables, use: Use) -> int:
    """The least copying before a task's first part can read an input."""
    return _least_copying(tables, use.value, use.pools, size=use.spec.cuts[1] if use.spec.cuts else None)


def _least_copying(
    tables: Tables, value: Value, pools: Sequence[int], engine: int | None = None, size: int | None = None
) -> int:
    """What it takes one engine, or all together, to get a value from an origin to one of these pools."""
    origins = value.candidates.origins
    if any(pool in origins for pool in pools):
        return 0
    routes = tables.routes(value, value.size if size is None else size, engine)
    return min(routes[ends].cycles for ends in product(origins, pools) if ends in routes)


def work_bound(tables: Tables) -> int:
    """The busiest engine's work. Unlike the other bounds, it holds if tasks run as stripes."""
    work = Counter[int]()
    for task in tables.tasks:
        if not task.has_windows:
            work[task.engine] += sum(least_part_cycles(task))
        elif not task.views:
            work[task.engine] += task.spec.cycles
    return max(work.values(), default=0)
