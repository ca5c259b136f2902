"""Turns sequences of runs into plans, where each value has one pool and only offsets are left to choose."""

from collections.abc import Sequence

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.records import Task
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import pack
from allocator.portfolio.graph_state import GraphState
from allocator.problem.hardware import Pool
from allocator.schedule.addresses import lay_out
from allocator.search.baselines import CHECKPOINTS
from allocator.search.recomputation.annealing import Found, SequenceSearch
from allocator.search.recomputation.checkpoints import Checkpoints
from allocator.transforms.recomputation import Unrolled

ANNEALING = "annealing of repeats"
_LOWERINGS_FOR_A_LONG_ROUND = 25
_MOST_COOLINGS, _TASKS_IN_ALL_COOLINGS = 3, 1200
"""A cooling can freeze badly, so a small graph gains more from a few than from one long one."""
_MOST_FRUITLESS_ROUNDS = 12
_OVERSHOOT = 1.12
"""The limit falls by more than the excess, since a tighter sequence leaves more gaps."""
_FIRST_STEP_UP, _LEAST_STEP_BACK = 0.005, 0.001
"""The changes to the limit on the load, as shares of the capacity."""


def offer_sequence(state: GraphState, runs: Sequence[Task], budget: Budget, method: str) -> dict[str, int]:
    """Packs a sequence in which nothing is copied. Returns the pools' sizes, even if they do not fit."""
    sizes = {}

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        own = budget.at_least(Seconds.PACK_RUN * len(packing))  # Or the annealing would go to waste.
        offsets = pack(packing, own, good_enough=state.incumbent.objective.good_enough(pool)).offsets
        if offsets is not None:
            sizes[pool.name] = packing.size(offsets)
        return offsets

    budget.deadline.spend(len(runs) * Seconds.LOWER_STEP)
    if placed := lay_out(Unrolled(state.tables, runs).without_copies(), packer):
        state.incumbent.offer(placed, method)
    return sizes


class Fitting:
    """Anneals and packs in turn, and learns how far the load must stay under the capacity to pack."""

    def __init__(self, state: GraphState, search: SequenceSearch) -> None:
        self._state, self._search, self._pool = state, search, state.tables.pools[search.flat.pool]
        self._limit = self._pool.capacity or 0
        self._step = int(_FIRST_STEP_UP * self._limit)
        self._fallback: Found | None = None
        """The last sequence that packed, while a higher limit is being tried."""

    def begin(self, budget: Budget) -> None:
        """Finds a first sequence, and falls back on checkpoints if that is no plan."""
        state = self._state
        if state.incumbent.best is None:
            budget = budget.at_least(0.05)
        if not budget.deadline.expired:
            self._round(budget, annealing=0.7)
        if state.incumbent.best is None and CHECKPOINTS not in budget.without:
            checkpoints = Checkpoints(self._search.flat)
            offer_sequence(state, checkpoints.runs(checkpoints.segment_counts()[0]), budget, CHECKPOINTS)

    def finish(self, budget: Budget) -> None:
        """Anneals once at length, and then briefly, gently or hot, at the limit that packing suggests."""
        incumbent, seconds, fruitless = self._state.incumbent, budget.deadline.remaining, 0
        lowering = Seconds.LOWER_STEP * len(self._search.runs)
        if self._state.lowerings_left(budget) > _LOWERINGS_FOR_A_LONG_ROUND:
            self._fallback = None  # So much work is worth a lower limit, if it does not pack.
            coolings = max(1, min(_MOST_COOLINGS, _TASKS_IN_ALL_COOLINGS // len(self._state.tables.tasks)))
            self._round(budget.share(0.7, seconds - lowering), annealing=0.8, coolings=coolings)
        while (
            fruitless < _MOST_FRUITLESS_ROUNDS and (left := budget.deadline.remaining - lowering) > lowering
        ):
            before, own = incumbent.best, budget.share(1, min(left, max(0.07 * seconds, 4 * lowering)))
            self._round(own, annealing=0.5, gently=fruitless % 2 == 0)
            fruitless = fruitless + 1 if incumbent.best is before else 0

    def _round(self, budget: Budget, *, annealing: float, coolings: int = 1, gently: bool = False) -> None:
        capacity = self._pool.capacity
        limit = None if capacity is None else self._limit
        own = budget.share(annealing)
        for left in range(coolings, 0, -1):
            found = self._search.anneal(own.share(1 / left), limit, gently=gently)
        size = offer_sequence(self._state, self._search.runs, budget, ANNEALING).get(self._pool.name)
        if size is None or capacity is None:
            return
        if size <= capacity:
            self._fallback = found if self._limit < capacity else None
            self._limit = min(self._limit + self._step, capacity)
        elif self._fallback:
            self._search.best, self._step = self._fallback, self._step // 2
            self._limit -= self._step
        elif found.load <= self._limit:
            self._limit = found.load - int(max(_OVERSHOOT * (size - capacity), _LEAST_STEP_BACK * capacity))
