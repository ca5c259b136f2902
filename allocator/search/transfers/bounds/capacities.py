"""Lower bounds on cycles from the loads that a small pool cannot take early, with any number of engines."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from allocator.graph.model import LifetimeGraph
from allocator.problem import cost
from allocator.search.transfers.bounds.cycles import Job


class _Load(NamedTuple):
    """The last hop of a copy that every plan makes, of a whole tensor to the only pool that an op reads."""

    size: int
    cycles: int
    engine: str | None
    """`None` if there is a choice."""
    readers: list[str]
    alone: bool
    """Whether nothing else reads the tensor."""


def capacity_bound(graph: LifetimeGraph, jobs: Mapping[str, Job]) -> int:
    """`jobs` has each op's head, length and tail."""
    best = 0
    for pool, loads in _loads(graph).items():
        capacity = graph.instance.pool_named[pool].capacity or 0
        for engine in {load.engine for load in loads} - {None}:
            best = max(
                best, _prefetch_bound([each for each in loads if each.engine == engine], capacity, jobs)
            )
        own: defaultdict[str, defaultdict[str, list[_Load]]] = defaultdict(lambda: defaultdict(list))
        for load in (each for each in loads if each.alone):
            own[graph.instance.op_named[load.readers[0]].engine][load.readers[0]].append(load)
        for loads_of in own.values():
            free = capacity - min(_held(graph, op, pool) for op in loads_of)
            best = max(best, _setup_bound(loads_of, free, jobs))
    return best


def _loads(graph: LifetimeGraph) -> dict[str, list[_Load]]:
    instance, found = graph.instance, defaultdict(list)
    for name, uses in graph.uses.items():
        candidates, size, readers = (
            graph.candidates[name],
            instance.tensor_named[name].size,
            defaultdict(list),
        )
        for use in uses:
            if len(use.pools) == 1 and use.pools[0] not in candidates.origins and not use.operand.slices:
                readers[use.pools[0]].append(use.op.name)
        for pool, ops in readers.items():
            if size and instance.pool_named[pool].capacity is not None:
                paths = [path for path in candidates.copies if path.destination == pool]
                engine = paths[0].engine if len({path.engine for path in paths}) == 1 else None
                cycles = min(cost.copy_cycles(instance, path, size) for path in paths)
                alone = sum(use.way == "read" for use in uses) == 1
                found[pool].append(_Load(size, cycles, engine, ops, alone))
    return found


def _most_work(loads: Collection[_Load], room: int) -> Fraction:
    """The most cycles of these loads that so many bytes can hold: a fractional knapsack."""
    work = Fraction(0)
    alike = Counter((load.size, load.cycles) for load in loads)
    for size, cycles in sorted(alike, key=lambda each: -Fraction(each[1], each[0])):
        taken = min(room, size * alike[size, cycles])
        work, room = work + Fraction(cycles * taken, size), room - taken
    return work


def _prefetch_bound(loads: Collection[_Load], capacity: int, jobs: Mapping[str, Job]) -> int:
    """No load is freed until the first of their readers ends, so the rest of them start only then."""
    readers = [jobs[op] for load in loads for op in load.readers]
    rest = ceil(sum(load.cycles for load in loads) - _most_work(loads, capacity))
    return rest and min(j.head + j.work for j in readers) + rest + min(j.work + j.tail for j in readers)


def _held(graph: LifetimeGraph, op: str, pool: str) -> int:
    """The least that an op's own operands take of a pool as it ends."""
    sizes = {
        (use.way, use.operand.tensor): graph.instance.tensor_named[use.operand.tensor].size
        for use in graph.operands[op]
        if use.pools == [pool] and not use.operand.slices
    }
    shared = {overlap.output for overlap in graph.instance.op_named[op].overlaps}
    inputs = {tensor: size for (way, tensor), size in sizes.items() if way == "read"}
    return sum(
        (inputs | {tensor: size for (_, tensor), size in sizes.items() if tensor not in shared}).values()
    )


def _setup_bound(loads_of: Mapping[str, Collection[_Load]], free: int, jobs: Mapping[str, Job]) -> int:
    """For ops of one engine: an input that does not fit beside the op before is loaded between the two."""
    setups = [
        min(load.cycles for load in loads) * (sum(load.size for load in loads) > free)
        for loads in loads_of.values()
    ]
    ops = [jobs[op] for op in loads_of]
    between = sum(job.work for job in ops) + sum(setups) - max(setups)
    return min(job.head for job in ops) + between + min(job.tail for job in ops)
