"""Lower bounds on a graph's cycles that ignore capacities: the critical path, and each engine's work."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

from allocator.graph.model import LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.instance import Instance
from allocator.problem.workload import Op

_MOST_COPY_ENGINES = 8
"""For each tensor. Each costs a search of all routes, and to leave one out only weakens the bound."""


class _Job(NamedTuple):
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


def cycles_bound(graph: LifetimeGraph) -> int:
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
        heads[op] = max([0, *arrivals, *(heads[o] + lengths[o] for o in graph.prerequisites[op])])
    tails = dict.fromkeys(lengths, 0)
    for tensor, op in producers.items():
        tails[op] = max(tails[op], _least_copying(graph, tensor, graph.candidates[tensor].homes))
    for op in reversed(graph.op_order):
        delays = [(earlier, 0) for earlier in graph.prerequisites[op]]
        delays += [(producers[tensor], delay) for tensor, delay in reads[op] if tensor in producers]
        for earlier, delay in delays:
            tails[earlier] = max(tails[earlier], delay + lengths[op] + tails[op])

    jobs: defaultdict[str, list[_Job]] = defaultdict(list)
    for op in graph.op_order:
        jobs[instance.op_named[op].engine].append(_Job(heads[op], lengths[op], tails[op]))
    for name, uses in graph.uses.items():
        needs = [
            (use.pools, tails[use.op.name] + (0 if use.operand.slices else lengths[use.op.name]))
            for use in uses
            if use.way == "read"
        ]
        if instance.kinds[name] == "output":
            needs.append((graph.candidates[name].homes, 0))
        engines = dict.fromkeys(path.engine for path in graph.candidates[name].copies)
        for engine in islice(engines, _MOST_COPY_ENGINES):
            # One copy may serve all of a tensor's readers, so only the dearest counts.
            copies = ((_least_copying(graph, name, pools, engine), tail) for pools, tail in needs)
            work, tail = max(copies, default=(0, 0))
            if work:
                jobs[engine].append(_Job(written(name), work, tail))
    return max(map(_one_machine_bound, jobs.values()), default=0)


def _one_machine_bound(jobs: Collection[_Job]) -> int:
    """The least head, all the work and the least tail of a subset of the jobs (Carlier, 1982)."""

    def from_heads(jobs: Iterable[_Job]) -> int:
        best, work, least_tail = 0, 0, None
        for job in sorted(jobs, reverse=True):
            work += job.work
            least_tail = job.tail if least_tail is None else min(least_tail, job.tail)
            best = max(best, job.head + work + least_tail, sum(job))
        return best

    return max(from_heads(jobs), from_heads(_Job(job.tail, job.work, job.head) for job in jobs))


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
