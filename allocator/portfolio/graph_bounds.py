"""Hands a graph's lower bounds to the incumbent, and remembers each pool's least size."""

from collections.abc import Mapping
from fractions import Fraction

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.loads import least_load
from allocator.graph.model import LifetimeGraph
from allocator.schedule.figures import peak_of
from allocator.schedule.incumbent import Incumbent
from allocator.search.ordering.bounds import exceeds_capacities, peak_bound
from allocator.search.transfers.bounds.busy import busy_bound
from allocator.search.transfers.bounds.capacities import capacity_bound
from allocator.search.transfers.bounds.cycles import cycles_bound, op_jobs, work_bound
from allocator.search.transfers.bounds.streaming import StreamingBound

_FEW_OPS = 100
"""The bounds of so few take too little time to notice, so they are proved even when none is left."""


class GraphBounds:
    def __init__(self, graph: LifetimeGraph, incumbent: Incumbent) -> None:
        self._graph, self._instance, self._incumbent = graph, graph.instance, incumbent
        self.least_sizes = dict.fromkeys(self._instance.pool_named, 0)

    def prove_quick_bounds(self, budget: Budget) -> None:
        if len(self._graph.op_order) <= _FEW_OPS and not self._incumbent.done:
            budget = budget.at_least(0.05)
        if budget.deadline.expired:
            return
        self._incumbent.prove("the busiest shared pool", cycles=busy_bound(self._graph))
        if self._instance.has_views or self._instance.has_windows:
            self._prove_without_whole_tensors()
            return
        if (
            self._incumbent.objective.weights.peak
            or self._incumbent.best is None
            or not self._is_large(budget)
        ):
            self._prove_peak(budget)
        jobs = op_jobs(self._graph)
        self._incumbent.prove("the one-machine bound", cycles=cycles_bound(self._graph, jobs))
        self._incumbent.prove("the loads that do not fit", cycles=capacity_bound(self._graph, jobs))

    def _is_large(self, budget: Budget) -> bool:
        """Whether a bound on the peak, which is no part of the objective, would take time that counts."""
        return Seconds.PEAK_BOUND_TENSOR * len(self._instance.tensors) > budget.deadline.remaining / 2

    def _prove_peak(self, budget: Budget) -> None:
        bound, method = peak_bound(self._graph, budget.share(0.8).deadline), "the minimum cut"
        self.prove_sizes(method, bound.pools)
        if self._incumbent.best is None and exceeds_capacities(self._graph, budget.deadline):
            self._incumbent.prove_infeasible(method)
        self._incumbent.prove(method, peak=bound.peak)

    def _prove_without_whole_tensors(self) -> None:
        """The other bounds add up whole tensors and whole ops, which is wrong with views or stripes."""
        graph, method = self._graph, "what one command needs"
        self.prove_sizes(method, {pool: least_load(graph, [pool]).size for pool in self.least_sizes})
        if weighted := {pool.name: pool.peak_weight for pool in self._instance.pools if pool.peak_weight}:
            self._incumbent.prove(method, peak=min(weighted.values()) * least_load(graph, weighted).size)
        self._incumbent.prove("the busiest engine", cycles=work_bound(graph))

    def prove_sizes(self, method: str, sizes: Mapping[str, int]) -> None:
        """Records that no plan has these pools any smaller."""
        for name, size in sizes.items():
            self.least_sizes[name] = max(size, self.least_sizes[name])
            if (capacity := self._instance.pool_named[name].capacity) is not None and size > capacity:
                self._incumbent.prove_infeasible(method)
        self._incumbent.prove(method, peak=peak_of(self._instance, self.least_sizes))

    def prove_streaming_bound(self, budget: Budget) -> StreamingBound | None:
        """Returns it, if it applies, since its choices are a good start for the search."""
        incumbent, weights, method = self._incumbent, self._incumbent.objective.weights, "dynamic programming"
        if not (bound := StreamingBound.of(self._graph, budget.share(0.6).deadline)):
            return None
        if (cycles := bound.cycles(bound.pool.capacity)) is None:
            incumbent.prove_infeasible(method)
            return None
        incumbent.prove(method, cycles=cycles)
        if incumbent.best and weights.peak and weights.cycles and bound.pool.peak_weight:
            sizes = dict(self.least_sizes)
            least = sizes.pop(bound.pool.name)
            others = Fraction(weights.peak) * peak_of(self._instance, sizes)
            ours = bound.objective(
                weights, least, incumbent.best.objective - others, budget.share(0.5).deadline
            )
            incumbent.prove(method, objective=others + ours)
        return bound
