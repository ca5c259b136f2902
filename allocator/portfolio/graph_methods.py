"""The table of methods for graphs: which run, in what order, on which features, and for how long."""

from collections.abc import Sequence
from functools import partial

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.graph.features import (
    ANY_GRAPH,
    REPEATED_OPS,
    STRIPED_OPS,
    TWO_HALVES,
    WHOLE_OPS,
    WHOLE_TENSORS,
    Feature,
)
from allocator.portfolio import graph_bounds as bounds
from allocator.portfolio import graph_searches as searches
from allocator.portfolio import recomputing, transforming
from allocator.portfolio.graph_state import GraphState as State
from allocator.portfolio.method import ALWAYS, Method, Row, run_methods
from allocator.search import views
from allocator.search.baselines import CHECKPOINTS
from allocator.search.transfers import list_scheduling, search

_FEW_TASKS = 100


def _has(any_of: Feature, state: State, _: Budget) -> bool:
    return bool(any_of & state.features)


def _if_small(state: State, _: Budget) -> float:
    """The grace of a bound. Those of a few tasks are so quick that they are proved even with no time."""
    return 0.05 if len(state.tables.tasks) <= _FEW_TASKS and not state.incumbent.done else 0


def _suits_baselines(state: State, budget: Budget) -> bool:
    """Whether to run the baselines. Where one would overrun its share, other orders gain more."""
    return state.incumbent.best is None or state.lowerings_left(budget) > 10


def _suits_reordering(state: State, budget: Budget) -> bool:
    matters = bool(state.incumbent.objective.weights.peak) or state.incumbent.best is None
    return state.needs_scheduling(budget) and state.tables.can_reorder and matters


def _suits_list_scheduling(state: State, budget: Budget) -> bool:
    return state.needs_scheduling(budget) and (
        state.encoding.flat.can_evict or state.tables.has_several_engines
    )


def _suits_annealing(state: State, budget: Budget) -> bool:
    return state.needs_scheduling(budget) and state.lowerings_left(budget) > 2


def _suits_cpsat(state: State, budget: Budget) -> bool:
    """Whether to run CP-SAT. With only offsets to choose, and no views, it has had its turn at packing."""
    is_packed = state.only_offsets_are_free(budget) and Feature.VIEWS not in state.features
    return (not is_packed or state.incumbent.best is None) and state.suits_cpsat(budget)


def _suits_rotation(state: State, _: Budget) -> bool:
    return bool(state.tables.links) and not state.incumbent.objective.first_fit


_striped, _has_views = partial(_has, Feature.STRIPES), partial(_has, Feature.VIEWS)
_repeatable = partial(_has, Feature.RECOMPUTATION)

# fmt: off
_BOUNDS: Sequence[Row[State]] = (
    Method(bounds.BUSY, bounds.prove_busy, REPEATED_OPS, partial(_has, Feature.CONTENTION), grace=_if_small),
    Method(bounds.ONE_COMMAND, bounds.prove_one_command, REPEATED_OPS,
           partial(_has, Feature.STRIPES | Feature.VIEWS | Feature.RECOMPUTATION), grace=_if_small),
    Method(bounds.WORK, bounds.prove_work, REPEATED_OPS, _striped, grace=_if_small),
    Method(bounds.CUT, bounds.prove_cut, WHOLE_OPS, bounds.is_cut_worth_its_time, 0.1, _if_small),
    Method(bounds.ONE_MACHINE, bounds.prove_one_machine, WHOLE_OPS | Feature.RECOMPUTATION,
           grace=_if_small),
    Method(bounds.CAPACITIES, bounds.prove_capacities, WHOLE_TENSORS, grace=_if_small),
)
_STRIPES = Method("cascades", transforming.solve_with_stripes, STRIPED_OPS, _striped, grace=ALWAYS)
_REPEATS = Method(recomputing.METHOD, recomputing.solve_with_repeats, ANY_GRAPH, _repeatable, grace=ALWAYS)

AUTO: Sequence[Row[State]] = (
    Method(searches.GREEDY, searches.first_plan, WHOLE_OPS, share=0.1, grace=ALWAYS),
    *_BOUNDS,
    _REPEATS,
    _STRIPES,
    Method(searches.PACKING, searches.pack_the_order, WHOLE_OPS, State.only_offsets_are_free,
           lambda state, budget: 0.5 if _has_views(state, budget) else 1),
    Method(searches.ORDERING, searches.reorder_and_pack, WHOLE_OPS, State.only_the_order_is_free,
           lambda state, _: 0.1 if state.suits_whole_model else 0.7),
    Method("baselines", searches.run_baselines, WHOLE_OPS, _suits_baselines, 0.1),
    Method(bounds.STREAMING, bounds.prove_streaming, TWO_HALVES, bounds.has_one_engine_to_schedule, 0.2),
    Method(searches.ORDERING, searches.reorder, WHOLE_OPS, _suits_reordering, 0.1),
    Method(list_scheduling.METHOD, searches.sweep_orders, WHOLE_OPS, _suits_list_scheduling,
           lambda state, budget: 0.45 if state.lowerings_left(budget) > 20 else 0.85),
    Method(views.METHOD, searches.choose_views, WHOLE_OPS, _has_views, 0.3),
    Method(search.METHOD, searches.anneal_first, WHOLE_OPS,
           lambda state, budget: _suits_annealing(state, budget) and cpsat.has_time(budget)),
    (
        Method("CP-SAT", searches.solve_with_cpsat, WHOLE_OPS, _suits_cpsat, 0.98),
        Method(search.METHOD, searches.anneal, WHOLE_OPS, _suits_annealing, 0.98),
        Method(searches.ORDERING, searches.keep_reordering, WHOLE_OPS, State.only_the_order_is_free, 0.98),
    ),
    Method("rotation", searches.rotate, WHOLE_OPS, _suits_rotation, grace=0.1),
)

CPSAT: Sequence[Row[State]] = (
    Method("first-fit", partial(searches.run_baseline, "first-fit"), WHOLE_OPS, grace=0.1),
    Method("greedy-prefetch", partial(searches.run_baseline, "greedy-prefetch"), WHOLE_OPS, share=0.1),
    Method("CP-SAT", recomputing.solve_without_repeats, ANY_GRAPH, _repeatable,
           lambda state, budget: 0.3 if recomputing.suits_cpsat(state, budget) else 0.97, ALWAYS),
    Method("CP-SAT", recomputing.solve_with_cpsat, recomputing.PROVABLE, recomputing.suits_cpsat, 0.95),
    _STRIPES,
    Method(list_scheduling.METHOD, searches.sweep_orders, WHOLE_OPS,
           lambda state, _: state.encoding.flat.can_evict or state.tables.has_several_engines, 0.1),
    Method("CP-SAT", searches.solve_neighbourhoods, WHOLE_OPS,
           share=lambda state, _: 0.6 if len(state.tables.tasks) <= 16 else 0.97),
    Method("CP-SAT", partial(searches.solve_whole_model, use_packer=False), WHOLE_OPS,
           lambda state, _: state.suits_whole_model or state.incumbent.best is None, 0.95),
    *_BOUNDS,
)
# fmt: on


def _baseline(name: str) -> Sequence[Row[State]]:
    repeating = (
        recomputing.solve_with_checkpoints if name == CHECKPOINTS else recomputing.solve_without_repeats
    )
    return (
        Method(name, partial(searches.run_baseline, name), WHOLE_OPS, grace=ALWAYS),
        Method(name, transforming.solve_whole_ops, STRIPED_OPS, _striped, 0.9, ALWAYS),
        Method(name, repeating, ANY_GRAPH, _repeatable, 0.9, ALWAYS),
        *_BOUNDS,
    )


def solve(solver: str, state: State, budget: Budget) -> None:
    """Runs the methods of `auto`, of `cpsat` or of a baseline."""
    if state.tables.is_reachable:
        run_methods({"auto": AUTO, "cpsat": CPSAT}.get(solver) or _baseline(solver), state, budget)
    elif Feature.STRAY_WRITES not in state.features:
        state.incumbent.prove_infeasible("reachability")
