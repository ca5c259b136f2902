"""The annealer's moves, which reorder the buffers under one that exceeds the target."""

import cython

from allocator.native.arrays import IntArray, Ints, filled, ints
from allocator.native.rng import Rng
from allocator.packing.anneal.incremental_fit import IncrementalFit

SPACING = 1024
"""Between the levels of an order as it is first given."""


class FirstFitAnnealer:
    """Lowers the total by which buffers stick out over a target, and keeps the offsets of the least size.

    `ties` has a row of output and input for each pair that may be tied, sorted by output.
    """

    def __init__(self, fit: IncrementalFit, ties: IntArray, first_tie: IntArray, seed: int) -> None:
        self.fit, self.rng = fit, Rng(seed)
        self.tie_inputs, self.first_tie = ints(ties[:, 1]), ints(first_tie)
        self.best_offsets, self.best_size = filled(self.fit.count), 0
        self.over, self.over_at, self.over_count = filled(self.fit.count), filled(self.fit.count, -1), 0
        self.target = self.too_high = self.support = 0
        self.starting, self.temperature = False, 0.0

    @property
    def work(self) -> int:
        return self.fit.work

    def start(self, ranks: Ints, offsets: Ints, tie_all: bool) -> None:
        """Begins again from an order, where pinned buffers rank -1, and ties those with equal offsets."""
        with cython.nogil:
            self.fit.commit()
            self.fit.stale.count = 0
            for buffer in range(self.fit.count):
                level = (ranks[buffer] + SPACING) * SPACING
                self.fit.keys[buffer] = level * self.fit.count + buffer if ranks[buffer] >= 0 else -1
                self.fit.offsets[buffer], self.fit.queued[buffer] = offsets[buffer], 0
                self.fit.tied_input[buffer] = self.fit.tied_output[buffer] = -1
            for output in range(self.fit.count):
                for index in range(self.first_tie[output], self.first_tie[output + 1]):
                    input_ = self.tie_inputs[index]
                    if (tie_all or offsets[output] == offsets[input_]) and self.fit.may_tie(output, input_):
                        self.join(output, input_)
            for buffer in range(self.fit.count):
                if ranks[buffer] >= 0:
                    self.fit.mark_stale(self.fit.head_of(buffer))
        self.starting = True

    def join(self, output: int, input_: int) -> None:
        """Ties without the cost of keeping the fit up to date."""
        self.fit.tied_output[input_], self.fit.tied_input[output] = output, input_
        member = output
        while member >= 0:
            self.fit.keys[member] = self.fit.keys[input_]
            member = self.fit.tied_output[member]

    def aim(self, target: int, to_beat: int, temperature: float) -> None:
        self.target, self.best_size, self.temperature = target, to_beat, temperature
        with cython.nogil:
            if not self.starting:
                while self.fit.stale.count:
                    self.fit.queued[self.fit.stale.pop()] = 0
                self.fit.undo()
        self.starting = True

    def run(self, budget: int) -> bool:
        """True once nothing sticks out."""
        limit = self.fit.work + budget
        with cython.nogil:
            while self.fit.work < limit:
                if self.fit.stale.count:
                    self.fit.settle()
                    continue
                if self.starting:
                    self.take_stock()
                else:
                    self.judge()
                if self.too_high == 0:
                    self.keep_as_best()
                if self.over_count == 0:
                    break
                self.propose()
        return self.over_count == 0 and not self.starting

    def take_stock(self) -> None:
        self.fit.commit()
        self.starting, self.too_high = False, 0
        for buffer in range(self.fit.count):
            self.list_if_over(buffer)
            self.too_high += 1 if self.top(buffer) >= self.best_size else 0
        self.fit.work += 2 * self.fit.count

    def keep_as_best(self) -> None:
        self.best_size = 0
        for buffer in range(self.fit.count):
            self.best_offsets[buffer] = self.fit.offsets[buffer]
            self.best_size = max(self.best_size, self.top(buffer))
        self.take_stock()

    def top(self, buffer: int) -> int:
        return self.fit.offsets[buffer] + self.fit.sizes[buffer]

    def list_if_over(self, buffer: int) -> None:
        at = self.over_at[buffer]
        if self.top(buffer) > self.target:
            if at < 0:
                self.over[self.over_count], self.over_at[buffer] = buffer, self.over_count
                self.over_count += 1
        elif at >= 0:
            self.over_count -= 1
            last = self.over[self.over_count]
            self.over[at], self.over_at[last] = last, at
            self.over_at[buffer] = -1

    def judge(self) -> None:
        """Keeps or undoes the last move."""
        rise, too_high = 0.0, self.too_high
        for index in range(self.fit.touched_count):
            buffer = self.fit.touched[index]
            old, new = self.fit.saved[4 * buffer + 1] + self.fit.sizes[buffer], self.top(buffer)
            rise += max(new, self.target) - max(old, self.target)
            too_high += (1 if new >= self.best_size else 0) - (1 if old >= self.best_size else 0)
        luck = self.rng.uniform()
        if too_high and rise * (luck + 0.02) > self.temperature * (1 - luck):
            self.fit.undo()
            return
        self.too_high = too_high
        for index in range(self.fit.touched_count):
            self.list_if_over(self.fit.touched[index])
        self.fit.commit()

    def propose(self) -> None:
        self.fit.work += 40
        buffer = self.pick()
        kind = self.rng.below(8)
        if kind < 2 and self.support >= 0:
            if kind:
                self.move_past(buffer, self.support)
            else:
                self.move_past(self.support, buffer)
            return
        while self.rng.below(2):
            buffer = self.any_neighbour(buffer)
        if kind < 4 and self.first_tie[buffer] < self.first_tie[buffer + 1]:
            self.toggle_tie(buffer)
        else:
            self.move_past(buffer, self.any_neighbour(buffer))

    def pick(self) -> int:
        """Any buffer of the pile under one that sticks out. Sets the `support` that it rests on, or -1."""
        buffer = self.over[self.rng.below(self.over_count)]
        picked, height = buffer, 0
        self.support = -1
        while buffer >= 0 and self.fit.keys[buffer] >= 0:
            height += 1
            member, below = self.fit.head_of(buffer), -1
            rests, choices = buffer, 0
            while member >= 0:
                for entry in range(
                    self.fit.separations.first[member], self.fit.separations.first[member + 1]
                ):
                    if self.rests_on(member, entry):
                        choices += 1
                        if self.rng.below(choices) == 0:
                            rests, below = member, self.fit.separations.other[entry]
                self.fit.work += (
                    4 + self.fit.separations.first[member + 1] - self.fit.separations.first[member]
                )
                member = self.fit.tied_output[member]
            if self.rng.below(height) == 0:
                picked, self.support = rests if self.rng.below(2) else buffer, below
            buffer = below
        return picked

    def rests_on(self, buffer: int, entry: int) -> bool:
        other = self.fit.separations.other[entry]
        gap = self.fit.offsets[buffer] - self.fit.offsets[other] - self.fit.separations.high[entry]
        return 0 <= gap < self.fit.alignments[buffer] and self.fit.keys[other] < self.fit.keys[buffer]

    def any_neighbour(self, buffer: int) -> int:
        first, end = self.fit.separations.first[buffer], self.fit.separations.first[buffer + 1]
        return self.fit.separations.other[first + self.rng.below(end - first)] if first < end else buffer

    def level_past(self, other: int, later: bool) -> int:
        step = 1 + self.rng.below(SPACING // 2)
        return self.fit.level_of(other) + (step if later else -step)

    def move_past(self, buffer: int, other: int) -> None:
        if self.fit.keys[buffer] >= 0 and self.fit.keys[other] >= 0:
            level = self.level_past(other, self.fit.keys[buffer] < self.fit.keys[other])
            self.fit.move(self.fit.head_of(buffer), level)

    def toggle_tie(self, output: int) -> None:
        choices = self.first_tie[output + 1] - self.first_tie[output]
        input_ = self.tie_inputs[self.first_tie[output] + self.rng.below(choices)]
        tied = self.fit.tied_input[output]
        if tied >= 0:
            other = self.any_neighbour(output)
            level = self.level_past(other if self.fit.keys[other] >= 0 else output, self.rng.below(2) == 0)
            self.fit.untie(output, level)
        if tied != input_ and self.fit.may_tie(output, input_):
            self.fit.tie(output, input_, self.fit.level_of(output if self.rng.below(2) else input_))
