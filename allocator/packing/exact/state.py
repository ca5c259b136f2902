"""The state of the branch and bound: how low each buffer can still lie, and a trail to undo it by.

Placing a buffer supposes that it lies below all its unplaced neighbours, and pushes them up. If
that fails, it lies above one of those whose rise took part in the failure. That is plain logic, with
no argument from symmetry or dominance, so a failure that rests on no placement is a proof.
"""

import numpy as np

from allocator.native.arrays import filled
from allocator.packing.exact.nogoods import Nogoods, doubled
from allocator.packing.exact.tables import SearchTables

SKY = 1 << 62

# A trail entry is a subject, its old value, and one of these or else the nogood that raised it.
PLACED, PUSHED, FLOOR = -1, -2, -3


class SearchState:
    """One stretch of time, partly packed.

    `low` is a buffer's lowest possible offset, and `waiting` is the same but `SKY` once it is placed.
    A section's `floor` is the least `waiting` of its members, and its `witness` the last one seen there.
    """

    def __init__(self, tables: SearchTables) -> None:
        self.tables = tables
        buffers, sections = tables.buffers, tables.sections
        self.low, self.waiting, self.highest = filled(buffers), filled(buffers), filled(buffers)
        self.floor, self.unplaced, self.witness = filled(sections), filled(sections), filled(sections)
        self.nogoods = Nogoods(tables, self.low)
        self.longest_step = 3 * (buffers + sections + 1)
        self.trail = np.empty(2 * tables.edges + 4 * self.longest_step, dtype=np.int64).data
        self.length = self.placed = self.capacity = self.steps = 0
        self.start = self.end = self.left = self.right = self.changed_left = self.changed_right = 0
        self.overfull = -1

    def has_room(self) -> bool:
        return self.length + self.longest_step <= len(self.trail) and self.nogoods.has_room()

    def make_room(self) -> None:
        if self.length + self.longest_step > len(self.trail):
            self.trail = doubled(self.trail)
        self.nogoods.make_room()

    def begin(self, start: int, end: int, capacity: int) -> bool:
        """Starts afresh on the buffers `start:end`. False if they plainly cannot fit."""
        self.nogoods.forget(self.start, self.end)
        self.start, self.end, self.capacity = start, end, capacity
        self.left = self.right = self.tables.first[start]
        self.length, self.placed, self.overfull = 0, 0, -1
        self.steps += 8 * (end - start)
        for buffer in range(start, end):
            pin, highest = self.tables.pin[buffer], capacity - self.tables.size[buffer]
            self.low[buffer] = self.waiting[buffer] = self.tables.allowed_from(buffer, max(pin, 0))
            self.highest[buffer] = highest if pin < 0 else min(pin, highest)
            self.right = max(self.right, self.tables.end[buffer])
            if self.low[buffer] > self.highest[buffer]:
                return False
        for section in range(self.left, self.right):
            self.unplaced[section] = self.tables.load[section]
            self.floor[section] = self.lowest_in(section)
            if self.slack(section) < 0:
                return False
        return True

    def slack(self, section: int) -> int:
        """The bytes that the section can still afford to waste."""
        if self.floor[section] == SKY:
            return SKY
        return self.capacity - self.floor[section] - self.unplaced[section]

    def place(self, buffer: int) -> bool:
        """Puts a buffer at its lowest offset. After a failure, the draft nogood says why."""
        since, offset = self.length, self.low[buffer]
        self.record(buffer, offset, PLACED)
        self.placed += 1
        self.waiting[buffer] = SKY
        self.count_unplaced(buffer, -1)
        self.changed_left, self.changed_right = self.tables.first[buffer], self.tables.end[buffer]
        first, end = self.tables.edges_at[buffer], self.tables.edges_at[buffer + 1]
        self.steps += 2 * (end - first)
        for edge in range(first, end):
            other, level = self.tables.neighbour[edge], offset + self.tables.above[edge]
            if self.waiting[other] < level and not self.lift(other, level, PUSHED):
                return False
        return self.settle(since)

    def retreat(self) -> int:
        """Undoes all back to the last placement that the failure rests on. Returns its buffer, or -1."""
        blamed = False
        while self.length:
            self.undo()
            subject, old = self.trail[self.length], self.trail[self.length + 1]
            why = self.trail[self.length + 2]
            if why == PLACED:
                if blamed:
                    return subject
            elif why != FLOOR and self.nogoods.draft[subject] > old:
                if why == PUSHED:
                    blamed = True
                else:
                    self.nogoods.resolve(subject, why)
        return -1

    def refute(self, buffer: int) -> bool:
        """Learns from the failure, and lifts the buffer that `retreat` returned. That too may fail."""
        since, nogood = self.length, self.nogoods.store(buffer)
        self.changed_left, self.changed_right = self.right, self.left
        return self.lift(buffer, self.nogoods.escape(nogood), nogood) and self.settle(since)

    def unplace(self, count: int) -> None:
        """Undoes that many placements at most, or all if the nogoods, which the trail cites, must go."""
        full = self.nogoods.is_full()
        target = 0 if full else max(self.placed - count, 0)
        while self.placed > target:
            self.undo()
        if not self.placed:
            self.length = 0  # What is left rests on no placement, and holds for good.
        if full:
            self.nogoods.forget(self.start, self.end)

    def record(self, subject: int, old: int, why: int) -> None:
        at = self.length
        self.trail[at] = subject
        self.trail[at + 1] = old
        self.trail[at + 2] = why
        self.length = at + 3

    def undo(self) -> None:
        self.length -= 3
        self.steps += 6
        subject, old, why = self.trail[self.length], self.trail[self.length + 1], self.trail[self.length + 2]
        if why == FLOOR:
            self.floor[subject] = old
            return
        self.low[subject] = self.waiting[subject] = old
        if why == PLACED:
            self.placed -= 1
            self.count_unplaced(subject, 1)

    def count_unplaced(self, buffer: int, sign: int) -> None:
        for piece in range(self.tables.pieces_at[buffer], self.tables.pieces_at[buffer + 1]):
            weight = sign * self.tables.weight[piece]
            for section in range(self.tables.piece_first[piece], self.tables.piece_end[piece]):
                self.unplaced[section] += weight

    def lift(self, buffer: int, level: int, why: int) -> bool:
        if self.tables.restricted[buffer]:
            level = self.tables.allowed_from(buffer, level)
            self.steps += (self.tables.holes_at[buffer + 1] - self.tables.holes_at[buffer]) >> 1
        self.record(buffer, self.low[buffer], why)
        self.low[buffer] = self.waiting[buffer] = level
        self.changed_left = min(self.changed_left, self.tables.first[buffer])
        self.changed_right = max(self.changed_right, self.tables.end[buffer])
        if level > self.highest[buffer]:
            self.nogoods.claim(buffer, self.highest[buffer] + 1)
            return False
        return True

    def settle(self, since: int) -> bool:
        """Brings the floors up to date with the trail from `since` on, and checks them and the nogoods."""
        lifts_end = self.length
        self.steps += self.changed_right - self.changed_left
        for section in range(self.changed_left, self.changed_right):
            old = self.floor[section]
            if old == SKY or self.waiting[self.witness[section]] == old:
                continue
            floor = self.lowest_in(section)
            if floor != old:
                self.record(section, old, FLOOR)
                self.floor[section] = floor
                if self.slack(section) < 0:
                    self.blame(section)
                    return False
        for at in range(since, lifts_end, 3):
            if self.trail[at + 2] != PLACED and not self.nogoods.allow(self.trail[at]):
                return False
        return True

    def lowest_in(self, section: int) -> int:
        first, end = self.tables.members_at[section], self.tables.members_at[section + 1]
        self.steps += end - first
        lowest, witness = SKY, self.tables.member[first]
        for index in range(first, end):
            buffer = self.tables.member[index]
            level = self.waiting[buffer]
            witness = buffer if level < lowest else witness
            lowest = min(lowest, level)
        self.witness[section] = witness
        return lowest

    def blame(self, section: int) -> None:
        """Drafts the nogood that says that a section's unplaced members do not fit if all lie this high."""
        self.overfull = section
        level = self.capacity - self.unplaced[section] + 1
        for index in range(self.tables.members_at[section], self.tables.members_at[section + 1]):
            if self.waiting[self.tables.member[index]] != SKY:
                self.nogoods.claim(self.tables.member[index], level)
