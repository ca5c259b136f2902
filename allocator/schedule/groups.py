"""Slots that lie at fixed distances from each other, and so are one buffer to the packer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from allocator.problem.workload import Gap

Extent = tuple[int, int]


class Piece(NamedTuple):
    """Bytes `[low, high)` of a group, in which a slot holds the data of one write from `start` to `end`."""

    end: int
    start: int
    low: int
    high: int
    write: int
    slot: int

    def moved(self, by: int) -> "Piece":
        return self._replace(low=self.low + by, high=self.high + by) if by else self


@dataclass(eq=False)
class Group:
    """Slots at fixed distances from each other.

    `places` has each slot's first byte, `[low, high)` spans all their bytes, and `pin` is the offset of
    `low`.
    """

    places: dict[int, int]
    pieces: list[Piece]
    """What the slots hold, sorted by the time at which each piece ends."""
    low: int
    high: int
    alignment: int
    pin: int | None

    @property
    def size(self) -> int:
        return self.high - self.low

    def shift(self, slot: int) -> int:
        """A slot's offset within the group."""
        return self.places[slot] - self.low

    @cached_property
    def _by_start(self) -> list[Piece]:
        """The pieces, sorted by start. It is cached, so read it only once the group is complete."""
        return sorted(self.pieces, key=lambda piece: piece.start)

    @property
    def live(self) -> Extent:
        return self._by_start[0].start, self.pieces[-1].end

    def others_start_from(self, slot: int, time: int) -> bool:
        """Whether no other slot of the group is live before that time."""
        return next((piece.start >= time for piece in self._by_start if piece.slot != slot), True)

    def others_end_by(self, slot: int, time: int) -> bool:
        """Whether no other slot of the group is live from that time on."""
        return next((piece.end <= time for piece in reversed(self.pieces) if piece.slot != slot), True)

    def gaps(self) -> list[Gap]:
        """The times at which it holds fewer bytes. It holds all between its lowest and its highest."""
        if len(self.pieces) == 1:
            return []
        held: list[tuple[Extent, Extent | None]] = []
        waiting = self._by_start[::-1]
        lows, highs = list[Extent](), list[Extent]()
        for start, end in pairwise(sorted({time for piece in self.pieces for time in piece[:2]})):
            while waiting and waiting[-1].start <= start:
                piece = waiting.pop()
                heappush(lows, (piece.low, piece.end))
                heappush(highs, (-piece.high, piece.end))
            for heap in (lows, highs):
                while heap and heap[0][1] <= start:
                    heappop(heap)
            span = (lows[0][0] - self.low, -highs[0][0] - self.low) if lows else None
            begun = held.pop()[0][0] if held and held[-1][1] == span else start
            held.append(((begun, end), span))
        return [Gap(live, span) for live, span in held if span != (0, self.size)]


def clash(pieces: Iterable[Piece]) -> bool:
    """Whether some byte would hold the data of two writes at once."""
    below: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: piece.low):
        below = [other for other in below if other.high > piece.low]
        for other in below:
            if other.write != piece.write and other.start < piece.end and piece.start < other.end:
                return True
        below.append(piece)
    return False
