"""Which searches run on a graph, in what order, and with what share of the time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, partial

from allocator import checker, cpsat
from allocator.base.budget import Budget
from allocator.base.errors import InvalidPlanError
from allocator.base.timings import Seconds
from allocator.graph.candidates import is_free
from allocator.graph.model import LifetimeGraph
from allocator.native.arrays import IntArray
from allocator.packing.portfolio import improve
from allocator.packing.problem import Packing
from allocator.packing.solve import first_packing, pack
from allocator.portfolio.graph_bounds import GraphBounds
from allocator.portfolio.ranges import cpsat_on_packing
from allocator.problem.hardware import Pool
from allocator.problem.objective import ANY_SIZE
from allocator.problem.plan import Plan
from allocator.schedule.addresses import lay_out, pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.lowering import schedule_of, to_plan
from allocator.schedule.model import Schedule
from allocator.schedule.rotation import rotated
from allocator.search import baselines
from allocator.search.baselines.schedules import baseline_schedule
from allocator.search.ordering.solve import improve_order
from allocator.search.transfers import list_scheduling
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.search import ScheduleAnnealing
from allocator.search.transfers.solve import annealers, starting_genomes

_MOST_BUFFERS_FOR_WHOLE_MODEL = 260
_HEAD_START_PER_BUFFER = 0.003
"""Seconds of annealing before CP-SAT starts, since it then has only better plans to rule out."""


def search(
    graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, solver: str, earlier: Plan | None
) -> None:
    if not is_reachable(graph, incumbent):
        return
    portfolio = GraphPortfolio(graph, incumbent)
    if earlier:
        portfolio.warm_start(earlier)
    if solver == "auto":
        portfolio.auto(budget.share(0.98))
        portfolio.rotate(budget.at_least(0.1))
    elif solver == "cpsat":
        portfolio.cpsat_alone(budget)
    else:
        portfolio.baseline(solver, budget)
        portfolio.bounds.prove_quick_bounds(budget.share(0.5, at_most=1))


def is_reachable(graph: LifetimeGraph, incumbent: Incumbent) -> bool:
    """Whether every tensor can get to where it is needed. If not, that is a proof."""
    if not (reachable := all(candidates.origins for candidates in graph.candidates.values())):
        incumbent.prove_infeasible("reachability")
    return reachable


class GraphPortfolio:
    def __init__(self, graph: LifetimeGraph, incumbent: Incumbent) -> None:
        self._graph, self._instance, self._incumbent = graph, graph.instance, incumbent
        self._order = graph.op_order
        self._earlier: list[Schedule] = []
        self._buffers = sum(sum(each.fills.values()) for each in graph.candidates.values())
        self.bounds = GraphBounds(graph, incumbent)

    @cached_property
    def _encoding(self) -> Encoding:
        return Encoding(self._graph)

    def warm_start(self, plan: Plan) -> None:
        """A plan that is not valid for this instance still guides the search."""
        with suppress(KeyError):
            self._earlier.append(schedule_of(plan))
        for schedule in self._earlier:
            self._order = self._graph.nearest_order(schedule.op_order)
            with suppress(InvalidPlanError):
                checker.check(self._instance, plan)
                # A valid plan may share bytes more finely than our waits allow for.
                checker.check(self._instance, to_plan(self._instance, schedule, plan.weights, Fraction(0)))
                self._incumbent.offer(schedule, "the warm start", in_space=False)

    def auto(self, budget: Budget) -> None:
        graph, objective = self._graph, self._incumbent.objective
        self._first_plan(budget)
        self.bounds.prove_quick_bounds(budget.share(0.1))
        if budget.deadline.expired:
            return
        one_pool_each = all(len(each.fills) == 1 for each in graph.candidates.values())
        if one_pool_each and not graph.can_reorder:
            self._pack_thoroughly(budget, "packing", only_schedule=True)
        elif one_pool_each and not (
            self._several_engines and (objective.weights.cycles or objective.tie_break)
        ):
            self._search_orders(budget)
        else:
            self._search_schedules(budget)

    def _first_plan(self, budget: Budget) -> None:
        def fitted(pool: Pool, packing: Packing) -> IntArray | None:
            room = ANY_SIZE if pool.capacity is None else pool.capacity
            return pack(packing, budget.share(0.1).at_least(0.1), good_enough=room).offsets

        def offered(schedule: Schedule | None, method: str) -> bool:
            placed = schedule and lay_out(self._instance, schedule, fitted)
            if placed:
                self._incumbent.offer(placed, method)
            return placed is not None

        evicts = self._encoding.numbering.can_evict
        if not (
            evicts
            and offered(list_scheduling.first_schedule(self._encoding, self._order), list_scheduling.METHOD)
        ):
            offered(self._greedy_schedule(), "greedy scheduling")

    def rotate(self, budget: Budget) -> None:
        """Of equally good plans, prefers one whose addresses repeat."""
        best, objective = self._incumbent.best, self._incumbent.objective
        if (
            not (best and isinstance(best.solution, Schedule))
            or not self._instance.paths
            or objective.first_fit
        ):
            return
        if len(best.solution.steps) * Seconds.LOWER_STEP > 2 * budget.deadline.remaining:
            return
        may_grow = not objective.weights.peak and not objective.tie_break
        if schedule := rotated(self._instance, best.solution, may_grow=may_grow):
            pack_and_offer(schedule, self._incumbent, budget, best.method, wins_ties=True)

    def baseline(self, name: str, budget: Budget) -> None:
        if schedule := baseline_schedule(name, self._encoding, budget):
            self._incumbent.offer(schedule, name)

    def _baselines(self, budget: Budget) -> None:
        for name in baselines.suited_to(self._instance):
            if not budget.deadline.expired:
                self.baseline(name, budget)

    def _greedy_schedule(self) -> Schedule | None:
        """Its steps run one at a time, which leaves the packer the most room."""
        schedule = self._encoding.decode(GreedyScheduler(self._encoding, self._order).genome)
        return schedule and replace(schedule, times=None)

    def _search_orders(self, budget: Budget) -> None:
        """Only the order and the offsets are free."""

        def reorder_and_pack(budget: Budget) -> None:
            self._improve_order(budget.share(0.7))
            self._pack_thoroughly(budget, "ordering")

        def keep_ordering(budget: Budget) -> None:
            while budget.deadline.remaining > 0.05:
                reorder_and_pack(budget := replace(budget, seed=budget.seed + 1))

        reorder_and_pack(budget.share(0.1 if self.suits_whole_model else 0.7))
        self._baselines(budget.share(0.1))
        budget.side_by_side([self._cpsat, keep_ordering] if self._suits_cpsat(budget) else [keep_ordering])

    def _improve_order(self, budget: Budget) -> None:
        if budget.deadline.expired:
            return
        counted = [pool.name for pool in self._instance.pools if not is_free(pool)]
        enough = self.bounds.least_sizes[counted[0]] if len(counted) == 1 else 0
        ordering = improve_order(self._graph, budget, start=self._order, good_enough=enough)
        self._order = ordering.ops
        if len(counted) == 1:
            self.bounds.prove_sizes("the least load of any order", {counted[0]: ordering.size_bound})

    def _pack_thoroughly(self, budget: Budget, method: str, *, only_schedule: bool = False) -> None:
        """If there is no other schedule, what the packers prove holds for the instance."""
        incumbent = self._incumbent

        def packer(pool: Pool, packing: Packing) -> IntArray | None:
            enough = incumbent.objective.good_enough(pool, self.bounds.least_sizes[pool.name])
            if best := first_packing(packing, budget.deadline, enough):
                improve(best, budget.share(0.5 if packing.sharings and len(packing) <= 1000 else 0.9))
                if (only_schedule or packing.sharings) and not best.settled and cpsat.has_time(budget):
                    cpsat_on_packing(best, budget)
            if only_schedule and best:
                self.bounds.prove_sizes(best.bound_method, {pool.name: best.bound})
            elif only_schedule:
                incumbent.prove_infeasible("the pins")
            return best.offsets if best else None

        budget.deadline.spend(2 * Seconds.LOWER_STEP * (len(self._order) + 10))
        if (schedule := self._greedy_schedule()) and (placed := lay_out(self._instance, schedule, packer)):
            incumbent.offer(placed, method)

    def _search_schedules(self, budget: Budget) -> None:
        incumbent, orders = self._incumbent, [self._order]
        # Where one baseline would overrun its share, trying other orders gains more.
        if incumbent.best is None or budget.deadline.remaining > 10 * Seconds.LOWER_STEP * len(self._order):
            self._baselines(budget.share(0.1))
        bound = self.bounds.prove_streaming_bound(budget.share(0.2))
        if budget.deadline.expired:
            return
        if self._graph.can_reorder and (incumbent.objective.weights.peak or incumbent.best is None):
            self._improve_order(budget.share(0.1))
            orders += [self._order] * (self._order != orders[0])
        starts = starting_genomes(
            self._encoding, incumbent, orders, self._earlier, bound, self.bounds.least_sizes
        )
        time_to_anneal = budget.deadline.remaining > 20 * Seconds.LOWER_STEP * len(self._order)
        if listed := self._sweep_orders(starts, budget.share(0.45 if time_to_anneal else 0.85)):
            starts.append(listed)
        if budget.deadline.remaining <= 2 * Seconds.LOWER_STEP * len(self._order):
            return
        pattern = listed if incumbent.best and incumbent.best.method == list_scheduling.METHOD else None
        searches = annealers(self._encoding, starts, incumbent, budget, pattern=pattern)
        if pattern:
            others = annealers(
                self._encoding, [pattern], incumbent, budget, at_addresses=True, pattern=pattern
            )
            searches = self._race(searches, others, budget)
        if self.suits_whole_model and cpsat.has_time(budget):
            head_start = _HEAD_START_PER_BUFFER * self._buffers
            budget.share(0.5).side_by_side([partial(each.run, seconds=head_start) for each in searches])
        elif self._suits_cpsat(budget.share(0.3)):
            budget.share(0.7).side_by_side([each.run for each in searches])
        runs = [each.run for each in searches]
        budget.side_by_side([self._cpsat, runs[0]] if self._suits_cpsat(budget) else runs)

    def _sweep_orders(self, starts: Sequence[Genome], budget: Budget) -> Genome | None:
        if not (self._encoding.numbering.can_evict or self._several_engines):
            return None
        sweep = list_scheduling.OrderSweep(self._encoding, self._incumbent, budget.deadline)
        if best := sweep.best(starts, list(self.bounds.least_sizes.values())):
            sweep.offer(best, budget)
        return best

    def _race(
        self, by_loads: list[ScheduleAnnealing], at_addresses: list[ScheduleAnnealing], budget: Budget
    ) -> list[ScheduleAnnealing]:
        """Loads are far quicker to anneal, but may not pack. Returns the searches to go on with."""
        head_start = _HEAD_START_PER_BUFFER * self._buffers
        budget.share(0.25).side_by_side(
            [partial(each[0].run, seconds=head_start) for each in (by_loads, at_addresses)]
        )
        if self._incumbent.best and self._incumbent.best.method == by_loads[0].method:
            return by_loads
        return [*at_addresses[: max(1, len(at_addresses) // 2)], *by_loads[: max(1, len(by_loads) // 2)]]

    @property
    def _several_engines(self) -> bool:
        return len({op.engine for op in self._instance.ops or ()}) > 1

    @property
    def suits_whole_model(self) -> bool:
        return self._buffers <= _MOST_BUFFERS_FOR_WHOLE_MODEL

    def _suits_cpsat(self, budget: Budget) -> bool:
        """Whether there is time to build a model, and to solve several neighbourhoods of it."""
        items = sum(len(each.fills) for each in self._graph.candidates.values()) + len(self._order)
        return cpsat.has_time(budget, 0 if self.suits_whole_model else 4 * Seconds.CPSAT_GRAPH_NODE * items)

    def _cpsat(self, budget: Budget) -> None:
        if self.suits_whole_model:
            self.whole_model(budget.share(0.75 if len(self._order) > 16 else 1), use_packer=True)
        self._neighbourhoods(budget)

    def cpsat_alone(self, budget: Budget) -> None:
        self.baseline("first-fit", budget.at_least(0.1))
        self.baseline("greedy-prefetch", budget.share(0.1))
        self._sweep_orders([GreedyScheduler(self._encoding, self._order).genome], budget.share(0.1))
        self._neighbourhoods(budget.share(0.6 if len(self._order) <= 16 else 0.97))
        if self.suits_whole_model or self._incumbent.best is None:
            self.whole_model(budget.share(0.95), use_packer=False)
        self.bounds.prove_quick_bounds(budget)

    def whole_model(self, budget: Budget, *, use_packer: bool) -> None:
        if not budget.deadline.expired:
            with cpsat.running():
                from allocator.cpsat.graph.search import search_whole

                search_whole(self._graph, self._incumbent, budget, use_packer=use_packer)

    def _neighbourhoods(self, budget: Budget) -> None:
        if not budget.deadline.expired:
            with cpsat.running():
                from allocator.cpsat.graph.windows import search_windows

                budget.side_by_side([partial(search_windows, self._graph, self._incumbent)] * budget.workers)
