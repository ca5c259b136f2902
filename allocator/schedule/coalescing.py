"""Groups the slots that must lie at fixed distances: the steps of an accumulator, and views that share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import lcm
from typing import NamedTuple

import numpy as np

from allocator.problem.accesses import view_range
from allocator.problem.instance import Instance
from allocator.problem.validation import MOST_BYTES
from allocator.problem.workload import Gap, View
from allocator.schedule.model import OpStep, Schedule

Extent = tuple[int, int]
_MOST_PIECES = 1500
"""Past this, a group takes in no more optional views, since each is checked against every piece."""


class _Piece(NamedTuple):
    """Bytes that hold one write's data for a time."""

    start: int
    end: int
    low: int
    high: int
    data: int


class _Share(NamedTuple):
    view: View
    source: int
    target: int


@dataclass(eq=False)
class Group:
    """One buffer to the packer. `shifts` has each slot's offset within it."""

    shifts: dict[int, int]
    pieces: list[_Piece]
    size: int
    alignment: int
    pin: int | None

    @property
    def live(self) -> Extent:
        return min(piece.start for piece in self.pieces), max(piece.end for piece in self.pieces)

    def gaps(self) -> list[Gap]:
        """The times at which it holds fewer bytes. It holds all between its lowest and highest."""
        if len(self.pieces) == 1:
            return []
        windows: list[tuple[Extent, Extent | None]] = []
        waiting, held = sorted(self.pieces, reverse=True), list[_Piece]()
        for start, end in pairwise(sorted({time for piece in self.pieces for time in piece[:2]})):
            while waiting and waiting[-1].start <= start:
                held.append(waiting.pop())
            held = [piece for piece in held if piece.end > start]
            window = (min(p.low for p in held), max(p.high for p in held)) if held else None
            begun = windows.pop()[0][0] if windows and windows[-1][1] == window else start
            windows.append(((begun, end), window))
        return [Gap(live, window) for live, window in windows if window != (0, self.size)]


class Coalescer:
    """`extents` has the times at which each slot is live. An overwritten one ends as its op starts."""

    def __init__(self, instance: Instance, schedule: Schedule, extents: Sequence[Sequence[Extent]]) -> None:
        self._instance, self._schedule, self._extents = instance, schedule, extents
        self.group_of: dict[int, Group] = {}
        self._data: dict[int, list[tuple[int, int, int]]] = {}
        """By slot, for each range of its bytes, the write that it comes from."""
        writes = 0
        for index, (name, pool, size, role, _) in enumerate(schedule.slots):
            if size:
                tensor = instance.tensor_named[name]
                pieces = [_Piece(*extent, 0, size, writes + at) for at, extent in enumerate(extents[index])]
                alignment = lcm(instance.pool_named[pool].alignment, tensor.alignment)
                pin = tensor.offset if role == "home" else None
                self.group_of[index] = Group({index: 0}, pieces, size, alignment, pin)
                self._data[index] = [(0, size, writes)] * (len(pieces) == 1)
                writes += len(pieces)

    def groups(self, pools: Collection[str]) -> list[Group] | None:
        """Those of some pools. `None` if something that is required cannot be."""
        slots, ops = self._schedule.slots, self._instance.op_named
        for step in (each for each in self._schedule.steps if isinstance(each, OpStep)):
            op = ops[step.op]
            for source, target in op.accumulators.items() if op.overlaps else ():
                old, new = step.slots[source], step.slots[target]
                if slots[new].pool in pools and not self._join(old, new, 0, self.group_of[new]):
                    return None
            wanted = [view for view in op.views if view.required or (op.name, view) in self._schedule.views]
            shares = [_Share(view, *(step.slots[at] for at in op.positions(view))) for view in wanted]
            for share in shares:
                if (
                    slots[share.target].pool in pools
                    and not self._share(share, shares)
                    and share.view.required
                ):
                    return None
        return [
            group
            for slot, group in self.group_of.items()
            if slots[slot].pool in pools and slot == min(group.shifts)
        ]

    def _share(self, share: _Share, all_of_op: Sequence[_Share]) -> bool:
        (view, source, target), slots = share, self._schedule.slots
        group, sources = self.group_of[target], self.group_of[source]
        large = len(group.pieces) + len(sources.pieces) > _MOST_PIECES and not view.required
        if (
            large
            or slots[source].pool != slots[target].pool
            or not (self._data[source] and self._data[target])
        ):
            return False
        data, start = self._data[target], sources.shifts[source] - view.offset
        # Inputs that lie side by side already, as after a split, can be shared only all at once.
        for each in all_of_op:
            if each.target == target and sources.shifts.get(each.source) == start + each.view.offset:
                data = self._with_view(data, each)
        old = self._pieces_of(target, self._data[target], group.shifts[target])
        pieces = [each for each in group.pieces if each not in old] + self._pieces_of(
            target, data, group.shifts[target]
        )
        if joined := self._join(source, target, view.offset, replace(group, pieces=pieces)):
            self._data[target] = data
        return joined

    def _with_view(self, data: Sequence[tuple[int, int, int]], share: _Share) -> list[tuple[int, int, int]]:
        (low, high), by = view_range(self._instance, share.view), share.view.offset
        ranges = [(first, min(end, low), write) for first, end, write in data]
        ranges += [(max(first, high), end, write) for first, end, write in data]
        ranges += [
            (max(first + by, low), min(end + by, high), write)
            for first, end, write in self._data[share.source]
        ]
        return [(first, end, write) for first, end, write in ranges if first < end]

    def _pieces_of(self, slot: int, data: Sequence[tuple[int, int, int]], shift: int) -> list[_Piece]:
        return [
            _Piece(*self._extents[slot][0], low + shift, high + shift, write) for low, high, write in data
        ]

    def _join(self, source: int, target: int, distance: int, other: Group) -> bool:
        """Puts the source `distance` bytes above the target, in its new group `other`, if it can."""
        own = self.group_of[source]
        rise = other.shifts[target] + distance - own.shifts[source]
        if own is self.group_of[target]:
            parts = [] if rise else [(other, 0)]
        else:
            parts = [(own, max(rise, 0)), (other, max(-rise, 0))]
        pins = {group.pin - shift for group, shift in parts if group.pin is not None}
        alignment = lcm(own.alignment, other.alignment)
        if (
            not parts
            or any(shift % g.alignment for g, shift in parts)
            or len(pins) > 1
            or min(pins, default=0) < 0
        ):
            return False
        pieces = [
            [p._replace(low=p.low + by, high=p.high + by) if by else p for p in g.pieces] for g, by in parts
        ]
        if alignment > MOST_BYTES or _clash(pieces[0], pieces[-1]):
            return False
        shifts = {slot: shift + by for group, by in parts for slot, shift in group.shifts.items()}
        size = max(group.size + by for group, by in parts)
        joined = Group(
            shifts, [piece for each in pieces for piece in each], size, alignment, min(pins, default=None)
        )
        self.group_of.update(dict.fromkeys(shifts, joined))
        return True


def _clash(ones: Sequence[_Piece], others: Sequence[_Piece]) -> bool:
    """Whether some byte would hold two writes' data at once."""
    a, b = np.array(ones).T[:, :, None], np.array(others).T[:, None, :]
    return bool(((a[0] < b[1]) & (b[0] < a[1]) & (a[2] < b[3]) & (b[2] < a[3]) & (a[4] != b[4])).any())
