"""The annealer's encoding of a schedule: an order of the ops, and a few choices for each operand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from allocator.graph.candidates import Candidates
from allocator.graph.model import LifetimeGraph, Use
from allocator.native.arrays import Ints, ints, to_array
from allocator.schedule.model import CopyStep, OpStep, Schedule, Slot, Step
from allocator.search.transfers.kernels.annealer import Annealer, Mutations
from allocator.search.transfers.kernels.steps import GENES_PER_USE, StepBuilder
from allocator.search.transfers.numbering import Numbering, usable_bytes

_POOL, _STREAM, _VIA, _EARLY = range(GENES_PER_USE)
_ROLES = ("copy", "stream", "half0", "half1")
"""By the kernel's numbers. That of a use's first slot is also how many buffers it streams through."""
_PREFETCH_DISTANCES = (0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 6, 10, 16, 25)

POLICY = ((9, range(13)), (6, range(1, 12)), (4, range(16)), (6, range(20)), (0, range(6)))
"""Each of the list scheduler's policy genes, with its default and its range."""

Site = tuple[int, Sequence[Sequence[int]]]


@dataclass(frozen=True)
class Genome:
    """`kernels/steps.py` says what the genes mean."""

    genes: Ints
    order: Ints


class Encoding:
    def __init__(self, graph: LifetimeGraph) -> None:
        self.graph, self.numbering = graph, Numbering(graph)
        self._origins_at = GENES_PER_USE * (len(self.numbering.uses) + len(self.numbering.end_use))
        self._sharing_at = self._origins_at + len(self.numbering.tensor_index)
        self._budgets_at = self._sharing_at + len(self.numbering.ops)
        self.policy_at = self._budgets_at + len(self.numbering.pool_index)

    def blank(self, order: Sequence[str]) -> Genome:
        """Reads in place and copies only what must be. Every tensor still needs `set_origin`."""
        genes = [-1, 0, -1, 0] * (self._origins_at // GENES_PER_USE) + [1] * (
            self._budgets_at - self._origins_at
        )
        budgets = [max(0, usable_bytes(pool)) for pool in self.graph.instance.pools]
        return self.with_order(
            Genome(ints(genes + budgets + [default for default, _ in POLICY]), ints([])), order
        )

    def with_order(self, genome: Genome, order: Sequence[str]) -> Genome:
        return Genome(ints(genome.genes), ints([self.numbering.op_index[op] for op in order]))

    def set_origin(self, genome: Genome, tensor: str, pool: str) -> None:
        genome.genes[self._origins_at + self.numbering.tensor_index[tensor]] = self.numbering.pool_index[pool]

    def set_home(self, genome: Genome, output: str, pool: str) -> None:
        genome.genes[GENES_PER_USE * self.numbering.end_use[output] + _POOL] = self.numbering.pool_index[pool]

    def set_read(self, genome: Genome, use: Use, pool: str, buffers: int) -> None:
        """It streams through that many buffers in the pool or, with 0, reads a whole copy there."""
        first = self._first_gene(use)
        genome.genes[first + _POOL], genome.genes[first + _STREAM] = self.numbering.pool_index[pool], buffers

    def _first_gene(self, use: Use) -> int:
        return GENES_PER_USE * (self.numbering.first_use[self.numbering.op_index[use.op.name]] + use.position)

    def encode(self, schedule: Schedule, defaults: Genome) -> Genome:
        """The nearest that the genes come to a schedule. What does not suit this graph keeps its default."""
        graph, slots, pools = self.graph, schedule.slots, self.numbering.pool_index
        genome = self.with_order(defaults, graph.nearest_order(schedule.op_order))
        for tensor, pool, _, role, _ in slots:
            if role == "home" and tensor in graph.candidates and pool in graph.candidates[tensor].homes:
                (self.set_home if graph.instance.kinds[tensor] == "output" else self.set_origin)(
                    genome, tensor, pool
                )
        filled: dict[int, tuple[int, str]] = {}  # By slot: after how many ops, and from where.
        read_in: set[tuple[str, str]] = set()
        ops = 0
        for step in schedule.steps:
            if isinstance(step, CopyStep):
                filled[step.destination] = ops, slots[step.source].pool
                continue
            uses = () if step.part else graph.operands.get(step.op, ())
            for use, slot in zip(uses, step.inputs + step.outputs, strict=False):
                tensor, pool, _, role, _ = slots[slot]
                if tensor != use.operand.tensor or pool not in use.pools:
                    continue
                if use.way == "write":
                    self.set_origin(genome, tensor, pool)
                else:
                    self.set_read(
                        genome, use, pool, {"stream": 1, "half0": 2}.get(role, 0) * bool(use.last_hops)
                    )
                    since, source = filled.pop(slot, (ops, ""))
                    genome.genes[self._first_gene(use) + _EARLY] = ops - since
                    if (tensor, pool) in read_in and source in graph.candidates[tensor].fills:
                        genome.genes[self._first_gene(use) + _VIA] = pools[source]
                read_in.add((tensor, pool))
            ops += not step.part
        return genome

    def budgets(self, genome: Genome) -> list[int]:
        return list(genome.genes[self._budgets_at : self.policy_at])

    def with_budgets(self, genome: Genome, budgets: Sequence[int]) -> Genome:
        genes = ints(genome.genes)
        genes[self._budgets_at : self.policy_at] = ints(budgets)
        return Genome(genes, genome.order)

    def restored(self, genome: Genome, pattern: Genome, first: int, end: int) -> Genome:
        """With the pattern's order and choices for the ops at positions `first` to `end`."""
        genes, order, numbering = to_array(genome.genes), to_array(genome.order), self.numbering
        ops = order[first:end]
        ops[:] = ops[np.argsort(np.argsort(pattern.order)[ops])]
        chosen = np.zeros(len(order), dtype=bool)
        chosen[ops] = True
        own = np.flatnonzero(np.repeat(chosen, GENES_PER_USE * np.diff(numbering.first_use)))
        genes[own] = np.asarray(pattern.genes)[own]
        return Genome(ints(genes), ints(order))

    def simplifications(self, genome: Genome) -> list[tuple[int, int]]:
        """For each detour and each copy that was asked for, the gene and the value that would undo it."""
        firsts = range(0, self._origins_at, GENES_PER_USE)
        detours = [(first + _VIA, -1) for first in firsts if genome.genes[first + _VIA] >= 0]
        whole = [
            first
            for first in firsts
            if genome.genes[first + _POOL] >= 0 and not genome.genes[first + _STREAM]
        ]
        return detours + [(first + _POOL, -1) for first in whole]

    def sites(self, *, at_addresses: bool) -> list[Site]:
        """The genes that can change, with their values."""
        sites = [site for site in self._sites() if len(site[1]) > 1]
        if at_addresses:
            sites = [site for site in sites if site[0] >= self._origins_at or site[0] % GENES_PER_USE != _VIA]
            sites += [
                (self.policy_at + gene, [[v] for v in values]) for gene, (_, values) in enumerate(POLICY)
            ]
        return sites

    def mutations(self, *, at_addresses: bool = False) -> Mutations:
        sites, ops = self.sites(at_addresses=at_addresses), len(self.numbering.ops)
        return Mutations(sites, min(0.9, ops / (ops + 2 * len(sites) + 1)) if self.graph.can_reorder else 0.0)

    def _sites(self) -> Iterator[Site]:
        """In the order of the ops, so that sites that are near each other compete."""
        numbering = self.numbering
        met: set[str] = set()
        several_engines = len({op.engine for op in numbering.ops}) > 1
        for index, use in enumerate(numbering.uses):
            name = use.operand.tensor
            candidates = numbering.candidates[name]
            if name not in met:
                met.add(name)
                yield from self._tensor_sites(name, candidates)
            if use.way == "read" and candidates.copies:
                yield from self._read_sites(GENES_PER_USE * index, use, candidates)
            elif use.way == "write" and use.op.overlaps and (several_engines or numbering.instance.paths):
                yield self._sharing_at + numbering.op_index[use.op.name], [[0], [1], [1]]
        for name in numbering.tensor_index:
            if name not in met:
                yield from self._tensor_sites(name, numbering.candidates[name])

    def _tensor_sites(self, name: str, candidates: Candidates) -> Iterator[Site]:
        numbering, pools = self.numbering, self.numbering.pool_index
        yield self._origins_at + numbering.tensor_index[name], [[pools[pool]] for pool in candidates.origins]
        if name in numbering.end_use and candidates.copies:
            first = GENES_PER_USE * numbering.end_use[name]
            yield first + _VIA, self._detours(candidates)
            if numbering.instance.kinds[name] == "output" and len(candidates.homes) > 1:
                yield first + _POOL, [[-1], *([pools[pool]] for pool in candidates.homes)]

    def _read_sites(self, first: int, use: Use, candidates: Candidates) -> Iterator[Site]:
        pools = self.numbering.pool_index
        reached = use.pools
        modes = [[pools[pool], 0] for pool in reached]
        for pool in dict.fromkeys(path.destination for path in use.last_hops):
            modes += [[pools[pool], 1], [pools[pool], 2]]
        if len(candidates.origins) > 1 and len(reached) > 1:
            modes.append([-1, 0])
        yield first + _POOL, modes
        yield first + _VIA, self._detours(candidates)
        yield first + _EARLY, [[ops] for ops in _PREFETCH_DISTANCES]

    def _detours(self, candidates: Candidates) -> list[list[int]]:
        if len(candidates.fills) <= 2 and max(candidates.fills.values()) == 1:
            return []
        return [[-1], [-1], *([self.numbering.pool_index[pool]] for pool in candidates.fills)]

    def decode(self, genome: Genome, *, at_addresses: bool = False) -> Schedule | None:
        """`None` if the genes leave a tensor where a later use cannot get it from, or with no room."""
        annealer = Annealer(self.numbering.tables, Mutations([], 0.0), 0, at_addresses)
        return self.schedule(annealer) if annealer.start_from(genome.genes, genome.order) else None

    def schedule(self, annealer: Annealer) -> Schedule:
        """The schedule that the kernels built last, with its times.

        It is in list order or, at addresses, in the order of time and with the offsets that matter.
        """
        built, timer = annealer.steps, annealer.timer
        slots, renumbered = self._slots(built)
        columns = (built.step_op, built.step_part, built.step_from, built.step_to)
        use_slot, roles = list(built.use_slot), list(built.slot_role[: built.slots])
        spans = {
            use_slot[index] + half: list(pairwise([0, *accumulate(use.operand.slices)]))
            for index, use in enumerate(self.numbering.uses)
            if use.operand.slices and roles[use_slot[index]]
            for half in range(roles[use_slot[index]])
        }
        steps: list[Step] = []
        for op_index, part, source, target in zip(
            *(column[: built.steps] for column in columns), strict=True
        ):
            if op_index < 0:
                steps.append(
                    CopyStep(
                        renumbered[source], renumbered[target], spans[target][part] if part >= 0 else None
                    )
                )
                continue
            op, first = self.numbering.ops[op_index], self.numbering.first_use[op_index]
            used = [
                renumbered[slot + (part % 2 if _ROLES[roles[slot]] == "half0" else 0)]
                for slot in use_slot[first : self.numbering.first_use[op_index + 1]]
            ]
            steps.append(OpStep(op.name, part, tuple(used[: len(op.inputs)]), tuple(used[len(op.inputs) :])))
        times = list(zip(timer.starts[: built.steps], timer.ends[: built.steps], strict=True))
        if not annealer.at_addresses:
            return Schedule(slots, steps, times)
        placed, capacity = (
            zip(renumbered, annealer.list_scheduler.offset, built.slot_pool, strict=False),
            self.numbering.tables.capacity,
        )
        offsets = {
            slot: at for slot, at, pool in placed if slot >= 0 and capacity[pool] >= 0 and slots[slot].size
        }
        return Schedule(slots, steps, offsets=offsets).ordered_by(times)

    def _slots(self, built: StepBuilder) -> tuple[list[Slot], list[int]]:
        """The slots, and their numbers by the kernel's: a home that is filled again is two there."""
        instance = self.numbering.instance
        homes = {}
        for tensor, first, final in zip(instance.tensors, built.first_slot, built.final_slot, strict=True):
            home = final if instance.kinds[tensor.name] == "output" else first
            homes.update({home: home} if final < 0 else {home: home, final: home})
        sizes = {
            slot + half: max(use.operand.slices[half :: built.slot_role[slot]])
            for use, slot in zip(self.numbering.uses, built.use_slot, strict=False)
            if use.operand.slices
            for half in range(built.slot_role[slot])
        }
        slots: list[Slot] = []
        renumbered: list[int] = []
        for slot in range(built.slots):
            if built.slot_role[slot] < 0:  # The list scheduler found no room for it.
                renumbered.append(-1)
                continue
            if homes.get(slot, slot) != slot:
                renumbered.append(renumbered[homes[slot]])
                continue
            tensor, pool = instance.tensors[built.slot_tensor[slot]], instance.pools[built.slot_pool[slot]]
            role = "home" if slot in homes else _ROLES[built.slot_role[slot]]
            renumbered.append(len(slots))
            slots.append(Slot(tensor.name, pool.name, sizes.get(slot, tensor.size), role))
        return slots, renumbered
