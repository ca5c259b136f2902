"""The model of a live-range instance: every pool and, once `place` is called, every offset."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.base.budget import Budget, Deadline
from allocator.cpsat.model import HintedModel, Sum, Term, Values
from allocator.cpsat.packing import PackingModel
from allocator.cpsat.solver import METHOD, Search
from allocator.graph.ranges import Assignment, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout
from allocator.packing.solve import quick_pack
from allocator.problem.hardware import is_free
from allocator.problem.objective import Weights
from allocator.schedule.incumbent import Best, Incumbent
from allocator.search.assignment.bounds import LowerBounds
from allocator.search.assignment.cliques import find_cliques

_MOST_LOAD_TERMS = 500_000


class RangesModel:
    """The model of live ranges. Until `place` it is a relaxation, in which cliques only have to fit."""

    def __init__(
        self, ranges: LiveRanges, bounds: LowerBounds, deadline: Deadline, start: Best | None = None
    ) -> None:
        """Builds the relaxation. No pool is made too small for the `start` solution."""
        self._start_sizes = start.solution.sizes if start and isinstance(start.solution, Assignment) else {}
        self._ranges, self._bounds, self.model = ranges, bounds, HintedModel(deadline)
        self._lies_in: dict[tuple[int, int], IntVar] = {}
        for tensor in np.flatnonzero(~ranges.forced).tolist():
            pools = np.flatnonzero(ranges.allowed[tensor]).tolist()
            name = ranges.tensors[tensor].name
            literals = {(tensor, p): self.model.boolean(f"{name} in {ranges.pools[p].name}") for p in pools}
            self.model.add_exactly_one(literals.values())
            self._lies_in.update(literals)
        self._members = [ranges.members(column) for column in ranges.allowed.T]
        self._pools = list(map(self._add_pool, range(len(ranges.pools))))

    def _add_pool(self, pool: int) -> PackingModel:
        ranges, members, memory = self._ranges, self._members[pool], self._ranges.pools[pool]
        self.model.tick(len(members) / 8)
        packing = ranges.packing(pool, members)
        # Offsets that hold all of a pool's candidates hold any choice of them.
        everything = quick_pack(packing)
        most = max(everything.size, self._start_sizes.get(memory.name, 0))
        most = most if packing.capacity is None else min(most, packing.capacity)
        presences = [self._lies_in.get((tensor, pool)) for tensor in members.tolist()]
        model = PackingModel(self.model, Layout(packing), presences, self._bounds.sizes[pool], most)
        if everything.offsets is None:
            self.model.add_bool_or([])
        elif not is_free(memory) and not ranges.forced[members].all():
            self._limit_loads(pool, model, presences)
        return model

    def _limit_loads(self, pool: int, model: PackingModel, presences: Sequence[IntVar | None]) -> None:
        """Makes each clique fit, with all but its topmost buffer rounded up to the pool's alignment."""
        cliques = find_cliques(
            model.layout, self._ranges.always_live[self._members[pool]], self.model.deadline
        )
        step = self._ranges.pools[pool].alignment
        slacks = -cliques.highs % step
        taken = cliques.highs + slacks - cliques.lows - -cliques.lows % step
        stride = 1 + int((cliques.ends - cliques.starts).sum()) // _MOST_LOAD_TERMS
        literals = [1 if literal is None else literal for literal in presences]
        for section in range(0, cliques.sections, stride):
            held = np.flatnonzero((cliques.starts <= section) & (section < cliques.ends))
            self.model.tick(1 + len(held) / 20)
            load = LinearExpr.weighted_sum([literals[i] for i in cliques.owners[held]], taken[held].tolist())
            self.model.add(load - int(slacks[held].max(initial=0)) <= model.addresses.size)
        for size, literal in zip(model.layout.packing.sizes.tolist(), presences, strict=True):
            if literal is not None:
                self.model.add(model.addresses.size >= size).only_enforce_if(literal)

    def place(self) -> None:
        for pool in self._pools:
            pool.place()

    def optimise(
        self, incumbent: Incumbent, budget: Budget, offer: Callable[[Values], object], *, each: bool
    ) -> None:
        """Minimises the objective and then any tie-break. It offers `each` solution, or only the last."""
        objective = incumbent.objective
        on_solution = offer if each else None
        total = self.sum(objective.weights)
        if not incumbent.optimal:
            self._start_from(incumbent)
            outcome = Search(
                self.model, total, on_solution, lambda b: incumbent.prove(METHOD, objective=b)
            ).run(budget)
            if outcome.infeasible:
                incumbent.prove_infeasible(METHOD)
            incumbent.prove(METHOD, objective=outcome.bound)
            if outcome.best and not each:
                offer(outcome.best)
        if objective.tie_break and incumbent.best and incumbent.optimal and not incumbent.done:
            self._start_from(incumbent)
            self.model.add(total.expression <= total.at_most(incumbent.best.objective))
            outcome = Search(self.model, self.sum(objective.tie_break), on_solution).run(budget)
            incumbent.prove(METHOD, tie=outcome.bound)
            if outcome.best and not each:
                offer(outcome.best)

    def sum(self, weights: Weights) -> Sum:
        ranges, per_byte, per_cycle = self._ranges, Fraction(weights.peak), Fraction(weights.cycles)
        self.model.tick(len(self._lies_in) / 2)
        terms = [
            m.addresses.term(per_byte * p.peak_weight) for p, m in zip(ranges.pools, self._pools, strict=True)
        ]
        terms += [
            Term(per_cycle * int(ranges.cycles[tensor, pool] - ranges.least_cycles[tensor]), literal, 1)
            for (tensor, pool), literal in self._lies_in.items()
        ]
        return Sum(terms, per_cycle * self._bounds.cycles)

    def _start_from(self, incumbent: Incumbent) -> None:
        if incumbent.best and isinstance(incumbent.best.solution, Assignment):
            self.model.set_hint(self.hint(incumbent.best.solution).all())

    def hint(self, assignment: Assignment) -> Values:
        values = Values(self.model)
        for (tensor, pool), literal in self._lies_in.items():
            values[literal] = assignment.pools[tensor] == pool
        for pool, (model, members) in enumerate(zip(self._pools, self._members, strict=True)):
            model.hint(np.where(assignment.pools[members] == pool, assignment.offsets[members], -1), values)
        return values

    def pools(self, values: Values) -> IntArray:
        pools = self._ranges.first_choices.copy()
        for (tensor, pool), literal in self._lies_in.items():
            if values[literal]:
                pools[tensor] = pool
        return pools

    def sizes(self, values: Values) -> list[int]:
        return [values[model.addresses.size] for model in self._pools]

    def assignment(self, values: Values) -> Assignment:
        pools, offsets = self.pools(values), np.zeros(len(self._ranges), dtype=np.int64)
        for pool, (model, members) in enumerate(zip(self._pools, self._members, strict=True)):
            here = pools[members] == pool
            offsets[members[here]] = model.offsets(values)[here]
        return self._ranges.assignment(pools, offsets)
