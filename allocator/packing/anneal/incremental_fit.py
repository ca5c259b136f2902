"""Incremental first fit: after a change to the order, it redoes only the buffers that are affected.

Buffers are placed in the order of their keys. An output that is *tied* to its input lies at the same
offset, so a chain of ties is placed as one, under one key. The first of a chain is its *head*.
"""

from allocator.native.arrays import IntArray, filled, ints
from allocator.native.heap import PairHeap
from allocator.packing.separations.lists import Obstacles, Separations, aligned


class IncrementalFit:
    """A key is a level times the number of buffers, plus the head, so no two chains have the same.

    Pinned buffers have negative keys, and must not be moved or tied.
    """

    def __init__(
        self, separations: Separations, sizes: IntArray, alignments: IntArray, base: int, most_obstacles: int
    ) -> None:
        count = self.count = len(sizes)
        self.separations, self.base = separations, base
        self.sizes, self.alignments = ints(sizes), ints(alignments)
        self.obstacles = Obstacles(most_obstacles, base)
        self.stale, self.queued = PairHeap(4 * count), filled(count)
        self.keys, self.offsets = filled(count), filled(count)
        self.tied_input, self.tied_output = filled(count, -1), filled(count, -1)
        # What each buffer was like at the last `commit`: its key, offset and both ties.
        self.saved, self.is_saved = filled(4 * count), filled(count)
        self.touched, self.touched_count, self.work = filled(count), 0, 0

    def head_of(self, buffer: int) -> int:
        return self.keys[buffer] % self.count

    def level_of(self, buffer: int) -> int:
        return self.keys[buffer] // self.count

    def save(self, buffer: int) -> None:
        if not self.is_saved[buffer]:
            self.is_saved[buffer], self.touched[self.touched_count] = 1, buffer
            self.touched_count += 1
            at = 4 * buffer
            self.saved[at], self.saved[at + 1] = self.keys[buffer], self.offsets[buffer]
            self.saved[at + 2], self.saved[at + 3] = self.tied_input[buffer], self.tied_output[buffer]

    def commit(self) -> None:
        for index in range(self.touched_count):
            self.is_saved[self.touched[index]] = 0
        self.touched_count = 0

    def undo(self) -> None:
        for index in range(self.touched_count):
            buffer = self.touched[index]
            at = 4 * buffer
            self.keys[buffer], self.offsets[buffer] = self.saved[at], self.saved[at + 1]
            self.tied_input[buffer], self.tied_output[buffer] = self.saved[at + 2], self.saved[at + 3]
        self.commit()

    def move(self, head: int, level: int) -> None:
        """Gives a chain a new place in the order. Call `settle` until nothing is `stale`."""
        key, member = max(level, 0) * self.count + head, head
        while member >= 0:
            self.save(member)
            early, late = min(key, self.keys[member]), max(key, self.keys[member])
            self.keys[member] = key
            for entry in range(self.separations.first[member], self.separations.first[member + 1]):
                other = self.separations.other[entry]
                if early <= self.keys[other] <= late:
                    self.mark_stale(self.head_of(other))
            self.work += 4 + self.separations.first[member + 1] - self.separations.first[member]
            member = self.tied_output[member]
        self.mark_stale(head)

    def mark_stale(self, head: int) -> None:
        if self.queued[head] != self.keys[head] + 1:
            self.queued[head] = self.keys[head] + 1
            self.stale.push(self.keys[head], head)

    def untie(self, output: int, level: int) -> None:
        """Cuts a chain before an output, and moves the part that it now heads."""
        input_ = self.tied_input[output]
        self.save(input_)
        self.save(output)
        self.tied_output[input_] = self.tied_input[output] = -1
        self.move(output, level)
        self.mark_stale(self.head_of(input_))

    def may_tie(self, output: int, input_: int) -> bool:
        """Whether the chain that an output heads can lie at the offset of the one that an input ends."""
        if (
            self.tied_input[output] >= 0
            or self.tied_output[input_] >= 0
            or self.keys[output] == self.keys[input_]
        ):
            return False
        member = output
        while member >= 0:
            for entry in range(self.separations.first[member], self.separations.first[member + 1]):
                key = self.keys[self.separations.other[entry]]
                if (
                    key == self.keys[input_]
                    and self.separations.low[entry] <= 0 < self.separations.high[entry]
                ):
                    return False
            self.work += 4 + self.separations.first[member + 1] - self.separations.first[member]
            member = self.tied_output[member]
        return True

    def tie(self, output: int, input_: int, level: int) -> None:
        self.save(input_)
        self.save(output)
        self.tied_output[input_], self.tied_input[output] = output, input_
        self.move(self.head_of(input_), level)

    def settle(self) -> None:
        """Places the earliest stale chain again."""
        key = self.stale.keys[0]
        head = self.stale.pop()
        self.queued[head] = 0
        if key != self.keys[head] or self.tied_input[head] >= 0:  # It has been moved or tied since.
            return
        offset, member = self.lowest(head), head
        while member >= 0:
            if offset != self.offsets[member]:
                self.shift(member, offset)
            member = self.tied_output[member]

    def lowest(self, head: int) -> int:
        self.obstacles.clear()
        key, alignment, member = self.keys[head], 1, head
        while member >= 0:
            alignment = max(alignment, self.alignments[member])
            for entry in range(self.separations.first[member], self.separations.first[member + 1]):
                other = self.separations.other[entry]
                if self.keys[other] < key:
                    at = self.offsets[other]
                    self.obstacles.add(at + self.separations.low[entry], at + self.separations.high[entry])
            self.work += 12 + 3 * (self.separations.first[member + 1] - self.separations.first[member])
            member = self.tied_output[member]
        return self.obstacles.lowest(aligned(0, self.base, alignment), alignment)

    def shift(self, buffer: int, offset: int) -> None:
        """A later neighbour is stale if the buffer is now in its way, or has freed a place below it."""
        self.save(buffer)
        old = self.offsets[buffer]
        self.offsets[buffer] = offset
        for entry in range(self.separations.first[buffer], self.separations.first[buffer + 1]):
            other = self.separations.other[entry]
            if self.keys[other] > self.keys[buffer]:
                at, high = self.offsets[other], self.separations.high[entry]
                if old - at < high or self.separations.low[entry] <= offset - at < high:
                    self.mark_stale(self.head_of(other))
        self.work += 8 + 2 * (self.separations.first[buffer + 1] - self.separations.first[buffer])
