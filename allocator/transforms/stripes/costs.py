"""Where a cascade would find each operand, and what an op's stripes would cost there."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from allocator.graph.candidates import is_free, roominess
from allocator.graph.model import LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.accesses import Stripe, work_of
from allocator.problem.hardware import Path
from allocator.problem.workload import Op
from allocator.transforms.stripes.interleaving import Reader, stripe_edges

_MOST_STRIPES = 512


class OpCost(NamedTuple):
    cycles: int
    busy: Mapping[str, Fraction]


class Costs:
    """An operand's *near* pool is a small one that its op reaches. A tensor's *far* pool is a free one."""

    def __init__(self, graph: LifetimeGraph) -> None:
        self.graph, self.instance = graph, graph.instance
        pools = self.instance.pool_named
        self._rank = {name: (not is_free(pool), *roominess(pool)) for name, pool in pools.items()}.__getitem__
        small = {name for name, pool in pools.items() if pool.kind == "scratch" and not is_free(pool)}
        uses = (use for each in graph.operands.values() for use in each if not self.is_constant(use))
        reached = Counter(pool for use in uses for pool in use.pools if pool in small)
        self.main = max(reached, key=lambda pool: (reached[pool], self._rank(pool)), default="")
        """The pool in which most activations lie. Empty if memory costs nothing."""
        self.far, self.of_op, self.reader = cache(self._far), cache(self._of_op), cache(self._reader)

    def is_constant(self, use: Use) -> bool:
        return self.instance.kinds[use.operand.tensor] == "constant" and not use.operand.window

    def size(self, tensor: str, pool: str, rows: int | None = None) -> int:
        """Of all of it or some rows, rounded up to the pool's alignment."""
        whole = self.instance.tensor_named[tensor]
        size = whole.size if rows is None else min(whole.size, rows * whole.row_size)
        return size + -size % self.instance.pool_named[pool].alignment

    def near(self, use: Use) -> str:
        return self.main if self.main in use.pools else max(use.pools, key=self._rank)

    def home(self, tensor: str) -> str:
        """Of a constant."""
        return min(self.graph.candidates[tensor].origins, key=lambda pool: self._rank(pool)[0])

    def route(self, tensor: str, source: str, destination: str) -> list[Path]:
        routes, pools = self.graph.routes(tensor, self.instance.tensor_named[tensor].size), [source]
        while pools[-1] != destination:
            pools.append(routes[pools[-1], destination].next_hop)
        return [self.instance.path_between[ends] for ends in pairwise(pools)]

    def copy_cycles(self, route: list[Path], size: int) -> list[int]:
        return [cost.copy_cycles(self.instance, path, size) for path in route]

    def _far(self, tensor: str) -> str | None:
        """`None` if it cannot wait in one between its uses."""
        instance, candidates, uses = self.instance, self.graph.candidates[tensor], self.graph.uses[tensor]
        routes = self.graph.routes(tensor, instance.tensor_named[tensor].size)
        held_at_start = instance.held_at_start(tensor)
        if not (held_at_start or instance.kinds[tensor] == "output" or self.may_be_ring(tensor)):
            return None
        for pool in (each for each in candidates.fills if is_free(instance.pool_named[each])):
            ends = [
                (self.near(use), pool)[:: 1 if use.way == "write" else -1]
                for use in uses
                if pool not in use.pools
            ]
            if all(each in routes for each in ends) and (pool in candidates.origins or not held_at_start):
                return pool
        return None

    def may_be_ring(self, tensor: str) -> bool:
        """Whether its home may be one."""
        free = tensor not in self.instance.kept and self.instance.tensor_named[tensor].offset is None
        return free and self.instance.kinds[tensor] == "intermediate"

    def can_stripe(self, op: Op) -> bool:
        if not op.has_windows or op.accumulators or any(view.required for view in op.views):
            return False
        tensors = [self.instance.tensor_named[operand.tensor] for _, operand in op.operands]
        plain = not any(o.slices and o.window for o in op.inputs) and all(t.kind != "state" for t in tensors)
        return plain and all(tensor.size for tensor in tensors if tensor.rows)

    def can_stream(self, op: str) -> bool:
        uses = self.graph.operands[op]
        distinct = len({use.operand.tensor for use in uses}) == len(uses)
        return distinct and any(
            use.operand.slices and self.is_constant(use) and use.last_hops for use in uses
        )

    def rows(self, op: str) -> int:
        return self.instance.tensor_named[self.instance.op_named[op].outputs[0].tensor].rows or 1

    def height(self, op: str, wanted: int) -> int:
        return min(max(wanted, -(-self.rows(op) // _MOST_STRIPES)), self.rows(op))

    def _reader(self, op: str, position: int, height: int) -> Reader:
        operand = self.instance.op_named[op].inputs[position]
        assert operand.window
        rows = self.instance.tensor_named[operand.tensor].rows or 0
        edges = stripe_edges(self.rows(op), height).tolist()
        lows, highs = np.array([operand.window.rows_for(*each, rows) for each in pairwise(edges)]).T
        return Reader(op, lows, highs)

    def _of_op(self, name: str, height: int | None, pools: tuple[str, ...], in_parts: bool) -> OpCost:
        """Whole, or in stripes that are all priced as one from the middle, but for a shorter last one."""
        op, rows = self.instance.op_named[name], self.rows(name) if height else 1
        counts: dict[Stripe | None, int] = {None: 1}
        if height:
            middle = rows // height // 2 * height
            counts = {Stripe(middle, middle + height, in_parts): rows // height}
            counts |= {Stripe(rows - rows % height, rows, in_parts): 1} if rows % height else {}
        cycles, busy = 0, list[tuple[str, Fraction]]()
        for stripe, count in counts.items():
            for part in range(op.parts if in_parts or not height else 1):
                work = work_of(self.instance, op, part, stripe)
                cycles += count * work.cycles(self.instance, pools)
                busy += [
                    (pool, count * time) for pool, time in work.busy_cycles(self.instance, pools).items()
                ]
        return OpCost(cycles, cost.by_pool(busy))
