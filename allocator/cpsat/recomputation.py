"""A relaxation of a graph whose tasks may run any number of times, and whose values each have one pool.

The first runs cut any plan into stages, as in Checkmate (Jain et al., 2020):

    | repeats, first run | repeats, first run | ... | repeats, the end |
    ^ held      ^ ready

The model orders the first runs, and in each stage the last repeat of each task. It counts the load at
those. A task that also repeats earlier in the stage pays for one more run, at which no load is counted. So
every plan has a solution that is no worse, and a bound here holds for all.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import combinations
from math import ceil

from ortools.sat.python.cp_model import IntVar

from allocator.base.budget import Budget, Deadline
from allocator.cpsat.model import Expression, HintedModel, Sum, Term, Values
from allocator.cpsat.solver import METHOD, Search
from allocator.graph.records import Task, Value
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.schedule.incumbent import Incumbent
from allocator.search.transfers.bounds.cycles import least_part_cycles


class _Stage:
    """The variables of one stage. The last has no first run."""

    def __init__(self, model: HintedModel, tasks: Sequence[Task], values: Sequence[Value]) -> None:
        repeatable = [task for task in tasks if task.repeatable]
        self.held = {value: model.boolean() for value in values}
        self.ready = {value: model.boolean() for value in values}
        self.first = {task: model.boolean() for task in tasks}
        self.again = {task: model.boolean() for task in repeatable}
        self.twice = {task: model.boolean() for task in repeatable}
        self.turn = {task: model.integer(0, len(repeatable)) for task in repeatable}
        self.precedes: dict[tuple[Task, Task], IntVar] = {}
        """Whether both tasks repeat, and their last repeats are in this order."""
        for one, other in combinations(repeatable, 2):
            for earlier, later in ((one, other), (other, one)):
                precedes = self.precedes[earlier, later] = model.boolean()
                model.add_bool_and([self.again[earlier], self.again[later]]).only_enforce_if(precedes)
                model.add(self.turn[earlier] < self.turn[later]).only_enforce_if(precedes)
            orders = self.precedes[one, other], self.precedes[other, one]
            model.add_bool_or([~self.again[one], ~self.again[other], *orders])
        for task in repeatable:
            model.add_implication(self.twice[task], self.again[task])

    def remade_for(self, reader: Task, value: Value) -> list[IntVar]:
        """The ways in which this stage can make a value again before a reader's last repeat."""
        maker = value.producer
        return [self.precedes[maker, reader], self.twice[maker]] if maker in self.again else []


class StageModel:
    def __init__(self, tables: Tables, deadline: Deadline) -> None:
        self._tables, model = tables, HintedModel(deadline)
        self.model = model
        self._values = [value for value in tables.values if value.size and not value.permanent]
        self._stages = [_Stage(model, tables.tasks, self._values) for _ in range(len(tables.tasks) + 1)]
        self._sizes: list[Term] = []
        for index, pool in enumerate(tables.pools):
            most = sum(value.size for value in tables.values if _pool(value) == index)
            most = most if pool.capacity is None else min(most, pool.capacity)
            self._sizes.append(Term(pool.peak_weight, model.integer(0, most), most))
        self._add_order()
        self._add_ends()
        for stage, following in zip(self._stages, [*self._stages[1:], None], strict=True):
            self._add_repeats(stage)
            if following:
                self._add_first_run(stage, following)
        self._cycles = self._add_cycles()

    def objective(self, weights: Weights) -> Sum:
        terms = [term._replace(weight=term.weight * Fraction(weights.peak)) for term in self._sizes]
        return Sum([*terms, self._cycles._replace(weight=Fraction(weights.cycles))])

    def runs(self, values: Values) -> list[Task]:
        """A solution's runs. They may need more memory than it says, if a task runs twice in a stage."""
        runs = []
        for stage in self._stages:
            turns = {task: values[stage.turn[task]] for task, again in stage.again.items() if values[again]}
            runs += sorted(turns, key=turns.__getitem__)
            runs += [task for task, first in stage.first.items() if values[first]]
        return runs

    def runs_twice(self, values: Values) -> bool:
        return any(values[twice] for stage in self._stages for twice in stage.twice.values())

    def forbid_running_twice(self) -> None:
        """Leaves only solutions whose loads are true. A bound then no longer holds for all plans."""
        self.model.add_bool_and([~twice for stage in self._stages for twice in stage.twice.values()])

    def _add_order(self) -> None:
        model, stages = self.model, self._stages
        for stage in stages[:-1]:
            model.add_exactly_one(stage.first.values())
        for task in self._tables.tasks:
            model.add_exactly_one(stage.first[task] for stage in stages[:-1])
            model.add(stages[-1].first[task] == 0)
            for index, stage in enumerate(stages):
                for earlier in task.prerequisites:
                    model.add_bool_or([~stage.first[task], *(each.first[earlier] for each in stages[:index])])
                if task.repeatable:
                    model.add_bool_or([~stage.again[task], *(each.first[task] for each in stages[:index])])

    def _add_ends(self) -> None:
        first, last = self._stages[0], self._stages[-1]
        for value in self._values:
            self.model.add(first.held[value] == int(value.at_start))
            self.model.add(last.ready[value] == int(value.kept))
        self._add_load(first.held)
        self._add_load(last.ready)

    def _add_first_run(self, stage: _Stage, following: _Stage) -> None:
        model = self.model
        present: dict[Value, Expression] = {}
        for value in self._values:
            made = [stage.first[value.producer]] if value.producer else []
            model.add_bool_or([~following.held[value], stage.ready[value], *made])
            present[value] = stage.ready[value] + sum(made)  # It is not ready before its first run.
            for use in (use for use in value.uses if use.way == "read"):
                model.add_implication(stage.first[use.task], stage.ready[value])
        savings = [
            saving
            for task in self._tables.tasks
            for saving in self._savings(task, following.held, stage.first[task])
        ]
        self._add_load(present, savings)

    def _add_repeats(self, stage: _Stage) -> None:
        for value in self._values:
            remade = [stage.again[value.producer]] if value.producer in stage.again else []
            self.model.add_bool_or([~stage.ready[value], stage.held[value], *remade])
        for task, again in stage.again.items():
            for value in (use.value for use in task.inputs if use.value in stage.held):
                self.model.add_bool_or([~again, stage.held[value], *stage.remade_for(task, value)])
            outlasting = {value: self._outlasts(stage, value, task) for value in self._values}
            operands = {use.value: 1 for use in task.uses if use.value in stage.held}
            self._add_load({**outlasting, **operands}, self._savings(task, outlasting, again), again)

    def _outlasts(self, stage: _Stage, value: Value, task: Task) -> IntVar:
        """Whether a value stays after a task's repeat, since it is needed before it is made again."""
        model, outlasts = self.model, self.model.boolean()
        if value.producer is task:
            return outlasts
        maker = value.producer if value.producer in stage.again else None
        is_there = [outlasts, stage.precedes[task, maker]] if maker else [outlasts]
        model.add_bool_or([~stage.ready[value], *is_there])
        for reader in dict.fromkeys(use.task for use in value.uses if use.way == "read"):
            if reader is not task and reader in stage.again:
                model.add_bool_or([~stage.precedes[task, reader], *is_there])
                model.add_bool_or([~stage.precedes[task, reader], outlasts, *stage.remade_for(reader, value)])
        return outlasts

    def _savings(
        self, task: Task, outlasting: Mapping[Value, IntVar], runs: IntVar
    ) -> list[tuple[int, IntVar]]:
        """By pool, at least the bytes that a task's overlaps save, given the inputs that outlast it."""
        savings = []
        for pool in range(len(self._tables.pools)):
            on_inputs, on_outputs = dict[Value, int](), dict[Value, int]()
            for overlap in task.overlaps:
                source, target = (task.uses[at].value for at in (overlap.input, overlap.output))
                if source in outlasting and _pool(source) == _pool(target) == pool:
                    for side, value in ((on_inputs, source), (on_outputs, target)):
                        side[value] = min(side.get(value, 0) + overlap.saved, value.size)
            if on_inputs:
                saved = self.model.integer(0, sum(on_outputs.values()))
                self.model.add(
                    saved <= sum(size * (1 - outlasting[each]) for each, size in on_inputs.items())
                )
                self.model.add(saved == 0).only_enforce_if(~runs)
                savings.append((pool, saved))
        return savings

    def _add_load(
        self,
        present: Mapping[Value, Expression],
        savings: Sequence[tuple[int, IntVar]] = (),
        when: IntVar | None = None,
    ) -> None:
        for pool, size in enumerate(self._sizes):
            own = (value for value in self._tables.values if _pool(value) == pool and value.size)
            load = sum(value.size * (1 if value.permanent else present[value]) for value in own)
            saved = sum(amount for its_pool, amount in savings if its_pool == pool)
            self.model.add(load - saved <= size.variable).only_enforce_if([] if when is None else [when])

    def _add_cycles(self) -> Term:
        """The work of the busiest engine."""
        lengths = {task: sum(least_part_cycles(task)) for task in self._tables.tasks}
        most = (2 * len(self._stages) + 1) * sum(lengths.values())
        cycles = self.model.integer(0, most)
        for engine in {task.engine for task in lengths}:
            own = {task: length for task, length in lengths.items() if task.engine == engine}
            repeats = (
                length * (stage.again[task] + stage.twice[task])
                for task, length in own.items()
                for stage in (self._stages if task.repeatable else ())
            )
            self.model.add(cycles >= sum(own.values()) + sum(repeats))
        return Term(1, cycles, most)


def _pool(value: Value) -> int:
    return value.candidates.origins[0]


def search_stages(
    tables: Tables, incumbent: Incumbent, budget: Budget, offer: Callable[[Sequence[Task]], object]
) -> None:
    """Bounds the objective, and then any tie-break. It passes each sequence that it finds to `offer`."""
    objective = incumbent.objective
    if not incumbent.optimal:
        _minimise(tables, incumbent, objective.weights, budget, offer)
    if objective.tie_break and incumbent.optimal and not incumbent.done:
        _minimise(tables, incumbent, objective.tie_break, budget, offer)


def _minimise(
    tables: Tables,
    incumbent: Incumbent,
    weights: Weights,
    budget: Budget,
    offer: Callable[[Sequence[Task]], object],
) -> None:
    """Looks only for what beats the best plan, so if there is nothing, that plan's figure is the bound."""
    stages, best = StageModel(tables, budget.deadline), incumbent.best
    total, breaks_tie = stages.objective(weights), weights is incumbent.objective.tie_break
    to_beat = best.figures.weighted(weights) if best else None
    if best and breaks_tie:
        primary = stages.objective(incumbent.objective.weights)
        stages.model.add(primary.expression <= primary.at_most(best.objective))
    if to_beat is not None:
        stages.model.add(total.expression <= min(ceil(to_beat / total.unit) - 1, total.most))

    def prove(bound: Fraction) -> None:
        bound = bound if to_beat is None else min(bound, to_beat)
        incumbent.prove(METHOD, objective=0 if breaks_tie else bound, tie=bound if breaks_tie else 0)

    def on_solution(values: Values) -> None:
        offer(stages.runs(values))

    outcome = Search(stages.model, total, on_solution, prove).run(budget.share(0.8))
    if not outcome.infeasible:
        prove(outcome.bound)
    elif to_beat is None:
        incumbent.prove_infeasible(METHOD)
    else:
        prove(to_beat)
    if outcome.best and stages.runs_twice(outcome.best):
        stages.forbid_running_twice()
        Search(stages.model, total, on_solution).run(budget)
