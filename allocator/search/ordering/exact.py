"""Exhaustive search for a better order of one segment of an order.

What is resident depends only on the set of ops that have run. So a depth-first search for an order
under a limit need visit each set once, and a set that is a dead end stays one as the limit falls.
An op that fits and frees as much as it adds is run at once: running it later could not help.
"""

import cython

from allocator.native.arrays import filled, ints
from allocator.search.ordering.tables import Profile

WORD = 30
"""How many ops one word of a set holds: few enough that hashing cannot overflow."""
MOST_WORDS = 1 << 21


class DeadEnds:
    """A hash table of sets of ops. `members` is the set to look up or add."""

    def __init__(self, words: int, rows: int) -> None:
        self.words, self.rows, self.count = words, rows, 0
        self.table, self.used = filled(words * rows), filled(rows)
        self.members = filled(words)

    def toggle(self, member: int) -> None:
        self.members[member // WORD] ^= 1 << (member % WORD)

    def find_row(self) -> int:
        """The row that holds `members`, or else the free one in which it belongs."""
        code = 0
        for word in range(self.words):
            code = (code ^ self.members[word]) * 1597334677
            code = (code ^ (code >> 29)) & 0x7FFFFFFF
        row = code & (self.rows - 1)
        while self.used[row] and not self.holds_members(row):
            row = (row + 1) & (self.rows - 1)
        return row

    def holds_members(self, row: int) -> bool:
        for word in range(self.words):
            if self.table[row * self.words + word] != self.members[word]:
                return False
        return True

    def add(self) -> None:
        row = self.find_row()
        self.used[row] = 1
        self.count += 1
        for word in range(self.words):
            self.table[row * self.words + word] = self.members[word]


class ExhaustiveSearch:
    """A depth-first search. Ops are known by their place, so the present order is tried first."""

    def __init__(self, profile: Profile, low: int, high: int, states: int) -> None:
        """Makes room for about `states` dead ends. The search stops when that is `full`."""
        self.flow, self.profile, self.low, self.length = profile.flow, profile, low, high - low
        words = (self.length + WORD - 1) // WORD
        rows = min(states, MOST_WORDS // (words + 1), 1 << min(self.length, WORD))
        self.dead = DeadEnds(words, 2 << int(rows).bit_length())
        self.best, self.best_order = profile.peak(low, high), ints(profile.order[low:high])
        self.blockers, self.unread = filled(self.length), filled(self.flow.tensors)
        for place in range(low, high):
            op = profile.order[place]
            for edge in range(self.flow.first_before[op], self.flow.first_before[op + 1]):
                self.blockers[place - low] += profile.place[self.flow.before[edge]] >= low
            for edge in range(self.flow.first_input[op], self.flow.first_input[op + 1]):
                # A tensor that outlives the segment never gets down to its last reader.
                self.unread[self.flow.inputs[edge]] += 1 + (profile.last_use[self.flow.inputs[edge]] >= high)
        self.path, self.loads = filled(self.length), filled(self.length)
        self.resume_at = filled(self.length + 1, -1)
        self.resident = filled(self.length + 1, profile.resident[low])
        self.depth = self.steps = self.load = self.growth = 0
        self.exhausted = self.full = False

    def run(self, steps: int, good_enough: int) -> None:
        """Searches for about `steps`. Once it is `exhausted`, no order is better than `best`."""
        with cython.nogil:
            end = self.steps + steps
            while self.steps < end and self.best > good_enough and not (self.exhausted or self.full):
                if self.depth == self.length:
                    self.keep_as_best()
                elif not self.descend():
                    self.dead.add()
                    self.full = 4 * self.dead.count > 3 * self.dead.rows
                    self.exhausted = self.depth == 0
                    if self.depth:
                        self.retreat()

    def keep_as_best(self) -> None:
        self.best = 0
        for depth in range(self.length):
            self.best_order[depth] = self.profile.order[self.low + self.path[depth]]
            self.best = max(self.best, self.loads[depth])
        while self.depth:
            self.retreat()
        self.resume_at[0] = -1

    def fits(self, member: int) -> bool:
        """Sets the `load` that a ready op would have now, and the `growth` that it would leave."""
        op, freed, saved = self.profile.order[self.low + member], 0, 0
        for edge in range(self.flow.first_input[op], self.flow.first_input[op + 1]):
            if self.unread[self.flow.inputs[edge]] == 1:
                freed += self.flow.size[self.flow.inputs[edge]]
                saved += self.flow.saving[edge]
        self.steps += 2 + self.flow.first_input[op + 1] - self.flow.first_input[op]
        self.load = self.flow.load(op, self.resident[self.depth], saved)
        self.growth = self.flow.made[op] - freed
        return self.load < self.best

    def descend(self) -> bool:
        """Runs the next op that is worth trying from here, if there is one."""
        self.steps += 4 + self.length // 4
        if self.resume_at[self.depth] < 0:
            self.resume_at[self.depth] = 0
            for member in range(self.length):
                if not self.blockers[member] and self.fits(member) and self.growth <= 0:
                    self.resume_at[self.depth] = self.length
                    return self.enter(member)
        for member in range(self.resume_at[self.depth], self.length):
            if not self.blockers[member] and self.fits(member):
                self.resume_at[self.depth] = member + 1
                if self.enter(member):
                    return True
        return False

    def enter(self, member: int) -> bool:
        self.steps += 8 + self.dead.words
        self.dead.toggle(member)
        if self.dead.used[self.dead.find_row()]:
            self.dead.toggle(member)
            return False
        self.path[self.depth], self.loads[self.depth] = member, self.load
        self.resident[self.depth + 1] = self.resident[self.depth] + self.growth
        self.depth += 1
        self.resume_at[self.depth] = -1
        self.count_down(member, 1)
        return True

    def retreat(self) -> None:
        self.depth -= 1
        self.dead.toggle(self.path[self.depth])
        self.count_down(self.path[self.depth], -1)

    def count_down(self, member: int, change: int) -> None:
        op = self.profile.order[self.low + member]
        self.blockers[member] += change  # An op that has run blocks itself.
        for edge in range(self.flow.first_input[op], self.flow.first_input[op + 1]):
            self.unread[self.flow.inputs[edge]] -= change
        for edge in range(self.flow.first_after[op], self.flow.first_after[op + 1]):
            follower = self.profile.place[self.flow.after[edge]] - self.low
            if follower < self.length:
                self.blockers[follower] -= change
        self.steps += 4 + self.flow.first_after[op + 1] - self.flow.first_after[op]
