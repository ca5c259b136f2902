"""The annealer's encoding of a schedule: an order of the tasks, and a few choices for each operand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from allocator.graph.nodes import TURNS
from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.native.arrays import Ints, ints, to_array
from allocator.schedule.model import Schedule
from allocator.schedule.steps import HOME, CopyStep
from allocator.search.transfers.flattening import Flattened, usable_bytes
from allocator.search.transfers.kernels.steps import GENES_PER_USE

POOL, STREAM, VIA, EARLY = range(GENES_PER_USE)
POLICY = ((9, range(13)), (6, range(1, 12)), (4, range(16)), (6, range(20)), (0, range(6)))
"""Each of the list scheduler's policy genes, with its default and its range."""


@dataclass(frozen=True)
class Genome:
    """A schedule's choices. `kernels/steps.py` says what the genes mean."""

    genes: Ints
    order: Ints


class Encoding:
    """Where each choice lies among a graph's genes."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.flat = tables, Flattened(tables)
        self.origins_at = GENES_PER_USE * (len(self.flat.uses) + len(self.flat.end_use))
        self.sharing_at = self.origins_at + len(tables.values)
        self.budgets_at = self.sharing_at + len(tables.tasks)
        self.policy_at = self.budgets_at + len(tables.pools)

    def blank(self, order: Sequence[Task]) -> Genome:
        """A genome that reads in place and copies only what it must. Every value still needs `set_origin`."""
        genes = [-1, 0, -1, 0] * (self.origins_at // GENES_PER_USE)
        genes += [1] * (self.budgets_at - self.origins_at)
        genes += [max(0, usable_bytes(pool)) for pool in self.tables.pools]
        return self.with_order(Genome(ints(genes + [default for default, _ in POLICY]), ints([])), order)

    def with_order(self, genome: Genome, order: Sequence[Task]) -> Genome:
        return Genome(ints(genome.genes), ints([task.index for task in order]))

    def with_budgets(self, genome: Genome, budgets: Sequence[int]) -> Genome:
        genes = ints(genome.genes)
        genes[self.budgets_at : self.policy_at] = ints(budgets)
        return Genome(genes, genome.order)

    def budgets(self, genome: Genome) -> list[int]:
        return list(genome.genes[self.budgets_at : self.policy_at])

    def first_gene(self, use: Use) -> int:
        return GENES_PER_USE * self.flat.number(use)

    def set_origin(self, genome: Genome, value: Value, pool: int) -> None:
        genome.genes[self.origins_at + value.index] = pool

    def set_home(self, genome: Genome, output: Value, pool: int) -> None:
        genome.genes[GENES_PER_USE * self.flat.end_use[output] + POOL] = pool

    def set_read(self, genome: Genome, use: Use, pool: int, buffers: int) -> None:
        """Makes a use stream through that many buffers in the pool or, with 0, read a whole copy there."""
        first = self.first_gene(use)
        genome.genes[first + POOL], genome.genes[first + STREAM] = pool, buffers

    def encode(self, schedule: Schedule, defaults: Genome) -> Genome:
        """The nearest that the genes come to a schedule. What does not suit this graph keeps its default."""
        slots, genome = schedule.slots, self.with_order(defaults, self.tables.nearest_order(schedule.order))
        for value, pool, _, role, _ in slots:
            if role != HOME or pool not in value.candidates.homes:
                continue
            if value.kind == "output":
                self.set_home(genome, value, pool)
            else:
                self.set_origin(genome, value, pool)
        filled: dict[int, tuple[int, int]] = {}  # By slot: after how many tasks, and from which pool.
        read_in: set[tuple[Value, int]] = set()
        begun = 0
        for step in schedule.steps:
            if isinstance(step, CopyStep):
                filled[step.destination] = begun, slots[step.source].pool
                continue
            if step.part:
                continue
            for use, slot in zip(step.task.uses, step.slots, strict=False):
                value, pool, _, role, _ = slots[slot]
                if value is not use.value or pool not in use.pools:
                    continue
                if use.way == "write":
                    self.set_origin(genome, value, pool)
                else:
                    self.set_read(genome, use, pool, TURNS[role][1] if role in TURNS else 0)
                    since, source = filled.pop(slot, (begun, -1))
                    genome.genes[self.first_gene(use) + EARLY] = begun - since
                    if (value, pool) in read_in and value.candidates.fills.get(source):
                        genome.genes[self.first_gene(use) + VIA] = source
                read_in.add((value, pool))
            begun += 1
        return genome

    def restored(self, genome: Genome, pattern: Genome, first: int, end: int) -> Genome:
        """The genome with the pattern's order and choices for the tasks at positions `first` to `end`."""
        genes, order = to_array(genome.genes), to_array(genome.order)
        tasks = order[first:end]
        tasks[:] = tasks[np.argsort(np.argsort(pattern.order)[tasks])]
        chosen = np.zeros(len(order), dtype=bool)
        chosen[tasks] = True
        own = np.flatnonzero(np.repeat(chosen, GENES_PER_USE * np.diff(self.flat.first_use)))
        genes[own] = np.asarray(pattern.genes)[own]
        return Genome(ints(genes), ints(order))

    def simplifications(self, genome: Genome) -> list[tuple[int, int]]:
        """For each detour and each copy that was asked for, the gene and the value that would undo it."""
        genes, firsts = genome.genes, range(0, self.origins_at, GENES_PER_USE)
        detours = [(first + VIA, -1) for first in firsts if genes[first + VIA] >= 0]
        return detours + [
            (first + POOL, -1) for first in firsts if genes[first + POOL] >= 0 and not genes[first + STREAM]
        ]
