"""Simulated annealing over a schedule's genes and its op order."""

from collections.abc import Sequence

import cython
import numpy as np

from allocator.native.arrays import Ints, filled, ints, reals
from allocator.native.rng import Rng
from allocator.search.transfers.kernels.contention import Contention
from allocator.search.transfers.kernels.list_scheduler import ListScheduler
from allocator.search.transfers.kernels.steps import StepBuilder
from allocator.search.transfers.kernels.tables import ScheduleTables
from allocator.search.transfers.kernels.timing import StepTimer

HOPELESS, OVER_CAPACITY = 1e300, 1e200
DETOUR_PENALTY = 5.0


class Mutations:
    """The changes to try. A *site* is a few adjacent genes, with the sets of values that they can take."""

    def __init__(self, sites: Sequence[tuple[int, Sequence[Sequence[int]]]], reorder_share: float) -> None:
        self.sites = len(sites)
        self.gene = ints([gene for gene, _ in sites])
        self.width = ints([len(options[0]) for _, options in sites])
        self.options = ints([len(options) for _, options in sites])
        self.values = ints([value for _, options in sites for option in options for value in option])
        self.values_at = ints(np.cumsum([0, *(len(options) * len(options[0]) for _, options in sites)]))
        self.reorder_share = reorder_share


class Annealer:
    """Anneals schedules that the list scheduler builds `at_addresses`, or else with pools as amounts."""

    def __init__(self, tables: ScheduleTables, mutations: Mutations, seed: int, at_addresses: bool) -> None:
        self.tables, self.mutations, self.rng = tables, mutations, Rng(seed)
        self.steps = StepBuilder(tables)
        self.timer = StepTimer(tables, self.steps)
        self.list_scheduler = ListScheduler(tables, self.steps, self.timer)
        self.contention, self.at_addresses = Contention(tables, self.steps, self.timer), at_addresses
        self.best_genes, self.best_order = filled(len(self.steps.genes)), filled(tables.ops)
        self.old_order, self.dragged = filled(tables.ops), filled(tables.ops)
        self.undo_gene, self.undo_value, self.changes = filled(64), filled(64), 0
        self.detours = 0
        self.byte_price = reals(np.zeros(tables.pools))
        self.tick_price = self.excess_price = self.budget_price = 0.0
        self.ticks = self.cost = self.guide = self.current = self.best = HOPELESS
        # Differences in cost that are rare enough to accept, at evenly spaced probabilities.
        self.thresholds = (-np.log((np.arange(1024) + 0.5) / 1024)).data

    def set_prices(self, tick: float, per_byte: Sequence[float], excess: float, over_budget: float) -> None:
        """Sets the prices. Each claim pays `excess` over a capacity, and `over_budget` over a budget."""
        self.tick_price, self.excess_price, self.budget_price = tick, excess, over_budget
        self.byte_price = reals(per_byte)

    def start_from(self, genes: Ints, order: Ints) -> bool:
        """Builds and times a schedule, and makes it the current and the best. False if it is hopeless."""
        self.steps.genes[:], self.steps.order[:] = genes, order
        with cython.nogil:
            self.evaluate()
        self.current = self.guide
        self.keep_as_best()
        return self.cost < HOPELESS

    def evaluate(self) -> None:
        """Sets the `cost`, and a `guide` that also rewards steps toward a lower one."""
        self.cost = self.guide = HOPELESS
        if not (self.list_scheduler.run() if self.at_addresses else self.steps.build()):
            return
        if not self.at_addresses:
            self.timer.run()
        self.ticks = self.timer.makespan
        if self.tables.shared_pools:
            self.ticks = max(self.ticks, self.contention.run() * self.tables.ticks_per_cycle)
        cost = self.tick_price * self.ticks
        for pool in range(self.tables.pools):
            cost += self.byte_price[pool] * self.timer.memory.used[pool]
        self.cost = OVER_CAPACITY * self.timer.over_capacity if self.timer.over_capacity else cost
        early_ends = 0.02 * self.tick_price * self.timer.total_op_ends / (self.steps.steps + 1)
        over_budget = self.budget_price * self.timer.over_budget
        self.guide = cost + early_ends + over_budget + self.excess_price * self.timer.over_capacity

    def keep_as_best(self) -> None:
        self.best = self.cost
        for gene in range(len(self.best_genes)):
            self.best_genes[gene] = self.steps.genes[gene]
        for place in range(self.tables.ops):
            self.best_order[place] = self.steps.order[place]

    def anneal(self, moves: int, temperature: float) -> None:
        with cython.nogil:
            for _ in range(moves):
                self.try_move(temperature)

    def try_move(self, temperature: float) -> None:
        self.changes = self.detours = 0
        reordered = self.rng.uniform() < self.mutations.reorder_share
        if reordered:
            if not self.move_op():
                return
        elif self.mutations.sites and self.rng.below(16):
            self.mutate_near(self.rng.below(self.mutations.sites))
        else:
            self.move_budget(self.rng.below(self.tables.pools))
        if not reordered and not self.changes:
            return
        self.evaluate()
        if self.cost < self.best:
            self.keep_as_best()
        # Most detours cost nothing, and would pile up if they were taken as readily as they are dropped.
        threshold = self.thresholds[self.rng.below(1024)] - DETOUR_PENALTY * self.detours
        if self.guide <= self.current + temperature * threshold:
            self.current = self.guide
            return
        for change in range(self.changes - 1, -1, -1):
            self.steps.genes[self.undo_gene[change]] = self.undo_value[change]
        if reordered:
            for place in range(self.tables.ops):
                self.steps.order[place] = self.old_order[place]

    def change(self, gene: int, value: int) -> None:
        if self.steps.genes[gene] != value:
            self.undo_gene[self.changes], self.undo_value[self.changes] = gene, self.steps.genes[gene]
            if self.steps.is_detour(gene):
                self.detours += (value >= 0) - (self.steps.genes[gene] >= 0)
            self.steps.genes[gene] = value
            self.changes += 1

    def mutate_near(self, site: int) -> None:
        """Changes a site and maybe some near it, since often one gains only if another yields its bytes."""
        for _ in range(4):
            width = self.mutations.width[site]
            at = self.mutations.values_at[site] + width * self.rng.below(self.mutations.options[site])
            for index in range(width):
                self.change(self.mutations.gene[site] + index, self.mutations.values[at + index])
            if self.changes and self.rng.below(5) < 3:
                return
            site = max(0, min(site + self.rng.below(13) - 6, self.mutations.sites - 1))

    def move_budget(self, pool: int) -> None:
        if self.byte_price[pool] > 0 and self.tables.capacity[pool] >= 0:
            gene = self.steps.budgets_at + pool
            budget = min(self.steps.genes[gene], self.timer.memory.used[pool])
            if self.rng.below(4):
                change = 1 + (budget >> self.rng.below(14) >> 5) * self.rng.below(33)
                budget += change if self.rng.below(2) else -change
            else:
                budget = self.timer.memory.used[pool]
            self.change(gene, max(0, min(budget, self.timer.limit[pool])))

    def move_op(self) -> bool:
        """Slides an op past others, taking along those in between that must stay on its side."""
        ops = self.tables.ops
        start, reach = self.rng.below(ops), 1 + self.rng.below(1 << self.rng.below(7))
        way = 2 * self.rng.below(2) - 1
        stop = max(0, min(start + way * reach, ops - 1))
        for place in range(ops):
            self.old_order[place], self.dragged[place] = self.steps.order[place], 0
        passed = start
        for distance in range((stop - start) * way + 1):
            op = self.old_order[start + way * distance]
            if distance and not self.dragged[op]:
                self.steps.order[passed] = op
                passed += way
            else:
                self.drag(op, way)
        moved = passed != start
        for distance in range((stop - start) * way + 1):
            op = self.old_order[start + way * distance]
            if self.dragged[op]:
                self.steps.order[passed] = op
                passed += way
        return moved

    def drag(self, op: int, way: int) -> None:
        self.dragged[op] = 1
        if way > 0:
            for index in range(self.tables.first_after[op], self.tables.first_after[op + 1]):
                self.dragged[self.tables.after[index]] = 1
        else:
            for index in range(self.tables.first_before[op], self.tables.first_before[op + 1]):
                self.dragged[self.tables.before[index]] = 1
