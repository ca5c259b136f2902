"""The peak and cycles that decisions would have, without the cost of building their plan."""

from collections.abc import Mapping
from fractions import Fraction

from allocator.graph.ranges import Assignment
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures
from allocator.schedule.model import Decisions, Placement
from allocator.schedule.timing import Timeline


def placement_sizes(instance: Instance, placement: Placement) -> dict[str, int]:
    sizes = dict.fromkeys(instance.pool_named, 0)
    for slot, offset in zip(placement.schedule.slots, placement.offsets, strict=True):
        if slot.size:
            sizes[slot.pool] = max(sizes[slot.pool], offset + slot.size)
    return sizes


def peak_of(instance: Instance, sizes: Mapping[str, int]) -> Fraction:
    return sum((pool.peak_weight * sizes.get(pool.name, 0) for pool in instance.pools), Fraction(0))


def measure(instance: Instance, decisions: Decisions) -> Figures | None:
    """`None` if a pool is over its capacity."""
    if isinstance(decisions, Assignment):
        sizes, cycles = decisions.sizes, decisions.cycles
    else:
        sizes, cycles = placement_sizes(instance, decisions), Timeline(instance, decisions).cycles
    if any(pool.capacity is not None and sizes.get(pool.name, 0) > pool.capacity for pool in instance.pools):
        return None
    return Figures(peak_of(instance, sizes), cycles)
