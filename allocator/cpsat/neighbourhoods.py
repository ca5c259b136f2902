"""The size of neighbourhoods in large neighbourhood search (Shaw, 1998), for graphs and packings."""

from allocator.base.budget import Budget

NEIGHBOURHOOD_METHOD = "CP-SAT on neighbourhoods"


class NeighbourhoodSize:
    """Grows while neighbourhoods are solved with no gain, and shrinks while they are not solved in time."""

    GROWTH, SHRINKING, SECONDS = 1.04, 0.9, 0.25

    def __init__(self, first: int) -> None:
        self._size, self._tries = float(first), 0

    @property
    def count(self) -> int:
        return round(self._size)

    def budget(self, budget: Budget) -> Budget:
        self._tries += 1
        return Budget(budget.deadline.within(self.SECONDS), 1, budget.seed + self._tries)

    def adapt(self, *, solved: bool, gained: bool) -> None:
        if not gained:
            self._size = max(2.0, self._size * (self.GROWTH if solved else self.SHRINKING))
