"""The transform that runs tasks again. Each run becomes a task, and each run's output a value.

a -> b -> c -> d       runs: a, b, c, a, d       a -> b -> c -> d
|              ^                                                ^
'--------------'                                     a again ---'
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.records import Candidates, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.schedule.model import Schedule
from allocator.schedule.steps import AGAIN, HOME, OpStep, Slot
from allocator.search.recomputation.annealing import SequenceSearch
from allocator.search.recomputation.flattening import Flattened

_EXPOSURES = (1.0, None, 0.25)
"""The shares of a spill's copies that compute may fail to hide. With `None`, repeats do all the work."""
_FILLS = (1.0, 0.94, 0.85)
"""The shares of the capacity to aim for, since a load that fits may not pack."""
_ANNEALING_SHARE = 0.12


class Recomputation:
    """Chooses sequences of runs. Each prices spills or fills the pool its own way, for a trial to judge."""

    def __init__(self, first: SequenceSearch) -> None:
        self._first, self._tables = first, first.flat.tables

    def candidates(self, budget: Budget) -> Iterator[Sequence[Task]]:
        """Leaves out sequences with no repeat, which the graph without repeats covers."""
        first, tables = self._first, self._tables
        capacity = tables.pools[first.flat.pool].capacity
        can_spill = any(len(value.candidates.fills) > 1 for value in tables.values)
        searches, seen = {first.flat.exposure: first}, set[Sequence[Task]]()
        for fill, exposure in product(_FILLS if capacity else [1], _EXPOSURES if can_spill else [1]):
            if exposure not in searches:
                budget.deadline.spend(Seconds.SEQUENCE_OP * len(tables.tasks))
                flat = Flattened(tables, first.flat.pool, exposure)
                searches[exposure] = SequenceSearch(flat, first.objective, first.runs)
            search = searches[exposure]
            search.anneal(budget.share(_ANNEALING_SHARE), capacity and int(fill * capacity), gently=fill < 1)
            if search.has_repeats and (runs := search.runs) not in seen:
                seen.add(runs)
                yield runs
            elif budget.deadline.expired:
                return

    def apply(self, choice: Sequence[Task]) -> "Unrolled":
        return Unrolled(self._tables, choice)


class _Version(NamedTuple):
    """A value as one run makes it, or as it is at the start."""

    value: Value
    is_home: bool


class Unrolled:
    """A graph in which each of some runs is a task, which reads what the latest runs before it made.

    The runs of each engine keep their order. With no `runs`, each task runs once, in any order.
    """

    def __init__(self, original: Tables, runs: Sequence[Task] | None = None) -> None:
        self._original, self._is_ordered = original, runs is not None
        self._runs = original.tasks if runs is None else runs
        self._versions = [_Version(value, is_home=True) for value in original.values]
        self._operands: list[list[int]] = []
        """For each run, the version of each of its operands."""
        latest, left = list(range(len(original.values))), Counter(self._runs)
        total = left.copy()
        for task in self._runs:
            left[task] -= 1
            for use in task.outputs if total[task] > 1 else ():
                # The home is the first run's, unless it must hold the value at the end.
                is_home = left[task] == (0 if use.value.kept else total[task] - 1)
                latest[use.value.index] = use.value.index if is_home else len(self._versions)
                if not is_home:
                    self._versions.append(_Version(use.value, is_home=False))
            self._operands.append([latest[use.value.index] for use in task.uses])
        self._task_of: dict[Task, Task] = {}

    @property
    def steps(self) -> int:
        return sum(task.parts for task in self._runs)

    @cached_property
    def tables(self) -> Tables:
        original, values = self._original, self._values()
        first: dict[Task, Task] = {}
        latest: dict[int, Task] = {}
        writers: dict[Value, Task] = {}
        for position, (task, versions) in enumerate(zip(self._runs, self._operands, strict=True)):
            uses = [replace(use, value=values[at]) for use, at in zip(task.uses, versions, strict=True)]
            if task in first:
                run = _repeat(task, f"{task.name} (run {position})", uses, first[task])
            else:
                run = first[task] = replace(
                    task,
                    uses=uses,
                    prerequisites=[first[earlier] for earlier in task.prerequisites],
                    follows=[first[earlier] for earlier in task.follows],
                    repeatable=False,
                )
            earlier = [writers[use.value] for use in run.inputs if use.value in writers]
            if self._is_ordered and task.engine in latest:
                earlier.append(latest[task.engine])
            run.prerequisites = list(dict.fromkeys([*run.prerequisites, *earlier]))
            writers.update((use.value, run) for use in run.outputs if not use.value.permanent)
            latest[task.engine], self._task_of[run] = run, task
        keeps_order = original.keeps_order or self._is_ordered
        return Tables(original.chip, original.engines, values, list(self._task_of), keeps_order=keeps_order)

    def _values(self) -> list[Value]:
        """A value for each version. One that is not the home is an intermediate, free of any pin."""
        values, anywhere = [], dict[Candidates, Candidates]()
        for index, (value, is_home) in enumerate(self._versions):
            if is_home:
                values.append(replace(value))
                continue
            own = value.candidates
            candidates = anywhere.setdefault(own, replace(own, homes=own.origins))
            name = f"{value.name} (version {index})"
            values.append(
                replace(value, name=name, pin=None, kind="intermediate", kept=False, candidates=candidates)
            )
        return values

    def expand(self, schedule: Schedule) -> Schedule:
        slots = [self._slot(slot.value.index, slot) for slot in schedule.slots]
        steps = [
            step._replace(task=self._task_of[step.task]) if isinstance(step, OpStep) else step
            for step in schedule.steps
        ]
        return Schedule(self._original, slots, steps, schedule.times, schedule.offsets)

    def _slot(self, version: int, slot: Slot) -> Slot:
        value, is_home = self._versions[version]
        return slot._replace(value=value, role=AGAIN if slot.role == HOME and not is_home else slot.role)

    def without_copies(self) -> Schedule:
        """The runs' schedule, not yet packed, for a graph in which each value has one pool."""
        slots = [
            Slot(value, value.candidates.origins[0], value.size, HOME if is_home else AGAIN)
            for value, is_home in self._versions
        ]
        steps = []
        for task, versions in zip(self._runs, self._operands, strict=True):
            reads = len(task.inputs)
            inputs, outputs = tuple(versions[:reads]), tuple(versions[reads:])
            steps += [OpStep(task, part, inputs, outputs) for part in range(task.parts)]
        views = {(task, view) for task in self._original.tasks for view in task.views if not view.required}
        return Schedule(self._original, slots, steps, views=views)


def _repeat(task: Task, name: str, uses: Sequence[Use], first: Task) -> Task:
    """A later run of a task. It has no windows, since only a whole op runs again."""
    for use in uses:
        use.spec = use.spec._replace(window=None)
    spec = task.spec._replace(operands=tuple(use.spec for use in uses))
    return replace(
        task, name=name, spec=spec, uses=uses, prerequisites=[first], follows=[first], repeatable=False
    )
