"""Finds a pin that no plan can keep, whatever the capacities."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import lcm

from allocator.graph.aliases import alias_sets
from allocator.graph.records import Value
from allocator.graph.tables import Tables
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Explanation
from allocator.problem.workload import ALWAYS_LIVE
from allocator.program.occupancy import Holding, Occupancy


def _pinned_homes(instance: Instance) -> list[Buffer]:
    """The pinned homes that have bytes. Every tensor must have a possible home."""
    return [
        Buffer(tensor.name, tensor.name, home_pools(instance.chip, tensor)[0], tensor.offset, tensor.size)
        for tensor in instance.columns.take(instance.columns.given("offset"))
        if tensor.offset is not None and tensor.size
    ]


def whole_pinned_homes(instance: Instance, tables: Tables | None) -> list[Buffer]:
    """The pinned homes whose bytes are known, which those that may be rings are not."""
    values = tables.values if tables else ()
    rings = {value.name for value in values if value.candidates.rings and value.kind == "intermediate"}
    return [buffer for buffer in _pinned_homes(instance) if buffer.name not in rings]


def impossible_pin(instance: Instance, tables: Tables | None) -> Explanation | None:
    """A pin that is misaligned, or two that would hold different data in the same bytes at once."""
    for buffer in _pinned_homes(instance):
        pool = instance.pool_named[buffer.pool]
        alignment = lcm(pool.alignment, instance.tensor_named[buffer.name].alignment)
        if (pool.base + buffer.offset) % alignment:
            address = f", which is address {pool.base + buffer.offset:#x}" if pool.base else ""
            text = (
                f"Tensor {buffer.name!r} is pinned at offset {buffer.offset:,} of {pool.name!r}{address}, "
                f"but must be aligned to {alignment:,} bytes."
            )
            return Explanation(text=text, proved=True, pool=pool.name, tensors=(buffer.name,))
    if not (pinned := {buffer.name: buffer for buffer in whole_pinned_homes(instance, tables)}):
        return None
    return next(
        _graph_clashes(instance, tables, pinned) if tables else _range_clashes(instance, pinned), None
    )


def _range_clashes(instance: Instance, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    yield from _always_live_clashes(instance, pinned)
    occupancy = Occupancy(instance, pinned.values())
    for pool in instance.pool_named:
        if pair := _first_clash(occupancy.intervals(pool)):
            time = pair[1].start
            yield _clash(pair[0].buffer, pair[1].buffer, f"both are live at time {time:,}", time=time)
    for buffer in pinned.values():
        for other in map(pinned.get, instance.tensor_named[buffer.name].conflicts or ()):
            if other and other is not buffer and (found := _sharing([buffer, other])):
                yield _clash(*found, "they are listed as conflicts")


def _graph_clashes(instance: Instance, tables: Tables, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    aliases = alias_sets(tables)

    def clashing(values: Iterable[Value]) -> tuple[Buffer, Buffer] | None:
        """Two of these values whose pins meet. Of those that may share bytes as views, only one is tried."""
        distinct = {aliases.get(value, value): value for value in values if value.name in pinned}
        return _sharing([pinned[value.name] for value in distinct.values()])

    yield from _always_live_clashes(instance, pinned)
    if pair := clashing(value for value in tables.values if value.kind == "input"):
        yield _clash(*pair, "both hold data at the start")
    if pair := clashing(value for value in tables.values if value.kept):
        yield _clash(*pair, "both must hold data at the end")
    for task in tables.tasks:
        # A copy could stand in for a home, and a stripe needs only some rows of it.
        homes = [use.value for use in task.uses if not use.value.candidates.copies]
        if not (task.spec.sharings or task.has_windows) and (pair := clashing(homes)):
            yield _clash(*pair, f"op {task.name!r} needs both", op=task.name)


def _always_live_clashes(instance: Instance, pinned: Mapping[str, Buffer]) -> Iterator[Explanation]:
    """The clashes with buffers that are always live. Every other buffer gets a moment of its own."""
    for pool in instance.pool_named:
        intervals = []
        for moment, buffer in enumerate(pinned.values()):
            if buffer.pool == pool:
                always = instance.tensor_named[buffer.name].kind in ALWAYS_LIVE
                span = (-1, len(pinned)) if always else (moment, moment + 1)
                intervals.append(Holding(buffer, *span, buffer.offset, buffer.offset + buffer.size))
        if pair := _first_clash(intervals):
            yield _clash(pair[0].buffer, pair[1].buffer, f"{pair[0].buffer.name!r} is always live")


def _sharing(buffers: Sequence[Buffer]) -> tuple[Buffer, Buffer] | None:
    """Two of the buffers that share a byte."""
    ordered = sorted(buffers, key=lambda buffer: (buffer.pool, buffer.offset))
    neighbours = pairwise(ordered)
    return next(((a, b) for a, b in neighbours if a.pool == b.pool and b.offset < a.offset + a.size), None)


def _first_clash(intervals: Sequence[Holding]) -> tuple[Holding, Holding] | None:
    """The earliest interval that begins on bytes that are held, after the one that holds them."""
    events = [(each.end, False, index) for index, each in enumerate(intervals)]
    events += [(each.start, True, index) for index, each in enumerate(intervals)]
    held: list[Holding] = []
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
