"""Where a plan's buffers hold the bytes of their tensors."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from allocator.checker.memory import Data
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Plan

Span: TypeAlias = tuple[int, int]


class StuckError(Exception):
    """A fault after which the replay would mean nothing."""


class Access(NamedTuple):
    """Bytes `[low, high)` of a buffer's pool, and what they must hold or come to hold."""

    way: str
    """The kind of access: `read`, `write`, or `share` for bytes that are there already."""
    buffer: Buffer
    low: int
    high: int
    data: Data


class Locations:
    """A plan's buffers by name, and how much of each tensor exists so far."""

    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._tensors, self._buffers = instance.tensor_named, plan.buffer_named
        self.finished: dict[str, int] = {}
        """How many bytes are complete, of each tensor that an op has begun to write."""

    def buffer(self, name: str, tensor: str) -> Buffer:
        if (buffer := self._buffers.get(name)) is None:
            raise StuckError(f"there is no buffer {name!r}")
        if buffer.tensor != tensor:
            raise StuckError(f"buffer {name!r} is for {buffer.tensor!r}, not for {tensor!r}")
        return buffer

    def accesses(self, way: str, buffer: Buffer, span: Sequence[int] | None = None) -> list[Access]:
        """Where a buffer holds a span of its tensor, by default all of it. A ring may wrap it in two."""
        name, tensor, offset, room = buffer.name, buffer.tensor, buffer.offset, buffer.size
        size = self._tensors[tensor].size
        first, end = span or (0, size)
        if not 0 <= first <= end <= size or end - first > room:
            raise StuckError(f"buffer {name!r} cannot hold bytes [{first}, {end}) of {tensor!r}")
        if way == "read" and end > self.finished.get(tensor, end):
            raise StuckError(f"the op that writes {tensor!r} has parts left to run, or rows left to make")
        if buffer.ring and room:
            origin = offset - (first - first % room)
        else:
            origin = offset - first if room < size else offset
        if origin + end <= offset + room:
            return [Access(way, buffer, origin + first, origin + end, (name, origin))]
        return [
            Access(way, buffer, origin + first, offset + room, (name, origin)),
            Access(way, buffer, offset, origin - room + end, (name, origin - room)),
        ]
