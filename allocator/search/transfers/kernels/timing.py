"""Times a list of steps, with each pool as an amount of bytes and not yet as addresses.

Steps claim memory in list order, and then start as early as those bytes, their data and their
engine allow. So a copy runs as far ahead as it can without delaying a step listed before it.
"""

from allocator.native.arrays import filled, ints
from allocator.search.transfers.kernels.resources import FreeBytes, IdleTime
from allocator.search.transfers.kernels.steps import StepBuilder
from allocator.search.transfers.kernels.tables import ScheduleTables


class StepTimer:
    def __init__(self, tables: ScheduleTables, steps: StepBuilder) -> None:
        self.tables, self.steps = tables, steps
        self.memory = FreeBytes(tables.pools, tables.most_slots + 2)
        self.idle = IdleTime(tables.engines)
        self.starts, self.ends = filled(tables.most_steps), filled(tables.most_steps)
        self.room_at = filled(tables.most_steps)  # When the bytes that it writes came free.
        self.op_end = filled(tables.ops)
        self.written = filled(tables.most_slots)  # When its last write ends.
        self.in_use = filled(tables.most_slots)  # When its last access ends; -1 before its first.
        self.owned = filled(tables.most_slots)  # The bytes that it must give back.
        self.wanted = filled(tables.pools)
        self.limit = ints(tables.capacity)  # Lowered where loads that fit turn out not to pack.
        self.makespan = 0
        self.total_op_ends = self.over_budget = self.over_capacity = 0.0

    def begin(self) -> None:
        self.makespan = 0
        self.total_op_ends = self.over_budget = self.over_capacity = 0.0
        for pool in range(self.tables.pools):
            self.memory.reset(pool, self.steps.genes[self.steps.budgets_at + pool])
        for engine in range(self.tables.engines):
            self.idle.reset(engine)

    def clear_slot(self, slot: int, in_use: int, owned: int) -> None:
        self.written[slot], self.in_use[slot], self.owned[slot] = 0, in_use, owned

    def run(self) -> None:
        self.begin()
        for slot in range(self.steps.slots):
            tracked = self.tables.capacity[self.steps.slot_pool[slot]] >= 0
            self.clear_slot(slot, -1, self.steps.slot_bytes[slot] if tracked else 0)
        for tensor in range(self.tables.tensors):
            if self.tables.at_start[tensor]:
                slot = self.steps.first_slot[tensor]
                self.take(self.steps.slot_pool[slot], self.owned[slot], 0)
                self.in_use[slot] = 0
        for step in range(self.steps.steps):
            self.time_step(step)

    def time_step(self, step: int) -> None:
        length = max(self.steps.step_cycles[step] * self.tables.ticks_per_cycle, 1)
        if self.steps.step_op[step] < 0:
            self.time_copy(step, length)
        else:
            self.time_part(step, length)
        self.makespan = max(self.makespan, self.ends[step])

    def take(self, pool: int, size: int, time: int) -> None:
        if size:
            self.memory.take(pool, size, time)
            debt = self.memory.debt[pool]
            self.over_budget += debt
            excess = self.memory.budget[pool] + debt - self.limit[pool]
            if debt and excess > 0:
                self.over_capacity += 0.01 + excess / (self.limit[pool] + 1.0)

    def finish_with(self, slot: int, step: int) -> None:
        self.in_use[slot] = max(self.in_use[slot], self.ends[step])
        if self.steps.slot_last[slot] == step and self.owned[slot]:
            self.memory.give(self.steps.slot_pool[slot], self.owned[slot], self.in_use[slot])
            self.owned[slot] = 0

    def time_copy(self, step: int, length: int) -> None:
        source, slot = self.steps.step_from[step], self.steps.step_to[step]
        pool = self.steps.slot_pool[slot]
        size = self.owned[slot] if self.in_use[slot] < 0 else 0
        self.room_at[step] = self.memory.earliest(pool, size) if size else self.in_use[slot]
        ready = max(self.written[source], self.room_at[step], 0)
        start = self.starts[step] = self.idle.insert(self.steps.step_engine[step], ready, length)
        self.written[slot] = self.ends[step] = start + length
        self.take(pool, size, start)
        self.finish_with(source, step)
        self.finish_with(slot, step)

    def time_part(self, step: int, length: int) -> None:
        op, part = self.steps.step_op[step], self.steps.step_part[step]
        first, end = self.tables.first_use[op], self.tables.first_use[op + 1]
        outputs = self.tables.first_output[op]
        ready = self.room_at[step] = self.room_for_outputs(op, step) if part == 0 else 0
        for use in range(first, outputs):
            ready = max(ready, self.written[self.steps.slot_of(use, part)])
        if part == 0:
            for index in range(self.tables.first_before[op], self.tables.first_before[op + 1]):
                ready = max(ready, self.op_end[self.tables.before[index]])
        start = self.starts[step] = self.idle.append(self.steps.step_engine[step], ready, length)
        self.op_end[op] = self.ends[step] = start + length
        for use in range(outputs, end):
            slot = self.steps.use_slot[use]
            pool = self.steps.slot_pool[slot]
            self.written[slot] = self.ends[step]
            self.take(pool, self.wanted[pool], start)
            self.wanted[pool] = 0
        for use in range(first, end):
            self.finish_with(self.steps.slot_of(use, part), step)
        self.total_op_ends += self.ends[step]

    def room_for_outputs(self, op: int, step: int) -> int:
        """Sets the bytes `wanted` in each pool, and returns when they are free."""
        ready = 0
        for use in range(self.tables.first_use[op], self.tables.first_output[op]):
            if self.tables.consumed_by[use] >= 0:
                ready = max(ready, self.in_use[self.steps.use_slot[use]])
        for use in range(self.tables.first_output[op], self.tables.first_use[op + 1]):
            slot = self.steps.use_slot[use]
            ready = max(ready, self.in_use[slot])
            if self.in_use[slot] < 0:
                pool = self.steps.slot_pool[slot]
                self.wanted[pool] += self.owned[slot]
                if self.tables.shared_cycles[op] >= 0:
                    self.share_views(op, use)
                else:
                    ready = max(ready, self.overwrite(op, use, step))
                ready = max(ready, self.memory.earliest(pool, self.wanted[pool]))
        return ready

    def overwrite(self, op: int, use: int, step: int) -> int:
        """Hands an output the bytes of an input that ends here, and returns when its other readers end."""
        output = self.steps.use_slot[use]
        pool = self.steps.slot_pool[output]
        for sharing in range(self.tables.first_sharing[op], self.tables.first_sharing[op + 1]):
            slot = self.steps.use_slot[self.tables.sharing_input[sharing]]
            shared = min(self.owned[slot], self.owned[output] - self.tables.sharing_distance[sharing])
            usable = self.steps.slot_last[slot] == step and self.steps.shares(op, sharing)
            if self.tables.sharing_output[sharing] == use and usable and shared > 0:
                self.owned[slot] -= shared
                self.wanted[pool] -= shared
                return self.in_use[slot]
        return 0

    def share_views(self, op: int, use: int) -> None:
        """Lets an output do without the bytes that it shares. The buffer that lasts longer owns them."""
        output = self.steps.use_slot[use]
        pool, left = self.steps.slot_pool[output], self.owned[output]
        for sharing in range(self.tables.first_sharing[op], self.tables.first_sharing[op + 1]):
            if self.tables.sharing_output[sharing] == use and self.steps.shares(op, sharing):
                slot = self.steps.use_slot[self.tables.sharing_input[sharing]]
                shared, handed = min(self.tables.sharing_saved[sharing], left), 0
                if self.steps.slot_last[slot] < self.steps.slot_last[output]:
                    handed = min(shared, self.owned[slot])
                left -= shared
                self.wanted[pool] -= shared
                self.owned[slot] -= handed
                self.owned[output] -= shared - handed
