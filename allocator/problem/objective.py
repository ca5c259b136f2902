"""What a search is asked for, and how two plans compare under it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance, Weights

ObjectiveName: TypeAlias = Literal["weighted", "peak", "cycles", "fit"]

ANY_SIZE = 2**62


class Figures(NamedTuple):
    peak: Fraction
    cycles: int

    def weighted(self, weights: Weights) -> Fraction:
        return Fraction(weights.peak) * self.peak + Fraction(weights.cycles) * self.cycles


@dataclass(frozen=True)
class Objective:
    weights: Weights
    tie_break: Weights | None = None
    """Decides between plans of equal objective."""
    first_fit: bool = False
    """Whether any plan within the capacities ends the search."""

    @staticmethod
    def of(instance: Instance, objective: ObjectiveName) -> "Objective":
        peak, cycles = Weights(peak=1), Weights(cycles=1)
        if objective == "peak":
            return Objective(peak, tie_break=cycles)
        if objective == "cycles":
            return Objective(cycles, tie_break=peak)
        weights = Weights(peak=instance.objective.peak, cycles=instance.objective.cycles)
        return Objective(weights, first_fit=objective == "fit")

    @property
    def peak_counts(self) -> bool:
        return not self.first_fit and any(
            weights.peak for weights in (self.weights, self.tie_break) if weights
        )

    def good_enough(self, pool: Pool, lower_bound: int = 0) -> int:
        """The size at or below which packing a pool need not go on; `ANY_SIZE` if no size matters."""
        room = ANY_SIZE if pool.capacity is None else pool.capacity
        return min(lower_bound, room) if pool.peak_weight and self.peak_counts else room

    def rank(self, figures: Figures) -> tuple[Fraction, Fraction]:
        """Lower is better."""
        return figures.weighted(self.weights), figures.weighted(self.tie_break or Weights())
