"""The order of ops with the least load, when they run one at a time and nothing is copied."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import lcm

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.candidates import is_free
from allocator.graph.model import LifetimeGraph
from allocator.search.ordering.dataflow import Footprint, dataflow, round_up
from allocator.search.ordering.search import OrderSearch


@dataclass(frozen=True)
class Ordering:
    ops: list[str]
    load: int
    """The most bytes live during any op, in the pools that have a weight or a capacity.

    Sizes are rounded up to their alignment. An overlap saves its bytes if that op reads the input last.
    """
    bound: int
    """No order has a smaller load. Copies, other pools and unused padding can all go below it."""
    size_bound: int = 0
    """No plan at all has a smaller size of the one pool in which the counted tensors lie.

    It is `bound`, less the padding that the topmost buffer does not need. That holds if they all
    have one alignment and can lie in no other pool; otherwise this is 0.
    """


def improve_order(
    graph: LifetimeGraph,
    budget: Budget,
    *,
    start: Sequence[str] | None = None,
    good_enough: int = 0,
) -> Ordering:
    """Lowers the load until it meets its bound or `good_enough`, time runs out or the search stalls.

    The result is never worse than `start`, a valid order.
    """
    names = list(graph.op_order if start is None else start)
    footprints, padding = _footprints(graph)
    flow = dataflow(graph, names, footprints)
    budget.deadline.spend(2 * flow.ops * Seconds.ORDER_OP)
    search = OrderSearch(
        flow, [at for at, op in enumerate(names) if op in graph.cut_ops], budget.share(0.92), good_enough
    )
    search.run()
    search.leave_slack(budget.deadline)
    size_bound = 0 if padding is None else max(search.bound - padding, 0)
    return Ordering([names[op] for op in search.best.order], search.load, search.bound, size_bound)


def _footprints(graph: LifetimeGraph) -> tuple[dict[str, Footprint], int | None]:
    """The tensors that count, and their most padding if their load bounds a pool's size."""
    instance, candidates = graph.instance, graph.candidates
    counted = {pool.name: pool for pool in instance.pools if not is_free(pool)}
    footprints: dict[str, Footprint] = {}
    pools: set[str] = set()
    for tensor in instance.tensors:
        alignments = [counted[pool].alignment for pool in candidates[tensor.name].origins if pool in counted]
        if alignments and tensor.size:
            unit = lcm(tensor.alignment, max(alignments))
            footprints[tensor.name] = Footprint(round_up(tensor.size, unit), -tensor.size % unit, unit)
            pools.update(candidates[tensor.name].fills)
    alike = len(pools) == 1 and len({footprint.unit for footprint in footprints.values()}) == 1
    return footprints, max(footprint.padding for footprint in footprints.values()) if alike else None
