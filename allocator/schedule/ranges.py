"""The buffers of a live-range plan."""

from allocator.graph.ranges import Assignment
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer


def buffers(instance: Instance, assignment: Assignment) -> tuple[Buffer, ...]:
    names = [pool.name for pool in instance.pools]
    places = zip(instance.tensors, assignment.pools.tolist(), assignment.offsets.tolist(), strict=True)
    return tuple(Buffer(t.name, t.name, names[pool], offset, t.size, t.live) for t, pool, offset in places)
