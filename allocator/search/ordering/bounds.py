"""Lower bounds on a graph's pool sizes and peak, over the whole plan space.

Every valid plan is also valid when its commands run one at a time in list order. So it is enough
to bound what is resident at the start, at the end, and during one part of each task.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import floor, gcd, lcm

from allocator.base.budget import Deadline
from allocator.base.rounding import rounded_up
from allocator.base.timings import Seconds
from allocator.graph.aliases import alias_sets
from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.native.arrays import ints
from allocator.search.ordering.dataflow import Footprint, Operands, dataflow, strongest_cut
from allocator.search.ordering.heuristics import starting_orders
from allocator.search.ordering.tables import Profile


@dataclass(frozen=True)
class PeakBound:
    """Lower bounds on the peak, and on each pool's size, of any plan."""

    peak: Fraction
    sizes: Sequence[int]


def peak_bound(tables: Tables, deadline: Deadline) -> PeakBound:
    """Bounds the peak and each pool by minimum cuts. More time can only raise the bounds."""
    weights = {index: pool.peak_weight for index, pool in enumerate(tables.pools) if pool.peak_weight}
    sizes = [_pool_bound(tables, pool, deadline) for pool in range(len(tables.pools))]
    peak = sum((weight * sizes[pool] for pool, weight in weights.items()), Fraction())
    if len(weights) > 1:  # A value with a choice of pools is in none of their own bounds.
        prices, scale = _whole_prices(weights, sum(value.size for value in tables.values))
        peak = max(peak, _Residency(tables, prices, unit=1).fullest(deadline) / scale)
    return PeakBound(peak, sizes)


def exceeds_capacities(tables: Tables, deadline: Deadline) -> bool:
    """Whether what must lie in one or another of the bounded pools is too much for all of them together."""
    capacities = {
        index: pool.capacity
        for index, pool in enumerate(tables.pools)
        if pool.capacity is not None and pool.kind == "scratch"
    }
    if len(capacities) < 2:
        return False
    residency = _Residency(tables, dict.fromkeys(capacities, 1), unit=1)
    return residency.fullest(deadline) > sum(capacities.values())


def _whole_prices(weights: Mapping[int, Fraction], total_bytes: int) -> tuple[dict[int, int], Fraction]:
    """The weights times a scale, rounded down if their sums would not fit 64 bits otherwise."""
    most = 2**60 // (total_bytes or 1)
    scale = Fraction(lcm(*(w.denominator for w in weights.values())))
    if scale * max(weights.values()) > most:
        scale = max(most * min(weights.values()) // max(weights.values()), 1) / min(weights.values())
    return {pool: min(floor(weight * scale), most) for pool, weight in weights.items()}, scale


def _pool_bound(tables: Tables, pool: int, deadline: Deadline) -> int:
    memory = tables.pools[pool]
    present = [value for value in tables.values if value.size and pool in value.candidates.fills]
    unit = lcm(memory.alignment, gcd(*(value.alignment for value in present)) or 1)
    residency = _Residency(tables, {pool: 1}, unit)
    matters = memory.peak_weight or memory.capacity is not None
    load = residency.fullest(deadline) if matters else residency.at_either_end()
    pinned = [
        each.pin + each.size for each in present if each.pin is not None and pool in each.candidates.homes
    ]
    return max([load and load + -memory.base % unit, *pinned])


class _Residency:
    """The least that each value costs, at a price for each byte of some pools.

    Sizes are rounded up to a `unit` that divides every alignment, so the topmost buffer's padding
    must be taken off again.
    """

    def __init__(self, tables: Tables, prices: Mapping[int, int], unit: int) -> None:
        self._tables, self._prices, self._unit = tables, prices, unit
        self._footprints = {
            value: Footprint(self._price(_resting_pools(value)), unit)
            for value in tables.values
            if value.size and not prices.keys().isdisjoint(value.candidates.fills)
        }

    def at_either_end(self) -> int:
        """The least load at the start or at the end, whichever is more."""
        first = {value: value.candidates.origins for value in self._footprints if value.at_start}
        last = {value: value.candidates.homes for value in self._footprints if value.kept}
        return max(self._together(first), self._together(last))

    def fullest(self, deadline: Deadline) -> int:
        """The least load at the fullest moment of any order."""
        deadline.spend(len(self._footprints) * Seconds.PEAK_BOUND_TENSOR)
        if not self._tables.tasks or not self._footprints or deadline.expired:
            return self.at_either_end()
        flow = dataflow(self._tables, self._tables.tasks, self._footprints, self._operands)
        profiles = [Profile(flow, ints(order)) for order in (range(flow.ops), next(starting_orders(flow)))]
        leanest = min(profiles, key=lambda profile: profile.peak(0, flow.ops))
        return strongest_cut(leanest, deadline, self.at_either_end(), unpadded=True)

    def _price(self, pools: Iterable[int]) -> int:
        return min([self._prices.get(pool, 0) for pool in pools], default=0)

    def _cost(self, pool: int, size: int) -> int:
        return self._prices.get(pool, 0) * rounded_up(size, self._unit)

    def _together(self, homes: Mapping[Value, Sequence[int]]) -> int:
        """The least load of values that are all live. Of those that may share bytes, the dearest counts."""
        aliases, costs, padding = alias_sets(self._tables), defaultdict[Value, int](int), 0
        for value, pools in homes.items():
            if cost := self._price(pools) * rounded_up(value.size, self._unit):
                alias = aliases.get(value, value)
                costs[alias], padding = max(costs[alias], cost), max(padding, -value.size % self._unit)
        return sum(costs.values()) - padding

    def _operands(self, task: Task) -> Operands:
        costs: dict[Value, list[int]] = {}
        padding = 0
        for use in task.uses:
            if (value := use.value) in self._footprints:
                parts = self._use_costs(use)
                costs[value] = list(map(max, parts, costs.get(value, parts)))
                if any(parts):
                    sizes = [value.size, *(use.spec.slices if value.candidates.copies else ())]
                    padding = max([padding, *(-size % self._unit for size in sizes)])
        fullest = max(zip(*costs.values(), strict=True), key=sum, default=())
        return Operands(dict(zip(costs, fullest, strict=True)), padding)

    def _use_costs(self, use: Use) -> list[int]:
        """The least cost of an operand during each part of its task."""
        value, parts = use.value, use.task.parts
        idle = self._footprints[value].price * rounded_up(value.size, self._unit)
        if not value.candidates.copies:
            return [idle] * parts
        at_home = idle if value.kind == "constant" else 0  # A constant stays there, beside any copy.

        def whole(pool: int) -> int:
            return self._cost(pool, value.size) + (0 if pool in value.candidates.homes else at_home)

        costs = [min(map(whole, use.pools), default=idle)] * parts
        for link in use.stream_links:
            # After the first part, the source may have given its last slice and gone.
            sources = [whole(link.source), *[at_home] * (parts - 1)]
            slices = zip(sources, use.spec.slices, strict=True)
            streamed = [source + self._cost(link.destination, size) for source, size in slices]
            costs = list(map(min, costs, streamed))
        return costs


def _resting_pools(value: Value) -> Iterable[int]:
    """The pools in one of which a value lies between tasks."""
    return value.candidates.homes if value.kind == "constant" else value.candidates.wholes
