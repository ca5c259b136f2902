"""Cools the annealer of sequences, and steers its limit and its penalty.

Under a capacity, that is the limit, and the penalty rises for as long as the sequence does not fit. Where
bytes have a price, the limit is the load that some number of runs exceed, and each of those pays its share
of the price. That number falls to one, which leaves the price on the peak.
"""

from collections.abc import Sequence
from functools import partial
from math import exp
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.graph.records import Task
from allocator.native.arrays import ints
from allocator.native.batches import SLOWDOWN
from allocator.problem.objective import Objective
from allocator.search.recomputation.flattening import MOST_UNITS, Flattened
from allocator.search.recomputation.kernels.annealer import SequenceAnnealer

# Temperatures, as shares of a task's mean cost.
_HOT, _WARM, _COLD = 4, 0.2, 0.02
# The penalty's logarithm changes at these rates over a whole cooling.
_RISING, _FALLING, _LAST_CHANCE = 25, -30, 80
_LATE = 0.8
_EASING = 0.02
"""A gentle cooling starts with this share of the last penalty, so that cheap repeats come first."""
_LEAST_PENALTY = 0.1
"""For the whole first peak to be over the limit at one run, as a share of a task's mean cost."""
_PENALTY_RANGE = 1e10
_FITTING_SHARE = 0.02
"""The share of the moves after which a sequence must fit for the penalty to fall."""
_FIRST_SHARE_OVER = 0.25
_HIGHEST_PRICE = 200
"""For the whole first peak, as a multiple of all the tasks' cost. More would only freeze the search."""
_MOST_RUNS_EACH = 6
_STEPS_PER_PAIR = 30_000
"""For each pair of tasks, the steps beyond which a longer cooling gains nothing."""
_LEAST_BATCHES, _BATCH_SECONDS = 200, 0.01
_RUNS_IN_CACHE = 10_000
_MOST_WORKERS = 16


class Found(NamedTuple):
    """A sequence, with the annealer's estimates."""

    ops: Sequence[int]
    load: int
    cost: float
    """Its cycles, and its load at the objective's price."""
    penalty: float


class SequenceSearch:
    """Anneals a graph's sequence on each worker. Each cooling goes on from the last one's `best`."""

    def __init__(self, flat: Flattened, objective: Objective, start: Sequence[Task]) -> None:
        self.flat, self.objective, self._start = flat, objective, flat.numbered(start)
        self.best: Found | None = None
        self._mean_cost = flat.base_cost / len(flat.tables.tasks)
        self._first_peak = max(*flat.loads, 1)
        self._least_penalty = _LEAST_PENALTY * self._mean_cost / self._first_peak
        self._price = _price_of_a_unit(flat, objective)
        self._coolings = 0

    @property
    def runs(self) -> tuple[Task, ...]:
        return self.flat.runs(self.best.ops if self.best else self._start)

    @property
    def has_repeats(self) -> bool:
        return len(self.runs) > len(self.flat.tables.tasks)

    @property
    def extra_share(self) -> float:
        """What the best sequence's repeats cost, as a share of running each task once."""
        return sum(self.flat.ops[op].cost for op in self.flat.numbered(self.runs)) / self.flat.base_cost - 1

    def anneal(self, budget: Budget, capacity: int | None, *, gently: bool = False) -> Found:
        """Finds a sequence whose load is within the capacity, or else the nearest to that."""
        room = MOST_UNITS if capacity is None else max(capacity - self.flat.fixed, 0) // self.flat.unit
        found: list[Found] = []

        def cool(seed: int, own: Budget) -> None:
            found.append(self._cooled(own.deadline, min(room, MOST_UNITS), seed, gently=gently))

        first = self._coolings
        self._coolings += min(budget.workers, _MOST_WORKERS)
        budget.side_by_side([partial(cool, 1000 * budget.seed + n) for n in range(first, self._coolings)])
        self.best = min(
            found, key=lambda each: (0 if capacity is None else max(each.load, capacity), each.cost)
        )
        return self.best

    def _cooled(self, deadline: Deadline, room: int, seed: int, *, gently: bool) -> Found:
        """Cools as the time or the useful steps run out, whichever goes faster."""
        flat, start = self.flat, self.best.ops if self.best else self._start
        most_runs = max(len(start), _MOST_RUNS_EACH * len(flat.ops))
        kernel = SequenceAnnealer(flat.graph, ints(start), most_runs, seed)
        kernel.aim(room, self._price)
        penalty = self.best.penalty * _EASING if self.best and gently else self._least_penalty
        hot = _WARM if gently else _HOT
        seconds, steps, done = deadline.remaining, _STEPS_PER_PAIR * len(flat.ops) ** 2, 0.0
        step_seconds = Seconds.SEQUENCE_STEP * SLOWDOWN * (1 + min(len(start) / _RUNS_IN_CACHE, 1))
        batch = int(min(_BATCH_SECONDS, min(seconds, steps * step_seconds) / _LEAST_BATCHES) / step_seconds)
        while done < 1 and not deadline.expired:
            work, tried, fitted = kernel.work, kernel.tried, kernel.fitted
            limit, share_of_price = self._priced_limit(kernel, done) if self._price else (room, 0)
            temperature = self._mean_cost * hot * (_COLD / hot) ** done
            kernel.run(batch + 1, temperature, max(penalty, share_of_price), min(limit, room))
            deadline.spend(Seconds.SEQUENCE_BATCH + (kernel.work - work) * step_seconds)
            if self.objective.first_fit and kernel.best_peak <= room:
                break
            before, done = done, max(kernel.work / steps, 1 - deadline.remaining / seconds)
            if kernel.peak <= room or kernel.fitted - fitted > _FITTING_SHARE * (kernel.tried - tried):
                rate = _FALLING
            else:
                rate = _LAST_CHANCE if done > _LATE and kernel.best_peak > room else _RISING
            penalty *= exp(rate * (done - before))
            penalty = min(max(penalty, self._least_penalty), _PENALTY_RANGE * self._least_penalty)
        load = kernel.best_peak * flat.unit + flat.fixed
        return Found(list(kernel.best_order[: kernel.best_runs]), load, kernel.best_score, penalty)

    def _priced_limit(self, kernel: SequenceAnnealer, done: float) -> tuple[int, float]:
        """A limit just under the highest few loads, and the share of the price that each of them pays."""
        loads = kernel.sequence.loads.at_runs()
        count = max(_FIRST_SHARE_OVER * len(loads), 1) ** (1 - done)
        price = min(self._price, _HIGHEST_PRICE * self.flat.base_cost / self._first_peak)
        return int(np.partition(loads, -int(count))[-int(count)]) - 1, price / count


def _price_of_a_unit(flat: Flattened, objective: Objective) -> float:
    """The cycles that the objective would pay for one unit less of the pool."""
    weight = objective.weights.peak * flat.tables.pools[flat.pool].peak_weight
    if objective.first_fit or not weight:
        return 0
    if objective.weights.cycles:
        return float(weight * flat.unit / objective.weights.cycles)
    return _MOST_RUNS_EACH * flat.base_cost  # Cycles only break ties.
