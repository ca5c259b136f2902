"""The figures and buffers of a live-range plan."""

from collections.abc import Mapping

import numpy as np

from allocator.graph.ranges import MeasuredAssignment, pool_sizes, residence_cycles
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer
from allocator.schedule.model import Assignment


def measure(instance: Instance, assignment: Assignment) -> tuple[Mapping[str, int], int]:
    """Each pool's size, and the cycles."""
    if isinstance(assignment, MeasuredAssignment):
        return assignment.sizes, assignment.cycles
    tensors, cycles = instance.tensors, 0
    for index, pool in enumerate(instance.pools):
        members = [tensors[i] for i in np.flatnonzero(assignment.pools == index).tolist()]
        cycles += sum(residence_cycles(instance, members, pool))
    sizes = np.array([tensor.size for tensor in tensors], dtype=np.int64)
    return pool_sizes(instance.pools, assignment.pools, assignment.offsets, sizes), cycles


def buffers(instance: Instance, assignment: Assignment) -> tuple[Buffer, ...]:
    names = [pool.name for pool in instance.pools]
    places = zip(instance.tensors, assignment.pools.tolist(), assignment.offsets.tolist(), strict=True)
    return tuple(Buffer(t.name, t.name, names[pool], offset, t.size, t.live) for t, pool, offset in places)
