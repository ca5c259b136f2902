"""Where a cascade would find each operand, and what a task's stripes would cost there."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from allocator.graph.records import Link, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.native.arrays import IntArray
from allocator.problem.accesses import OpSpec, Stripe, command_cycles, work_of
from allocator.problem.hardware import is_free, roominess

_MOST_STRIPES = 512


class TaskCost(NamedTuple):
    """The cycles of all of a task's commands, and those for which they keep each shared pool busy."""

    cycles: int
    busy: Mapping[int, Fraction]


class RowsRead(NamedTuple):
    """A task, with the rows `[low, high)` of some value that each of its stripes reads."""

    task: Task
    lows: IntArray
    highs: IntArray


class Costs:
    """The facts about a graph that cascades are chosen by, each worked out once.

    An operand's *near* pool is a small one that its task reaches. A value's *far* pool is a free one.
    """

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._rank = [(not is_free(pool), *roominess(pool)) for pool in tables.pools].__getitem__
        small = {
            index for index, pool in enumerate(tables.pools) if pool.kind == "scratch" and not is_free(pool)
        }
        uses = (use for task in tables.tasks for use in task.uses if not is_weight(use))
        reached = Counter(pool for use in uses for pool in use.pools if pool in small)
        self.main = max(reached, key=lambda pool: (reached[pool], self._rank(pool)), default=-1)
        """The pool in which most activations lie, or -1 if memory costs nothing."""
        self.far, self.near, self.home = cache(self._far), cache(self._near), cache(self._home)
        self.can_stripe, self.route = cache(self._can_stripe), cache(self._route)
        self.edges, self.reader = cache(stripe_edges), cache(self._reader)
        self._spec_costs: dict[object, TaskCost] = {}

    def size(self, value: Value, pool: int, rows: int | None = None) -> int:
        """The bytes of a value, or of some of its rows, rounded up to the pool's alignment."""
        size = value.size if rows is None else min(value.size, rows * value.row_size)
        return size + -size % self.tables.pools[pool].alignment

    def _near(self, use: Use) -> int:
        return self.main if self.main in use.pools else max(use.pools, key=self._rank)

    def _home(self, constant: Value) -> int:
        """The pool from which a constant's copies are made."""
        return min(constant.candidates.origins, key=lambda pool: self._rank(pool)[0])

    def weight_pool(self, use: Use, *, resident: bool) -> int:
        """Where a task reads a weight: in its home, unless it cannot or the weight is to be `resident`."""
        home, near = self.home(use.value), self.near(use)
        if home in use.pools and (not resident or self.route(use.value, home, near) is None):
            return home
        if self.route(use.value, home, near) is not None:
            return near
        return max((pool for pool in use.pools if self.route(use.value, home, pool)), key=self._rank)

    def _route(self, value: Value, source: int, destination: int) -> tuple[Link, ...] | None:
        """The links of the quickest route between two pools. `None` if there is none."""
        routes, pools = self.tables.routes(value, value.size), [source]
        if source != destination and (source, destination) not in routes:
            return None
        while pools[-1] != destination:
            pools.append(routes[pools[-1], destination].next_hop)
        return tuple(self.tables.links[ends] for ends in pairwise(pools))

    def _far(self, value: Value) -> int | None:
        """A free pool in which a value can wait between its uses, if there is one."""
        if not (value.at_start or value.kind == "output" or may_be_ring(value)):
            return None
        routes, candidates = self.tables.routes(value, value.size), value.candidates
        for pool in (each for each in candidates.wholes if is_free(self.tables.pools[each])):
            distant = [use for use in value.uses if pool not in use.pools]
            ends = [
                (self.near(use), pool) if use.way == "write" else (pool, self.near(use)) for use in distant
            ]
            if all(each in routes for each in ends) and (pool in candidates.origins or not value.at_start):
                return pool
        return None

    def _can_stripe(self, task: Task) -> bool:
        if not task.has_windows or any(sharing.required for sharing in task.sharings):
            return False
        return not any(
            (use.spec.cuts and use.spec.window)
            or use.value.kind == "state"
            or (use.value.rows and not use.value.size)
            for use in task.uses
        )

    def height(self, task: Task, wanted: int) -> int:
        """The height of stripes that is nearest to the wanted one, and does not make too many."""
        return min(max(wanted, -(-rows_of(task) // _MOST_STRIPES)), rows_of(task))

    def _reader(self, use: Use, height: int) -> RowsRead:
        assert use.spec.window
        edges, rows = self.edges(rows_of(use.task), height).tolist(), use.value.rows or 0
        lows, highs = np.array([use.spec.window.rows_for(*each, rows) for each in pairwise(edges)]).T
        return RowsRead(use.task, lows, highs)

    def of_task(
        self, task: Task, height: int | None, pools: tuple[int, ...], *, in_parts: bool = False
    ) -> TaskCost:
        """The cost of a task whose operands lie in these pools: whole, or in stripes of that height."""
        key = (id(task.spec), height, pools, in_parts)
        if (found := self._spec_costs.get(key)) is None:
            found = self._spec_costs[key] = self._of_spec(task.spec, height, pools, in_parts=in_parts)
        return found

    def _of_spec(
        self, spec: OpSpec, height: int | None, pools: tuple[int, ...], *, in_parts: bool
    ) -> TaskCost:
        """Prices all stripes as one from the middle, but for a shorter last one."""
        counts: dict[Stripe | None, int] = {None: 1}
        if height:
            rows = spec.operands[-1].rows or 1
            middle = rows // height // 2 * height
            counts = {Stripe(middle, middle + height, in_parts): rows // height}
            if rows % height:
                counts[Stripe(rows - rows % height, rows, in_parts)] = 1
        chip = self.tables.chip
        cycles, busy = 0, dict[int, Fraction]()
        for stripe, count in counts.items():
            for part in range(spec.parts if in_parts or not height else 1):
                work = work_of(spec, part, stripe)
                operands = list(zip(pools, work.transfers, strict=True))
                traffic = [(pool, each.cycles(chip, chip.pools[pool])) for pool, each in operands]
                cycles += count * command_cycles(work.compute, traffic)
                for pool, each in operands:
                    if chip.pools[pool].shared:
                        busy[pool] = busy.get(pool, 0) + count * each.busy_cycles(chip, chip.pools[pool])
        return TaskCost(cycles, busy)


def is_weight(use: Use) -> bool:
    """Whether an operand is a constant that every stripe needs whole."""
    return use.value.kind == "constant" and not use.spec.window


def may_be_ring(value: Value) -> bool:
    """Whether a value's home may be a ring."""
    return value.kind == "intermediate" and not value.kept and value.pin is None


def rows_of(task: Task) -> int:
    """The rows of a task's output."""
    return (task.uses[-1].value.rows or 1) if task.uses else 1


def stripe_edges(rows: int, height: int) -> IntArray:
    """The first row of each stripe, and then the end of the last."""
    return np.append(np.arange(0, rows, height), rows)
