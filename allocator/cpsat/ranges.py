"""The model of a live-range instance: every pool and, unless they are left out, every offset."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np
from ortools.sat.python import cp_model

from allocator.assignment.bounds import LowerBounds
from allocator.assignment.cliques import find_cliques
from allocator.base.budget import Budget, Deadline
from allocator.cpsat.packing import PoolModel, tick
from allocator.cpsat.solver import OutOfTimeError, Sum, Term, TooLargeError, Values, minimise
from allocator.graph.ranges import Assignment, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout
from allocator.packing.solve import quick_pack
from allocator.problem.instance import Weights
from allocator.schedule.incumbent import Incumbent

_MOST_LOAD_TERMS = 500_000
_SECONDS_PER_TERM = 2e-5
"""To write an objective and its hints, which cannot be cut short."""


def solve(
    ranges: LiveRanges,
    floors: LowerBounds,
    incumbent: Incumbent,
    budget: Budget,
    hint: Assignment | None = None,
) -> None:
    """The exact model. A `hint` has -1 for no offset; the incumbent's plan takes its place."""
    with suppress(OutOfTimeError, TooLargeError):
        model = _RangesModel(ranges, floors, incumbent, budget.deadline)
        model.place(budget.deadline)
        model.optimise(budget, lambda values: incumbent.offer(model.assignment(values)), hint)


def choose_pools(
    ranges: LiveRanges,
    floors: LowerBounds,
    incumbent: Incumbent,
    budget: Budget,
    realise: Callable[[IntArray, Sequence[int]], None],
) -> None:
    """The model without offsets, whose bounds hold too. `realise` gets its best pools and their sizes."""
    latest: list[tuple[IntArray, list[int]]] = []

    def remember(values: Values) -> None:
        latest[:] = [(model.pools(values), model.sizes(values))]

    def realise_latest() -> None:
        if latest:
            realise(*latest.pop())

    with suppress(OutOfTimeError, TooLargeError):
        model = _RangesModel(ranges, floors, incumbent, budget.deadline)
        model.optimise(budget, remember, after_each=realise_latest)


class _RangesModel:
    def __init__(
        self, ranges: LiveRanges, floors: LowerBounds, incumbent: Incumbent, deadline: Deadline
    ) -> None:
        self._ranges, self._floors, self._incumbent = ranges, floors, incumbent
        self._model = model = cp_model.CpModel()
        self._lies_in: dict[tuple[int, int], cp_model.IntVar] = {}
        for tensor in np.flatnonzero(~ranges.forced).tolist():
            tick(deadline)
            literals = {
                (tensor, p): model.new_bool_var("") for p in np.flatnonzero(ranges.allowed[tensor]).tolist()
            }
            model.add_exactly_one(literals.values())
            self._lies_in.update(literals)
        self._members = [ranges.members(column) for column in ranges.allowed.T]
        self._pools = [self._add_pool(pool, deadline) for pool in range(len(ranges.pools))]

    def _add_pool(self, pool: int, deadline: Deadline) -> PoolModel:
        ranges, members = self._ranges, self._members[pool]
        tick(deadline, len(members) / 4)
        packing = ranges.packing(pool, members)
        # Offsets that hold all of a pool's candidates hold any choice of them.
        everything = quick_pack(packing)
        most = everything.size if packing.capacity is None else min(everything.size, packing.capacity)
        presences = [self._lies_in.get((tensor, pool)) for tensor in members.tolist()]
        memory = PoolModel(self._model, packing, presences, self._floors.sizes[pool], most)
        if everything.offsets is None:
            self._model.add_bool_or([])
        elif self._matters(pool) and not ranges.forced[members].all():
            self._limit_loads(pool, memory, Layout(packing), presences, deadline)
        return memory

    def _matters(self, pool: int) -> bool:
        memory = self._ranges.pools[pool]
        return memory.capacity is not None or memory.peak_weight > 0

    def _limit_loads(
        self,
        pool: int,
        memory: PoolModel,
        layout: Layout,
        presences: Sequence[cp_model.IntVar | None],
        deadline: Deadline,
    ) -> None:
        """Each clique must fit, with all but its topmost buffer rounded up to the pool's alignment."""
        cliques = find_cliques(layout, self._ranges.always_live[self._members[pool]], deadline)
        step = self._ranges.pools[pool].alignment
        slacks = -cliques.highs % step
        taken = cliques.highs + slacks - cliques.lows - -cliques.lows % step
        stride = 1 + int((cliques.ends - cliques.starts).sum()) // _MOST_LOAD_TERMS
        literals = [1 if literal is None else literal for literal in presences]
        for section in range(0, cliques.sections, stride):
            held = np.flatnonzero((cliques.starts <= section) & (section < cliques.ends))
            tick(deadline, 2 + len(held) / 10)
            load = cp_model.LinearExpr.weighted_sum(
                [literals[i] for i in cliques.owners[held]], taken[held].tolist()
            )
            self._model.add(load - int(slacks[held].max(initial=0)) <= memory.grain * memory.rows)
        for size, literal in zip(layout.packing.sizes.tolist(), presences, strict=True):
            if literal is not None:
                tick(deadline)
                self._model.add(memory.rows >= size // memory.grain).only_enforce_if(literal)

    def place(self, deadline: Deadline) -> None:
        for memory in self._pools:
            memory.place(deadline)

    def optimise(
        self,
        budget: Budget,
        on_solution: Callable[[Values], object],
        hint: Assignment | None = None,
        after_each: Callable[[], None] = lambda: None,
    ) -> None:
        """Minimises the objective and then, once a plan is proved best, the tie-break."""
        incumbent, goal = self._incumbent, self._incumbent.goal
        if budget.deadline.remaining < _SECONDS_PER_TERM * (len(self._lies_in) + len(self._ranges)):
            return
        objective = self._sum(goal.weights)
        if not incumbent.optimal:
            self._hint(hint)
            outcome = minimise(
                self._model, objective, budget, on_solution, lambda b: incumbent.prove(objective=b)
            )
            if outcome.infeasible:
                incumbent.prove_infeasible()
            incumbent.prove(objective=outcome.bound)
            after_each()
        if goal.tie_break and incumbent.best and incumbent.optimal and not incumbent.done:
            self._hint(hint)
            self._model.add(objective.expression <= objective.at_most(incumbent.best.objective))
            incumbent.prove(tie=minimise(self._model, self._sum(goal.tie_break), budget, on_solution).bound)
            after_each()

    def _sum(self, weights: Weights) -> Sum:
        ranges, per_byte, per_cycle = self._ranges, Fraction(weights.peak), Fraction(weights.cycles)
        terms = [
            Term(per_byte * pool.peak_weight * memory.grain, memory.rows, memory.most_rows)
            for pool, memory in zip(ranges.pools, self._pools, strict=True)
        ]
        terms += [
            Term(per_cycle * int(ranges.cycles[tensor, pool] - ranges.least_cycles[tensor]), literal, 1)
            for (tensor, pool), literal in self._lies_in.items()
        ]
        return Sum(terms, per_cycle * self._floors.cycles)

    def _hint(self, hint: Assignment | None) -> None:
        self._model.proto.clear_solution_hint()  # A variable hinted twice makes the model invalid.
        best = self._incumbent.best
        hint = best.decisions if best and isinstance(best.decisions, Assignment) else hint
        if hint is None:
            return
        for (tensor, pool), literal in self._lies_in.items():
            self._model.add_hint(literal, bool(hint.pools[tensor] == pool))
        for pool, (memory, members) in enumerate(zip(self._pools, self._members, strict=True)):
            memory.hint(np.where(hint.pools[members] == pool, hint.offsets[members], 0))

    def pools(self, values: Values) -> IntArray:
        pools = self._ranges.first_choices.copy()
        for (tensor, pool), literal in self._lies_in.items():
            if values.boolean_value(literal):
                pools[tensor] = pool
        return pools

    def sizes(self, values: Values) -> list[int]:
        return [memory.grain * values.value(memory.rows) for memory in self._pools]

    def assignment(self, values: Values) -> Assignment:
        pools, offsets = self.pools(values), np.zeros(len(self._ranges), dtype=np.int64)
        for pool, (memory, members) in enumerate(zip(self._pools, self._members, strict=True)):
            here = pools[members] == pool
            offsets[members[here]] = memory.offsets(values)[here]
        return self._ranges.assignment(pools, offsets)
