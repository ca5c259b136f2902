"""How far buffers can slide without passing each other: the two passes of the critical path method."""

from allocator.native.arrays import Ints, filled, ints
from allocator.native.heap import PairHeap
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import Separations, aligned, aligned_down


class Slack:
    """The room to slide: with every buffer at `lowest`, or every one at `highest`, no new pair overlaps."""

    def __init__(self, packing: Packing, separations: Separations) -> None:
        count = len(packing)
        self.separations, self.count, self.base = separations, count, packing.base
        self.size, self.alignment = ints(packing.sizes), ints(packing.alignments)
        self.pin = ints(packing.pins)
        self.lowest, self.highest = filled(count), filled(count)
        self.heap, self.order = PairHeap(count), filled(count)

    def measure(self, offsets: Ints, target: int, absent: int) -> None:
        """Sets `lowest` and `highest` for offsets within the target, with the `absent` buffer taken out."""
        for buffer in range(self.count):
            self.lowest[buffer] = self.highest[buffer] = offsets[buffer]
            self.heap.push(offsets[buffer], buffer)
        for rank in range(self.count):
            self.order[rank] = self.heap.pop()
            self.lower(offsets, self.order[rank], absent)
        for rank in range(self.count - 1, -1, -1):
            self.lift(offsets, self.order[rank], absent, target)

    def lower(self, offsets: Ints, buffer: int, absent: int) -> None:
        least = self.pin[buffer] if self.pin[buffer] >= 0 else 0
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            other, high = self.separations.other[entry], self.separations.high[entry]
            if offsets[buffer] - offsets[other] >= high and other != absent:
                least = max(least, self.lowest[other] + high)
        self.lowest[buffer] = aligned(least, self.base, self.alignment[buffer])

    def lift(self, offsets: Ints, buffer: int, absent: int, target: int) -> None:
        most = self.pin[buffer] if self.pin[buffer] >= 0 else target - self.size[buffer]
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            other, low = self.separations.other[entry], self.separations.low[entry]
            if offsets[buffer] - offsets[other] < low and other != absent:
                most = min(most, self.highest[other] + low - 1)
        self.highest[buffer] = aligned_down(most, self.base, self.alignment[buffer])
