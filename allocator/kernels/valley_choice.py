"""Which buffer the valley search places next. Nothing here can make a plan or a proof wrong."""

import os

import numpy as np

from allocator.kernels.arrays import filled
from allocator.kernels.dice import Dice
from allocator.kernels.valley_skyline import Skyline
from allocator.kernels.valley_tables import ValleyTables

REACH = 128
"""How many sections to each side of the last trouble are looked at first."""


class Chooser:
    """Fills the lowest point of a valley, where the choice is smallest and failures were most frequent.

    A *valley* is a run of sections with one floor, out of which no buffer that could lie on it reaches.
    """

    def __init__(self, tables: ValleyTables, skyline: Skyline, seed: int) -> None:
        self.tables, self.skyline, self.dice = tables, skyline, Dice(seed)
        self.trouble, self.rank = np.ones(tables.sections).data, np.zeros(tables.buffers).data
        self.ending = filled(tables.sections + 1)
        self.hint = filled(tables.buffers, -1)
        self.focus = self.best_section = self.steps = 0
        self.best_score = self.snugness = 0.0
        self.k = np.array(
            [
                float(os.environ.get(f"K{i}", d))
                for i, d in enumerate(
                    [0.9, 0.3, 0.25, 1, 0.5, 1, 1, 0, 0, 100, 500, 128, 0, 0, 0, 0, 0, 0, 0, 0]
                )
            ]
        ).data

    def begin(self) -> None:
        self.focus = self.skyline.left
        for section in range(self.skyline.left, self.skyline.right):
            if self.skyline.slack(section) < self.skyline.slack(self.focus):
                self.focus = section
        self.reshuffle()

    def reshuffle(self) -> None:
        """Lets old trouble fade, and ranks the buffers anew: by span or by area, with noise."""
        for section in range(self.skyline.left, self.skyline.right):
            self.trouble[section] = 1 + self.k[0] * (self.trouble[section] - 1)
        by_area = self.dice.uniform() < self.k[2]
        self.snugness = self.k[3] * self.dice.uniform()
        for buffer in range(self.skyline.start, self.skyline.end):
            rank = (self.tables.end[buffer] - self.tables.first[buffer]) * (
                1 + self.k[1] * self.dice.uniform()
            )
            self.rank[buffer] = rank * self.tables.size[buffer] if by_area else rank
        self.steps += 4 * (self.skyline.end - self.skyline.start)

    def note_failure(self, buffer: int) -> None:
        """Marks the section that overflowed, if one did, and those of the buffer that was to blame."""
        first, end = self.tables.first[buffer], self.tables.end[buffer]
        for section in range(first, end):
            self.trouble[section] += self.k[5] / (end - first)
        if self.k[8] == 1:
            self.hint[buffer] = -1
        if self.k[8] == 2:
            for index in range(self.skyline.nogoods.draft_size):
                self.hint[self.skyline.nogoods.drafted[index]] = -1
        if self.skyline.overfull >= 0:
            self.focus = self.skyline.overfull
            self.trouble[self.focus] += self.k[6]
            self.skyline.overfull = -1

    def choose(self) -> int:
        """An unplaced buffer under which no unplaced neighbour fits. There must be one."""
        reach = REACH
        self.best_section = -1
        while self.best_section < 0:
            self.survey(
                max(self.focus - reach, self.skyline.left), min(self.focus + reach, self.skyline.right)
            )
            if reach > REACH and self.best_section >= 0:
                self.focus = self.best_section
            reach *= 2
        return self.lowest_from(self.best_in(self.best_section))

    def survey(self, left: int, right: int) -> None:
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
        floor = self.skyline.floor[first]
        for section in range(first, end + 1):
            self.ending[section] = 0
        candidates = 0
        for index in range(self.tables.members_at[first], self.tables.members_at[first + 1]):
            if self.tables.first[self.tables.member[index]] < first:
                candidates += self.count(self.tables.member[index], floor, end)
        for section in range(first, end):
            for buffer in range(self.tables.starters_at[section], self.tables.starters_at[section + 1]):
                candidates += self.count(buffer, floor, end)
            candidates -= self.ending[section]
            choices = candidates + (
                self.k[4] if floor + self.skyline.unplaced[section] < self.skyline.capacity else 0.0
            )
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
                if self.hint[buffer] == floor:
                    merit *= 1 + self.k[7]
                if merit > best_merit:
                    best, best_merit = buffer, merit
        self.hint[best] = floor
        return best

    def fit(self, beside: int, floor: int, top: int) -> int:
        """1 if a buffer ends at the valley's wall, and 2 if it is also level with the top of that wall."""
        if beside < self.skyline.left or beside >= self.skyline.right:
            return 1
        if self.skyline.floor[beside] == floor:
            return 0
        return 2 if self.skyline.floor[beside] == top else 1

    def lowest_from(self, buffer: int) -> int:
        """Steps down to any neighbour that fits underneath, as gaps and conflicts can hide from the floors."""
        edge = self.tables.edges_at[buffer]
        while edge < self.tables.edges_at[buffer + 1]:
            other = self.tables.neighbour[edge]
            if self.skyline.waiting[other] + self.tables.below[edge] <= self.skyline.low[buffer]:
                buffer, edge = other, self.tables.edges_at[other]
            else:
                edge += 1
        return buffer
