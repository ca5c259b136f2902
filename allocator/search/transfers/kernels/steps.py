"""Expands an op order and a few choices, the *genes*, into buffers and a list of steps.

Each use has four genes, at `GENES * use` plus:

    POOL    where the op reads it, or -1 for wherever a copy is quickest to read
    STREAM  0 for a whole copy, or how many buffers its slices stream through. Each `BANK` more puts
            a buffer one bank further from the buffer before it.
    VIA     -1, or the only pool that keeps the tensor since its previous use. That is an
            eviction and a reload, or a detour on the way.
    EARLY   how many ops ahead its whole copy claims memory and its engine

After those come each tensor's first pool, whether each op uses its overlaps or views, each pool's budget,
and the list scheduler's policy.
"""

import cython

from allocator.native.arrays import filled
from allocator.search.transfers.kernels.tables import ScheduleTables

POOL, STREAM, VIA, EARLY, GENES = 0, 1, 2, 3, 4
# The role of a stream's slot is its number of buffers, plus `TURN` for each turn.
WHOLE, TURN, BANK = 0, 16, 16
GENES_PER_USE, ROLES_PER_TURN, GENE_PER_BANK = GENES, TURN, BANK  # Compiled, those are C's alone.
NEVER = 2**62
POLICY_GENES = 5


class StepBuilder:
    def __init__(self, tables: ScheduleTables) -> None:
        self.tables = tables
        self.origins_at = GENES * tables.uses
        self.sharing_at = self.origins_at + tables.tensors
        self.budgets_at = self.sharing_at + tables.ops
        self.policy_at = self.budgets_at + tables.pools
        self.genes, self.order = filled(self.policy_at + POLICY_GENES), filled(tables.ops)

        self.slots = self.steps = 0
        self.slot_tensor, self.slot_pool = filled(tables.most_slots), filled(tables.most_slots)
        self.slot_role, self.slot_bytes = filled(tables.most_slots), filled(tables.most_slots)
        self.slot_size = filled(tables.most_slots)  # `slot_bytes` is rounded up to its alignment.
        self.slot_last = filled(tables.most_slots)  # The last step that needs it.
        self.step_op = filled(tables.most_steps)  # -1 for a copy.
        self.step_part = filled(tables.most_steps)  # -1 for a whole copy.
        self.step_from, self.step_to = filled(tables.most_steps), filled(tables.most_steps)
        self.step_bytes = filled(tables.most_steps)  # For a copy.
        self.step_engine, self.step_cycles = filled(tables.most_steps), filled(tables.most_steps)
        self.use_slot, self.use_source = filled(tables.uses), filled(tables.uses)
        self.first_slot, self.final_slot = filled(tables.tensors), filled(tables.tensors)

        self.held = filled(tables.tensors * tables.pools)
        self.next_use, self.upcoming = filled(tables.uses), filled(tables.tensors)
        self.use_position = filled(tables.uses)
        self.first_early, self.next_early = filled(tables.ops + 1), filled(tables.uses)
        self.pool_traffic = filled(tables.pools)

    def begin(self) -> None:
        self.slots = self.steps = 0
        self.link_uses()
        for index in range(self.tables.tensors * self.tables.pools):
            self.held[index] = -1
        for tensor in range(self.tables.tensors):
            self.final_slot[tensor] = -1

    def build(self) -> bool:
        """Builds the steps. False if the genes leave a tensor where a later use cannot get it from."""
        self.begin()
        for tensor in range(self.tables.tensors):
            if self.tables.at_start[tensor]:
                slot = self.first_slot[tensor] = self.add_whole(tensor, self.origin(tensor))
                if self.tables.at_start[tensor] == 2:
                    self.slot_last[slot] = NEVER
        for tensor in range(self.tables.tensors):
            if self.tables.at_start[tensor] and not self.prepare(self.upcoming[tensor], -1):
                return False
        for position in range(self.tables.ops + 1):
            use = self.first_early[position]
            while use >= 0:
                if not self.fetch_early(use):
                    return False
                use = self.next_early[use]
            if position < self.tables.ops and not self.add_op(self.order[position], position):
                return False
        return True

    def link_uses(self) -> None:
        for tensor in range(self.tables.tensors):
            self.upcoming[tensor] = self.tables.end_use[tensor]
        self.first_early[self.tables.ops] = -1
        for position in range(self.tables.ops - 1, -1, -1):
            op = self.order[position]
            self.first_early[position] = -1
            for use in range(self.tables.first_use[op + 1] - 1, self.tables.first_use[op] - 1, -1):
                tensor = self.tables.use_tensor[use]
                self.next_use[use], self.use_position[use] = self.upcoming[tensor], position
                self.upcoming[tensor] = use

    def prepare(self, use: int, position: int) -> bool:
        """Does what a use asks for as soon as the previous one, at `position`, is over."""
        if use < 0:
            return True
        tensor, via = self.tables.use_tensor[use], self.genes[GENES * use + VIA]
        at_end = use == self.tables.end_use[tensor]
        if not at_end and self.use_position[use] == position:
            return True
        if via >= 0:
            if self.fetch(tensor, via) < 0:
                return False
            for pool in range(self.tables.pools):
                slot = self.held[tensor * self.tables.pools + pool]
                if (
                    pool != via
                    and slot >= 0
                    and self.slot_last[slot] != NEVER
                    and self.tables.capacity[pool] >= 0
                ):
                    self.held[tensor * self.tables.pools + pool] = -1
        if at_end:
            due = self.tables.ops if via >= 0 else position + 1
        elif self.genes[GENES * use + EARLY] and not self.genes[GENES * use + STREAM]:
            due = max(position + 1, self.use_position[use] - self.genes[GENES * use + EARLY])
        else:
            return True
        self.next_early[use], self.first_early[due] = self.first_early[due], use
        return True

    def fetch_early(self, use: int) -> bool:
        tensor = self.tables.use_tensor[use]
        if use != self.tables.end_use[tensor]:
            return self.buffers(use, self.pool_for(use)) > 0 or self.fetch(tensor, self.pool_for(use)) >= 0
        slot = self.fetch(tensor, self.home(use))
        if slot >= 0:
            self.final_slot[tensor], self.slot_last[slot] = slot, NEVER
        return slot >= 0

    def is_detour(self, gene: int) -> bool:
        return gene < self.origins_at and gene % GENES == VIA

    def origin(self, tensor: int) -> int:
        return self.genes[self.origins_at + tensor]

    def early(self, use: int) -> int:
        return self.genes[GENES * use + EARLY]

    def home(self, end_use: int) -> int:
        """The pool in which a kept tensor ends: where it began, unless it is an output."""
        began = self.slot_pool[self.first_slot[self.tables.use_tensor[end_use]]]
        if self.tables.fetch_to[end_use] < 0:
            return began
        if self.genes[GENES * end_use + POOL] >= 0:
            return self.genes[GENES * end_use + POOL]
        if self.tables.traffic_at[end_use * self.tables.pools + began] >= 0:
            return began
        return self.tables.fetch_to[end_use]

    def pool_for(self, use: int) -> int:
        tensor, pools = self.tables.use_tensor[use], self.tables.pools
        if self.tables.lies_with[use] >= 0:
            best = self.pool_for(self.tables.lies_with[use])  # That is an earlier use, so this ends.
            if self.tables.traffic_at[use * pools + best] >= 0:
                return best
        if self.genes[GENES * use + POOL] >= 0:
            return self.genes[GENES * use + POOL]
        best, least = self.tables.fetch_to[use], NEVER
        for pool in range(pools):
            at, slot = self.tables.traffic_at[use * pools + pool], self.held[tensor * pools + pool]
            if at < 0 or slot < 0 or (self.tables.consumed_by[use] >= 0 and self.is_fixed(slot)):
                continue
            if self.tables.traffic[at] < least:
                best, least = pool, self.tables.traffic[at]
        return best

    def fetch(self, tensor: int, pool: int) -> int:
        """The tensor's whole copy in a pool, made if need be; -1 if there is no route."""
        if self.held[tensor * self.tables.pools + pool] >= 0:
            return self.held[tensor * self.tables.pools + pool]
        source = self.approach(tensor, pool)
        return -1 if source < 0 else self.copy_whole(source, pool)

    def approach(self, tensor: int, pool: int) -> int:
        """Makes all but the last hop of the quickest route to a pool, and returns that hop's source."""
        slot = self.nearest_copy(tensor, pool)
        while slot >= 0 and self.next_hop(slot, pool) != pool:
            slot = self.copy_whole(slot, self.next_hop(slot, pool))
        return slot

    def nearest_copy(self, tensor: int, pool: int) -> int:
        """The slot in another pool with the quickest route to this one; -1 if none has a route."""
        pools, slot, least = self.tables.pools, -1, NEVER
        for source in range(pools):
            cycles = self.tables.route_cycles[self.tables.routes_at[tensor] + source * pools + pool]
            if self.held[tensor * pools + source] >= 0 and 0 <= cycles < least:
                slot, least = self.held[tensor * pools + source], cycles
        return slot

    def next_hop(self, slot: int, pool: int) -> int:
        routes = self.tables.routes_at[self.slot_tensor[slot]]
        return self.tables.next_hop[routes + self.slot_pool[slot] * self.tables.pools + pool]

    def hop_cycles(self, slot: int, pool: int) -> int:
        routes = self.tables.routes_at[self.slot_tensor[slot]]
        return self.tables.hop_cycles[routes + self.slot_pool[slot] * self.tables.pools + pool]

    def has_backup(self, tensor: int, pool: int) -> bool:
        """Whether a copy in another pool can serve all the tensor's uses."""
        first = tensor * self.tables.pools
        for other in range(self.tables.pools):
            if other != pool and self.held[first + other] >= 0 and self.tables.serves_all[first + other]:
                return True
        return False

    def ends_at(self, op: int, use: int) -> bool:
        """Whether nothing needs an input after its op."""
        later = self.next_use[use]
        while self.tables.first_use[op] <= later < self.tables.first_use[op + 1]:
            later = self.next_use[later]
        return later < 0 and not self.is_fixed(self.use_slot[use])

    def is_fixed(self, slot: int) -> bool:
        """Whether it is the home of a constant or a state."""
        return (
            self.tables.at_start[self.slot_tensor[slot]] == 2
            and slot == self.first_slot[self.slot_tensor[slot]]
        )

    def add_slot(self, tensor: int, pool: int, role: int, size: int) -> int:
        slot, grain = self.slots, self.tables.grain[tensor * self.tables.pools + pool]
        self.slots += 1
        self.slot_tensor[slot], self.slot_pool[slot], self.slot_role[slot] = tensor, pool, role
        self.slot_bytes[slot] = size if grain == 1 else (size + grain - 1) // grain * grain
        self.slot_size[slot], self.slot_last[slot] = size, -1
        return slot

    def add_whole(self, tensor: int, pool: int) -> int:
        slot = self.add_slot(tensor, pool, WHOLE, self.tables.size[tensor])
        self.held[tensor * self.tables.pools + pool] = slot
        return slot

    def copy_whole(self, source: int, pool: int) -> int:
        slot = self.add_whole(self.slot_tensor[source], pool)
        self.add_copy(source, slot, -1, self.hop_cycles(source, pool))
        return slot

    def add_copy(self, source: int, destination: int, part: int, cycles: int) -> None:
        path = self.slot_pool[source] * self.tables.pools + self.slot_pool[destination]
        self.step_from[self.steps], self.step_to[self.steps] = source, destination
        self.step_bytes[self.steps] = self.slot_size[destination]
        self.touch(source)
        self.touch(destination)
        self.add_step(-1, part, self.tables.path_engine[path], cycles)

    def touch(self, slot: int) -> None:
        self.slot_last[slot] = max(self.slot_last[slot], self.steps)

    def add_step(self, op: int, part: int, engine: int, cycles: int) -> None:
        self.step_op[self.steps], self.step_part[self.steps] = op, part
        self.step_engine[self.steps], self.step_cycles[self.steps] = engine, cycles
        self.steps += 1

    def slot_of(self, use: int, part: int) -> int:
        """The slot that one part of an op uses for an operand."""
        slot = self.use_slot[use]
        return slot + part % self.slot_role[slot] if self.slot_role[slot] > 1 else slot

    def end_slot(self, use: int) -> int:
        """One past the last of a use's slots."""
        return self.use_slot[use] + max(self.slot_role[self.use_slot[use]], 1)

    def add_op(self, op: int, position: int) -> bool:
        for use in range(self.tables.first_use[op], self.tables.first_output[op]):
            if not self.provide(use):
                return False
        for use in range(self.tables.first_use[op], self.tables.first_output[op]):
            if self.tables.consumed_by[use] >= 0 and not self.give_up(op, use):
                return False
        for use in range(self.tables.first_output[op], self.tables.first_use[op + 1]):
            self.add_output(op, use)
        for part in range(self.tables.first_part[op + 1] - self.tables.first_part[op]):
            self.add_part(op, part)
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            if not self.prepare(self.next_use[use], position):
                return False
        return True

    def give_up(self, op: int, use: int) -> bool:
        """Lets an output overwrite this input, which is saved first if it is needed again."""
        tensor, pool = self.tables.use_tensor[use], self.slot_pool[self.use_slot[use]]
        target = self.tables.spill_to[tensor * self.tables.pools + pool]
        if self.slot_last[self.use_slot[use]] == NEVER:
            return False
        if (
            not self.ends_at(op, use)
            and not self.has_backup(tensor, pool)
            and (target < 0 or self.fetch(tensor, target) < 0)
        ):
            return False
        self.held[tensor * self.tables.pools + pool] = -1
        return True

    def add_output(self, op: int, use: int) -> None:
        tensor = self.tables.use_tensor[use]
        if not self.tables.at_start[tensor]:
            pool, read = self.origin(tensor), self.tables.lies_with[use]
            if read >= 0:
                pool = (
                    self.slot_pool[self.use_slot[read]] if self.use_slot[read] >= 0 else self.pool_for(read)
                )
            self.first_slot[tensor] = self.add_whole(tensor, pool)
        self.use_slot[use] = self.first_slot[tensor]

    def buffers(self, use: int, pool: int) -> int:
        """How many buffers a use streams through in a pool: what its gene asks, or else the most."""
        modes = self.tables.modes[use * self.tables.pools + pool]
        wanted = self.genes[GENES * use + STREAM] % BANK
        if not modes >> wanted & 1:
            wanted = 0
            while modes >> wanted > 1:
                wanted += 1
        return wanted

    def streams(self, use: int, pool: int) -> bool:
        return (
            self.held[self.tables.use_tensor[use] * self.tables.pools + pool] < 0
            and self.buffers(use, pool) > 0
        )

    def shares(self, op: int, sharing: int) -> bool:
        """Whether a sharing is wanted, and its operands lie in one pool that allows it."""
        pool = self.slot_pool[self.use_slot[self.tables.sharing_output[sharing]]]
        return (
            (self.genes[self.sharing_at + op] > 0 or self.tables.sharing_required[sharing] > 0)
            and self.slot_pool[self.use_slot[self.tables.sharing_input[sharing]]] == pool
            and self.tables.sharing_allowed[sharing * self.tables.pools + pool] > 0
        )

    def provide(self, use: int) -> bool:
        tensor, pool = self.tables.use_tensor[use], self.pool_for(use)
        if not self.streams(use, pool):
            self.use_slot[use] = self.fetch(tensor, pool)
            return self.use_slot[use] >= 0
        self.use_source[use] = self.approach(tensor, pool)
        self.add_stream(use, pool)
        return self.use_source[use] >= 0

    def add_stream(self, use: int, pool: int) -> None:
        count, self.use_slot[use] = self.buffers(use, pool), self.slots
        sizes = self.tables.streams[self.tables.streams_at[use] + 1] + count * (count - 1) // 2
        for turn in range(count):
            self.add_slot(
                self.tables.use_tensor[use], pool, count + TURN * turn, self.tables.streams[sizes + turn]
            )
            for _ in range(self.genes[GENES * use + STREAM] // BANK):
                pool = self.tables.next_bank[use * self.tables.pools + pool]

    def add_part(self, op: int, part: int) -> None:
        pools, parts = self.tables.pools, self.tables.first_part[op + 1] - self.tables.first_part[op]
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            slot = self.slot_of(use, part)
            self.pool_traffic[self.slot_pool[slot]] = 0
            if self.slot_role[slot] != WHOLE:
                path = self.slot_pool[self.use_source[use]] * pools + self.slot_pool[slot]
                at = self.tables.streams_at[use]
                cycles = self.tables.stream_cycles[self.tables.streams[at] + path * parts + part]
                self.add_copy(self.use_source[use], slot, part, cycles)
                self.step_bytes[self.steps - 1] = self.tables.streams[at + 2 + part]
        cycles = self.tables.compute[self.tables.first_part[op] + part]
        for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
            slot = self.slot_of(use, part)
            pool = self.slot_pool[slot]
            self.touch(slot)
            self.pool_traffic[pool] += self.tables.traffic[self.tables.traffic_at[use * pools + pool] + part]
            cycles = max(cycles, self.pool_traffic[pool])
        if self.tables.shared_cycles[op] >= 0:
            cycles = self.cycles_with_views(op, cycles)
        self.add_step(op, part, self.tables.op_engine[op], cycles)

    def cycles_with_views(self, op: int, cycles: int) -> int:
        """An estimate between an op's `cycles` with no view shared and with all, by the bytes that are."""
        copied = total = 0.0
        for sharing in range(self.tables.first_sharing[op], self.tables.first_sharing[op + 1]):
            total += self.tables.sharing_saved[sharing]
            if not self.shares(op, sharing):
                copied += self.tables.sharing_saved[sharing]
        if copied == total:
            return cycles
        least = self.tables.shared_cycles[op]
        more: int = cython.cast(cython.longlong, (cycles - least) * copied / total)
        return least + more
