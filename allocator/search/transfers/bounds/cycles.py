"""Lower bounds on a graph's cycles that ignore capacities: the critical path, and each engine's work."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

from allocator.graph.model import LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.instance import Instance
from allocator.problem.workload import Op

_MOST_COPY_ENGINES = 8
"""For each tensor. Each costs a search of all routes, and to leave one out only weakens the bound."""


class Job(NamedTuple):
    """Work for one engine, with the least time that must pass before and after it."""

    head: int
    work: int
    tail: int


def least_part_cycles(instance: Instance, op: Op, pools: Sequence[Sequence[str]]) -> list[int]:
    """For each part, a time that it cannot beat when each operand lies in one of its `pools`."""
    least: list[int] = []
    known: dict[tuple[int, ...], int] = {}
    for part in range(op.parts):
        alike = (cost.compute_cycles(op, part), *(o.slices[part] for o in op.inputs if o.slices))
        if alike in known:
            least.append(known[alike])
            continue
        forced: defaultdict[str, int] = defaultdict(int)
        options = []
        for (way, operand), names in zip(op.operands, pools, strict=True):
            each = {
                n: cost.operand_cycles(instance, op, operand, way, part, instance.pool_named[n])
                for n in names
            }
            if len(each) == 1:
                forced[names[0]] += each[names[0]]
            else:
                options.append(each)
        free = [min(forced[name] + cycles for name, cycles in each.items()) for each in options]
        known[alike] = max([cost.compute_cycles(op, part), *forced.values(), *free])
        least.append(known[alike])
    return least


def op_jobs(graph: LifetimeGraph) -> dict[str, Job]:
    """Holds for every plan of an instance in which every tensor has an origin."""
    instance, producers = graph.instance, graph.producers
    lengths = {
        op: sum(least_part_cycles(instance, instance.op_named[op], [use.pools for use in uses]))
        for op, uses in graph.operands.items()
    }
    heads: dict[str, int] = {}

    def written(tensor: str) -> int:
        return heads[producers[tensor]] + lengths[producers[tensor]] if tensor in producers else 0

    reads = {
        op: [(u.operand.tensor, least_delay(graph, u)) for u in uses if u.way == "read"]
        for op, uses in graph.operands.items()
    }
    for op in graph.op_order:
        arrivals = [written(tensor) + delay for tensor, delay in reads[op]]
        arrivals += [] if graph.prerequisites[op] else _first_loads(graph, op)
        heads[op] = max([0, *arrivals, *(heads[o] + lengths[o] for o in graph.prerequisites[op])])
    tails = dict.fromkeys(lengths, 0)
    for tensor, op in producers.items():
        tails[op] = max(tails[op], _least_copying(graph, tensor, graph.candidates[tensor].homes))
    for op in reversed(graph.op_order):
        delays = [(earlier, 0) for earlier in graph.prerequisites[op]]
        delays += [(producers[tensor], delay) for tensor, delay in reads[op] if tensor in producers]
        for earlier, delay in delays:
            tails[earlier] = max(tails[earlier], delay + lengths[op] + tails[op])
    return {op: Job(heads[op], lengths[op], tails[op]) for op in graph.op_order}


def _first_loads(graph: LifetimeGraph, op: str) -> Iterable[int]:
    """What each engine must copy before an op can start."""
    work = Counter[str]()
    for name, use in {u.operand.tensor: u for u in graph.operands[op] if u.way == "read"}.items():
        for engine in () if use.operand.slices else _copy_engines(graph, name):
            work[engine] += _least_copying(graph, name, use.pools, engine)
    return work.values()


def _copy_engines(graph: LifetimeGraph, tensor: str) -> Iterable[str]:
    return islice(dict.fromkeys(path.engine for path in graph.candidates[tensor].copies), _MOST_COPY_ENGINES)


def cycles_bound(graph: LifetimeGraph, ops: Mapping[str, Job]) -> int:
    instance, producers = graph.instance, graph.producers
    jobs: defaultdict[str, list[Job]] = defaultdict(list)
    for op, job in ops.items():
        jobs[instance.op_named[op].engine].append(job)
    for name, uses in graph.uses.items():
        needs = [
            (use.pools, ops[use.op.name].tail + (0 if use.operand.slices else ops[use.op.name].work))
            for use in uses
            if use.way == "read"
        ]
        if instance.kinds[name] == "output":
            needs.append((graph.candidates[name].homes, 0))
        for engine in _copy_engines(graph, name):
            # One copy may serve all of a tensor's readers, so only the dearest counts.
            copies = ((_least_copying(graph, name, pools, engine), tail) for pools, tail in needs)
            work, tail = max(copies, default=(0, 0))
            if work:
                producer = ops[producers[name]] if name in producers else Job(0, 0, 0)
                jobs[engine].append(Job(producer.head + producer.work, work, tail))
    return max(map(_one_machine_bound, jobs.values()), default=0)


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


def least_delay(graph: LifetimeGraph, use: Use) -> int:
    """The least copying before an op's first part can read an input."""
    return _least_copying(
        graph, use.operand.tensor, use.pools, size=use.operand.slices[0] if use.operand.slices else None
    )


def _least_copying(
    graph: LifetimeGraph,
    tensor: str,
    pools: Sequence[str],
    engine: str | None = None,
    size: int | None = None,
) -> int:
    """What it takes one engine, or all together, to get a tensor from an origin to one of these pools."""
    origins = graph.candidates[tensor].origins
    if any(pool in origins for pool in pools):
        return 0
    routes = graph.routes(tensor, graph.instance.tensor_named[tensor].size if size is None else size, engine)
    return min(routes[ends].cycles for ends in product(origins, pools) if ends in routes)


def work_bound(graph: LifetimeGraph) -> int:
    """The busiest engine's work. Unlike the others, it holds if ops share bytes or run as stripes."""
    instance, work = graph.instance, Counter[str]()
    for op in instance.ops or ():
        if not (op.views or op.has_windows):
            work[op.engine] += sum(
                least_part_cycles(instance, op, [use.pools for use in graph.operands[op.name]])
            )
        elif not op.views:
            work[op.engine] += sum(op.part_cycles or [op.cycles])
    return max(work.values(), default=0)
