"""Which buffer the branch and bound places next. Nothing here can make a plan or a proof wrong."""

import numpy as np

from allocator.native.arrays import filled
from allocator.native.rng import Rng
from allocator.packing.exact.state import SearchState
from allocator.packing.exact.tables import SearchTables

REACH = 128
"""How many sections to each side of the focus are looked at first."""

# These were tuned by counted steps. Halving or doubling any one changes little.
FADING, NOISE, AREA_SHARE = 0.9, 0.3, 0.25
SLACK_CHOICES, ROOMY_CHOICES, HABIT = 0.5, 30.0, 100.0


class BranchingRule:
    """Fills the section of a valley that has the fewest choices for the trouble that it has given.

    A *valley* is a run of sections with one floor, out of which no buffer that could lie on it reaches.
    The `focus` is where the last failure was. Away from it, buffers return to their `habit`: the offset
    that they last had. So a long stretch is solved a part at a time, and a solved part stays solved.
    """

    def __init__(self, tables: SearchTables, skyline: SearchState, seed: int) -> None:
        self.tables, self.skyline, self.rng = tables, skyline, Rng(seed)
        self.trouble = np.ones(tables.sections).data.cast("B").cast("d")
        self.rank = np.zeros(tables.buffers).data.cast("B").cast("d")
        self.habit, self.ending = filled(tables.buffers, -1), filled(tables.sections + 1)
        self.focus = self.best_section = self.steps = 0
        self.best_score = self.snugness = 0.0

    def focus_on_tightest(self) -> None:
        self.focus = self.skyline.left
        for section in range(self.skyline.left, self.skyline.right):
            if self.skyline.slack(section) < self.skyline.slack(self.focus):
                self.focus = section

    def reshuffle(self, reach: int) -> None:
        """Lets old trouble fade, ranks the buffers anew, and breaks habits within reach of the focus."""
        for section in range(self.skyline.left, self.skyline.right):
            self.trouble[section] = 1 + FADING * (self.trouble[section] - 1)
        by_area = self.rng.uniform() < AREA_SHARE
        self.snugness = self.rng.uniform()
        for buffer in range(self.skyline.start, self.skyline.end):
            first, end = self.tables.first[buffer], self.tables.end[buffer]
            rank = (end - first) * (1 + NOISE * self.rng.uniform())
            self.rank[buffer] = rank * self.tables.size[buffer] if by_area else rank
            if first - reach < self.focus < end + reach:
                self.habit[buffer] = -1
        self.steps += 4 * (self.skyline.end - self.skyline.start)

    def note_trouble(self, section: int) -> None:
        self.focus = section
        self.trouble[section] += 1

    def choose(self) -> int:
        """An unplaced buffer under which no unplaced neighbour fits. Not all may be placed already."""
        reach = REACH
        self.survey(reach)
        while self.best_section < 0:
            reach *= 2
            self.survey(reach)
        if reach > REACH:
            self.focus = self.best_section
        buffer = self.lowest_from(self.best_in(self.best_section))
        self.habit[buffer] = self.skyline.low[buffer]
        return buffer

    def survey(self, reach: int) -> None:
        """Finds the `best_section` within reach of the focus, or -1 if no valley is that near."""
        left, right = max(self.focus - reach, self.skyline.left), min(self.focus + reach, self.skyline.right)
        self.best_section = -1
        self.steps += right - left
        first = left
        while first > self.skyline.left and self.skyline.floor[first - 1] == self.skyline.floor[left]:
            first -= 1
        while first < right:
            floor, end = self.skyline.floor[first], first + 1
            while end < self.skyline.right and self.skyline.floor[end] == floor:
                end += 1
            if floor <= self.skyline.capacity and self.is_valley(first, end):
                self.score(max(first, left), min(end, right))
            first = end

    def is_valley(self, first: int, end: int) -> bool:
        floor = self.skyline.floor[first]
        if first > self.skyline.left and self.skyline.floor[first - 1] < floor and self.crosses(first, first):
            return False
        return not (
            end < self.skyline.right and self.skyline.floor[end] < floor and self.crosses(end - 1, end)
        )

    def crosses(self, section: int, border: int) -> bool:
        """Whether a buffer that could lie on the section's floor is on both sides of the border."""
        floor = self.skyline.floor[section]
        for index in range(self.tables.members_at[section], self.tables.members_at[section + 1]):
            buffer = self.tables.member[index]
            self.steps += 1
            if (
                self.skyline.waiting[buffer] == floor
                and self.tables.first[buffer] < border < self.tables.end[buffer]
            ):
                return True
        return False

    def score(self, first: int, end: int) -> None:
        """Counts each section's candidates in one sweep. Room to waste counts as further choices."""
        floor = self.skyline.floor[first]
        for section in range(first, end + 1):
            self.ending[section] = 0
        candidates = 0
        for index in range(self.tables.members_at[first], self.tables.members_at[first + 1]):
            if self.tables.first[self.tables.member[index]] < first:
                candidates += self.count(self.tables.member[index], floor, end)
        choices_per_byte = ROOMY_CHOICES / self.skyline.capacity
        for section in range(first, end):
            for buffer in range(self.tables.starters_at[section], self.tables.starters_at[section + 1]):
                candidates += self.count(buffer, floor, end)
            candidates -= self.ending[section]
            slack = self.skyline.capacity - floor - self.skyline.unplaced[section]
            choices = candidates + (SLACK_CHOICES + choices_per_byte * slack if slack else 0.0)
            if self.best_section < 0 or choices < self.best_score * self.trouble[section]:
                self.best_section, self.best_score = section, choices / self.trouble[section]
        self.steps += 8 * (end - first) + self.tables.members_at[first + 1] - self.tables.members_at[first]

    def count(self, buffer: int, floor: int, end: int) -> int:
        if self.skyline.waiting[buffer] != floor:
            return 0
        self.ending[min(self.tables.end[buffer], end)] += 1
        return 1

    def best_in(self, section: int) -> int:
        floor = self.skyline.floor[section]
        best, best_merit = -1, 0.0
        for index in range(self.tables.members_at[section], self.tables.members_at[section + 1]):
            buffer = self.tables.member[index]
            if self.skyline.waiting[buffer] == floor:
                top = floor + self.tables.size[buffer]
                fit = self.fit(self.tables.first[buffer] - 1, floor, top) + self.fit(
                    self.tables.end[buffer], floor, top
                )
                merit = self.rank[buffer] * (1 + self.snugness * fit)
                if self.habit[buffer] == floor:
                    merit *= HABIT
                if merit > best_merit:
                    best, best_merit = buffer, merit
        return best

    def fit(self, beside: int, floor: int, top: int) -> int:
        """1 if a buffer ends at the valley's wall, and 2 if it is also level with the top of that wall."""
        if beside < self.skyline.left or beside >= self.skyline.right:
            return 1
        if self.skyline.floor[beside] == floor:
            return 0
        return 2 if self.skyline.floor[beside] == top else 1

    def lowest_from(self, buffer: int) -> int:
        """Steps down to any neighbour that fits underneath: gaps and conflicts hide some from floors."""
        edge = self.tables.edges_at[buffer]
        while edge < self.tables.edges_at[buffer + 1]:
            other = self.tables.neighbour[edge]
            if self.skyline.waiting[other] + self.tables.below[edge] <= self.skyline.low[buffer]:
                buffer, edge = other, self.tables.edges_at[other]
            else:
                edge += 1
        return buffer
