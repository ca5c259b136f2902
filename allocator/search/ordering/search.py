"""Shares the time for ordering among quick starts, cuts, exhaustive search and annealing."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import ints
from allocator.search.ordering.annealer import OrderAnnealer
from allocator.search.ordering.dataflow import STEP_SECONDS, strongest_cut
from allocator.search.ordering.exact import ExhaustiveSearch
from allocator.search.ordering.heuristics import starting_orders
from allocator.search.ordering.tables import Dataflow, Profile

BATCH_STEPS = int(0.01 / STEP_SECONDS)
FIRST_STEPS_PER_OP = 4_000
ROUNDS_OF_GROWTH = 7
"""How often the steps double. After that, a longer anneal gains less than another one does."""
PATIENCE = 5_000
"""The fruitless steps, for each pair of its ops, after which a segment is given up."""
LAST_PROOF_STEPS = 150_000_000
NO_CEILING = 1 << 62


class Cooling(NamedTuple):
    """The first temperature, and the norm, as a number of squarings."""

    temperature: float
    squarings: int


COOLINGS = (Cooling(1, 10), Cooling(0.1, 6), Cooling(0.1, 8), Cooling(0.003, 6), Cooling(0.1, 4))
"""The coolings to try. High norms suit training graphs, and low ones random wiring."""
SETTLING = Cooling(0, 5)
MOST_SETTLING_STEPS = 40_000_000
MOST_OPS_TO_MELT = 600
"""The longest segment that starts hot. A longer one could not settle again in time."""


class OrderSearch:
    """Searches each segment between cut ops on its own: all orders pass the `cuts` at the same place."""

    def __init__(self, flow: Dataflow, cuts: Sequence[int], budget: Budget, good_enough: int) -> None:
        self._flow, self._budget, self._good_enough = flow, budget, good_enough
        self.best = Profile(flow, ints(range(flow.ops)))
        self.bound = max(flow.at_end, self.best.resident[0])
        self._edges = sorted({0, flow.ops, *cuts, *(place + 1 for place in cuts)})
        self._anneals = 0

    @property
    def load(self) -> int:
        return self.best.peak(0, self._flow.ops)

    @property
    def _aim(self) -> int:
        return max(self.bound, self._good_enough)

    @property
    def _finished(self) -> bool:
        return self.load <= self._aim or self._budget.deadline.expired

    def run(self) -> None:
        if len(self._edges) > self._flow.ops:
            self.bound = self.load  # There is only one order.
        for stage in (self._try_starts, self._cut):
            if not self._finished:
                stage()
        rounds: Counter[int] = Counter()
        fruitless: Counter[int] = Counter()
        while not self._finished:
            worst = int(np.searchsorted(self._edges, np.argmax(self.best.load), side="right"))
            low, high = self._edges[worst - 1 : worst + 1]
            last_try = fruitless[low] > PATIENCE * (high - low) ** 2
            peak = self.load
            steps = (high - low) * (FIRST_STEPS_PER_OP << min(rounds[low], ROUNDS_OF_GROWTH))
            if last_try or rounds[low] < ROUNDS_OF_GROWTH:
                self._exhaust(low, high, LAST_PROOF_STEPS if last_try else steps // 2)
            if self.best.peak(low, high) > self._aim:
                self._anneal(low, high, steps)
            rounds[low] += 1
            fruitless[low] = fruitless[low] + steps if self.best.peak(low, high) == peak else 0
            if last_try and fruitless[low]:
                return

    def leave_slack(self, deadline: Deadline) -> None:
        """Lowers the loads below the peak, which makes the order easier to pack."""
        ops = self._flow.ops
        if len(self._edges) <= ops and not deadline.expired:
            annealer = OrderAnnealer(self.best, 0, ops, self._budget.seed)
            _cool(annealer, SETTLING, min(16 * ops * ops, MOST_SETTLING_STEPS), deadline, ceiling=self.load)
            self.best = annealer.now

    def _try_starts(self) -> None:
        for order in starting_orders(self._flow):
            self._budget.deadline.spend(self._flow.ops * Seconds.ORDER_OP)
            other = Profile(self._flow, ints(order))
            for low, high in pairwise(self._edges):
                if other.peak(low, high) < self.best.peak(low, high):
                    self.best.rearrange(low, other.order[low:high])
            if self._finished:
                return

    def _cut(self) -> None:
        self.bound = strongest_cut(self.best, self._budget.share(0.2).deadline, self.bound)

    def _exhaust(self, low: int, high: int, steps: int) -> None:
        deadline = self._budget.share(0.3).deadline
        search = ExhaustiveSearch(self.best, low, high, steps // 200)
        while search.steps < steps and search.best > self._aim and not deadline.expired:
            before = search.steps
            search.run(min(steps - before, BATCH_STEPS), self._aim)
            deadline.spend((search.steps - before) * STEP_SECONDS)
            if search.exhausted:
                self.bound = search.best
            if search.full:
                break
        self.best.rearrange(low, search.best_order)

    def _anneal(self, low: int, high: int, steps: int) -> None:
        """Anneals a segment of the best order, with another cooling on each worker."""
        tries = range(self._anneals, self._anneals + self._budget.workers)
        self._anneals = tries.stop
        annealers = [OrderAnnealer(self.best, low, high, self._budget.seed * 1_000_003 + n) for n in tries]

        def run(annealer: OrderAnnealer, cooling: Cooling, budget: Budget) -> None:
            warmth = min(1, MOST_OPS_TO_MELT / (high - low))
            cooling = cooling._replace(temperature=cooling.temperature * warmth * warmth)
            _cool(annealer, cooling, steps, budget.deadline, self._aim)

        coolings = [COOLINGS[n % len(COOLINGS)] for n in tries]
        self._budget.side_by_side([partial(run, *each) for each in zip(annealers, coolings, strict=True)])
        self.best.rearrange(low, min(annealers, key=lambda annealer: annealer.best).best_order)


def _cool(
    annealer: OrderAnnealer,
    cooling: Cooling,
    steps: int,
    deadline: Deadline,
    aim: int = 0,
    ceiling: int = NO_CEILING,
) -> None:
    """Cools as the steps or the time run out, whichever goes faster."""
    seconds = deadline.remaining
    while annealer.steps < steps and annealer.best > aim and not deadline.expired:
        left, before = min(1 - annealer.steps / steps, deadline.remaining / seconds), annealer.steps
        temperature = cooling.temperature * left * left * left
        annealer.run(min(max(steps // 32, 2_000), BATCH_STEPS), temperature, cooling.squarings, ceiling)
        deadline.spend((annealer.steps - before) * STEP_SECONDS)
