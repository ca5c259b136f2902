"""Lower bounds on a graph's cycles that ignore capacities: the critical path, and each engine's work."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from allocator.graph.lifetimes import LifetimeGraph, candidates_of, default_order, instance_of
from allocator.graph.routes import quickest_routes, uses_by_tensor
from allocator.problem import cost
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand

_MOST_COPY_ENGINES = 8
"""For each tensor. Each costs a search of all routes, and to leave one out only weakens the bound."""


class _Job(NamedTuple):
    """Work for one engine, with the least time that must pass before and after it."""

    head: int
    work: int
    tail: int


def operand_pools(graph: LifetimeGraph, op: Op) -> list[list[str]]:
    """For each operand, the pools in which the op may find it."""
    candidates = candidates_of(graph)
    return [
        [
            pool
            for pool in (
                candidates[operand.tensor].fills if way == "read" else candidates[operand.tensor].origins
            )
            if operand.pools is None or pool in operand.pools
        ]
        for way, operand in op.operands
    ]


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


def cycles_floor(graph: LifetimeGraph) -> int:
    """Holds for every plan of an instance in which every tensor has an origin."""
    instance, transfers = instance_of(graph), _Transfers(graph)
    ops = [instance.op_named[name] for name in default_order(instance)]
    lengths = {op.name: sum(least_part_cycles(instance, op, operand_pools(graph, op))) for op in ops}
    writers = {o.tensor: op.name for op in ops for o in op.outputs if instance.kinds[o.tensor] != "state"}
    heads: dict[str, int] = {}

    def written(tensor: str) -> int:
        return heads[writers[tensor]] + lengths[writers[tensor]] if tensor in writers else 0

    for op in ops:
        arrivals = [written(operand.tensor) + transfers.delay(operand) for operand in op.inputs]
        heads[op.name] = max(
            [0, *arrivals, *(heads[o] + lengths[o] for o in instance.prerequisites[op.name])]
        )
    tails = dict.fromkeys(lengths, 0)
    for op in reversed(ops):
        tails[op.name] = max([tails[op.name], *(transfers.delay_home(o.tensor) for o in op.outputs)])
        delays = [(earlier, 0) for earlier in instance.prerequisites[op.name]]
        delays += [(writers[o.tensor], transfers.delay(o)) for o in op.inputs if o.tensor in writers]
        for earlier, delay in delays:
            tails[earlier] = max(tails[earlier], delay + lengths[op.name] + tails[op.name])

    jobs: defaultdict[str, list[_Job]] = defaultdict(list)
    for op in ops:
        jobs[op.engine].append(_Job(heads[op.name], lengths[op.name], tails[op.name]))
    for name, uses in uses_by_tensor(instance).items():
        needs = [
            (use.operand.pools, tails[use.op.name] + (0 if use.operand.slices else lengths[use.op.name]))
            for use in uses
            if use.way == "read"
        ]
        if instance.kinds[name] == "output":
            needs.append((candidates_of(graph)[name].homes, 0))
        engines = dict.fromkeys(path.engine for path in candidates_of(graph)[name].copies)
        for engine in islice(engines, _MOST_COPY_ENGINES):
            # One copy may serve all of a tensor's readers, so only the dearest counts.
            work, tail = max(
                ((transfers.cycles(name, pools, engine), tail) for pools, tail in needs), default=(0, 0)
            )
            if work:
                jobs[engine].append(_Job(written(name), work, tail))
    return max((_engine_floor(each) for each in jobs.values()), default=0)


def _engine_floor(jobs: Collection[_Job]) -> int:
    def from_heads(jobs: Iterable[_Job]) -> int:
        best, work, least_tail = 0, 0, None
        for job in sorted(jobs, reverse=True):
            work += job.work
            least_tail = job.tail if least_tail is None else min(least_tail, job.tail)
            best = max(best, job.head + work + least_tail, sum(job))
        return best

    return max(from_heads(jobs), from_heads(_Job(job.tail, job.work, job.head) for job in jobs))


class _Transfers:
    """The least copying that gets a tensor from an origin to where it is needed."""

    def __init__(self, graph: LifetimeGraph) -> None:
        self._instance, self._candidates = instance_of(graph), candidates_of(graph)
        self._known: dict[object, Mapping[str, int]] = {}

    def delay(self, operand: Operand) -> int:
        """Until an op's first part can start."""
        return self.cycles(operand.tensor, operand.pools, size=operand.slices[0] if operand.slices else None)

    def delay_home(self, tensor: str) -> int:
        return self.cycles(tensor, self._candidates[tensor].homes)

    def cycles(
        self, tensor: str, pools: Sequence[str] | None, engine: str | None = None, size: int | None = None
    ) -> int:
        """On one engine, or on all together."""
        candidates = self._candidates[tensor]
        if pools is None or any(pool in candidates.origins for pool in pools):
            return 0
        size = self._instance.tensor_named[tensor].size if size is None else size
        key = (id(candidates), size, engine)
        if key not in self._known:
            hops = {
                (path.source, path.destination): cost.copy_cycles(self._instance, path, size)
                * (engine in (None, path.engine))
                for path in candidates.copies
            }
            arrivals: dict[str, int] = {}
            for (source, pool), leg in quickest_routes(hops).items():
                if source in candidates.origins:
                    arrivals[pool] = min(leg.cycles, arrivals.get(pool, leg.cycles))
            self._known[key] = arrivals
        return min(self._known[key][pool] for pool in pools if pool in self._known[key])
