"""Lower bounds on a graph's pool sizes and peak, over the whole plan space.

Every valid plan is also valid when its commands run one at a time in list order. So it is enough
to bound what is resident at the start, at the end, and during one part of each op.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import floor, gcd, lcm

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.model import LifetimeGraph, Use
from allocator.native.arrays import ints
from allocator.problem.workload import Op, Tensor
from allocator.search.ordering.dataflow import Footprint, Operands, dataflow, round_up, strongest_cut
from allocator.search.ordering.heuristics import starting_orders
from allocator.search.ordering.tables import Profile


@dataclass(frozen=True)
class PeakBound:
    peak: Fraction
    pools: Mapping[str, int]


def peak_bound(graph: LifetimeGraph, deadline: Deadline) -> PeakBound:
    """No plan has a smaller peak, or a smaller size of any pool. More time can only raise them."""
    instance = graph.instance
    order, sizes = graph.op_order, {}
    weights = {pool.name: pool.peak_weight for pool in instance.pools if pool.peak_weight}
    for pool in instance.pools:
        matters = pool.name in weights or pool.capacity is not None
        sizes[pool.name] = _pool_bound(graph, pool.name, order if matters else None, deadline)
    peak = sum((weight * sizes[name] for name, weight in weights.items()), Fraction())
    if len(weights) > 1:  # A tensor with a choice of pools is in none of their own bounds.
        prices, scale = _whole_prices(weights, sum(tensor.size for tensor in instance.tensors))
        peak = max(peak, _Residency(graph, prices, unit=1).fullest(order, deadline) / scale)
    return PeakBound(peak, sizes)


def exceeds_capacities(graph: LifetimeGraph, deadline: Deadline) -> bool:
    """Whether what must lie in one or another of the bounded pools is too much for all of them together."""
    instance = graph.instance
    capacities = {pool.name: pool.capacity for pool in instance.pools if pool.capacity is not None}
    scratch = {name: size for name, size in capacities.items() if instance.pool_named[name].kind == "scratch"}
    if len(scratch) < 2:
        return False
    residency = _Residency(graph, dict.fromkeys(scratch, 1), unit=1)
    return residency.fullest(graph.op_order, deadline) > sum(scratch.values())


def _whole_prices(weights: Mapping[str, Fraction], total_bytes: int) -> tuple[dict[str, int], Fraction]:
    """The weights times a scale, rounded down if their sums would not fit 64 bits otherwise."""
    most, scale = 2**60 // (total_bytes or 1), Fraction(lcm(*(w.denominator for w in weights.values())))
    if scale * max(weights.values()) > most:
        scale = max(most * min(weights.values()) // max(weights.values()), 1) / min(weights.values())
    return {name: min(floor(weight * scale), most) for name, weight in weights.items()}, scale


def _pool_bound(graph: LifetimeGraph, name: str, order: Sequence[str] | None, deadline: Deadline) -> int:
    instance, candidates = graph.instance, graph.candidates
    pool = instance.pool_named[name]
    present = [tensor for tensor in instance.tensors if tensor.size and name in candidates[tensor.name].fills]
    unit = lcm(pool.alignment, gcd(*(tensor.alignment for tensor in present)) or 1)
    load = _Residency(graph, {name: 1}, unit).fullest(order, deadline)
    pinned = [t.offset + t.size for t in present if t.offset is not None and name in candidates[t.name].homes]
    return max([load and load + -pool.base % unit, *pinned])


class _Residency:
    """The least that each tensor costs, at a price for each byte of some pools.

    Sizes are rounded up to a `unit` that divides every alignment, so the topmost buffer's padding
    must be taken off again.
    """

    def __init__(self, graph: LifetimeGraph, prices: Mapping[str, int], unit: int) -> None:
        self._graph, self._instance, self._candidates = graph, graph.instance, graph.candidates
        self._prices, self._unit = prices, unit
        self._footprints = {
            tensor.name: self._footprint(tensor)
            for tensor in self._instance.tensors
            if tensor.size and not prices.keys().isdisjoint(self._candidates[tensor.name].fills)
        }

    def fullest(self, order: Sequence[str] | None, deadline: Deadline) -> int:
        """The least load at the fullest moment. Without an order of the ops, at the start or the end."""
        instance, candidates = self._instance, self._candidates
        deadline.spend(len(self._footprints) * Seconds.PEAK_BOUND_TENSOR)
        first = [t for t in self._footprints if instance.held_at_start(t)]
        last = [t for t in self._footprints if t in instance.kept]
        best = max(
            self._together({name: candidates[name].origins for name in first}),
            self._together({name: candidates[name].homes for name in last}),
        )
        if not order or not self._footprints or deadline.expired:
            return best
        flow = dataflow(self._graph, order, self._footprints, self._operands)
        profiles = [Profile(flow, ints(ops)) for ops in (range(flow.ops), next(starting_orders(flow)))]
        leanest = min(profiles, key=lambda profile: profile.peak(0, flow.ops))
        return strongest_cut(leanest, deadline, best, unpadded=True)

    def _cost(self, pool: str, size: int) -> int:
        return self._prices.get(pool, 0) * round_up(size, self._unit)

    def _cheapest(self, pools: Sequence[str], size: int) -> int:
        return min([self._prices.get(pool, 0) for pool in pools], default=0) * round_up(size, self._unit)

    def _footprint(self, tensor: Tensor) -> Footprint:
        candidates = self._candidates[tensor.name]
        pools = candidates.homes if tensor.kind == "constant" else list(candidates.fills)
        idle = self._cheapest(pools, tensor.size)
        return Footprint(idle, -tensor.size % self._unit, self._unit, copied=bool(candidates.copies))

    def _together(self, homes: Mapping[str, Sequence[str]]) -> int:
        costs = {name: self._cheapest(homes[name], self._instance.tensor_named[name].size) for name in homes}
        padding = max((self._footprints[name].padding for name, cost in costs.items() if cost), default=0)
        return sum(costs.values()) - padding

    def _operands(self, op: Op) -> Operands:
        costs: dict[str, list[int]] = {}
        padding = 0
        for use in self._graph.operands[op.name]:
            if footprint := self._footprints.get((operand := use.operand).tensor):
                parts = self._use_costs(use)
                costs[operand.tensor] = list(map(max, parts, costs.get(operand.tensor, parts)))
                if any(parts):
                    streamed = operand.slices if operand.slices and footprint.copied else ()
                    padding = max([padding, footprint.padding, *(-size % self._unit for size in streamed)])
        fullest = max(zip(*costs.values(), strict=True), key=sum, default=())
        return Operands(dict(zip(costs, fullest, strict=True)), padding)

    def _use_costs(self, use: Use) -> list[int]:
        """The least cost of an operand during each part of its op."""
        tensor = self._instance.tensor_named[use.operand.tensor]
        candidates, idle = self._candidates[tensor.name], self._footprints[tensor.name].idle
        if not candidates.copies:
            return [idle] * use.op.parts

        def whole(pool: str) -> int:
            away = tensor.kind == "constant" and pool not in candidates.homes
            return self._cost(pool, tensor.size) + away * idle

        costs = [min(map(whole, use.pools), default=idle)] * use.op.parts
        for path in use.last_hops:
            # After the first part, the source may have given its last slice and gone.
            sources = [whole(path.source), *[idle * (tensor.kind == "constant")] * (use.op.parts - 1)]
            slices = zip(sources, use.operand.slices or (), strict=True)
            streamed = [source + self._cost(path.destination, size) for source, size in slices]
            costs = list(map(min, costs, streamed))
        return costs
