"""An order of tasks with no cascade: the memory that is live at each, and the ways to run it whole."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf
from operator import mul

from allocator.graph.records import Task, Use, Value
from allocator.problem.hardware import is_free
from allocator.transforms.stripes.costs import Costs, is_weight
from allocator.transforms.stripes.paths import UNFIT, Edge
from allocator.transforms.stripes.runs import Held, overlapped


def _stays_in_main(costs: Costs, value: Value) -> bool:
    """Whether a value takes bytes of the main pool for as long as it is live."""
    if value.kind == "constant":
        return costs.home(value) == costs.main
    return costs.far(value) is None


class WholeOps:
    """Estimates the memory and cycles of each task of an order, if it runs whole."""

    def __init__(self, costs: Costs, order: Sequence[Task]) -> None:
        self.costs, self.order, tables = costs, order, costs.tables
        self.live = tables.live_ranges(order)
        # A byte of a pool that only has a capacity counts a little, so that limits can leave room there.
        self.prices = [0.0 if is_free(pool) else float(pool.peak_weight) or 1e-3 for pool in tables.pools]
        self._capacities = [  # Sizes are rounded up, which the topmost buffer need not be.
            (index, pool.capacity + pool.alignment - 1)
            for index, pool in enumerate(tables.pools)
            if pool.capacity is not None
        ]
        changes = [0] * (len(order) + 2)
        for value, (first, end) in zip(tables.values, self.live, strict=True):
            if _stays_in_main(costs, value):
                changes[first if value.at_start else first + 1] += costs.size(value, costs.main)
                changes[end] -= costs.size(value, costs.main)
        self.entering = list(accumulate(changes))
        """At each task, the bytes that are live already and cannot leave the main pool."""
        self.near = [list(self._whole(position, far=False)) for position in range(len(order))]
        self.edges = [
            [*dict.fromkeys([*near, *self._whole(at, far=True)])] for at, near in enumerate(self.near)
        ]
        """For each task, the edges that end at it."""

    def fits(self, held: Held) -> bool:
        return all(held[pool] <= capacity for pool, capacity in self._capacities)

    def memory(self, start: int, held: Held) -> float:
        """The weighted bytes of these and of those live at a position. It is infinite if they do not fit."""
        main, entering = self.costs.main, self.entering[start]
        for pool, capacity in self._capacities:
            if held[pool] + (entering if pool == main else 0) > capacity:
                return inf
        return float(sum(map(mul, self.prices, held)) + self.prices[main] * entering)

    def _whole(self, position: int, *, far: bool) -> Iterator[Edge]:
        """The edges of one task. With `far`, it uses its activations in far pools that it can reach."""
        costs, task = self.costs, self.order[position]
        # Its weights are read in place, copied whole, or streamed through two buffers or one.
        for buffers in (None, 0, 2, 1) if any(map(is_weight, task.uses)) else (None,):
            held, copying = [0] * len(self.prices), 0
            pools = tuple(self._pool(use, far=far, resident=buffers is not None) for use in task.uses)
            for use, pool in zip(task.uses, pools, strict=True):
                value = use.value
                if not is_weight(use):
                    if use.way == "write" or costs.far(value) is not None:
                        held[pool] += costs.size(value, pool)
                elif route := costs.route(value, costs.home(value), pool):
                    if buffers and use.streams:
                        held[pool] += buffers * max(use.spec.slices)
                    else:
                        held[pool] += costs.size(value, pool)
                    copying += sum(costs.tables.copy_cycles(link, value.size) for link in route)
            if task.sharings:
                held[pools[-1]] -= self._saved(task, position)
            cycles, memory = costs.of_task(task, None, pools).cycles, self.memory(position, held)
            activations = (each for each in zip(task.uses, pools, strict=True) if not is_weight(each[0]))
            if memory == inf or not all(use.value.candidates.fills[pool] for use, pool in activations):
                yield Edge(position, 0, UNFIT)
            elif buffers == 1:
                yield Edge(position, memory, cycles + copying)
            else:
                yield Edge(position, memory, overlapped(cycles, copying))

    def _pool(self, use: Use, *, far: bool, resident: bool) -> int:
        if is_weight(use):
            return self.costs.weight_pool(use, resident=resident)
        pool = self.costs.far(use.value) if far else None
        return pool if pool is not None and pool in use.pools else self.costs.near(use)

    def _saved(self, task: Task, position: int) -> int:
        """The bytes that a task's views save, or the best of its overlaps whose input ends there."""
        ending = (
            each for each in task.overlaps if self.live[task.uses[each.input].value.index][1] == position + 1
        )
        return max([sum(view.saved for view in task.views), *(overlap.saved for overlap in ending)])
