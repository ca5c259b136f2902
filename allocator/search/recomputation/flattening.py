"""Restates a graph for the annealer, which knows one pool and one engine.

It only estimates. Each sequence that it finds is then given its copies and addresses like any other graph.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from math import lcm

from allocator.base.rounding import rounded_up
from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.hardware import is_free
from allocator.search.recomputation.kernels.graph import FlatGraph, FlatOp
from allocator.search.transfers.bounds.cycles import least_part_cycles

_START = 0
MOST_UNITS = 1 << 40
_LEAST_COST = 1e-3
"""What every run costs beyond its cycles, as a share of the mean, so that none is made for nothing."""


def crowded_pool(tables: Tables) -> int | None:
    """The pool whose bytes count in which repeats could free the most. `None` if they can free none."""
    made = Counter[int]()
    for use in (use for task in tables.tasks if task.repeatable for use in task.outputs):
        for pool in use.value.candidates.fills:
            if use.value.size and not is_free(tables.pools[pool]):
                made[pool] += use.value.size
    return max(made, key=lambda pool: (made[pool], -(tables.pools[pool].capacity or 0)), default=None)


class Flattened:
    """The ops are the start, the tasks, the end and the reloads. Bytes are counted in multiples of `unit`.

    `exposure` is the share of a copy's cycles that compute is not expected to hide. With `None`,
    nothing is spilled.
    """

    def __init__(self, tables: Tables, pool: int, exposure: float | None = None) -> None:
        self.tables, self.pool, self.exposure = tables, pool, exposure
        self.unit = sum(map(self._aligned, tables.values)) // MOST_UNITS + 1
        self.sizes = [self._units(value) if self._is_resident(value) else 0 for value in tables.values]
        self.fixed = sum(
            self._aligned(value) for value in tables.values if value.permanent and self._is_confined(value)
        )
        """The bytes that constants and state take throughout."""
        cycles = [self._cycles(task) for task in tables.tasks]
        self._least_cost = _LEAST_COST * max(sum(cycles) / len(cycles), 1)
        at_start = self._counted(value for value in tables.values if value.at_start)
        at_end = self._counted(v for v in tables.values if v.kept and v.candidates.homes == (pool,))
        self.ops = [
            FlatOp((), at_start or self._token()),
            *map(self._op, tables.tasks, cycles),
            FlatOp(at_end, self._token()),
        ]
        self._end = len(self.ops) - 1
        if exposure is not None:
            self.ops += filter(None, [self._reload(value, exposure) for value in tables.values])
        self.graph = FlatGraph(self.ops, self.sizes)
        self.base_cost = sum(op.cost for op in self.ops[: self._end])

    @cached_property
    def loads(self) -> list[int]:
        """The load at each task, if each runs once in the default order."""
        tasks = self.tables.tasks
        changes = [0] * (len(tasks) + 2)
        for size, (start, end) in zip(self.sizes, self.tables.live_ranges(tasks), strict=False):
            changes[start] += size
            changes[end] -= size
        return list(accumulate(changes))[: len(tasks)]

    def numbered(self, runs: Iterable[Task]) -> list[int]:
        """The ops of these runs, less forbidden repeats. If they are invalid, the default order's."""
        ops, done = [], set[int]()
        for op in (task.index + 1 for task in runs):
            if not done.issuperset(self.ops[op].before):
                break
            if op not in done or self.ops[op].repeatable:
                ops.append(op)
                done.add(op)
        return [_START, *ops, self._end] if len(done) == self._end - 1 else list(range(self._end + 1))

    def runs(self, ops: Iterable[int]) -> tuple[Task, ...]:
        """The runs of tasks among these ops. Reloads are left to the scheduler of copies."""
        return tuple(self.tables.tasks[op - 1] for op in ops if _START < op < self._end)

    def can_repeat(self, task: Task) -> bool:
        return self.ops[task.index + 1].repeatable

    def _aligned(self, value: Value) -> int:
        return rounded_up(value.size, lcm(value.alignment, self.tables.pools[self.pool].alignment))

    def _units(self, value: Value) -> int:
        return -(-self._aligned(value) // self.unit)

    def _is_confined(self, value: Value) -> bool:
        return value.candidates.origins == (self.pool,)

    def _is_resident(self, value: Value) -> bool:
        """Whether a value is taken to stay in the pool between its uses, unless it is spilled."""
        if value.at_start:
            return not value.permanent and self._is_confined(value)
        is_read_there = any(use.pools == (self.pool,) for use in value.uses)
        return self.pool in value.candidates.origins or is_read_there

    def _counted(self, values: Iterable[Value]) -> list[int]:
        return [value.index for value in dict.fromkeys(values) if self.sizes[value.index]]

    def _token(self) -> list[int]:
        """A new value of no bytes, for an op that has no other output."""
        self.sizes.append(0)
        return [len(self.sizes) - 1]

    def _staged(self, task: Task) -> list[Use]:
        """The inputs that must be brought to the pool for each run."""
        return [
            use
            for use in task.inputs
            if use.pools == (self.pool,) and not (self.sizes[use.value.index] or self._is_confined(use.value))
        ]

    def _cycles(self, task: Task) -> float:
        copying = 0
        for value in (
            use.value for use in self._staged(task) if self.pool not in use.value.candidates.origins
        ):
            routes = self.tables.routes(value, value.size)
            ends = [(origin, self.pool) for origin in value.candidates.origins]
            copying += min((routes[each].cycles for each in ends if each in routes), default=0)
        return sum(least_part_cycles(task)) + copying * (self.exposure or 1)

    def _op(self, task: Task, cycles: float) -> FlatOp:
        outputs = self._counted(use.value for use in task.outputs)
        staged = (max(use.spec.slices) if use.streams else use.value.size for use in self._staged(task))
        # What an accumulator overwrites is gone, unless there are copies of it.
        reads_accumulator = any(_is_accumulated(use.value) for use in task.inputs)
        op = FlatOp(
            self._counted(use.value for use in task.inputs),
            outputs or self._token(),
            [earlier.index + 1 for earlier in [*task.prerequisites, *_other_readers(task)]],
            cycles + self._least_cost,
            task.repeatable and bool(outputs) and not reads_accumulator,
            workspace=sum(staged) // self.unit,
        )
        for sharing in task.sharings:
            source, target = (task.uses[at].value.index for at in (sharing.input, sharing.output))
            saved = min(sharing.saved // self.unit, self.sizes[source], self.sizes[target])
            if saved > op.saved:
                op = op._replace(overwritten=source, saved=saved)
        return op

    def _reload(self, value: Value, exposure: float) -> FlatOp | None:
        """The cheapest way to keep a value in another pool, if there is one."""
        if not self.sizes[value.index]:
            return None
        routes, here, prices = self.tables.routes(value, value.size), self.pool, []
        for other in (pool for pool in value.candidates.wholes if pool != here):
            if (other, here) in routes:
                if other in value.candidates.origins and here not in value.candidates.origins:
                    prices.append(exposure * routes[other, here].cycles)
                elif (here, other) in routes:
                    prices.append(exposure * (routes[here, other].cycles + routes[other, here].cycles))
            if all(other in use.pools for use in value.uses):
                slower = (sum(use.cycles[other]) - sum(use.cycles[here]) for use in value.uses)
                prices.append(max(sum(slower), 0))
        if not prices:
            return None
        before = [value.producer.index + 1] if value.producer else []
        return FlatOp((), [value.index], before, min(prices) + self._least_cost, True, is_reload=True)


def _is_accumulated(value: Value) -> bool:
    return not value.candidates.copies and any(
        overlap.required and overlap.input == use.position
        for use in value.uses
        for overlap in use.task.overlaps
    )


def _other_readers(task: Task) -> Sequence[Task]:
    """The earlier readers of what a task must overwrite."""
    overwritten = [task.uses[each.input].value for each in task.overlaps if each.required]
    return [use.task for value in overwritten for use in value.uses if use.task.index < task.index]
