"""Finds a pin that no plan can keep, whatever the capacities."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import lcm

from allocator.graph.candidates import home_pools
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Explanation
from allocator.problem.workload import ALWAYS_LIVE
from allocator.program.occupancy import LiveInterval, Occupancy


def pinned_homes(instance: Instance) -> list[Buffer]:
    """Those that have bytes. Every tensor must have a possible home."""
    return [
        Buffer(tensor.name, tensor.name, home_pools(instance, tensor)[0], tensor.offset, tensor.size)
        for tensor in instance.tensors
        if tensor.offset is not None and tensor.size
    ]


def impossible_pin(instance: Instance) -> Explanation | None:
    pinned = pinned_homes(instance)
    for buffer in pinned:
        pool = instance.pool_named[buffer.pool]
        alignment = lcm(pool.alignment, instance.tensor_named[buffer.name].alignment)
        if (pool.base + buffer.offset) % alignment:
            address = f", which is address {pool.base + buffer.offset:#x}" if pool.base else ""
            text = (
                f"Tensor {buffer.name!r} is pinned at offset {buffer.offset:,} of {pool.name!r}{address}, "
                f"but must be aligned to {alignment:,} bytes."
            )
            return Explanation(text=text, proved=True, pool=pool.name, tensors=(buffer.name,))
    if not pinned:
        return None
    clashes = _range_clashes if instance.ops is None else _graph_clashes
    return next(clashes(instance, {buffer.name: buffer for buffer in pinned}), None)


def _range_clashes(instance: Instance, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    yield from _always_live_clashes(instance, pinned)
    for intervals in Occupancy(instance, pinned.values()).intervals.values():
        if pair := _first_clash(intervals):
            time = pair[1].start
            yield _clash(pair[0].buffer, pair[1].buffer, f"both are live at time {time:,}", time=time)
    for buffer in pinned.values():
        for other in map(pinned.get, instance.tensor_named[buffer.name].conflicts or ()):
            if other and other is not buffer and (found := _sharing([buffer, other])):
                yield _clash(*found, "they are listed as conflicts")


def _graph_clashes(instance: Instance, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    yield from _always_live_clashes(instance, pinned)
    if pair := _sharing([buffer for name, buffer in pinned.items() if instance.kinds[name] == "input"]):
        yield _clash(*pair, "both hold data at the start")
    if pair := _sharing([buffer for name, buffer in pinned.items() if name in instance.kept]):
        yield _clash(*pair, "both must hold data at the end")
    if instance.paths:  # An op might then use a copy in place of a home.
        return
    for op in instance.op_named.values():
        operands = dict.fromkeys(operand.tensor for _, operand in op.operands)
        if not op.overlaps and (pair := _sharing([pinned[name] for name in operands if name in pinned])):
            yield _clash(*pair, f"op {op.name!r} needs both", op=op.name)


def _always_live_clashes(instance: Instance, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    """Gives every other buffer a moment of its own, so that it can meet only those always live."""
    for pool in instance.pool_named:
        intervals = [
            LiveInterval(buffer, *span, buffer.offset, buffer.offset + buffer.size)
            for moment, buffer in enumerate(pinned.values())
            if buffer.pool == pool
            for always in [instance.tensor_named[buffer.name].kind in ALWAYS_LIVE]
            for span in [(-1, len(pinned)) if always else (moment, moment + 1)]
        ]
        if pair := _first_clash(intervals):
            yield _clash(pair[0].buffer, pair[1].buffer, f"{pair[0].buffer.name!r} is always live")


def _sharing(buffers: Sequence[Buffer]) -> tuple[Buffer, Buffer] | None:
    """Two of the buffers that share a byte."""
    ordered = sorted(buffers, key=lambda buffer: (buffer.pool, buffer.offset))
    neighbours = pairwise(ordered)
    return next(((a, b) for a, b in neighbours if a.pool == b.pool and b.offset < a.offset + a.size), None)


def _first_clash(intervals: Sequence[LiveInterval]) -> tuple[LiveInterval, LiveInterval] | None:
    """The earliest interval that begins on bytes that are held, after the one that holds them."""
    events = [(each.end, False, index) for index, each in enumerate(intervals)]
    events += [(each.start, True, index) for index, each in enumerate(intervals)]
    held: list[LiveInterval] = []
    for _, begins, index in sorted(events):
        each = intervals[index]
        place = bisect_left(held, each.low, key=lambda other: other.low)
        if not begins:
            del held[place]
            continue
        for other in held[max(place - 1, 0) : place + 1]:
            if other.low < each.high and each.low < other.high:
                return other, each
        held.insert(place, each)
    return None


def _clash(
    first: Buffer, second: Buffer, why: str, *, op: str | None = None, time: int | None = None
) -> Explanation:
    pins = " and ".join(f"{b.name!r} at [{b.offset:,}, {b.offset + b.size:,})" for b in (first, second))
    return Explanation(
        text=f"The pins of {pins} overlap in {first.pool!r}, but {why}.",
        proved=True,
        pool=first.pool,
        op=op,
        time=time,
        tensors=(first.name, second.name),
    )
