"""List scheduling at real addresses: takes the ops in order, and evicts whatever is in an operand's way.

It reads the same genes as `StepBuilder.build`, but decides evictions itself, so it ignores VIA. EARLY
says how far ahead of need a copy is worth making room for.
"""

from allocator.native.arrays import filled
from allocator.search.transfers.kernels.address_space import AddressSpace
from allocator.search.transfers.kernels.eviction import EvictionPolicy
from allocator.search.transfers.kernels.steps import StepBuilder
from allocator.search.transfers.kernels.tables import ScheduleTables
from allocator.search.transfers.kernels.timing import StepTimer

STALL, HORIZON, FIT, AGE, LEAD_TIME = 0, 1, 2, 3, 4  # The policy genes, which are exponents of two.
UNPLACED, ANYWHERE = -1, -1
MOST_DOUBLINGS = 40  # Of a lead time, which must fit in 64 bits.


class ListScheduler:
    def __init__(self, tables: ScheduleTables, steps: StepBuilder, timer: StepTimer) -> None:
        self.tables, self.steps, self.timer = tables, steps, timer
        self.space = AddressSpace(tables.pools, 3 * tables.most_slots)
        self.policy = EvictionPolicy(tables, steps, timer, self.space)
        self.offset, self.extent = filled(tables.most_slots), filled(tables.most_slots)
        self.covered = filled(tables.most_slots)  # By slot: whether an output has taken some of its bytes.
        # By pool: whether room is being made there, so that no spill may go there.
        self.filling = filled(tables.pools)
        self.timed = self.slots = self.needed_at = 0
        # How many times its own length before it is needed a copy should start.
        self.lead_time = self.lead = 1

    def run(self) -> bool:
        """Builds the schedule. False if some op's operands do not fit beside what cannot be evicted."""
        self.begin()
        for rank in range(3):  # Pins first, then what stays throughout.
            for tensor in range(self.tables.tensors):
                own = 0 if self.tables.pin[tensor] >= 0 else 3 - self.tables.at_start[tensor]
                if self.tables.at_start[tensor] and own == rank and not self.add_at_start(tensor):
                    return False
        for tensor in range(self.tables.tensors):
            if self.tables.at_start[tensor] == 1:
                self.policy.locked[self.steps.first_slot[tensor]] = 0
        self.policy.lowest_first = False
        for position in range(self.tables.ops):
            self.policy.position = position
            if not self.add_op(self.steps.order[position]):
                return False
        return self.return_home(True) and self.return_home(False)

    def begin(self) -> None:
        self.steps.begin()
        self.timer.begin()
        self.timed = self.slots = self.needed_at = self.policy.position = 0
        for pool in range(self.tables.pools):
            self.space.add_pool(pool, self.tables.room[pool])
            self.filling[pool], self.policy.limit[pool] = 0, self.steps.genes[self.steps.budgets_at + pool]
        self.policy.stall_weight, self.policy.horizon = self.power(STALL) / 256, self.power(HORIZON) + 1
        self.policy.fit_weight = self.power(FIT) * self.tables.ticks_per_cycle / 64
        self.policy.age_weight = self.power(AGE) / 16777216
        self.lead_time = self.lead = 1 << self.steps.genes[self.steps.policy_at + LEAD_TIME]
        self.policy.lowest_first = True

    def power(self, gene: int) -> float:
        """The power of two that a policy gene stands for, or 0 for its lowest value."""
        return (1 << self.steps.genes[self.steps.policy_at + gene]) // 2 + 0.0

    def add_at_start(self, tensor: int) -> bool:
        slot = self.steps.first_slot[tensor] = self.steps.add_whole(tensor, self.steps.origin(tensor))
        self.adopt_slots()
        pool = self.steps.slot_pool[slot]
        # Nothing has been freed yet, so the search can go on from the last buffer.
        self.policy.lowest_first = self.space.count[pool] < 64
        self.policy.locked[slot] = 1
        return self.place(slot, self.tables.pin[tensor], 0)

    def adopt_slots(self) -> None:
        while self.slots < self.steps.slots:
            self.timer.clear_slot(self.slots, 0, 0)
            self.offset[self.slots], self.extent[self.slots], self.policy.locked[self.slots] = 0, UNPLACED, 0
            self.covered[self.slots] = 0
            self.slots += 1

    def time_steps(self) -> None:
        while self.timed < self.steps.steps:
            self.timer.time_step(self.timed)
            self.timed += 1

    def place(self, slot: int, offset: int, ready: int) -> bool:
        """Gives a slot this offset or the best, and evicts what is there."""
        pool, size = self.steps.slot_pool[slot], self.steps.slot_size[slot]
        if self.tables.capacity[pool] < 0 or not size:
            return True
        if offset == ANYWHERE:
            offset = self.policy.choose(slot, ready)
        if self.filling[pool] or not self.policy.allows(slot, offset):
            return False
        self.filling[pool], at, time = 1, offset, 0
        while at < offset + size:  # Each turn moves up, or frees the extent there and so leaves one fewer.
            extent = self.space.extent_at(pool, at)
            victim = self.space.slot[extent]
            if victim >= 0 and victim != self.policy.overwritten:
                if self.extent[victim] != extent or not self.evict(victim):
                    self.filling[pool] = 0
                    return False
                continue
            at = self.space.end[extent]
            time = max(time, self.timer.in_use[victim] if victim >= 0 else self.space.since[extent])
            if victim >= 0 and at <= offset + size:
                self.extent[victim] = UNPLACED
        self.filling[pool], self.offset[slot], self.timer.in_use[slot] = 0, offset, time
        self.extent[slot] = self.space.claim(pool, offset, size, slot)
        self.policy.limit[pool] = max(self.policy.limit[pool], offset + size)
        self.timer.memory.used[pool] = max(self.timer.memory.used[pool], offset + size)
        return True

    def evict(self, slot: int) -> bool:
        saved = self.save(slot)
        if saved:
            self.drop(slot)
        return saved

    def save(self, slot: int) -> bool:
        """Makes sure that the tensor's later uses can do without this slot."""
        tensor, pool = self.steps.slot_tensor[slot], self.steps.slot_pool[slot]
        if self.steps.has_backup(tensor, pool):
            return True
        target, overwritten = self.tables.spill_to[tensor * self.tables.pools + pool], self.policy.overwritten
        self.policy.overwritten = -1
        saved = target >= 0 and self.fetch(tensor, target) >= 0
        self.policy.overwritten = overwritten
        return saved

    def drop(self, slot: int) -> None:
        at = self.steps.slot_tensor[slot] * self.tables.pools + self.steps.slot_pool[slot]
        if self.steps.held[at] == slot:
            self.steps.held[at] = -1
        self.vacate(slot)

    def vacate(self, slot: int) -> None:
        if self.extent[slot] != UNPLACED:
            self.space.release(self.steps.slot_pool[slot], self.extent[slot], self.timer.in_use[slot])
            self.extent[slot] = UNPLACED

    def fetch(self, tensor: int, pool: int) -> int:
        """The tensor's whole copy in a pool, made if need be; -1 if there is no route or no room."""
        if self.steps.held[tensor * self.tables.pools + pool] >= 0:
            return self.steps.held[tensor * self.tables.pools + pool]
        source = self.approach(tensor, pool)
        return -1 if source < 0 else self.copy_whole(source, pool)

    def approach(self, tensor: int, pool: int) -> int:
        """Makes all but the last hop of the quickest route to a pool, and returns that hop's source."""
        slot = self.steps.nearest_copy(tensor, pool)
        while slot >= 0 and self.steps.next_hop(slot, pool) != pool:
            slot = self.copy_whole(slot, self.steps.next_hop(slot, pool))
        return slot

    def copy_whole(self, source: int, pool: int) -> int:
        tensor = self.steps.slot_tensor[source]
        before = self.steps.held[tensor * self.tables.pools + pool]
        if before >= 0:
            return before
        if self.steps.slots >= self.tables.most_slots // 2:
            return -1
        slot = self.steps.add_slot(tensor, pool, 0, self.tables.size[tensor])
        cycles = self.steps.hop_cycles(source, pool)
        self.adopt_slots()
        engine = self.tables.path_engine[self.steps.slot_pool[source] * self.tables.pools + pool]
        ready = max(self.timer.written[source], self.timer.idle.done[engine])
        if (
            self.needed_at > ready
            and cycles < (self.needed_at - ready) // self.tables.ticks_per_cycle // self.lead
        ):
            ready = self.needed_at - self.lead * cycles * self.tables.ticks_per_cycle
        self.policy.locked[source] += 1
        placed = self.place(slot, self.fixed_offset(tensor, pool), ready)
        self.policy.locked[source] -= 1
        if not placed:
            self.steps.slot_role[slot] = -1
            return -1
        self.steps.held[tensor * self.tables.pools + pool] = slot
        self.steps.add_copy(source, slot, -1, cycles)
        self.time_steps()
        return slot

    def fixed_offset(self, tensor: int, pool: int) -> int:
        """The offset at which a kept tensor must end, if this is its home's pool, or else `ANYWHERE`."""
        use = self.tables.end_use[tensor]
        if use < 0 or pool != self.steps.home(use):
            return ANYWHERE
        if self.tables.fetch_to[use] >= 0:
            return self.tables.pin[tensor]
        return self.offset[self.steps.first_slot[tensor]]

    def add_op(self, op: int) -> bool:
        self.needed_at = self.timer.idle.done[self.tables.op_engine[op]]
        self.declare_operands(op)
        self.policy.within_limit = True
        gathered = self.gather(op)
        self.policy.within_limit = False
        if not gathered:
            self.make_way(op)
            self.policy.lowest_first = True
            gathered = self.gather(op)
            self.policy.lowest_first = False
            if not gathered:
                return False
        for part in range(self.tables.first_part[op + 1] - self.tables.first_part[op]):
            self.steps.add_part(op, part)
        self.time_steps()
        self.unlock(op)
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            slot = self.steps.use_slot[use]
            self.steps.upcoming[self.tables.use_tensor[use]] = self.steps.next_use[use]
            if self.steps.use_source[use] != -1 or self.tables.consumed_by[use] >= 0:
                self.drop(slot)
                self.vacate_all(use)
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            self.retire(self.tables.use_tensor[use])
        return True

    def vacate_all(self, use: int) -> None:
        for slot in range(self.steps.use_slot[use], self.steps.end_slot(use)):
            self.vacate(slot)

    def declare_operands(self, op: int) -> None:
        """Makes the slots of its outputs and streams. `use_source` is -1 for all but streams."""
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            tensor = self.tables.use_tensor[use]
            self.steps.use_slot[use] = self.steps.use_source[use] = -1
            if use >= self.tables.first_output[op]:
                self.steps.add_output(op, use)
            elif self.steps.streams(use, self.steps.pool_for(use)):
                self.steps.add_stream(use, self.steps.pool_for(use))
                self.steps.use_source[use] = -2
            self.adopt_slots()
            if use >= self.tables.first_output[op] and not self.tables.at_start[tensor]:
                self.policy.locked[self.steps.use_slot[use]] = 1

    def gather(self, op: int) -> bool:
        """Places and locks every operand. Those that pass through other pools go first."""
        first, end = self.tables.first_use[op], self.tables.first_use[op + 1]
        outputs = self.tables.first_output[op]
        for turn in range(self.policy.lowest_first, 3):
            for use in range(first, outputs):
                if self.is_due(use, turn) and not self.provide(use):
                    return False
        for use in range(first, outputs):
            if self.tables.consumed_by[use] >= 0 and not self.spare(op, use):
                return False
        ready = self.needed_at
        for use in range(first, outputs):
            ready = max(ready, self.timer.written[self.steps.use_slot[use]])
        for use in range(outputs, end):
            if not self.tables.at_start[self.tables.use_tensor[use]] and not self.add_output(op, use, ready):
                return False
        return True

    def is_due(self, use: int, turn: int) -> bool:
        """Whether an input is fetched in this turn: 0 if it is there, 1 if over a hop away, else 2."""
        if self.steps.use_source[use] >= 0 or (
            self.steps.use_source[use] == -1 and self.steps.use_slot[use] >= 0
        ):
            return False
        tensor, pool = self.tables.use_tensor[use], self.steps.pool_for(use)
        if self.steps.held[tensor * self.tables.pools + pool] >= 0 or turn == 2:
            return turn != 1
        source = self.steps.nearest_copy(tensor, pool)
        return turn == 1 and source >= 0 and self.steps.next_hop(source, pool) != pool

    def provide(self, use: int) -> bool:
        tensor, stream = self.tables.use_tensor[use], self.steps.use_slot[use]
        self.lead = self.lead_time << min(self.steps.early(use), MOST_DOUBLINGS)
        if stream < 0:
            source = self.fetch(tensor, self.steps.pool_for(use))
        else:
            source = self.approach(tensor, self.steps.slot_pool[stream])
        if source < 0:
            return False
        self.policy.locked[source] += 1
        if stream < 0:
            self.steps.use_slot[use] = source
            return True
        self.steps.use_source[use] = source
        for slot in range(stream, self.steps.end_slot(use)):
            self.policy.locked[slot] = 1
            if not self.place(slot, ANYWHERE, self.timer.written[source]):
                return False
        return True

    def spare(self, op: int, use: int) -> bool:
        """Readies an input to be overwritten, by saving it if it is needed again."""
        slot = self.steps.use_slot[use]
        return not self.steps.is_fixed(slot) and (self.steps.ends_at(op, use) or self.save(slot))

    def add_output(self, op: int, use: int, ready: int) -> bool:
        slot, tensor = self.steps.use_slot[use], self.tables.use_tensor[use]
        pool, end_use = self.steps.slot_pool[slot], self.tables.end_use[tensor]
        at_home = end_use < 0 or self.steps.home(end_use) == pool
        pin = self.tables.pin[tensor] if at_home else ANYWHERE
        for sharing in range(self.tables.first_sharing[op], self.tables.first_sharing[op + 1]):
            read = self.tables.sharing_input[sharing]
            if self.tables.sharing_output[sharing] != use:
                continue
            required, source = self.tables.consumed_by[read] == use, self.steps.use_slot[read]
            if required and self.tables.capacity[pool] < 0:
                return self.steps.slot_pool[source] == pool
            wanted = self.steps.shares(op, sharing) and (required or self.steps.ends_at(op, read))
            if wanted and self.overwrite(slot, source, sharing, pin):
                return True
            if required:
                return False
        return self.place(slot, pin, ready)

    def overwrite(self, slot: int, source: int, sharing: int, pin: int) -> bool:
        """Places an output over an input, from whose first byte on it takes what it needs."""
        pool, distance = self.steps.slot_pool[slot], self.tables.sharing_distance[sharing]
        offset = self.offset[source] - distance
        if self.extent[source] == UNPLACED or self.covered[source] or distance < 0 or offset < 0:
            return False
        if not self.tables.sharing_exact[sharing]:
            grain = self.tables.grain[self.steps.slot_tensor[slot] * self.tables.pools + pool]
            offset -= (self.tables.base[pool] + offset) % grain
        self.policy.overwritten = source
        placed = offset >= 0 and (pin < 0 or pin == offset) and self.place(slot, offset, 0)
        self.policy.overwritten, self.covered[source] = -1, placed
        return placed

    def unlock(self, op: int) -> None:
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            slot = (
                self.steps.use_source[use] if self.steps.use_source[use] != -1 else self.steps.use_slot[use]
            )
            is_state = (
                use >= self.tables.first_output[op] and self.tables.at_start[self.tables.use_tensor[use]]
            )
            if slot >= 0 and not is_state:
                self.policy.locked[slot] -= 1

    def make_way(self, op: int) -> None:
        """Takes the operands out again, since they may be what splits the room into pieces."""
        self.unlock(op)
        for use in range(self.tables.first_output[op], self.tables.first_use[op + 1]):
            if not self.tables.at_start[self.tables.use_tensor[use]]:
                self.vacate(self.steps.use_slot[use])
                self.policy.locked[self.steps.use_slot[use]] = 1
        for use in range(self.tables.first_use[op], self.tables.first_output[op]):
            slot = self.steps.use_slot[use]
            if slot >= 0 and self.covered[slot]:
                self.uncover(slot)
        for use in range(self.tables.first_use[op], self.tables.first_output[op]):
            if self.steps.use_source[use] != -1:
                self.vacate_all(use)
                self.steps.use_source[use] = -2
                continue
            self.steps.use_slot[use] = -1
            slot = self.steps.held[self.tables.use_tensor[use] * self.tables.pools + self.steps.pool_for(use)]
            if slot >= 0 and self.extent[slot] != UNPLACED and self.policy.evictable(slot):
                self.evict(slot)

    def uncover(self, slot: int) -> None:
        """Gives an input back the bytes of an output that has been taken out again."""
        self.vacate(slot)
        pool, size = self.steps.slot_pool[slot], self.steps.slot_size[slot]
        self.extent[slot], self.covered[slot] = self.space.claim(pool, self.offset[slot], size, slot), 0

    def retire(self, tensor: int) -> None:
        """Frees the copies of a tensor that no op needs again, once it is in its home if it is kept."""
        use, home = self.steps.upcoming[tensor], -1
        if use >= 0 and use != self.tables.end_use[tensor]:
            return
        if use >= 0:
            self.needed_at = 0
            home = self.fetch(tensor, self.steps.home(use))
            if home < 0:
                return
        for pool in range(self.tables.pools):
            slot = self.steps.held[tensor * self.tables.pools + pool]
            if slot >= 0 and slot != home and not self.policy.locked[slot]:
                self.drop(slot)

    def return_home(self, fixed: bool) -> bool:
        """Brings back the kept tensors that have a `fixed` offset, or the others."""
        for tensor in range(self.tables.tensors):
            use = self.tables.end_use[tensor]
            if use >= 0 and (self.fixed_offset(tensor, self.steps.home(use)) != ANYWHERE) == fixed:
                slot = self.steps.final_slot[tensor] = self.fetch(tensor, self.steps.home(use))
                if slot < 0:
                    return False
                self.policy.locked[slot] = 1
                self.retire(tensor)
        return True
