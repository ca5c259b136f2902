"""The table of methods for live ranges: which run, in what order, and for how long."""

from collections.abc import Sequence
from functools import partial

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.graph.features import Feature
from allocator.portfolio import range_searches as searches
from allocator.portfolio.method import ALWAYS, Method, Row, run_methods
from allocator.portfolio.range_searches import RangesState as State

_PLAIN = Feature(0)


def _baselines_share(state: State, budget: Budget) -> float:
    if state.only_offsets_are_free(budget):
        return 0.5 if state.has_few_tensors else 0.8
    return 0.1 if state.suits_pool_model else 0.7


def _suits_pool_model(state: State, budget: Budget) -> bool:
    return state.is_bounded(budget) and state.suits_pool_model and cpsat.has_time(budget)


# fmt: off
_LOADS = Method(searches.LOAD, searches.prove_loads, _PLAIN, share=0.2, grace=ALWAYS)

AUTO: Sequence[Row[State]] = (
    Method("packing", searches.pack_first, _PLAIN, State.only_offsets_are_free, 0.93, ALWAYS),
    Method(searches.LOAD, searches.prove_loads, _PLAIN, State.pools_are_free, 0.2, ALWAYS),
    Method("choosing pools", searches.choose_pools_first, _PLAIN, State.is_bounded, grace=ALWAYS),
    Method("baselines", searches.run_baselines, _PLAIN, share=_baselines_share),
    Method("CP-SAT", searches.pack_with_cpsat, _PLAIN, searches.suits_cpsat_on_pools),
    Method("packing", searches.pack_again, _PLAIN,
           lambda state, budget: state.cut_short and state.has_time_for_a_pass(budget)),
    Method("CP-SAT", searches.choose_pools_with_cpsat, _PLAIN, _suits_pool_model),
    Method("CP-SAT", searches.solve_whole_model, _PLAIN,
           lambda state, budget: _suits_pool_model(state, budget) and state.has_few_tensors, 0.7),
    Method("choosing pools", searches.choose_pools_again, _PLAIN, State.is_bounded),
)

CPSAT: Sequence[Row[State]] = (
    _LOADS,
    Method("first-fit", searches.start_cpsat, _PLAIN, State.is_bounded, grace=ALWAYS),
    Method("CP-SAT", searches.solve_whole_model, _PLAIN, searches.suits_whole_model_alone,
           lambda state, _: 1 if state.has_few_tensors else 0.5),
    Method("CP-SAT", searches.solve_neighbourhoods, _PLAIN),
)
# fmt: on


def _baseline(name: str) -> Sequence[Row[State]]:
    return _LOADS, Method(name, partial(searches.run_baseline, name), _PLAIN, State.is_bounded, grace=ALWAYS)


def solve(solver: str, state: State, budget: Budget) -> None:
    """Runs the methods of `auto`, of `cpsat` or of a baseline."""
    run_methods({"auto": AUTO, "cpsat": CPSAT}.get(solver) or _baseline(solver), state, budget)
