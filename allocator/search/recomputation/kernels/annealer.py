"""Simulated annealing over a sequence of runs.

The energy is the cost of the runs, plus a penalty for each byte over a limit at each run. The peak alone
would be too flat to steer by.
"""

from math import inf

import cython
import numpy as np

from allocator.native.arrays import Ints, filled, reals
from allocator.native.rng import Rng
from allocator.search.recomputation.kernels.graph import FlatGraph
from allocator.search.recomputation.kernels.moves import Moves
from allocator.search.recomputation.kernels.sequence import RunSequence

VARIATES = 4096


class SequenceAnnealer:
    """Keeps the best sequence: the least over the capacity, and then the least `cost + byte_price * peak`."""

    def __init__(self, graph: FlatGraph, start: Ints, most_runs: int, seed: int) -> None:
        self.rng, self.sequence = Rng(seed), RunSequence(graph, start, most_runs)
        self.moves = Moves(graph, self.sequence, self.rng)
        self.order, self.best_order = filled(most_runs), filled(most_runs)
        self.variates = reals(-np.log((np.arange(VARIATES) + 0.5) / VARIATES))
        self.tried = self.fitted = self.spread_at = self.compared_at = 0
        self.aim(0, 0.0)

    @property
    def work(self) -> int:
        return self.steps()

    @property
    def peak(self) -> int:
        return self.sequence.loads.peak()

    def steps(self) -> int:
        return self.sequence.steps + self.sequence.loads.steps

    def aim(self, capacity: int, byte_price: float) -> None:
        """Says what is best from now on, which so far is the present sequence."""
        self.capacity, self.byte_price = capacity, byte_price
        self.best_peak, self.best_score = 1 << 62, inf
        self.compare_with_best()

    def run(self, steps: int, temperature: float, penalty: float, limit: int) -> None:
        """Anneals for so many steps. `fitted` counts the moves `tried` after which no load was over."""
        with cython.nogil:
            self.sequence.loads.set_limit(limit)
            stop = self.steps() + steps
            while self.steps() < stop:
                self.try_move(temperature, penalty)
                if self.tried - self.spread_at > 8 * self.sequence.runs:
                    self.spread_at = self.tried
                    self.sequence.spread(self.order, self.sequence.write_to(self.order))
                    self.compare_with_best()
            self.compare_with_best()

    def try_move(self, temperature: float, penalty: float) -> None:
        """Draws the rise that it will accept first, so that weighing a bad move can stop early."""
        cost = self.sequence.cost
        self.tried += 1
        self.fitted += not self.sequence.loads.excess
        self.sequence.steps += 16
        if not self.moves.propose():
            self.sequence.undo()
            return
        most = (temperature * self.variates[self.rng.below(VARIATES)] + cost - self.sequence.cost) / penalty
        if most < -self.sequence.loads.excess:
            self.sequence.undo()
            return
        rise = self.sequence.loads.rise(most)
        if rise > most:
            self.sequence.undo()
            return
        self.sequence.loads.commit(rise)
        self.sequence.keep()
        # Saving a sequence takes long, so a steady descent saves only some of those that it passes.
        is_due = self.steps() - self.compared_at > 4 * self.sequence.places
        if is_due and not self.sequence.loads.excess and (rise < 0 or self.sequence.cost < cost):
            self.compare_with_best()

    def compare_with_best(self) -> None:
        peak = self.sequence.loads.peak()
        score = self.sequence.cost + self.byte_price * peak
        over, best_over = max(peak - self.capacity, 0), max(self.best_peak - self.capacity, 0)
        if over < best_over or (over == best_over and score < self.best_score):
            self.best_peak, self.best_score, self.compared_at = peak, score, self.steps()
            self.best_runs = self.sequence.write_to(self.best_order)
