"""The plan space of a graph as one CP-SAT model, put together from its families of constraints."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial

from allocator.base.budget import Deadline
from allocator.cpsat.graph.buffers import Buffers
from allocator.cpsat.graph.memory import PoolMemory
from allocator.cpsat.graph.schedules import hint_buffers, read_schedule, whole_copies
from allocator.cpsat.graph.timeline import Timeline
from allocator.cpsat.model import Model, Sum, Term, Values
from allocator.graph.candidates import pinned_pools
from allocator.graph.model import LifetimeGraph
from allocator.problem.instance import Weights
from allocator.problem.objective import Figures
from allocator.schedule.figures import pool_sizes
from allocator.schedule.model import Schedule


class GraphModel:
    """Until `place` it is a relaxation, in which a pool only has to hold its load.

    `limits` caps weighted sums of peak and cycles. The model has buffers enough for the `start` schedule.
    With `spare_fills` it has only that many more for each tensor and pool, and so proves nothing.
    """

    def __init__(
        self,
        graph: LifetimeGraph,
        weights: Weights,
        deadline: Deadline,
        limits: Mapping[Weights, Fraction] | None = None,
        lower_bounds: Figures | None = None,
        start: Schedule | None = None,
        spare_fills: float = math.inf,
    ) -> None:
        self.model, self._instance = Model(deadline), graph.instance
        instance, limits, least = graph.instance, limits or {}, lower_bounds or Figures(Fraction(0), 0)
        cycles_count, peak_counts = (
            any(getattr(w, key) for w in (weights, *limits)) for key in ("cycles", "peak")
        )
        most_cycles = [
            (most - Fraction(w.peak) * least.peak) // Fraction(w.cycles)
            for w, most in limits.items()
            if w.cycles
        ]
        fills = _fills(graph, start, spare_fills)
        self.timeline = Timeline(
            self.model, graph, fills, cycles_count=cycles_count, most_cycles=min(most_cycles, default=None)
        )
        self._buffers = Buffers(self.model, graph, self.timeline)
        self.op_variables: dict[str, list[int]] = {op: [] for op in graph.op_order}
        self.tensor_variables: dict[str, list[int]] = {}
        """With `op_variables`, the indices of the variables that belong to each."""
        for op in graph.op_order:
            self.op_variables[op] += self._made_by(partial(self.timeline.add_op, instance.op_named[op]))
        for t in instance.tensors:
            self.tensor_variables[t.name] = self._made_by(partial(self._buffers.add_tensor, t, fills[t.name]))
        for op in graph.op_order:
            self.op_variables[op] += self._made_by(partial(self._buffers.add_op, instance.op_named[op]))
        self._buffers.forbid_unused_copies()
        self.timeline.share_engines()
        self.timeline.share_pools()
        pinned = pinned_pools(instance)
        pinned |= {
            p
            for op in instance.ops or ()
            for at in op.accumulators
            for p in graph.operands[op.name][at].pools
        }
        pinned |= {share.input.pool for share in self._buffers.shares}
        self.memories = {
            pool.name: PoolMemory(self.model, instance, pool, self._buffers, self.timeline)
            for pool in instance.pools
            if pool.capacity is not None or pool.name in pinned or (peak_counts and pool.peak_weight)
        }
        for limited, limit in limits.items():
            total = self.sum(limited)
            self.model.add(total.expression <= total.at_most(limit))
        if cycles_count:
            self.model.add(self.timeline.cycles >= least.cycles)
        if peak_counts and (peak := self.sum(Weights(peak=1))).exact:
            self.model.add(peak.expression >= math.ceil(least.peak / peak.unit))
        self.objective = self.sum(weights)

    def _made_by(self, add: Callable[[], None]) -> list[int]:
        first = len(self.model.defaults)
        add()
        return list(range(first, len(self.model.defaults)))

    def sum(self, weights: Weights) -> Sum:
        pools = self._instance.pool_named
        terms = [
            m.addresses.term(Fraction(weights.peak) * pools[name].peak_weight)
            for name, m in self.memories.items()
        ]
        return Sum([Term(Fraction(weights.cycles), self.timeline.cycles, self.timeline.most_cycles), *terms])

    def place(self) -> None:
        for memory in self.memories.values():
            memory.place()

    def hint(self, schedule: Schedule) -> Values | None:
        """A value for every variable. `None` for a user's schedule that lies outside the model."""
        values = Values(self.model)
        times = self.timeline.hint(schedule, values)
        try:
            offsets = hint_buffers(
                self._instance, self._buffers, schedule, times, self.timeline.horizon + 1, values
            )
        except LookupError:
            return None
        sizes = pool_sizes(self._instance, schedule)
        for name, memory in self.memories.items():
            memory.addresses.hint_size(sizes[name], values)
            memory.hint(offsets, values)
        return values

    def schedule(self, values: Values) -> Schedule:
        """Reads a solution. Pools that the model did not place are left for the packer."""
        offsets = {b: at for memory in self.memories.values() for b, at in memory.offsets(values).items()}
        return read_schedule(self._instance, self._buffers, self.timeline, offsets, values)


def _fills(graph: LifetimeGraph, start: Schedule | None, spare: float) -> dict[str, dict[str, int]]:
    """How many whole buffers the model has for each tensor in each pool."""
    used = {key: len(each) for key, each in whole_copies(graph.instance, start).items()} if start else {}
    return {
        name: {
            pool: max(count := used.get((name, pool), 0), int(min(most, count + spare)))
            for pool, most in candidates.fills.items()
        }
        for name, candidates in graph.candidates.items()
    }
