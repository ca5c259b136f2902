"""Groups the slots of one pool that must lie at fixed distances: accumulators, and views that are shared."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from math import lcm
from typing import NamedTuple

from allocator.problem.accesses import without
from allocator.problem.sharing import Sharing
from allocator.problem.validation import MOST_BYTES
from allocator.schedule.groups import Extent, Group, Piece, clash
from allocator.schedule.model import Schedule
from allocator.schedule.steps import OpStep

_MOST_TRIES = 32
"""How many sets of one op's views are tried, if they cannot all be shared."""


class _Data(NamedTuple):
    """Bytes `[low, high)` of a slot, and the write from which they come."""

    low: int
    high: int
    write: int


class _Union(NamedTuple):
    """Groups that are to become one: how far each moves to join the first, and what the result is like."""

    moves: dict[Group, int]
    pieces: list[Piece]
    """The pieces of all the groups but the first, once they are moved."""
    low: int
    high: int
    alignment: int
    pin: int | None


class Coalescer:
    """Joins groups step by step. `extents` has the times at which each of the pool's slots is live."""

    def __init__(self, schedule: Schedule, pool: int, extents: Mapping[int, Sequence[Extent]]) -> None:
        self._extents = extents
        writes = count()
        self.group_of: dict[int, Group] = {}
        self._data: dict[tuple[int, Extent], list[_Data]] = {}
        for index, own in extents.items():
            slot = schedule.slots[index]
            for extent in own:
                self._data[index, extent] = [_Data(0, slot.size, next(writes))]
            alignment = lcm(schedule.tables.pools[pool].alignment, slot.value.alignment)
            self.group_of[index] = Group(
                {index: 0}, self._pieces(index, {}), 0, slot.size, alignment, slot.pin
            )

    def join(self, step: OpStep, time: int, required: Sequence[Sharing], optional: Sequence[Sharing]) -> bool:
        """Makes the required sharings, and all the optional that it can. False if a required one fails."""
        chosen, best = list(required), None
        untried = [list(optional)] if optional else []
        for _ in range(_MOST_TRIES):
            if not untried:
                break
            more = untried.pop()
            if found := self._tried(step, time, chosen + more):
                chosen, best = chosen + more, found
            elif len(more) > 1:
                untried += [more[len(more) // 2 :], more[: len(more) // 2]]
        best = best or self._tried(step, time, chosen)
        if not best:
            return False
        unions, data = best
        for slot, own in data.items():
            self._data[slot, self._extents[slot][0]] = own
        for union in unions:
            self._unite(union)
        return True

    def _tried(
        self, step: OpStep, time: int, sharings: Sequence[Sharing]
    ) -> tuple[list[_Union], dict[int, list[_Data]]] | None:
        """The unions that these sharings make, and what their outputs then hold. `None` if they cannot be."""
        slots = step.slots
        links = defaultdict[Group, list[tuple[Group, int]]](list)
        for sharing in sharings:
            source, target = slots[sharing.input], slots[sharing.output]
            one, other = self.group_of[source], self.group_of[target]
            rise = other.places[target] + sharing.distance - one.places[source]
            links[other].append((one, rise))
            links[one].append((other, -rise))
        data = self._viewed(slots, time, [each for each in sharings if not each.overwrites])
        unions = []
        outputs = {self.group_of[slot]: self._pieces(slot, data) for slot in data}
        placed: set[Group] = set()
        # The largest group of each union stays where it is. An output is never the largest.
        for first in sorted(links, key=lambda group: 0 if group in outputs else -len(group.pieces)):
            if first not in placed:
                moves = _moves(first, links)
                if not (moves and (union := _union(moves, outputs))):
                    return None
                placed.update(moves)
                unions.append(union)
        return unions, data

    def _viewed(self, slots: Sequence[int], time: int, views: Sequence[Sharing]) -> dict[int, list[_Data]]:
        """What each output of these views holds: its inputs' data, and between those its own."""
        found = defaultdict[int, list[_Data]](list)
        for view in views:
            source, (low, high), by = slots[view.input], view.in_input, view.distance
            held = self._data[source, max(extent for extent in self._extents[source] if extent[0] <= time)]
            at = bisect_right(held, low, key=lambda each: each.high)
            while at < len(held) and held[at].low < high:
                found[slots[view.output]].append(
                    _Data(max(held[at].low, low) + by, min(held[at].high, high) + by, held[at].write)
                )
                at += 1
        for target, viewed in found.items():
            (own,) = self._data[target, self._extents[target][0]]
            viewed += [_Data(*span, own.write) for span in without(own[:2], [each[:2] for each in viewed])]
            viewed.sort()
        return found

    def _pieces(self, slot: int, first_data: Mapping[int, list[_Data]]) -> list[Piece]:
        """A slot's pieces. If it is in `first_data`, that is what it holds at first."""
        pieces = []
        for index, (start, end) in enumerate(self._extents[slot]):
            data = first_data.get(slot) if index == 0 else None
            pieces += [Piece(end, start, *each, slot) for each in data or self._data[slot, (start, end)]]
        return pieces

    def _unite(self, union: _Union) -> None:
        first, *others = union.moves
        for piece in sorted(union.pieces):
            insort(first.pieces, piece)
        for group in others:
            for slot, place in group.places.items():
                first.places[slot], self.group_of[slot] = place + union.moves[group], first
        first.low, first.high, first.alignment, first.pin = union.low, union.high, union.alignment, union.pin


def _moves(first: Group, links: Mapping[Group, Sequence[tuple[Group, int]]]) -> dict[Group, int] | None:
    """How far each group that is linked to the first must move. `None` if two links disagree."""
    moves, waiting = {first: 0}, [first]
    while waiting:
        group = waiting.pop()
        for other, rise in links[group]:
            if other not in moves:
                moves[other] = moves[group] + rise
                waiting.append(other)
            elif moves[other] != moves[group] + rise:
                return None
    return moves


def _union(moves: dict[Group, int], outputs: Mapping[Group, list[Piece]]) -> _Union | None:
    """The union of the groups once they are moved. `None` if their alignments, pins or data forbid it."""
    low, high = min(g.low + by for g, by in moves.items()), max(g.high + by for g, by in moves.items())
    shifts = {group: group.low + by - low for group, by in moves.items()}
    pins = {group.pin - shift for group, shift in shifts.items() if group.pin is not None}
    alignment = lcm(*{group.alignment for group in moves})
    misaligned = any(shift % group.alignment for group, shift in shifts.items())
    if misaligned or alignment > MOST_BYTES or len(pins) > 1 or min(pins, default=0) < 0:
        return None
    first, *others = moves
    pieces = [piece.moved(moves[group]) for group in others for piece in outputs.get(group, group.pieces)]
    since = bisect_right(first.pieces, min(piece.start for piece in pieces), key=lambda piece: piece.end)
    if clash([*first.pieces[since:], *pieces]):
        return None
    return _Union(moves, pieces, low, high, alignment, min(pins, default=None))
