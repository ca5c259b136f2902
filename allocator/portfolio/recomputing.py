"""The methods for a graph whose tasks may run again."""

from collections.abc import Iterable, Sequence
from itertools import chain

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.features import WHOLE_TENSORS, Feature
from allocator.graph.records import Task
from allocator.portfolio.fitting import Fitting, offer_sequence
from allocator.portfolio.graph_state import GraphState
from allocator.portfolio.transforming import LONGEST_TRIAL, TRIAL_SHARE, Variant, improve_the_best, tried
from allocator.search.baselines import CHECKPOINTS
from allocator.search.recomputation.annealing import SequenceSearch
from allocator.search.recomputation.checkpoints import Checkpoints
from allocator.search.recomputation.flattening import Flattened, crowded_pool
from allocator.transforms.recomputation import Recomputation, Unrolled

METHOD = "recomputation"
PROVABLE = WHOLE_TENSORS | Feature.RECOMPUTATION
"""The features that the CP-SAT model of repeats knows."""
_FEW_TASKS = 24
"""So few that annealing takes no time, and that CP-SAT may finish a proof."""
_PROBE_SHARE, _LONGEST_PROBE = 0.05, 2
_AMPLE_LOWERINGS = 50
"""With time for fewer, a graph is so large that each plan of it counts."""
_SURE_TO_PACK = 0.8
"""The share of a capacity up to which a load is taken to pack."""
_CLOSE = 0.03
"""Where repeats gain no more than this share, a longer search without them may do better."""


def solve_without_repeats(state: GraphState, budget: Budget) -> None:
    """Solves the graph as if no task could run again."""
    Variant(state, Unrolled(state.tables)).solve(budget)


def solve_with_repeats(state: GraphState, budget: Budget) -> None:
    """Anneals briefly to see whether repeats are of use, and shares out the time by what that shows."""
    incumbent, plain = state.incumbent, Variant(state, Unrolled(state.tables))
    search = _probe(state, budget)
    if not (search and _may_need_repeats(state, search)):
        plain.solve(budget.share(0.8 if _can_prove(state, budget) else 0.97))
    elif len(state.tables.tasks) <= _FEW_TASKS:
        plain.solve(budget.share(0.3))
    elif state.lowerings_left(budget) > _AMPLE_LOWERINGS or not _is_packing_all(state):
        plain.solve(budget.share(TRIAL_SHARE, LONGEST_TRIAL))
    variants = [plain]
    if search and state.has_one_pool_each and not incumbent.optimal:
        fitting = Fitting(state, search)
        fitting.begin(budget.share(0.1 if state.lowerings_left(budget) > _AMPLE_LOWERINGS else 0.45))
        _prove(state, budget.share(0.6))
        if (share := _second_share(state, search, plain)) and not budget.deadline.expired:
            plain.solve(budget.share(share))
        fitting.finish(budget.share(1 if _is_packing_all(state) else 0.4))
    else:
        _prove(state, budget.share(0.6))
    has_more_to_choose = not (_is_packing_all(state) or incumbent.optimal)
    if search and has_more_to_choose and not (budget.deadline.expired and incumbent.best):
        variants += tried(Recomputation(search), state, budget.share(0.5), " with repeats")
    improve_the_best(variants, budget)


def _probe(state: GraphState, budget: Budget) -> SequenceSearch | None:
    """A search that has had a short cooling, from any warm start. `None` if repeats can free no bytes."""
    tables = state.tables
    if (pool := crowded_pool(tables)) is None:
        return None
    budget.deadline.spend(Seconds.SEQUENCE_OP * len(tables.tasks))
    start = state.starts[0].runs if state.starts else tables.tasks
    search = SequenceSearch(Flattened(tables, pool, exposure=1), state.incumbent.objective, start)
    own = budget.share(_PROBE_SHARE, _LONGEST_PROBE).at_least(Seconds.PROBE_OP * len(tables.tasks))
    search.anneal(own, tables.pools[pool].capacity)
    return search


def _may_need_repeats(state: GraphState, search: SequenceSearch) -> bool:
    """Whether the probe has repeats, or a load that may not pack and that no spill can lower."""
    capacity = state.tables.pools[search.flat.pool].capacity
    if search.has_repeats or capacity is None or search.best is None:
        return search.has_repeats
    return search.best.load > capacity * (_SURE_TO_PACK if state.has_one_pool_each else 1)


def _second_share(state: GraphState, search: SequenceSearch, plain: Variant) -> float:
    """The share of the time for searching on without repeats, once both ways have had a trial."""
    if plain.cannot_win:
        return 0
    if (best := state.incumbent.best) and plain.best:
        return 0.8 if plain.rank[0] <= (1 + _CLOSE) * best.objective else 0
    return 0.3 if search.extra_share <= _CLOSE else 0


def _is_packing_all(state: GraphState) -> bool:
    """Whether a sequence of runs leaves nothing to choose but offsets."""
    has_choices = state.features & (Feature.VIEWS | Feature.STRIPES) or state.tables.has_several_engines
    return state.has_one_pool_each and not has_choices


def suits_cpsat(state: GraphState, budget: Budget) -> bool:
    """Whether the model of repeats holds for the graph, and is small enough to be of use."""
    is_small = len(state.tables.tasks) <= _FEW_TASKS
    return (
        Feature.RECOMPUTATION in state.features
        and state.has_one_pool_each
        and is_small
        and cpsat.has_time(budget)
    )


def solve_with_cpsat(state: GraphState, budget: Budget) -> None:
    def offer(runs: Sequence[Task]) -> None:
        offer_sequence(state, runs, budget.share(0.2, at_most=0.1), "CP-SAT")

    with cpsat.running():
        from allocator.cpsat.recomputation import search_stages

        search_stages(state.tables, state.incumbent, budget, offer)


def _can_prove(state: GraphState, budget: Budget) -> bool:
    return "CP-SAT" not in budget.without and state.features in PROVABLE and suits_cpsat(state, budget)


def _prove(state: GraphState, budget: Budget) -> None:
    if _can_prove(state, budget):
        solve_with_cpsat(state, budget)


def solve_with_checkpoints(state: GraphState, budget: Budget) -> None:
    """The baseline: the default order with no checkpoints, and with the best of a few spacings."""
    sequences: Iterable[Sequence[Task]] = [state.tables.tasks]
    if (pool := crowded_pool(state.tables)) is not None:
        checkpoints = Checkpoints(Flattened(state.tables, pool))
        sequences = chain(sequences, map(checkpoints.runs, checkpoints.segment_counts()))
    for runs in sequences:
        if state.has_one_pool_each:
            offer_sequence(state, runs, budget.share(0.1), CHECKPOINTS)
        else:
            Variant(state, Unrolled(state.tables, runs)).solve(budget.share(0.3))
        if budget.deadline.expired and state.incumbent.best:
            return
