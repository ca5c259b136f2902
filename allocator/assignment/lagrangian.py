"""A Lagrangian bound on the choice of pools.

Instead of having to fit, a tensor pays a toll for each byte that it holds in each clique of its pool,
and each pool gets its tolls back for the bytes of its size. Every tensor then chooses alone. Any tolls
give a bound; raising them where a pool overflows, by multiplicative steps, gives a good one.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil, frexp, gcd, lcm
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.assignment.bounds import LowerBounds
from allocator.base.budget import Deadline
from allocator.graph.ranges import LiveRanges
from allocator.packing.pieces import Pieces
from allocator.problem.instance import Weights

Floats: TypeAlias = NDArray[np.float64]

_STEPS = 600
_FIRST_RATE, _LAST_RATE = 3.0, 0.05
_FAINTEST = 1e-7
"""No toll falls below this share of its pool's first tolls, so that it can recover."""
_ROUNDING = 1e-8
"""Far more than the relative error of adding up millions of floats."""
_SECONDS_PER_STEP, _SECONDS_PER_CELL = 1e-4, 4e-8


@dataclass(frozen=True, eq=False)
class Relaxed:
    bound: Fraction
    """On the objective of any plan."""
    shares: Floats
    """By tensor that takes room and by pool, how often the one chose the other of late."""
    sizes: list[int]
    """What each pool would need for those shares."""


def relax(
    ranges: LiveRanges, cliques: Pieces, weights: Weights, floors: LowerBounds, deadline: Deadline
) -> Relaxed:
    """`cliques` are of the tensors that take room, and have at least one section."""
    market, seconds = _Market(ranges, cliques, weights, floors), deadline.remaining
    shares, best = np.zeros(market.cost_deltas.shape), 0.0
    for step in range(_STEPS):
        choices, value = market.choose()
        best = max(best, value)
        shares += max(1 / (step + 1), 0.03) * (choices - shares)
        deadline.spend(_SECONDS_PER_STEP + _SECONDS_PER_CELL * len(cliques) * len(ranges.pools))
        if deadline.expired:
            break
        progress = max(step / _STEPS, 1 - deadline.remaining / seconds)
        market.adjust(choices, _FIRST_RATE * (_LAST_RATE / _FIRST_RATE) ** progress)
    sizes = np.clip(market.loads(shares).max(axis=1), market.least, market.most)
    bound = Fraction(weights.cycles) * floors.cycles + Fraction(best)
    return Relaxed(_next_possible(bound, ranges, weights), shares.T, [round(size) for size in sizes])


def _next_possible(bound: Fraction, ranges: LiveRanges, weights: Weights) -> Fraction:
    """An objective is a whole number of bytes and cycles, each times its weight."""
    steps = [Fraction(weights.cycles), *(Fraction(weights.peak) * pool.peak_weight for pool in ranges.pools)]
    unit = Fraction(gcd(*(step.numerator for step in steps)), lcm(*(step.denominator for step in steps)))
    return ceil(bound / unit) * unit if unit else bound


class _Market:
    """Its tables have a row for each pool."""

    def __init__(self, ranges: LiveRanges, cliques: Pieces, weights: Weights, floors: LowerBounds) -> None:
        allowed = ranges.allowed[ranges.sizes > 0].T
        self._cliques, self._bytes = cliques, (cliques.highs - cliques.lows).astype(float)
        self.cost_deltas = np.ascontiguousarray(ranges.cost_deltas(float(weights.cycles)).T)
        self._rents = np.array([float(Fraction(weights.peak) * pool.peak_weight) for pool in ranges.pools])
        held = [cliques.loads((cliques.highs - cliques.lows) * row[cliques.owners]).max() for row in allowed]
        capacities = np.array(
            [np.inf if p.capacity is None else p.capacity for p in ranges.pools], dtype=float
        )
        self.least = np.array(floors.sizes, dtype=float)
        self.most = np.maximum(np.minimum(capacities, held), self.least)
        area = float((self._bytes * (cliques.ends - cliques.starts)).sum())
        worth = (
            np.where(allowed, self.cost_deltas, 0).max(axis=0).sum() / area
            + self._rents.max() / cliques.sections
        )
        first = np.where(capacities < held, worth, self._rents / cliques.sections)
        self._tolls = np.repeat(first[:, None], cliques.sections, axis=1)
        self._faintest = first[:, None] * _FAINTEST

    def choose(self) -> tuple[Floats, float]:
        """1 for each tensor's cheapest pool, and a bound on the objective less the least cycles."""
        cliques, prices, refunds = self._cliques, self.cost_deltas.copy(), np.zeros_like(self._rents)
        for pool in np.flatnonzero(self._tolls[:, 0]):
            # On this grid the running sums, and so their differences, are exact.
            grid = 2.0 ** max(frexp(self._tolls[pool].sum())[1] - 50, -1000)
            sums = np.concatenate([[0], (np.floor(self._tolls[pool] / grid) * grid).cumsum()])
            paid = self._bytes * (sums[cliques.ends] - sums[cliques.starts])
            prices[pool] += np.bincount(cliques.owners, paid, prices.shape[1])
            refunds[pool] = sums[-1]
        sizes = np.where(refunds > self._rents, self.most, self.least)
        gains, losses = prices.min(axis=0).sum() + (self._rents * sizes).sum(), (refunds * sizes).sum()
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
        scale = np.maximum(
            np.where(self._rents > 0, loads.max(axis=1), np.inf).clip(max=self.most), self.least
        )
        scale = np.maximum(scale, 1)
        self._tolls *= np.exp(rate * (loads / scale[:, None]).clip(0, 2))
        totals = self._tolls.sum(axis=1)
        lowest, highest = (
            totals * np.exp(-rate * (size / scale).clip(0, 2)) for size in (self.most, self.least)
        )
        self._tolls *= (self._rents.clip(lowest, highest) / np.where(totals > 0, totals, 1))[:, None]
        # Where nothing fits, tolls would rise for ever.
        self._tolls.clip(self._faintest, self._faintest / _FAINTEST**3, out=self._tolls)
