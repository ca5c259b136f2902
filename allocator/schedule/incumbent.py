"""The best solution so far and what is proved about it, shared by the searches of one call."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from threading import RLock
from typing import TYPE_CHECKING

from allocator.base.budget import Deadline
from allocator.base.errors import FalseProofError
from allocator.problem.hardware import Chip
from allocator.problem.objective import Figures, Objective

if TYPE_CHECKING:
    from allocator.schedule.model import Solution


def measure(chip: Chip, solution: "Solution") -> Figures | None:
    """The peak and cycles of a solution. `None` if a pool is over its capacity."""
    sizes = solution.sizes
    if any(pool.capacity is not None and sizes[pool.name] > pool.capacity for pool in chip.pools):
        return None
    return Figures(chip.peak(sizes), solution.cycles)


@dataclass(frozen=True)
class Best:
    """A solution with its figures, and the name of the method that found it."""

    solution: "Solution"
    figures: Figures
    objective: Fraction
    tie: Fraction
    method: str


class Incumbent:
    """The best solution so far and the best bounds. It is safe from several threads.

    It stops the deadline as soon as nothing is left to search for, and raises `FalseProofError`
    as soon as a plan and a proof contradict each other.
    """

    def __init__(
        self,
        chip: Chip,
        objective: Objective,
        deadline: Deadline,
        on_change: "Callable[[Incumbent], None] | None" = None,
    ) -> None:
        self.chip, self.objective = chip, objective
        self.best: Best | None = None
        self.lower_bounds = Figures(Fraction(0), 0)
        """The peak and the cycles that no plan can be below."""
        self.bound_method: str | None = None
        self.steady_bound = Fraction(0)
        """For a loop, a bound on the objective if each trip counts as one interval of whole cycles."""
        self.leeway = 0
        """The cycles that a plan may save by means that no prover knows. Every proof allows for them."""
        self._proved = Fraction(0), Fraction(0)
        """Lower bounds on the objective and on the tie-break."""
        self._proved_infeasible = False
        self._least: Figures | None = None
        self._least_rank: tuple[Fraction, Fraction] | None = None
        """The lowest rank among the plans offered from within the plan space, as `_least` is for figures."""
        self._deadline, self._on_change = deadline, on_change
        self._lock = RLock()

    @property
    def bound(self) -> Fraction:
        """The proved bound, or the best objective if a warm start from outside the plan space is lower."""
        return min(self._proved[0], self.best.objective) if self.best else self._proved[0]

    @property
    def optimal(self) -> bool:
        return self.best is not None and self.best.objective <= self.bound

    @property
    def infeasible(self) -> bool:
        return self._proved_infeasible and self.best is None

    @property
    def done(self) -> bool:
        if self.best is None:
            return self._proved_infeasible
        return self.objective.first_fit or (self.optimal and self.best.tie <= self._proved[1])

    def offer(
        self,
        solution: "Solution",
        method: str,
        *,
        in_space: bool = True,
        wins_ties: bool = False,
    ) -> bool:
        """Keeps a solution that fits the capacities and beats the best, and says whether it did.

        A user's plan may lie outside the plan space, and so beat a true proof.
        """
        if (figures := measure(self.chip, solution)) is None:
            return False
        rank = self.objective.rank(figures)
        with self._lock:
            if in_space:
                least = self._least or figures
                self._least = Figures(min(least.peak, figures.peak), min(least.cycles, figures.cycles))
                self._least_rank = min(self._least_rank or rank, rank)
                self._check_proofs()
            best = self.best and (self.best.objective, self.best.tie)
            if best and (rank > best if wins_ties else rank >= best):
                return False
            self.best = Best(solution, figures, *rank, method)
            self._changed()
        return True

    def prove(
        self,
        method: str,
        *,
        peak: Fraction | int = 0,
        cycles: int = 0,
        objective: Fraction | int = 0,
        tie: Fraction | int = 0,
    ) -> None:
        """Records lower bounds over the whole plan space; `tie` is over its optimal plans."""
        spared, spared_tie = self.objective.rank(Figures(Fraction(0), self.leeway))
        cycles, objective, tie = cycles - self.leeway, objective - spared, tie - spared_tie
        with self._lock:
            before = self._proved[0]
            self.lower_bounds = Figures(
                max(self.lower_bounds.peak, Fraction(peak)), max(self.lower_bounds.cycles, cycles)
            )
            implied, implied_tie = self.objective.rank(self.lower_bounds)
            self._proved = max(before, objective, implied), max(self._proved[1], tie, implied_tie)
            if self._proved[0] > before and not self._proved_infeasible:
                self.bound_method = method
            self._changed()

    def prove_steady(self, method: str, bound: Fraction, *, objective: Fraction | int = 0) -> None:
        """Records a bound on a loop's steady state, and the bound on its objective that follows."""
        with self._lock:
            self.steady_bound = max(self.steady_bound, bound)
            self.prove(method, objective=objective)

    def prove_infeasible(self, method: str) -> None:
        """Records that the whole plan space holds no plan."""
        with self._lock:
            self._proved_infeasible, self.bound_method = True, method
            self._changed()

    def _check_proofs(self) -> None:
        if self._least is None or self._least_rank is None:
            return
        if self._proved_infeasible:
            raise FalseProofError("there is a plan, though it was proved that there is none")
        for name, reached, bound in (
            ("peak", self._least.peak, self.lower_bounds.peak),
            ("cycles", self._least.cycles, self.lower_bounds.cycles),
            ("objective", self._least_rank[0], self._proved[0]),
        ):
            FalseProofError.unless_below(name, bound, reached)
        if self._least_rank[0] == self._proved[0]:
            FalseProofError.unless_below("tie-break", self._proved[1], self._least_rank[1])

    def _changed(self) -> None:
        self._check_proofs()
        if self._on_change:
            self._on_change(self)
        if self.done:
            self._deadline.stop()
