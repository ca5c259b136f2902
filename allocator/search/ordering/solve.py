"""The order of tasks with the least load, when they run one at a time and nothing is copied."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.records import Task, Value
from allocator.graph.tables import Tables
from allocator.problem.hardware import is_free
from allocator.search.ordering.dataflow import Footprint, dataflow
from allocator.search.ordering.search import OrderSearch


@dataclass(frozen=True)
class Ordering:
    """An order of the tasks, with its load and what is proved about others."""

    tasks: list[Task]
    load: int
    """The most bytes live during any task, in the pools that have a weight or a capacity.

    Sizes are rounded up to their alignment. An overlap saves its bytes if that task reads the input last.
    """
    bound: int
    """A lower bound on any order's load. Copies, other pools and unused padding can go below it."""
    size_bound: int = 0
    """A lower bound on the size of the one pool in which the counted values lie, in any plan.

    It is `bound`, less the padding that the topmost buffer does not need. That holds if they all
    have one alignment and can lie in no other pool; otherwise this is 0.
    """


def improve_order(
    tables: Tables, budget: Budget, *, start: Sequence[Task] | None = None, good_enough: int = 0
) -> Ordering:
    """Lowers the load until it meets its bound or `good_enough`, time runs out or the search stalls.

    The result is never worse than `start`, a valid order.
    """
    tasks = list(tables.tasks if start is None else start)
    footprints, padding = _footprints(tables)
    flow = dataflow(tables, tasks, footprints)
    budget.deadline.spend(2 * flow.ops * Seconds.ORDER_OP)
    cuts = [at for at, task in enumerate(tasks) if task in tables.cut_tasks]
    search = OrderSearch(flow, cuts, budget.share(0.92), good_enough)
    search.run()
    search.leave_slack(budget.deadline)
    size_bound = 0 if padding is None else max(search.bound - padding, 0)
    return Ordering([tasks[index] for index in search.best.order], search.load, search.bound, size_bound)


def _footprints(tables: Tables) -> tuple[dict[Value, Footprint], int | None]:
    """The values that count, and their most padding if their load bounds a pool's size."""
    counted = {index: pool for index, pool in enumerate(tables.pools) if not is_free(pool)}
    footprints: dict[Value, Footprint] = {}
    pools: set[int] = set()
    for value in tables.values:
        alignments = [counted[pool].alignment for pool in value.candidates.origins if pool in counted]
        if alignments and value.size:
            footprints[value] = Footprint(1, lcm(value.alignment, max(alignments)))
            pools.update(value.candidates.fills)
    if len(pools) != 1 or len({footprint.unit for footprint in footprints.values()}) != 1:
        return footprints, None
    return footprints, max(-value.size % footprint.unit for value, footprint in footprints.items())
