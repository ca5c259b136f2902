"""Reads the schedule that the kernels have built from a genome."""

from allocator.graph.nodes import TURNS
from allocator.graph.records import Task
from allocator.problem.sharing import Sharing
from allocator.schedule.model import Schedule
from allocator.schedule.steps import COPY, HOME, CopyStep, OpStep, Slot, Step
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.kernels.annealer import Annealer, Mutations
from allocator.search.transfers.kernels.steps import ROLES_PER_TURN, StepBuilder

_ROLES = {0: COPY} | {count + ROLES_PER_TURN * turn: name for name, (turn, count) in TURNS.items()}
"""The roles of slots, by the kernel's numbers. That of a use's first slot is its count of buffers."""


def decode(encoding: Encoding, genome: Genome, *, at_addresses: bool = False) -> Schedule | None:
    """A genome's schedule. `None` if it leaves a value where a later use cannot get it, or with no room."""
    annealer = Annealer(encoding.flat.arrays, Mutations([], 0.0), 0, at_addresses)
    return last_schedule(encoding, annealer) if annealer.start_from(genome.genes, genome.order) else None


def last_schedule(encoding: Encoding, annealer: Annealer) -> Schedule:
    """The schedule that the kernels built last, with its times.

    It is in list order or, at addresses, in the order of time and with the offsets that matter.
    """
    built, tables = annealer.steps, encoding.tables
    slots, renumbered = _slots(encoding, built)
    steps = _steps(encoding, built, renumbered)
    times = list(zip(annealer.timer.starts[: built.steps], annealer.timer.ends[: built.steps], strict=True))
    genes = built.genes[encoding.sharing_at : encoding.budgets_at]
    views: set[tuple[Task, Sharing]] = {
        (task, view) for task in tables.tasks if genes[task.index] for view in task.views if not view.required
    }
    if not annealer.at_addresses:
        return Schedule(tables, slots, steps, times, views=views)
    placed = zip(renumbered, annealer.list_scheduler.offset, built.slot_pool, strict=False)
    capacity = encoding.flat.arrays.capacity
    offsets = {
        slot: at for slot, at, pool in placed if slot >= 0 and capacity[pool] >= 0 and slots[slot].size
    }
    schedule = Schedule(tables, slots, steps, offsets=offsets, views=views).ordered_by(times)
    return schedule.unpacked(_pools_with_unshared_views(schedule))


def _pools_with_unshared_views(schedule: Schedule) -> set[int]:
    """The pools to pack again: the list scheduler shares a required view only if its input ends there."""
    pools, slots, offsets = set(), schedule.slots, schedule.offsets
    for step in schedule.steps:
        if not isinstance(step, OpStep):
            continue
        for view in step.task.views:
            source, target = step.slots[view.input], step.slots[view.output]
            in_place = slots[source].pool == slots[target].pool and source in offsets
            if view.required and not (in_place and view.allows(offsets[source] - offsets[target])):
                pools.add(slots[target].pool)
    return pools


def _steps(encoding: Encoding, built: StepBuilder, renumbered: list[int]) -> list[Step]:
    use_slot, roles = list(built.use_slot), list(built.slot_role[: built.slots])
    first_use = encoding.flat.first_use
    cuts = {
        slot + turn: use.spec.cuts
        for use, slot in zip(encoding.flat.uses, use_slot, strict=False)
        for turn in range(roles[slot])
    }
    columns = (built.step_op, built.step_part, built.step_from, built.step_to)
    steps: list[Step] = []
    for index, part, source, target in zip(*(column[: built.steps] for column in columns), strict=True):
        if index < 0:
            span = (cuts[target][part], cuts[target][part + 1]) if part >= 0 else None
            steps.append(CopyStep(renumbered[source], renumbered[target], span))
            continue
        task, own = encoding.tables.tasks[index], use_slot[first_use[index] : first_use[index + 1]]
        used, reads = [renumbered[slot + part % (roles[slot] or 1)] for slot in own], len(task.inputs)
        steps.append(OpStep(task, part, tuple(used[:reads]), tuple(used[reads:])))
    return steps


def _slots(encoding: Encoding, built: StepBuilder) -> tuple[list[Slot], list[int]]:
    """The slots, and their numbers by the kernel's: a home that is filled again is two there."""
    values, homes = encoding.tables.values, {}
    for value, first, final in zip(values, built.first_slot, built.final_slot, strict=True):
        home = final if value.kind == "output" else first
        homes[home] = home
        if final >= 0:
            homes[final] = home
    slots: list[Slot] = []
    renumbered: list[int] = []
    columns = (built.slot_tensor, built.slot_pool, built.slot_size, built.slot_role)
    for slot, (index, pool, size, role) in enumerate(
        zip(*(each[: built.slots] for each in columns), strict=True)
    ):
        if role < 0:  # The list scheduler found no room for it.
            renumbered.append(-1)
        elif homes.get(slot, slot) != slot:
            renumbered.append(renumbered[homes[slot]])
        else:
            renumbered.append(len(slots))
            slots.append(Slot(values[index], pool, size, HOME if slot in homes else _ROLES[role]))
    return slots, renumbered
