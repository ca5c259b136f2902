"""The rules for buffers that hold whatever the time: names, pins, pools, alignment, capacity."""

from collections.abc import Iterator, Mapping, Sequence

from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Plan


def naming_problems(instance: Instance, plan: Plan) -> Iterator[str]:
    tensors, pools = instance.tensor_named, instance.pool_named
    seen = set()
    for buffer in plan.buffers:
        name = buffer.name
        if name in seen:
            yield f"two buffers are named {name!r}"
        seen.add(name)
        if buffer.pool not in pools:
            yield f"buffer {name!r} lies in the unknown pool {buffer.pool!r}"
        if (tensor := tensors.get(buffer.tensor)) is None:
            yield f"buffer {name!r} holds the unknown tensor {buffer.tensor!r}"
        elif buffer.ring is not None and not (
            0 < buffer.ring < (tensor.rows or 0) and buffer.size == buffer.ring * tensor.row_size
        ):
            yield f"buffer {name!r} is not a ring of whole rows of {tensor.name!r}, fewer than it has"
        elif name == tensor.name:
            if buffer.size != tensor.size and not (buffer.ring and instance.kinds[name] == "intermediate"):
                yield f"buffer {name!r} has {buffer.size} bytes, but its tensor has {tensor.size}"
        elif name in tensors:
            yield f"buffer {name!r} has the name of a tensor's home, but holds {tensor.name!r}"
        elif instance.ops is None:
            yield f"buffer {name!r} is a copy, and live ranges have none"
    if not seen.issuperset(tensors):
        yield from (f"tensor {name!r} has no buffer of its own name" for name in tensors if name not in seen)


def pool_sizes(instance: Instance, buffers: Sequence[Buffer]) -> dict[str, int]:
    sizes = dict.fromkeys(instance.pool_named, 0)
    for buffer in buffers:
        if buffer.size and buffer.offset + buffer.size > sizes[buffer.pool]:
            sizes[buffer.pool] = buffer.offset + buffer.size
    return sizes


def problems(instance: Instance, buffers: Sequence[Buffer], sizes: Mapping[str, int]) -> Iterator[str]:
    for pool in instance.pools:
        if pool.capacity is not None and (size := sizes[pool.name]) > pool.capacity:
            top = next(b for b in buffers if b.pool == pool.name and b.size and b.offset + b.size == size)
            yield f"buffer {top.name!r} ends at {size}, past the {pool.capacity} bytes of pool {pool.name!r}"
    tensors, pools = instance.tensor_named, instance.pool_named
    permanent = set()
    for buffer in buffers:
        name, tensor, pool = buffer.name, tensors[buffer.tensor], pools[buffer.pool]
        if name == tensor.name:
            if tensor.home is not None and tensor.home != pool.name:
                yield f"buffer {name!r} lies in {pool.name!r}, but is pinned to {tensor.home!r}"
            if tensor.offset is not None and tensor.offset != buffer.offset:
                yield f"buffer {name!r} lies at offset {buffer.offset}, but is pinned to {tensor.offset}"
            if tensor.kind in ("constant", "state"):
                permanent.add(name)
        if tensor.pools is not None and pool.name not in tensor.pools:
            yield f"buffer {name!r} lies in {pool.name!r}, which is not one of its tensor's pools"
        if pool.kind == "constant" and (name != tensor.name or tensor.kind != "constant"):
            yield f"buffer {name!r} lies in the read-only pool {pool.name!r}, but is no constant's home"
        address = pool.base + buffer.offset
        if buffer.size and (address % pool.alignment or address % tensor.alignment):
            alignment = pool.alignment if address % pool.alignment else tensor.alignment
            yield f"buffer {name!r} lies at address {address} of {pool.name!r}, not a multiple of {alignment}"
    if permanent:
        for first, second in _pairs_with_one_of(permanent, buffers):
            owner = first if first.name in permanent else second
            yield f"{sharing(first, second)}, but {owner.name!r} must stay there throughout"


def _pairs_with_one_of(names: set[str], buffers: Sequence[Buffer]) -> Iterator[tuple[Buffer, Buffer]]:
    """Going up each pool, a buffer meets an earlier one only if it meets the one that reaches furthest."""
    furthest: dict[tuple[str, bool], Buffer] = {}
    for buffer in sorted((buffer for buffer in buffers if buffer.size), key=lambda buffer: buffer.offset):
        named = buffer.name in names
        for occupant in (furthest.get((buffer.pool, True)), furthest.get((buffer.pool, False))):
            if occupant and (named or occupant.name in names) and intersect(occupant, buffer):
                yield occupant, buffer
        peer = furthest.get((buffer.pool, named))
        if peer is None or buffer.offset + buffer.size > peer.offset + peer.size:
            furthest[buffer.pool, named] = buffer


def intersect(first: Buffer, second: Buffer) -> bool:
    return (
        first.offset < second.offset + second.size
        and second.offset < first.offset + first.size
        and first.pool == second.pool
        and first.size > 0
        and second.size > 0
    )


def sharing(first: Buffer, second: Buffer) -> str:
    low, high = max(first.offset, second.offset), min(first.offset + first.size, second.offset + second.size)
    return f"buffers {first.name!r} and {second.name!r} share bytes [{low}, {high}) of {first.pool!r}"
