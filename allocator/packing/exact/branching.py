"""The branching rule: which buffer is placed next. Nothing here can make a plan or a proof wrong."""

import numpy as np

from allocator.native.arrays import filled
from allocator.native.rng import Rng
from allocator.packing.exact.state import SearchState
from allocator.packing.exact.tables import SearchTables

REACH = 128
"""How many sections to each side of the focus are looked at first."""

# These were tuned by counted steps. Halving or doubling any one changes little.
FADING, NOISE, AREA_SHARE = 0.9, 0.3, 0.25
SLACK_CHOICES, ROOMY_CHOICES, SAVED_OFFSET = 0.5, 30.0, 100.0


class BranchingRule:
    """Fills the section of a valley that has the fewest choices for its activity, a count of its failures.

    A *valley* is a run of sections with one floor, out of which no buffer that could lie on it reaches.
    The `focus` is where the last failure was. Away from it, buffers return to their `saved_offset`, as in
    phase saving. So a long stretch is solved a part at a time, and a solved part stays solved.
    """

    def __init__(self, tables: SearchTables, state: SearchState, seed: int) -> None:
        self.tables, self.state, self.rng = tables, state, Rng(seed)
        self.activity = np.ones(tables.sections).data.cast("B").cast("d")
        self.rank = np.zeros(tables.buffers).data.cast("B").cast("d")
        self.saved_offset, self.ending = filled(tables.buffers, -1), filled(tables.sections + 1)
        self.focus = self.best_section = self.steps = 0
        self.best_score = self.snugness = 0.0

    def focus_on_least_slack(self) -> None:
        self.focus = self.state.left
        for section in range(self.state.left, self.state.right):
            if self.state.slack(section) < self.state.slack(self.focus):
                self.focus = section

    def reshuffle(self, reach: int) -> None:
        """Decays the activities, ranks the buffers anew, and forgets saved offsets near the focus."""
        for section in range(self.state.left, self.state.right):
            self.activity[section] = 1 + FADING * (self.activity[section] - 1)
        by_area = self.rng.uniform() < AREA_SHARE
        self.snugness = self.rng.uniform()
        for buffer in range(self.state.start, self.state.end):
            first, end = self.tables.first[buffer], self.tables.end[buffer]
            rank = (end - first) * (1 + NOISE * self.rng.uniform())
            self.rank[buffer] = rank * self.tables.size[buffer] if by_area else rank
            if first - reach < self.focus < end + reach:
                self.saved_offset[buffer] = -1
        self.steps += 4 * (self.state.end - self.state.start)

    def bump_activity(self, section: int) -> None:
        self.focus = section
        self.activity[section] += 1

    def choose(self) -> int:
        """Picks an unplaced buffer under which no unplaced neighbour fits. Some buffer must be unplaced."""
        reach = REACH
        self.survey(reach)
        while self.best_section < 0:  # The lowest floor is a valley, so this ends once all are in reach.
            reach *= 2
            self.survey(reach)
        if reach > REACH:
            self.focus = self.best_section
        buffer = self.lowest_from(self.best_in(self.best_section))
        self.saved_offset[buffer] = self.state.low[buffer]
        return buffer

    def survey(self, reach: int) -> None:
        """Finds the `best_section` within reach of the focus, or -1 if no valley is that near."""
        left, right = max(self.focus - reach, self.state.left), min(self.focus + reach, self.state.right)
        self.best_section = -1
        self.steps += right - left
        first = left
        while first > self.state.left and self.state.floor[first - 1] == self.state.floor[left]:
            first -= 1
        while first < right:
            floor, end = self.state.floor[first], first + 1
            while end < self.state.right and self.state.floor[end] == floor:
                end += 1
            if floor <= self.state.capacity and self.is_valley(first, end):
                self.score(max(first, left), min(end, right))
            first = end

    def is_valley(self, first: int, end: int) -> bool:
        floor = self.state.floor[first]
        if first > self.state.left and self.state.floor[first - 1] < floor and self.crosses(first, first):
            return False
        return not (end < self.state.right and self.state.floor[end] < floor and self.crosses(end - 1, end))

    def crosses(self, section: int, border: int) -> bool:
        """Whether a buffer that could lie on the section's floor is on both sides of the border."""
        floor = self.state.floor[section]
        for index in range(self.tables.members_at[section], self.tables.members_at[section + 1]):
            buffer = self.tables.member[index]
            self.steps += 1
            if (
                self.state.waiting[buffer] == floor
                and self.tables.first[buffer] < border < self.tables.end[buffer]
            ):
                return True
        return False

    def score(self, first: int, end: int) -> None:
        """Counts each section's candidates in one sweep. Room to waste counts as further choices."""
        floor = self.state.floor[first]
        for section in range(first, end + 1):
            self.ending[section] = 0
        candidates = 0
        for index in range(self.tables.members_at[first], self.tables.members_at[first + 1]):
            if self.tables.first[self.tables.member[index]] < first:
                candidates += self.count(self.tables.member[index], floor, end)
        choices_per_byte = ROOMY_CHOICES / self.state.capacity
        for section in range(first, end):
            for buffer in range(self.tables.starters_at[section], self.tables.starters_at[section + 1]):
                candidates += self.count(buffer, floor, end)
            candidates -= self.ending[section]
            slack = self.state.capacity - floor - self.state.unplaced[section]
            choices = candidates + (SLACK_CHOICES + choices_per_byte * slack if slack else 0.0)
            if self.best_section < 0 or choices < self.best_score * self.activity[section]:
                self.best_section, self.best_score = section, choices / self.activity[section]
        self.steps += 8 * (end - first) + self.tables.members_at[first + 1] - self.tables.members_at[first]

    def count(self, buffer: int, floor: int, end: int) -> int:
        if self.state.waiting[buffer] != floor:
            return 0
        self.ending[min(self.tables.end[buffer], end)] += 1
        return 1

    def best_in(self, section: int) -> int:
        floor = self.state.floor[section]
        best, best_merit = -1, 0.0
        for index in range(self.tables.members_at[section], self.tables.members_at[section + 1]):
            buffer = self.tables.member[index]
            if self.state.waiting[buffer] == floor:
                top = floor + self.tables.size[buffer]
                fit = self.fit(self.tables.first[buffer] - 1, floor, top)
                fit += self.fit(self.tables.end[buffer], floor, top)
                merit = self.rank[buffer] * (1 + self.snugness * fit)
                if self.saved_offset[buffer] == floor:
                    merit *= SAVED_OFFSET
                if merit > best_merit:
                    best, best_merit = buffer, merit
        return best

    def fit(self, beside: int, floor: int, top: int) -> int:
        """A buffer's snugness: 1 if it ends at the valley's wall, and 2 if also level with its top."""
        if beside < self.state.left or beside >= self.state.right:
            return 1
        if self.state.floor[beside] == floor:
            return 0
        return 2 if self.state.floor[beside] == top else 1

    def lowest_from(self, buffer: int) -> int:
        """Steps down to any neighbour that fits underneath: gaps and conflicts hide some from floors.

        Each step leads to a buffer that can lie strictly lower, so it ends.
        """
        edge = self.tables.edges_at[buffer]
        while edge < self.tables.edges_at[buffer + 1]:
            other = self.tables.neighbour[edge]
            if self.state.waiting[other] + self.tables.below[edge] <= self.state.low[buffer]:
                buffer, edge = other, self.tables.edges_at[other]
            else:
                edge += 1
        return buffer
