"""What a row of the table of methods says, and how the rows are run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeAlias, TypeVar

from allocator.base.budget import Budget
from allocator.graph.features import Feature


class State(Protocol):
    """What the methods of one solve have in common."""

    @property
    def features(self) -> Feature: ...


S = TypeVar("S", bound=State)

ALWAYS = 1e-9
"""A grace that starts a method past the limit, but gives it no time to search."""


@dataclass(frozen=True)
class Method(Generic[S]):
    """A search or a bound. Rows that have one name are switched off together."""

    name: str
    run: Callable[[S, Budget], object]
    supports: Feature
    """The features that it knows. It is not run on a graph that has any other."""
    when: Callable[[S, Budget], bool] | None = None
    """Whether it has anything to do, and time enough to be of use."""
    share: float | Callable[[S, Budget], float] = 1.0
    """How much of the time that is left it may take. What it does not take is left for the next."""
    grace: float | Callable[[S, Budget], float] = 0.0
    """The seconds that it gets even past the limit. A method that has none is not started then."""

    def applies(self, state: S, budget: Budget) -> bool:
        if self.name in budget.without or state.features not in self.supports:
            return False
        has_time = not budget.deadline.expired or _value(self.grace, state, budget) > 0
        return has_time and (self.when is None or self.when(state, budget))


Row: TypeAlias = Method[S] | tuple[Method[S], ...]
"""A method, or several that run side by side on all of the first one's share."""


def run_methods(rows: Sequence[Row[S]], state: S, budget: Budget) -> None:
    """Runs each row that applies, in order. A proof ends them all, since it stops the deadline."""
    for row in rows:
        methods = [each for each in (row if isinstance(row, tuple) else [row]) if each.applies(state, budget)]
        if not methods:
            continue
        first = methods[0]
        own = budget.share(_value(first.share, state, budget)).at_least(_value(first.grace, state, budget))
        if len(methods) == 1:
            first.run(state, own)
        else:
            own.side_by_side([partial(each.run, state) for each in methods])


def _value(setting: float | Callable[[S, Budget], float], state: S, budget: Budget) -> float:
    return setting(state, budget) if callable(setting) else setting
