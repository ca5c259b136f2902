"""What makes one choice of loops better than another."""

from typing import NamedTuple

TIME_WEIGHT = 0.2
"""The price of work: a tenth more instructions must save 2% of the arena."""


class Goal(NamedTuple):
    """The user's limits on the whole arena and on its head, if there are any."""

    arena: int | None = None
    head: int | None = None

    def rank(self, arena: float, head: float, work: float) -> tuple[float, float, float]:
        """A choice's rank, of which lower is better. `work` is its extra share of instructions."""
        overflow = 0 if self.head is None else max(0, head - self.head)
        if self.arena is None:
            return overflow, arena * (1 + TIME_WEIGHT * work), work
        return overflow, max(arena, self.arena), work

    def is_met(self, arena: float, head: float) -> bool:
        return (self.arena is None or arena <= self.arena) and (self.head is None or head <= self.head)
