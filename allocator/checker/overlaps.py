"""Which of one command's buffers may have bytes in common, and which must."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from allocator.checker.locations import Access, Span, StuckError
from allocator.checker.placement import sharing
from allocator.problem.plan import Buffer
from allocator.problem.workload import Op

_NAME, _PLACE = attrgetter("name"), attrgetter("pool", "offset", "name")


def _by_tensor(buffers: Sequence[Buffer]) -> dict[str, Buffer]:
    """Each tensor's buffer. If it is named twice, that is the first."""
    return {buffer.tensor: buffer for buffer in reversed(buffers)}


def shared_bytes(
    op: Op, inputs: Sequence[Buffer], outputs: Sequence[Buffer], *, striped: bool
) -> dict[tuple[str, str], list[Span]]:
    """The bytes that the op's views need not move, by way and buffer."""
    found = defaultdict[tuple[str, str], list[Span]](list)
    sources, targets = _by_tensor(inputs), _by_tensor(outputs)
    for view in op.views:
        source, target = sources[view.input], targets[view.output]
        lined_up = (source.pool, source.offset) == (target.pool, target.offset + view.offset)
        if lined_up and not (striped or source.ring or target.ring):
            low, high = max(view.offset, 0), min(target.size, view.offset + source.size)
            found["write", target.name].append((low, high))
            found["read", source.name].append((low - view.offset, high - view.offset))
        elif view.required:
            raise StuckError(f"{target.name!r} must share its bytes with {source.name!r}")
    return dict(found)


def check_accumulators(op: Op, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
    sources, targets = _by_tensor(inputs), _by_tensor(outputs)
    for overlap in op.overlaps:
        old, new = sources[overlap.input], targets[overlap.output]
        if overlap.required and (old.pool, old.offset, old.size) != (new.pool, new.offset, new.size):
            raise StuckError(f"{new.name!r} must lie on {old.name!r}, since their overlap is required")


def check_whole_buffers(op: Op, inputs: Sequence[Buffer], outputs: Sequence[Buffer]) -> None:
    """Requires each output of a whole op to be apart from its other buffers, but as its overlaps allow."""
    below: list[Buffer] = []
    written = set(map(_NAME, outputs))
    for buffer in sorted([*inputs, *outputs], key=_PLACE):
        if not buffer.size or (below and below[-1] is buffer):
            continue
        if below and below[-1].pool != buffer.pool:
            below = []
        elif below:
            below = [other for other in below if other.offset + other.size > buffer.offset]
        for other in below:
            output, source = (buffer, other) if buffer.name in written else (other, buffer)
            if output.name in written and (source.name in written or not _may_overlap(op, output, source)):
                raise StuckError(f"{sharing(other, buffer)}, which the op's overlaps do not allow")
        below.append(buffer)


def _may_overlap(op: Op, output: Buffer, source: Buffer) -> bool:
    distance = source.offset - output.offset
    leads = [
        each.lead for each in op.overlaps if each.output == output.tensor and each.input == source.tensor
    ]
    return any(distance == 0 if lead is None else lead <= distance for lead in leads)


def check_moved_bytes(op: Op, moved: Mapping[tuple[str, str], Sequence[Access]]) -> None:
    """Requires a stripe or a view to write apart from all else that it moves, or on an exact overlap."""
    accesses = [access for own in moved.values() for access in own if access.low < access.high]
    below: list[Access] = []
    for access in sorted(accesses, key=lambda each: (each.buffer.pool, each.low)):
        below = [
            other for other in below if other.buffer.pool == access.buffer.pool and other.high > access.low
        ]
        for other in below:
            write, read = (access, other) if access.way == "write" else (other, access)
            if write.way != "write" or write.buffer is read.buffer:
                continue
            pair = (write.buffer.tensor, read.buffer.tensor, None)
            allowed = read.way == "read" and any(
                (each.output, each.input, each.lead) == pair for each in op.overlaps
            )
            written, needed = (
                [each[2:4] for each in moved[one.way, one.buffer.name]] for one in (write, read)
            )
            if not allowed or written != needed:
                raise StuckError(
                    f"it writes bytes of {write.buffer.name!r} that it also needs for {read.buffer.name!r}"
                )
        below.append(access)


def without(span: Span, holes: Sequence[Span]) -> list[Span]:
    starts, ends = [span[0]], []
    for low, high in sorted(holes):
        ends.append(low)
        starts.append(max(starts[-1], high))
    return [(low, high) for low, high in zip(starts, [*ends, span[1]], strict=True) if low < high]
