"""Graphs with views or windows: each choice of cascades is a plain graph, on which the other searches run.

What they prove holds for that choice alone, so it never reaches the caller's incumbent.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from math import inf

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.lifetimes import lifetime_graph
from allocator.graph.model import LifetimeGraph
from allocator.portfolio import graphs
from allocator.problem.plan import Plan
from allocator.schedule.figures import measure
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.lowering import to_plan
from allocator.schedule.model import Schedule
from allocator.schedule.sharing import with_views, without_views
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.fusion import Fusion
from allocator.transforms.stripes.runs import Cascade
from allocator.transforms.stripes.selection import Selection

_TRIAL_SHARE, _LONGEST_TRIAL = 0.1, 0.6


def search(
    graph: LifetimeGraph, incumbent: Incumbent, budget: Budget, solver: str, earlier: Plan | None
) -> None:
    if not graphs.is_reachable(graph, incumbent):
        return
    portfolio, costs = graphs.GraphPortfolio(graph, incumbent), Costs(graph)
    if earlier:
        portfolio.warm_start(earlier)
    whole, is_baseline = _Variant(costs, (), incumbent, solver, earlier), solver not in ("auto", "cpsat")
    whole.solve(budget.share(0.9) if is_baseline else budget.share(_TRIAL_SHARE, _LONGEST_TRIAL))
    portfolio.bounds.prove_quick_bounds(budget.share(0.1))
    if is_baseline or incumbent.done:
        return
    variants = [whole]
    if graph.instance.has_windows:
        orders = [_weights_first(costs, order) for order in (graph.op_order, whole.op_order) if costs.main]
        for index, order in enumerate(dict.fromkeys(orders)):
            if not (index and incumbent.best and budget.deadline.remaining < 4 * _LONGEST_TRIAL):
                selection = Selection(costs, order, incumbent.objective)
                _try_cascades(selection, variants, budget.share(0.6), solver)
    elif portfolio.suits_whole_model and (cpsat.has_time(budget) or solver == "cpsat"):
        whole.solve(budget.share(0.1, 0.2))
        portfolio.whole_model(budget.share(0.8), use_packer=False)
    _improve_the_best(variants, budget)


def _weights_first(costs: Costs, order: Sequence[str]) -> tuple[str, ...]:
    """Ops that only prepare constants, as a dequantisation does, would cut every run of windowed ops."""

    def reads_activations(op: str) -> bool:
        return not all(costs.is_constant(use) for use in costs.graph.operands[op] if use.way == "read")

    return tuple(costs.graph.nearest_order(sorted(order, key=reads_activations)))


def _improve_the_best(variants: Sequence["_Variant"], budget: Budget) -> None:
    while not budget.deadline.expired and (unsettled := [each for each in variants if not each.settled]):
        best = min(unsettled, key=lambda each: each.rank)
        seconds = budget.deadline.remaining - 2 * best.finishing
        if best.rank > min(each.rank for each in variants) and best.cannot_win:
            best.settled = True
        elif seconds > 0.05:
            # Annealing does best in one long run. A cascade's cycles are estimates, so it gets several tries.
            best.solve(budget.share(0.6 if best.cascades else 0.97, seconds))
        else:
            return


def _try_cascades(selection: Selection, variants: list["_Variant"], budget: Budget, solver: str) -> None:
    """Gives each choice a short search. At least one gets it, and all do until there is a plan."""
    costs, incumbent = selection.costs, variants[0].incumbent
    seconds = min(_TRIAL_SHARE * budget.deadline.remaining, _LONGEST_TRIAL)
    for index, choice in enumerate(selection.choices(budget.share(0.4).deadline)):
        if incumbent.done or (budget.deadline.expired and (incumbent.best or index > 2)):
            return
        cascades = selection.refined(choice, budget.share(1, seconds / 2).deadline)
        if all(cascades != each.cascades for each in variants):
            variants.append(_Variant(costs, cascades, incumbent, solver, None))
            variants[-1].solve(budget.share(1, seconds))


class _Variant:
    def __init__(
        self,
        costs: Costs,
        cascades: Sequence[Cascade],
        incumbent: Incumbent,
        solver: str,
        earlier: Plan | None,
    ) -> None:
        self._fusion, self.incumbent, self._solver = Fusion(costs, cascades), incumbent, solver
        self._graph, self._earlier = lifetime_graph(self._fusion.instance), earlier
        if self._fusion.instance.has_views:
            self._graph = lifetime_graph(
                without_views(self._graph, assume_shared=solver in ("auto", "cpsat"))
            )
        stripes = sum(
            -(-costs.rows(op) // height)
            for each in cascades
            for op, height in zip(each.ops, each.heights, strict=True)
        )
        self.finishing = Seconds.FINISH_STRIPE * stripes
        self.cascades, self.op_order, self._rounds = cascades, self._graph.op_order, 0
        self.rank: tuple[float, ...] = (inf,)
        self.settled = self.cannot_win = False

    def solve(self, budget: Budget) -> None:
        outer, inner = self.incumbent, self._graph.instance
        budget = replace(budget, seed=budget.seed + self._rounds)
        own = budget.share(0.7 if self._fusion.instance.has_views else 1)
        incumbent, self._rounds = Incumbent(inner, outer.objective, own.deadline), self._rounds + 1
        budget.deadline.spend(Seconds.QUICKEST_PLAN_ITEM * 10 * len(inner.tensors))
        graphs.search(self._graph, incumbent, own, self._solver, self._earlier)
        self.settled = incumbent.done or (
            not own.deadline.expired and own.deadline.remaining > 0.3 * budget.deadline.remaining + 0.1
        )
        self.cannot_win = outer.best is not None and incumbent.bound >= outer.best.objective
        if incumbent.best is None and self._fusion.instance.has_views:  # Views may yet make it fit.
            unbounded = replace(inner, pools=[replace(pool, capacity=None) for pool in inner.pools])
            incumbent = Incumbent(unbounded, outer.objective, (own := budget.share(0.3)).deadline)
            graphs.search(lifetime_graph(unbounded), incumbent, own, self._solver, None)
        if incumbent.best is None or not isinstance(schedule := incumbent.best.solution, Schedule):
            return
        if incumbent.instance is inner:
            self._earlier = to_plan(inner, schedule, outer.objective.weights, Fraction(0))
        self.op_order = schedule.op_order
        self._offer(schedule, incumbent.best.method, budget)

    def _offer(self, schedule: Schedule, method: str, budget: Budget) -> None:
        outer = self.incumbent
        found: Schedule | None = schedule
        if self._fusion.instance.has_views:
            found = with_views(
                self._fusion.instance,
                schedule,
                outer.objective,
                budget.at_least(0.05),
                optional=self._solver in ("auto", "cpsat"),
            )
        if found:
            budget.deadline.spend(self.finishing)
            expanded = self._fusion.expanded(found)
            if figures := measure(outer.instance, expanded):
                self.rank = min(self.rank, tuple(map(float, outer.objective.rank(figures))))
                outer.offer(expanded, method + " of cascades" * bool(self.cascades), figures=figures)
