"""Chooses where a buffer goes in a pool, and so which neighbours it evicts.

A place costs the copies that its victims will need, weighted toward those that are needed soonest
(Belady, 1966), and the time for which it would hold up the command that fills it.
"""

from allocator.native.arrays import filled
from allocator.search.transfers.kernels.address_space import AddressSpace
from allocator.search.transfers.kernels.steps import StepBuilder
from allocator.search.transfers.kernels.tables import ScheduleTables
from allocator.search.transfers.kernels.timing import StepTimer

IMPOSSIBLE, GROWTH_COST = 1e250, 1e40
MOST_VISITS = 600


class EvictionPolicy:
    def __init__(
        self, tables: ScheduleTables, steps: StepBuilder, timer: StepTimer, space: AddressSpace
    ) -> None:
        self.tables, self.steps, self.timer, self.space = tables, steps, timer, space
        self.locked = filled(tables.most_slots)
        self.limit = filled(tables.pools)  # A pool grows past this only if nothing else will do.
        self.position = self.visits = 0
        self.overwritten = -1  # The slot whose bytes may be taken while it is still being read.
        self.lowest_first = self.within_limit = False
        self.stall_weight = self.horizon = self.fit_weight = self.age_weight = 0.0

    def choose(self, slot: int, ready: int) -> int:
        """The cheapest offset for a slot that could be filled from the time `ready`; -1 if there is none."""
        pool, best, least = self.steps.slot_pool[slot], -1, IMPOSSIBLE
        grain = self.tables.grain[self.steps.slot_tensor[slot] * self.tables.pools + pool]
        # A long list is searched only in part, from where the last search ended.
        from_bottom = self.lowest_first or self.space.count[pool] < MOST_VISITS // 2
        extent = self.space.first[pool] if from_bottom else self.space.latest[pool]
        self.visits = 0
        for _ in range(self.space.count[pool]):
            offset = self.space.start[extent]
            if grain > 1:
                offset += (grain - (self.tables.base[pool] + offset) % grain) % grain
            if offset < self.space.end[extent]:
                cost = self.cost(slot, extent, offset, ready)
                if cost < least:
                    best, least = offset, cost
                if best >= 0 and (self.lowest_first or (self.visits > MOST_VISITS and least < GROWTH_COST)):
                    break
            extent = self.space.next[extent] if self.space.next[extent] >= 0 else self.space.first[pool]
        return best

    def allows(self, slot: int, offset: int) -> bool:
        pool = self.steps.slot_pool[slot]
        grain = self.tables.grain[self.steps.slot_tensor[slot] * self.tables.pools + pool]
        if not 0 <= offset < self.space.room[pool] or (self.tables.base[pool] + offset) % grain:
            return False
        return self.cost(slot, self.space.extent_at(pool, offset), offset, 0) < IMPOSSIBLE

    def cost(self, slot: int, extent: int, offset: int, ready: int) -> float:
        pool, size = self.steps.slot_pool[slot], self.steps.slot_size[slot]
        if offset + size > self.space.room[pool] or (self.within_limit and offset + size > self.limit[pool]):
            return IMPOSSIBLE
        cost, time, spare = 0.0, 0, 0
        while extent >= 0 and self.space.start[extent] < offset + size:
            self.visits += 1
            victim, spare = self.space.slot[extent], self.space.end[extent] - offset - size
            if victim < 0:
                time = max(time, self.space.since[extent])
            elif victim != self.overwritten:
                if not self.evictable(victim):
                    return IMPOSSIBLE
                store = self.store_ticks(victim)
                cost += store + self.reload_cost(victim)
                time = max(time, self.timer.in_use[victim], self.timer.written[victim] + store)
            extent = self.space.next[extent]
        if offset + size > self.limit[pool]:
            cost += GROWTH_COST * (offset + size - self.limit[pool])
        misfit = spare / (spare + size + 0.0) if spare > 0 else 0.0
        return (
            cost
            + self.stall_weight * max(time - ready, 0)
            + self.age_weight * time
            + self.fit_weight * misfit
        )

    def evictable(self, slot: int) -> bool:
        tensor, pool = self.steps.slot_tensor[slot], self.steps.slot_pool[slot]
        if self.locked[slot]:
            return False
        target = self.tables.spill_to[tensor * self.tables.pools + pool]
        return target >= 0 or self.steps.has_backup(tensor, pool)

    def store_ticks(self, slot: int) -> int:
        """What it takes to save a slot's data, if no other copy will do."""
        tensor, pool = self.steps.slot_tensor[slot], self.steps.slot_pool[slot]
        if self.steps.has_backup(tensor, pool):
            return 0
        route = self.tables.routes_at[tensor] + pool * self.tables.pools
        target = self.tables.spill_to[tensor * self.tables.pools + pool]
        return 1 + self.tables.route_cycles[route + target] * self.tables.ticks_per_cycle

    def reload_cost(self, slot: int) -> float:
        tensor, pool = self.steps.slot_tensor[slot], self.steps.slot_pool[slot]
        use, at = self.steps.upcoming[tensor], tensor * self.tables.pools + pool
        position = self.tables.ops if use == self.tables.end_use[tensor] else self.steps.use_position[use]
        nearness = self.horizon / (self.horizon + position - self.position)
        return (1 + self.tables.reload_cycles[at] * self.tables.ticks_per_cycle) * nearness
