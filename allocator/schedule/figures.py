"""The peak and cycles of a solution, without the cost of building its plan."""

from collections.abc import Mapping
from fractions import Fraction

from allocator.graph.ranges import Assignment
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures
from allocator.schedule.model import Schedule, Solution
from allocator.schedule.timing import Timing


def pool_sizes(instance: Instance, schedule: Schedule) -> dict[str, int]:
    sizes = dict.fromkeys(instance.pool_named, 0)
    for index, slot in enumerate(schedule.slots):
        if slot.size:
            sizes[slot.pool] = max(sizes[slot.pool], schedule.offsets[index] + slot.size)
    return sizes


def peak_of(instance: Instance, sizes: Mapping[str, int]) -> Fraction:
    return sum((pool.peak_weight * sizes.get(pool.name, 0) for pool in instance.pools), Fraction(0))


def measure(instance: Instance, solution: Solution) -> Figures | None:
    """`None` if a pool is over its capacity."""
    sizes = solution.sizes if isinstance(solution, Assignment) else pool_sizes(instance, solution)
    if any(pool.capacity is not None and sizes[pool.name] > pool.capacity for pool in instance.pools):
        return None
    cycles = solution.cycles if isinstance(solution, Assignment) else Timing(instance, solution).cycles
    return Figures(peak_of(instance, sizes), cycles)
