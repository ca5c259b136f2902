"""Lagrangian relaxation of the choice of pools, which gives a lower bound and guides the greedy fills.

The constraint that each clique fits each pool moves into the objective, with a multiplier per byte.
Every tensor then chooses its pool alone. Any multipliers give a bound; raising them where a pool
overflows, by exponentiated subgradient steps, gives a good one.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, frexp, gcd, lcm
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.ranges import LiveRanges
from allocator.packing.pieces import Pieces
from allocator.problem.objective import Weights
from allocator.search.assignment.bounds import LowerBounds

Floats: TypeAlias = NDArray[np.float64]

_STEPS = 600
_FIRST_RATE, _LAST_RATE = 3.0, 0.05
_LEAST_SHARE = 1e-7
"""The least share of its first value that a multiplier keeps, so that it can recover."""
_LEAST_AVERAGING_WEIGHT = 0.03
_ROUNDING = 1e-8
"""The margin for rounding, which is far more than the relative error of adding up millions of floats."""


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: Fraction
    """A lower bound on the objective of any plan."""
    shares: Floats
    """How often each tensor that takes room has lately chosen each pool."""
    sizes: list[int]
    """What each pool would need for those shares."""


def relax(
    ranges: LiveRanges, cliques: Pieces, weights: Weights, bounds: LowerBounds, deadline: Deadline
) -> Relaxed:
    """Maximises the dual. `cliques` are of the tensors that take room, and have at least one section."""
    dual, seconds = _Dual(ranges, cliques, weights, bounds), deadline.remaining
    shares, best = np.zeros(dual.cost_deltas.shape), 0.0
    for step in range(_STEPS):
        choices, value = dual.choose()
        best = max(best, value)
        shares += max(1 / (step + 1), _LEAST_AVERAGING_WEIGHT) * (choices - shares)
        deadline.spend(Seconds.LAGRANGIAN_STEP + Seconds.LAGRANGIAN_CELL * len(cliques) * len(ranges.pools))
        if deadline.expired:
            break
        progress = max(step / _STEPS, 1 - deadline.remaining / seconds)
        dual.adjust(choices, _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** progress)
    sizes = np.clip(dual.loads(shares).max(axis=1), dual.least, dual.most)
    bound = Fraction(weights.cycles) * bounds.cycles + Fraction(best)
    return Relaxed(_next_possible(bound, ranges, weights), shares.T, [round(size) for size in sizes])


def _next_possible(bound: Fraction, ranges: LiveRanges, weights: Weights) -> Fraction:
    """Rounds a bound up to a value that an objective can have, with whole bytes and cycles."""
    steps = [Fraction(weights.cycles), *(Fraction(weights.peak) * pool.peak_weight for pool in ranges.pools)]
    unit = Fraction(gcd(*(step.numerator for step in steps)), lcm(*(step.denominator for step in steps)))
    return ceil(bound / unit) * unit if unit else bound


class _Dual:
    """The Lagrangian dual. Its tables have a row for each pool."""

    def __init__(self, ranges: LiveRanges, cliques: Pieces, weights: Weights, bounds: LowerBounds) -> None:
        allowed = ranges.allowed[ranges.sizes > 0].T
        self._cliques, self._bytes = cliques, (cliques.highs - cliques.lows).astype(float)
        self.cost_deltas = np.ascontiguousarray(ranges.cost_deltas(float(weights.cycles)).T)
        self._byte_costs = np.array(
            [float(Fraction(weights.peak) * pool.peak_weight) for pool in ranges.pools]
        )
        held = [cliques.loads((cliques.highs - cliques.lows) * row[cliques.owners]).max() for row in allowed]
        capacities = np.array([np.inf if p.capacity is None else float(p.capacity) for p in ranges.pools])
        self.least = np.array(bounds.sizes, dtype=float)
        self.most = np.maximum(np.minimum(capacities, held), self.least)
        area = float((self._bytes * (cliques.ends - cliques.starts)).sum())
        at_stake = np.where(allowed, self.cost_deltas, 0).max(axis=0).sum()
        worth = at_stake / area + self._byte_costs.max() / cliques.sections
        first = np.where(capacities < held, worth, self._byte_costs / cliques.sections)
        self._multipliers = np.repeat(first[:, None], cliques.sections, axis=1)
        self._smallest = first[:, None] * _LEAST_SHARE

    def choose(self) -> tuple[Floats, float]:
        """Marks each tensor's cheapest pool with 1, and bounds the objective less the least cycles."""
        cliques, prices, totals = self._cliques, self.cost_deltas.copy(), np.zeros_like(self._byte_costs)
        for pool in np.flatnonzero(self._multipliers[:, 0]):
            # On this grid the running sums, and so their differences, are exact.
            grid = 2.0 ** max(frexp(self._multipliers[pool].sum())[1] - 50, -1000)
            sums = np.concatenate([[0], (np.floor(self._multipliers[pool] / grid) * grid).cumsum()])
            penalties = self._bytes * (sums[cliques.ends] - sums[cliques.starts])
            prices[pool] += np.bincount(cliques.owners, penalties, prices.shape[1])
            totals[pool] = sums[-1]
        sizes = np.where(totals > self._byte_costs, self.most, self.least)
        gains, losses = prices.min(axis=0).sum() + (self._byte_costs * sizes).sum(), (totals * sizes).sum()
        choices = prices.argmin(axis=0) == np.arange(len(prices))[:, None]
        return choices.astype(float), float(gains * (1 - _ROUNDING) - losses * (1 + _ROUNDING))

    def loads(self, shares: Floats) -> Floats:
        cliques, cuts = self._cliques, self._cliques.sections + 1
        held = (self._bytes * row[cliques.owners] for row in shares)
        changes = [
            np.bincount(cliques.starts, row, cuts) - np.bincount(cliques.ends, row, cuts) for row in held
        ]
        return np.array(changes).cumsum(axis=1)[:, :-1]

    def adjust(self, choices: Floats, rate: float) -> None:
        loads = self.loads(choices)
        scale = np.where(self._byte_costs > 0, loads.max(axis=1), np.inf).clip(max=self.most)
        scale = np.maximum(scale, self.least).clip(min=1)
        self._multipliers *= np.exp(rate * (loads / scale[:, None]).clip(0, 2))
        totals = self._multipliers.sum(axis=1)
        lowest, highest = (
            totals * np.exp(-rate * (size / scale).clip(0, 2)) for size in (self.most, self.least)
        )
        factors = self._byte_costs.clip(lowest, highest) / np.where(totals > 0, totals, 1)
        self._multipliers *= factors[:, None]
        # Where nothing fits, multipliers would rise for ever.
        self._multipliers.clip(self._smallest, self._smallest / _LEAST_SHARE**3, out=self._multipliers)
