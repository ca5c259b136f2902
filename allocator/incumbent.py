"""The best decisions so far and what is proved about them, shared by the searches of one call."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from threading import RLock

from allocator.deadline import Deadline
from allocator.goal import Figures, Goal
from allocator.graph.decisions import Decisions
from allocator.instance import Instance
from allocator.lower.figures import measure


@dataclass(frozen=True)
class Best:
    decisions: Decisions
    figures: Figures
    objective: Fraction
    tie: Fraction


class Incumbent:
    """Stops the deadline as soon as nothing is left to search for. Safe from several threads."""

    def __init__(
        self,
        instance: Instance,
        goal: Goal,
        deadline: Deadline,
        on_change: "Callable[[Incumbent], None] | None" = None,
    ) -> None:
        self.instance, self.goal = instance, goal
        self.best: Best | None = None
        self.floor = Figures(Fraction(0), 0)
        """No plan has a lower peak, and none has fewer cycles."""
        self._objective_bound = self._tie_bound = Fraction(0)
        self._proved_infeasible = False
        self._deadline, self._on_change = deadline, on_change
        self._lock = RLock()

    @property
    def bound(self) -> Fraction:
        return max(self._objective_bound, self.goal.rank(self.floor)[0])

    @property
    def optimal(self) -> bool:
        return self.best is not None and self.best.objective <= self.bound

    @property
    def infeasible(self) -> bool:
        """A plan in hand outweighs any proof that there is none."""
        return self._proved_infeasible and self.best is None

    @property
    def done(self) -> bool:
        if self.best is None:
            return self._proved_infeasible
        tie_bound = max(self._tie_bound, self.goal.rank(self.floor)[1])
        return self.goal.first_fit or (self.optimal and self.best.tie <= tie_bound)

    def offer(self, decisions: Decisions) -> bool:
        """Keeps decisions that fit the capacities and beat the best, and says whether it did."""
        figures = measure(self.instance, decisions)
        if figures is None:
            return False
        rank = self.goal.rank(figures)
        with self._lock:
            if self.best is not None and rank >= (self.best.objective, self.best.tie):
                return False
            self.best = Best(decisions, figures, *rank)
            self._changed()
        return True

    def prove(
        self,
        *,
        peak: Fraction | int = 0,
        cycles: int = 0,
        objective: Fraction | int = 0,
        tie: Fraction | int = 0,
    ) -> None:
        """Records lower bounds over the whole plan space; `tie` is over its optimal plans."""
        with self._lock:
            self.floor = Figures(max(self.floor.peak, Fraction(peak)), max(self.floor.cycles, cycles))
            self._objective_bound = max(self._objective_bound, Fraction(objective))
            self._tie_bound = max(self._tie_bound, Fraction(tie))
            self._changed()

    def prove_infeasible(self) -> None:
        """Records that the whole plan space holds no plan."""
        with self._lock:
            self._proved_infeasible = True
            self._changed()

    def _changed(self) -> None:
        if self._on_change:
            self._on_change(self)
        if self.done:
            self._deadline.stop()
