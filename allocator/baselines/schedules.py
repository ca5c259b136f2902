"""The baselines on graphs: ops in file order, pools filled greedily, and then the named packer."""

from collections import Counter

from allocator.baselines import place
from allocator.deadline import Effort
from allocator.graph.decisions import Draft, Layout
from allocator.graph.lifetimes import LifetimeGraph, default_order, instance_of
from allocator.graph.packing import Packing
from allocator.hardware import Pool
from allocator.kernels.arrays import IntArray
from allocator.search.transfers.addresses import just_in_time, lay_out
from allocator.search.transfers.genome import Codec
from allocator.search.transfers.greedy import GreedyScheduler

_MOST_ATTEMPTS = 12


def baseline_layout(name: str, graph: LifetimeGraph, codec: Codec, effort: Effort) -> Layout | None:
    """Where gaps between buffers push a pool over, it tries again with that much less in it."""
    instance = instance_of(graph)
    prefetch, order = name == "greedy-prefetch", default_order(instance)
    margins: Counter[str] = Counter()

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        offsets = place("first-fit" if prefetch else name, packing, effort)
        if offsets is not None and pool.capacity is not None and packing.size(offsets) > pool.capacity:
            margins[pool.name] += packing.size(offsets) - pool.capacity
            return None
        return offsets

    for _ in range(_MOST_ATTEMPTS):
        scheduler = GreedyScheduler(graph, order, margins)
        draft = codec.draft_of(
            codec.encode(scheduler.prefetching() if prefetch else scheduler.plain(), margins)
        )
        draft = just_in_time(instance, draft) if prefetch else Draft(draft.schedule)
        layout = lay_out(instance, draft, packer)
        if layout or not margins or effort.deadline.expired:
            return layout
    return None
