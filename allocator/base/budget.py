"""When a search must stop, and what it may use until then."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from allocator.base.threads import run_in_threads


class Clock:
    """Real time."""

    def now(self) -> float:
        return time.monotonic()

    def spend(self, seconds: float) -> None:
        """Does nothing, since real time passes by itself."""


class WorkClock(Clock):
    """Time that passes only as work is reported, and so the same way on every run."""

    def __init__(self) -> None:
        self._spent = 0.0

    def now(self) -> float:
        return self._spent

    def spend(self, seconds: float) -> None:
        self._spent += seconds


class Deadline:
    """A point in time, which any thread may bring forward to now with `stop`.

    Searches never read another clock, and report each batch of work with `spend`. That is all
    that makes them reproducible.
    """

    def __init__(self, seconds: float, clock: Clock | None = None, parent: "Deadline | None" = None) -> None:
        self._clock = clock or Clock()
        self._end = self._clock.now() + seconds
        self._parent = parent
        self._stop_at, self._kept_back = inf, 0.0

    @property
    def reproducible(self) -> bool:
        return isinstance(self._clock, WorkClock)

    @property
    def remaining(self) -> float:
        now = self._clock.now()
        own = 0.0 if now >= self._stop_at else max(self._end - self._kept_back - now, 0.0)
        return own if self._parent is None else min(own, self._parent.remaining)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def now(self) -> float:
        return self._clock.now()

    def spend(self, seconds: float) -> None:
        """Reports work, as the seconds that its counted steps take on a typical machine."""
        self._clock.spend(seconds)

    def within(self, seconds: float) -> "Deadline":
        """A deadline that ends after `seconds` or with this one, and can be stopped alone."""
        return Deadline(seconds, self._clock, self)

    def keep_back(self, seconds: float) -> None:
        """Brings the end forward by `seconds`, to leave time for what follows. Calls do not add up."""
        self._kept_back = seconds

    def stop(self) -> None:
        self._stop_at = -inf

    def stop_in(self, seconds: float) -> None:
        """Stops after `seconds`, unless it is called again. Till then searches plan for all that remains."""
        if (now := self._clock.now()) < self._stop_at:
            self._stop_at = now + seconds


@dataclass(frozen=True)
class Budget:
    """What a search may use. With a reproducible deadline there is always one worker."""

    deadline: Deadline
    workers: int = 1
    seed: int = 0
    without: frozenset[str] = frozenset()
    """The names of the methods that are switched off."""

    def share(self, fraction: float, at_most: float = inf) -> "Budget":
        """The same budget, for a fraction of the time that remains."""
        seconds = min(self.deadline.remaining * fraction, at_most)
        return replace(self, deadline=self.deadline.within(seconds))

    def at_least(self, seconds: float) -> "Budget":
        """This budget, or one of that much work if less is left, for a step that is worth an overrun."""
        if self.deadline.remaining >= seconds:
            return self
        return replace(self, deadline=Deadline(seconds, WorkClock()), workers=1)

    def side_by_side(self, searches: "Sequence[Callable[[Budget], object]]") -> None:
        """Runs searches with a seed each, in threads if there are workers enough, else in turn.

        In turn, each gets an equal share of the time that the earlier ones left.
        """
        seeds = [self.seed * len(searches) + index for index in range(len(searches))]
        if self.workers < len(searches) or len(searches) < 2:
            for index, (search, seed) in enumerate(zip(searches, seeds, strict=True)):
                search(replace(self.share(1 / (len(searches) - index)), seed=seed))
            return
        deadline, workers = self.share(1).deadline, self.workers // len(searches)
        budgets = [replace(self, deadline=deadline, workers=workers, seed=seed) for seed in seeds]
        run_in_threads(list(map(partial, searches, budgets)), deadline.stop)
