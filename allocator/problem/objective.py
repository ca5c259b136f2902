"""What a search is asked for, and how two plans compare under it."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple, TypeAlias

from allocator.base.pickling import public
from allocator.problem.declarations import Meta, Real, validate
from allocator.problem.hardware import Pool

ObjectiveName: TypeAlias = Literal["weighted", "peak", "cycles", "fit"]

ANY_SIZE = 2**62


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class Weights:
    """The coefficients of the objective."""

    peak: Annotated[Real, "For each byte of peak."] = 0
    cycles: Annotated[Real, "For each cycle."] = 0
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, "objective")


DEFAULT_WEIGHTS = Weights(peak=1, cycles=1)


class Figures(NamedTuple):
    peak: Fraction
    cycles: int

    def weighted(self, weights: Weights) -> Fraction:
        return Fraction(weights.peak) * self.peak + Fraction(weights.cycles) * self.cycles


@dataclass(frozen=True)
class Objective:
    weights: Weights
    tie_break: Weights | None = None
    """The weights that decide between plans of equal objective."""
    first_fit: bool = False
    """Whether any plan within the capacities ends the search."""

    @staticmethod
    def of(own: Weights, objective: ObjectiveName) -> "Objective":
        """The objective of that name, for an instance whose `own` weights are these."""
        peak, cycles = Weights(peak=1), Weights(cycles=1)
        if objective == "peak":
            return Objective(peak, tie_break=cycles)
        if objective == "cycles":
            return Objective(cycles, tie_break=peak)
        weights = Weights(peak=own.peak, cycles=own.cycles)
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
        """The objective and the tie-break of these figures. Lower is better."""
        tie = figures.weighted(self.tie_break) if self.tie_break else Fraction(0)
        return figures.weighted(self.weights), tie
