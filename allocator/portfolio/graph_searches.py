"""The methods that search for a graph's schedule."""

from dataclasses import replace
from functools import partial

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import first_packing, improve, pack
from allocator.portfolio.graph_state import GraphState
from allocator.portfolio.range_searches import cpsat_on_packing
from allocator.problem.hardware import Pool, is_free
from allocator.problem.objective import ANY_SIZE
from allocator.schedule.addresses import lay_out, pack_and_offer
from allocator.schedule.model import Schedule
from allocator.schedule.rotation import rotated
from allocator.search import baselines, views
from allocator.search.baselines.schedules import baseline_schedule
from allocator.search.ordering.solve import improve_order
from allocator.search.transfers import list_scheduling
from allocator.search.transfers.decoding import decode
from allocator.search.transfers.encoding import Genome
from allocator.search.transfers.greedy import GreedyScheduler, lean_genome
from allocator.search.transfers.search import ScheduleAnnealing
from allocator.search.transfers.starts import starting_genomes

GREEDY, PACKING, ORDERING = "greedy scheduling", "packing", "ordering"
_MOST_ANNEALERS = 16
_HEAD_START_PER_BUFFER = 0.003
"""Seconds of annealing before CP-SAT starts, since it then has only better plans to rule out."""


def first_plan(state: GraphState, budget: Budget) -> None:
    """Offers the quickest plan: a list schedule if buffers can be evicted, and else a greedy one."""

    def fitted(pool: Pool, packing: Packing) -> IntArray | None:
        room = ANY_SIZE if pool.capacity is None else pool.capacity
        return pack(packing, budget.at_least(0.1), good_enough=room).offsets

    def offered(schedule: Schedule | None, method: str) -> bool:
        if placed := schedule and lay_out(schedule, fitted):
            state.incumbent.offer(placed, method)
        return placed is not None

    encoding, order = state.encoding, state.orders[-1]
    if encoding.flat.can_evict:
        listed = list_scheduling.first_schedule(encoding, order)
        if offered(listed, list_scheduling.METHOD):
            return
    if not offered(_one_at_a_time(state, GreedyScheduler(encoding, order).genome), GREEDY):
        offered(_one_at_a_time(state, lean_genome(encoding, order)), GREEDY)


def _one_at_a_time(state: GraphState, genome: Genome) -> Schedule | None:
    """A genome's schedule with no two steps at once, which leaves the packer the most room."""
    schedule = decode(state.encoding, genome)
    return schedule and replace(schedule, times=None)


def run_baseline(name: str, state: GraphState, budget: Budget) -> None:
    if schedule := baseline_schedule(name, state.encoding, budget):
        state.incumbent.offer(schedule, name)


def run_baselines(state: GraphState, budget: Budget) -> None:
    """Runs every baseline that there is time for, so that `auto` is no worse than one even by luck."""
    for name in baselines.suited_to(copies=bool(state.tables.links)):
        if not budget.deadline.expired:
            run_baseline(name, state, budget)


def reorder(state: GraphState, budget: Budget) -> None:
    """Looks for the order with the least load."""
    counted = [index for index, pool in enumerate(state.tables.pools) if not is_free(pool)]
    enough = state.least_sizes[counted[0]] if len(counted) == 1 else 0
    ordering = improve_order(state.tables, budget, start=state.orders[-1], good_enough=enough)
    if ordering.tasks != list(state.orders[-1]):
        state.orders[1:] = [ordering.tasks]
    if len(counted) == 1:
        state.prove_size("the least load of any order", counted[0], ordering.size_bound)


def pack_the_order(state: GraphState, budget: Budget) -> None:
    """Packs the best order thoroughly. If there is no other schedule, what the packers prove is proved."""
    budget.deadline.spend(2 * Seconds.LOWER_STEP * (len(state.tables.tasks) + 10))
    if not (schedule := _one_at_a_time(state, GreedyScheduler(state.encoding, state.orders[-1]).genome)):
        return
    method = ORDERING if state.tables.can_reorder else PACKING
    if schedule.views:
        _pack_thoroughly(state, schedule, budget.share(0.4), method, proves=False)
        _pack_thoroughly(state, replace(schedule, views=()), budget.share(0.6), method, proves=False)
    else:
        is_all = not state.tables.can_reorder and not any(task.views for task in state.tables.tasks)
        _pack_thoroughly(state, schedule, budget, method, proves=is_all)


def _pack_thoroughly(
    state: GraphState, schedule: Schedule, budget: Budget, method: str, *, proves: bool
) -> None:
    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        number = state.tables.pools.index(pool)
        enough = state.incumbent.objective.good_enough(pool, state.least_sizes[number])
        if best := first_packing(packing, budget.deadline, enough):
            improve(best, budget.share(0.5 if packing.sharings and len(packing) <= 1000 else 0.9))
            if (proves or packing.sharings) and not best.settled and cpsat.has_time(budget):
                cpsat_on_packing(best, budget)
        # A free pool is packed with its inputs kept intact, which other plans need not do.
        if proves and not is_free(pool):
            if best:
                state.prove_size(best.bound_method, number, best.bound)
            else:
                state.incumbent.prove_infeasible("the pins")
        return best.offsets if best else None

    if not (budget.deadline.expired and state.incumbent.best) and (placed := lay_out(schedule, packer)):
        state.incumbent.offer(placed, method)


def reorder_and_pack(state: GraphState, budget: Budget) -> None:
    reorder(state, budget.share(0.7))
    pack_the_order(state, budget)


def keep_reordering(state: GraphState, budget: Budget) -> None:
    while budget.deadline.remaining > 0.05:
        budget = replace(budget, seed=budget.seed + 1)
        reorder_and_pack(state, budget)


def choose_views(state: GraphState, budget: Budget) -> None:
    if schedule := state.best_schedule:
        views.choose(schedule, state.incumbent, budget)


def _starts(state: GraphState) -> list[Genome]:
    if not state.genomes:
        state.genomes = starting_genomes(
            state.encoding,
            state.incumbent.objective,
            state.orders,
            state.starts,
            state.streaming,
            state.least_sizes,
        )
    return state.genomes


def sweep_orders(state: GraphState, budget: Budget) -> None:
    """Runs the list scheduler on tiled and pipelined orders, and keeps the best as a start for annealing."""
    sweep = list_scheduling.OrderSweep(state.encoding, state.incumbent, budget.deadline)
    before = state.incumbent.best
    if best := sweep.best(_starts(state), state.least_sizes):
        sweep.offer(best, budget)
        state.genomes.append(best)
        state.pattern = best if state.incumbent.best is not before else None


def anneal(state: GraphState, budget: Budget, seconds: float = float("inf")) -> None:
    """Runs an annealer for each worker, on from where it was. None starts a round after `seconds`.

    Where a list schedule is ahead, schedules of loads alone may not pack. Every other worker then anneals
    that schedule at addresses, which is slower.
    """
    count = min(budget.workers, _MOST_ANNEALERS)
    for index in range(len(state.annealers), count):
        seed, pattern = budget.seed * 64 + index, state.pattern
        listed = [pattern] if pattern and index % 2 else []
        starts = listed or _starts(state)
        state.annealers.append(
            ScheduleAnnealing(
                state.encoding, starts, state.incumbent, seed, pattern=pattern, at_addresses=bool(listed)
            )
        )
    budget.side_by_side([partial(each.run, seconds=seconds) for each in state.annealers[:count]])


def anneal_first(state: GraphState, budget: Budget) -> None:
    """Anneals before CP-SAT starts: briefly if the whole model can be solved, and else at length.

    Building a large model holds the interpreter's lock, and so slows an annealer beside it several times.
    """
    if state.suits_whole_model:
        anneal(state, budget.share(0.5), _HEAD_START_PER_BUFFER * state.buffers)
    elif state.suits_cpsat(budget):
        anneal(state, budget.share(0.7))


def solve_whole_model(state: GraphState, budget: Budget, *, use_packer: bool = True) -> None:
    with cpsat.running():
        from allocator.cpsat.graph.search import search_whole

        search_whole(state.tables, state.incumbent, budget, use_packer=use_packer)


def solve_neighbourhoods(state: GraphState, budget: Budget) -> None:
    with cpsat.running():
        from allocator.cpsat.graph.neighbourhoods import search_neighbourhoods

        budget.side_by_side([partial(search_neighbourhoods, state.tables, state.incumbent)] * budget.workers)


def solve_with_cpsat(state: GraphState, budget: Budget) -> None:
    """Solves the whole model if it is small, and then neighbourhoods of it."""
    if state.suits_whole_model:
        solve_whole_model(state, budget.share(0.75 if len(state.tables.tasks) > 16 else 1))
    if not budget.deadline.expired:
        solve_neighbourhoods(state, budget)


def rotate(state: GraphState, budget: Budget) -> None:
    """Offers the best plan again with addresses that repeat, which wins if it is as good."""
    best, schedule, objective = state.incumbent.best, state.best_schedule, state.incumbent.objective
    if best and schedule and len(schedule.steps) * Seconds.LOWER_STEP <= 2 * budget.deadline.remaining:
        may_grow = not objective.weights.peak and not objective.tie_break
        if repeating := rotated(schedule, may_grow=may_grow):
            pack_and_offer(repeating, state.incumbent, budget, best.method, wins_ties=True)
