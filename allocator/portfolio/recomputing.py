"""The methods for a graph whose tasks may run again."""

from collections.abc import Sequence

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.features import WHOLE_TENSORS, Feature
from allocator.graph.records import Task
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import pack
from allocator.portfolio.graph_state import GraphState
from allocator.portfolio.transforming import LONGEST_TRIAL, TRIAL_SHARE, Variant, improve_the_best, tried
from allocator.problem.hardware import Pool
from allocator.schedule.addresses import lay_out
from allocator.search.baselines import CHECKPOINTS
from allocator.search.recomputation.annealing import SequenceSearch
from allocator.search.recomputation.checkpoints import Checkpoints
from allocator.search.recomputation.flattening import Flattened, crowded_pool
from allocator.transforms.recomputation import Recomputation, Unrolled

METHOD, ANNEALING = "recomputation", "annealing of repeats"
PROVABLE = WHOLE_TENSORS | Feature.RECOMPUTATION
"""The features that the CP-SAT model of repeats knows."""
_MOST_TASKS_TO_PROVE = 24
_CLOSE = 0.03
"""Where repeats gain no more than this share, a longer search without them may do better."""
_MOST_FRUITLESS_ROUNDS = 12
_LEAST_STEP_BACK = 0.001


def solve_without_repeats(state: GraphState, budget: Budget) -> None:
    """Solves the graph as if no task could run again."""
    Variant(state, Unrolled(state.tables)).solve(budget)


def solve_with_repeats(state: GraphState, budget: Budget) -> None:
    """Tries the graph without repeats and with them, and gives the time to whichever can gain from it."""
    incumbent, pool = state.incumbent, crowded_pool(state.tables)
    plain = Variant(state, Unrolled(state.tables))
    plain.solve(budget.share(TRIAL_SHARE, LONGEST_TRIAL))
    if incumbent.optimal:
        _prove_if_small(state, budget.share(0.3))
    if pool is None or incumbent.optimal:
        improve_the_best([plain], budget)
        return
    variants = [plain]
    if state.has_one_pool_each:
        fitting = _Fitting(state, pool)
        fitting.begin(budget.share(0.12))
        _prove_if_small(state, budget.share(0.6))
        if fitting.gains_little_over(plain) and not plain.cannot_win and not incumbent.done:
            plain.solve(budget.share(0.8))
        fitting.finish(budget.share(1 if _is_packing_all(state) else 0.4))
    if not _is_packing_all(state) and not incumbent.done and not (budget.deadline.expired and incumbent.best):
        transform = Recomputation(state.tables, incumbent.objective, pool, _start(state))
        variants += tried(transform, state, budget.share(0.6), " with repeats")
    improve_the_best(variants, budget)


def _is_packing_all(state: GraphState) -> bool:
    """Whether a sequence of runs leaves nothing to choose but offsets."""
    return state.has_one_pool_each and state.features in PROVABLE and not state.tables.has_several_engines


def _start(state: GraphState) -> Sequence[Task]:
    """The runs of the best schedule so far, or else those of a warm start that does not fit."""
    schedule = state.best_schedule or next(iter(state.starts), None)
    return schedule.runs if schedule else state.tables.tasks


def _pack_and_offer(state: GraphState, runs: Sequence[Task], budget: Budget, method: str) -> dict[str, int]:
    """Packs a sequence in which nothing is copied. Returns the pools' sizes, even if they do not fit."""
    sizes = {}

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        offsets = pack(packing, budget, good_enough=state.incumbent.objective.good_enough(pool)).offsets
        if offsets is not None:
            sizes[pool.name] = packing.size(offsets)
        return offsets

    budget.deadline.spend(len(runs) * Seconds.LOWER_STEP)
    if placed := lay_out(Unrolled(state.tables, runs).without_copies(), packer):
        state.incumbent.offer(placed, method)
    return sizes


class _Fitting:
    """Anneals and packs in turn, and learns how far the load must stay under the capacity to pack."""

    def __init__(self, state: GraphState, pool: int) -> None:
        self._state, self._pool = state, state.tables.pools[pool]
        self._flat = Flattened(state.tables, pool)
        self._search = SequenceSearch(self._flat, state.incumbent.objective, _start(state))
        self._limit = self._too_high = self._pool.capacity

    def begin(self, budget: Budget) -> None:
        """Finds a first sequence, and falls back on checkpoints if it is no plan."""
        state = self._state
        budget.deadline.spend(Seconds.SEQUENCE_OP * len(state.tables.tasks))
        if state.incumbent.best is None:
            budget = budget.at_least(0.05)
        self._round(budget, annealing=0.7)
        if state.incumbent.best is None and CHECKPOINTS not in budget.without:
            checkpoints = Checkpoints(self._flat)
            _pack_and_offer(state, checkpoints.runs(checkpoints.segment_counts()[0]), budget, CHECKPOINTS)

    def gains_little_over(self, plain: Variant) -> bool:
        if (best := self._state.incumbent.best) and plain.best:
            return plain.rank[0] <= (1 + _CLOSE) * best.objective
        cycles = sum(self._flat.ops[op].cost for op in self._flat.numbered(self._search.runs))
        return cycles <= (1 + _CLOSE) * self._flat.base_cost

    def finish(self, budget: Budget) -> None:
        """Anneals once at length, and then gently under whatever limit the packer suggests."""
        incumbent, fruitless = self._state.incumbent, 0
        lowering = 2 * Seconds.LOWER_STEP * len(self._search.runs)
        seconds = budget.deadline.remaining
        if seconds > lowering:
            self._round(budget.share(0.7, seconds - lowering), annealing=0.85)
        while fruitless < _MOST_FRUITLESS_ROUNDS and (left := budget.deadline.remaining - lowering) > 0:
            before = incumbent.best
            own = budget.share(1, min(left, max(0.07 * seconds, 2 * lowering)))
            # A small graph cools in no time, and then a fresh start gains more.
            self._round(own, annealing=0.5, gently=fruitless % 3 != 2 or self._is_large)
            fruitless = fruitless + 1 if incumbent.best is before else 0

    @property
    def _is_large(self) -> bool:
        return len(self._state.tables.tasks) > 100

    def _round(self, budget: Budget, *, annealing: float, gently: bool = False) -> None:
        found = self._search.anneal(budget.share(annealing), self._limit, gently=gently)
        size = _pack_and_offer(self._state, self._search.runs, budget, ANNEALING).get(self._pool.name)
        capacity = self._pool.capacity
        if size is None or capacity is None or self._limit is None or self._too_high is None:
            return
        if size <= capacity:
            self._limit += (self._too_high - self._limit) // 2
        elif found.load <= self._limit:
            self._too_high = found.load
            self._limit = found.load - max(size - capacity, int(_LEAST_STEP_BACK * capacity))


def suits_cpsat(state: GraphState, budget: Budget) -> bool:
    """Whether the model of repeats holds for the graph, and is small enough to be of use."""
    is_small = len(state.tables.tasks) <= _MOST_TASKS_TO_PROVE
    return (
        Feature.RECOMPUTATION in state.features
        and state.has_one_pool_each
        and is_small
        and cpsat.has_time(budget)
    )


def solve_with_cpsat(state: GraphState, budget: Budget) -> None:
    def offer(runs: Sequence[Task]) -> None:
        _pack_and_offer(state, runs, budget.share(0.2, at_most=0.1), "CP-SAT")

    with cpsat.running():
        from allocator.cpsat.recomputation import search_stages

        search_stages(state.tables, state.incumbent, budget, offer)


def _prove_if_small(state: GraphState, budget: Budget) -> None:
    if "CP-SAT" not in budget.without and state.features in PROVABLE and suits_cpsat(state, budget):
        solve_with_cpsat(state, budget)


def solve_with_checkpoints(state: GraphState, budget: Budget) -> None:
    """The baseline: the best of a few spacings of checkpoints, or none, each with the baseline's packer."""
    solve_without_repeats(state, budget.share(0.2))
    if (pool := crowded_pool(state.tables)) is None:
        return
    checkpoints = Checkpoints(Flattened(state.tables, pool))
    for tries, segments in enumerate(checkpoints.segment_counts()):
        if not (tries and budget.deadline.expired):
            Variant(state, Unrolled(state.tables, checkpoints.runs(segments))).solve(budget.share(0.3))
