"""The methods that prove lower bounds on a graph."""

from fractions import Fraction

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.portfolio.graph_state import GraphState
from allocator.search.least_load import LeastLoads
from allocator.search.ordering.bounds import exceeds_capacities, peak_bound
from allocator.search.transfers.bounds.busy import busy_bound
from allocator.search.transfers.bounds.capacities import capacity_bound
from allocator.search.transfers.bounds.cycles import cycles_bound, work_bound
from allocator.search.transfers.bounds.streaming import StreamingBound

BUSY, ONE_COMMAND, WORK = "the busiest shared pool", "what one command needs", "the busiest engine"
CUT, ONE_MACHINE, CAPACITIES = "the minimum cut", "the one-machine bound", "the copies that do not fit"
STREAMING = "dynamic programming"


def prove_busy(state: GraphState, _: Budget) -> None:
    state.incumbent.prove(BUSY, cycles=busy_bound(state.tables))


def prove_one_command(state: GraphState, _: Budget) -> None:
    pools, loads = state.tables.pools, LeastLoads(state.tables)
    for pool in range(len(pools)):
        state.prove_size(ONE_COMMAND, pool, loads.of([pool]).size)
    if weights := {index: pool.peak_weight for index, pool in enumerate(pools) if pool.peak_weight}:
        state.incumbent.prove(ONE_COMMAND, peak=min(weights.values()) * loads.of(weights).size)


def prove_work(state: GraphState, _: Budget) -> None:
    state.incumbent.prove(WORK, cycles=work_bound(state.tables))


def is_cut_worth_its_time(state: GraphState, budget: Budget) -> bool:
    """Whether to prove the cut. If the peak is no part of the objective, it must be quick."""
    is_quick = Seconds.PEAK_BOUND_TENSOR * len(state.tables.values) < budget.deadline.remaining / 20
    return is_quick or bool(state.incumbent.objective.weights.peak) or state.incumbent.best is None


def prove_cut(state: GraphState, budget: Budget) -> None:
    bound = peak_bound(state.tables, budget.share(0.8).deadline)
    for pool, size in enumerate(bound.sizes):
        state.prove_size(CUT, pool, size)
    if state.incumbent.best is None and exceeds_capacities(state.tables, budget.deadline):
        state.incumbent.prove_infeasible(CUT)
    state.incumbent.prove(CUT, peak=bound.peak)


def prove_one_machine(state: GraphState, _: Budget) -> None:
    state.incumbent.prove(ONE_MACHINE, cycles=cycles_bound(state.tables, state.jobs))


def prove_capacities(state: GraphState, _: Budget) -> None:
    state.incumbent.prove(CAPACITIES, cycles=capacity_bound(state.tables, state.jobs))


def has_one_engine_to_schedule(state: GraphState, budget: Budget) -> bool:
    return (
        bool(state.tables.tasks) and not state.tables.has_several_engines and state.needs_scheduling(budget)
    )


def prove_streaming(state: GraphState, budget: Budget) -> None:
    """Proves the streaming bound, and keeps it, since its choices are a good start for the search."""
    incumbent, weights = state.incumbent, state.incumbent.objective.weights
    if not (bound := StreamingBound.of(state.tables, budget.share(0.6).deadline)):
        return
    if (cycles := bound.cycles(bound.memory.capacity)) is None:
        incumbent.prove_infeasible(STREAMING)
        return
    state.streaming = bound
    incumbent.prove(STREAMING, cycles=cycles)
    if incumbent.best and weights.peak and weights.cycles and bound.memory.peak_weight:
        sizes = {pool.name: size for pool, size in zip(state.tables.pools, state.least_sizes, strict=True)}
        least = sizes.pop(bound.memory.name)
        others = Fraction(weights.peak) * state.tables.chip.peak(sizes)
        ours = bound.objective(weights, least, incumbent.best.objective - others, budget.share(0.5).deadline)
        incumbent.prove(STREAMING, objective=others + ours)
