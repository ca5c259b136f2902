"""Transforms: ways to restate a graph as a simpler one, whose schedules expand into schedules of the first.

What a search proves about the restated graph holds for that choice alone.
"""

from collections.abc import Iterator
from typing import Protocol, TypeVar

from allocator.base.budget import Budget
from allocator.graph.tables import Tables
from allocator.schedule.model import Schedule

C = TypeVar("C")


class Restated(Protocol):
    """A graph to which one choice of a transform has been applied."""

    @property
    def tables(self) -> Tables: ...

    @property
    def steps(self) -> int:
        """About how many steps its schedules have, once they are expanded."""

    def expand(self, schedule: Schedule) -> Schedule:
        """The schedule of the original graph that a schedule of these tables stands for."""


class Transform(Protocol[C]):
    def candidates(self, budget: Budget) -> Iterator[C]:
        """The choices that are worth a search, the likeliest first."""

    def apply(self, choice: C) -> Restated: ...
