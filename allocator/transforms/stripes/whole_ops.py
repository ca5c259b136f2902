"""An order of ops with no cascade: the memory that is live at each op, and the ways to run it whole."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from math import inf

from allocator.graph.candidates import is_free
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.paths import UNFIT, Edge
from allocator.transforms.stripes.runs import overlapped


class WholeOps:
    def __init__(self, costs: Costs, order: Sequence[str]) -> None:
        self.costs, self.order, instance = costs, order, costs.instance
        self.live = costs.graph.live_intervals(order)
        # A byte of a pool that only has a capacity counts a little, so that limits can leave room there.
        self.prices = {p.name: float(p.peak_weight) or 1e-3 * (not is_free(p)) for p in instance.pools}
        changes = [0] * (len(order) + 2)
        for name, (first, end) in self.live.items():
            near = (
                costs.home(name) == costs.main if instance.kinds[name] == "constant" else not costs.far(name)
            )
            if near:
                changes[first + (not instance.held_at_start(name))] += costs.size(name, costs.main)
                changes[end] -= costs.size(name, costs.main)
        self.entering = list(accumulate(changes))
        """At each op, the bytes that are live already and cannot leave the main pool."""
        self.near = [list(self._whole(position, far=False)) for position in range(len(order))]
        self.edges = [[*near, *self._whole(position, far=True)] for position, near in enumerate(self.near)]
        """For each op, the edges that end at it."""

    def memory(self, start: int, held: Mapping[str, int]) -> float:
        """In weighted bytes; infinite if a capacity is exceeded."""
        main, pools = self.costs.main, self.costs.instance.pool_named
        sizes = {**held, main: held.get(main, 0) + self.entering[start]}
        if any(
            pools[name].capacity is not None and size > (pools[name].capacity or 0)
            for name, size in sizes.items()
        ):
            return inf
        return sum(self.prices[name] * size for name, size in sizes.items())

    def _whole(self, position: int, *, far: bool) -> Iterator[Edge]:
        """With `far`, the op uses its activations in their far pools, if it can reach those."""
        costs, name = self.costs, self.order[position]
        uses, op = costs.graph.operands[name], costs.instance.op_named[name]
        for buffers in (None, 0, 2, 1):
            held, pools, copying = Counter[str](), [], 0
            for use in uses:
                tensor, pool, slices = use.operand.tensor, costs.near(use), use.operand.slices
                if costs.is_constant(use):
                    pool = costs.home(tensor) if buffers is None and costs.home(tensor) in use.pools else pool
                    if route := costs.route(tensor, costs.home(tensor), pool):
                        held[pool] += (
                            buffers * max(slices) if buffers and slices else costs.size(tensor, pool)
                        )
                        copying += sum(costs.copy_cycles(route, costs.instance.tensor_named[tensor].size))
                elif use.way == "write" or costs.far(tensor):
                    pool = (costs.far(tensor) or pool) if far and costs.far(tensor) in use.pools else pool
                    held[pool] += costs.size(tensor, pool)
                pools.append(pool)
            ending = [o for o in op.overlaps if self.live[o.input][1] == position + 1]
            savings = [
                min(costs.size(o.output, pools[-1]) - (o.lead or 0), costs.size(o.input, pools[-1]))
                for o in ending
            ]
            shared = sum(
                min(costs.size(v.input, pools[-1]), costs.size(v.output, pools[-1])) for v in op.views
            )
            if uses:
                held[pools[-1]] -= max([shared, *savings])
            cycles = costs.of_op(name, None, tuple(pools), False).cycles
            total = cycles + copying if buffers == 1 else overlapped(cycles, copying)
            memory = self.memory(position, held)
            yield Edge(position, 0, UNFIT) if memory == inf else Edge(position, memory, total)
