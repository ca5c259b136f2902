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
from allocator.cpsat.model import HintedModel, Sum, Term, Values
from allocator.graph.records import Value
from allocator.graph.tables import Tables
from allocator.problem.objective import Figures, Weights
from allocator.schedule.model import Schedule


class GraphModel:
    """The model of a graph. Until `place` it is a relaxation, in which a pool only has to hold its load.

    `limits` caps weighted sums of peak and cycles. The model has buffers enough for the `start` schedule.
    With `spare_fills` it has only that many more for each tensor and pool, and so proves nothing.
    """

    def __init__(
        self,
        tables: Tables,
        weights: Weights,
        deadline: Deadline,
        limits: Mapping[Weights, Fraction] | None = None,
        lower_bounds: Figures | None = None,
        start: Schedule | None = None,
        spare_fills: float = math.inf,
    ) -> None:
        self.model, self._tables = HintedModel(deadline), tables
        limits, least = limits or {}, lower_bounds or Figures(Fraction(0), 0)
        cycles_count = any(each.cycles for each in (weights, *limits))
        peak_counts = any(each.peak for each in (weights, *limits))
        most_cycles = [
            (most - Fraction(w.peak) * least.peak) // Fraction(w.cycles)
            for w, most in limits.items()
            if w.cycles
        ]
        fills = _fills(tables, start, spare_fills)
        self.timeline = Timeline(
            self.model, tables, fills, cycles_count=cycles_count, most_cycles=min(most_cycles, default=None)
        )
        self._buffers = Buffers(self.model, tables, self.timeline)
        self.task_variables = {
            task: self._made_by(partial(self.timeline.add_task, task)) for task in tables.tasks
        }
        self.value_variables = {
            value: self._made_by(partial(self._buffers.add_value, value, fills[value]))
            for value in tables.values
        }
        """The indices of each value's variables, as `task_variables` has those of each task."""
        for task in tables.tasks:
            self.task_variables[task] += self._made_by(partial(self._buffers.add_task, task))
        self._buffers.forbid_unused_copies()
        self.timeline.share_engines()
        self.timeline.share_pools()
        # Even where bytes cost nothing, pins and exact distances can rule a plan out.
        strict = {pool for value in tables.values if value.pin is not None for pool in value.candidates.homes}
        shares = self._buffers.shares
        strict |= {
            share.input.pool for share in shares if share.sharing.required or not share.sharing.overwrites
        }
        self.memories = {
            number: PoolMemory(self.model, number, pool, self._buffers, self.timeline)
            for number, pool in enumerate(tables.pools)
            if pool.capacity is not None or number in strict or (peak_counts and pool.peak_weight)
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
        pools = self._tables.pools
        terms = [
            m.addresses.term(Fraction(weights.peak) * pools[number].peak_weight)
            for number, m in self.memories.items()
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
            offsets = hint_buffers(self._buffers, schedule, times, self.timeline.horizon + 1, values)
        except LookupError:
            return None
        for number, memory in self.memories.items():
            memory.addresses.hint_size(schedule.sizes[self._tables.pools[number].name], values)
            memory.hint(offsets, values)
        return values

    def schedule(self, values: Values) -> Schedule:
        """Reads a solution. Pools that the model did not place are left for the packer."""
        offsets = {b: at for memory in self.memories.values() for b, at in memory.offsets(values).items()}
        return read_schedule(self._tables, self._buffers, self.timeline, offsets, values)


def _fills(tables: Tables, start: Schedule | None, spare: float) -> dict[Value, dict[int, int]]:
    """How many whole buffers the model has for each value in each pool."""
    used = {key: len(each) for key, each in whole_copies(start).items()} if start else {}
    fills: dict[Value, dict[int, int]] = {value: {} for value in tables.values}
    for value in tables.values:
        for pool, most in value.candidates.fills.items():
            count = used.get((value, pool), 0)
            fills[value][pool] = max(count, int(min(most, count + spare)))
    return fills
