"""Gives the slots of a schedule their offsets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.packing.solve import pack
from allocator.problem.hardware import Pool
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.inputs import choices_to_keep, covered, free_inputs
from allocator.schedule.model import Schedule
from allocator.schedule.packings import Packings, PoolPacking

Packer: TypeAlias = Callable[[Pool, Packing], IntArray | None]


def lay_out(schedule: Schedule, packer: Packer) -> Schedule | None:
    """Packs the pools that have no offsets yet, and any in which an input is overwritten for no gain.

    Returns `None` if the packer finds no offsets within a capacity.
    """
    offsets = {index: slot.pin or 0 for index, slot in enumerate(schedule.slots)} | dict(schedule.offsets)
    packings = Packings(schedule)
    for pool, members in list(packings.members.items()):
        is_packed = all(slot in schedule.offsets for slot in members)
        if is_packed and not _overwrites_an_input(schedule, packings, pool):
            continue
        for problem in filter(None, _problems(schedule, packings, pool)):
            found = packer(schedule.tables.pools[pool], problem.packing)
            if found is not None and problem.packing.fits(problem.packing.size(found)):
                offsets.update(problem.slot_offsets(found.tolist()))
                break
        else:
            if not is_packed:
                return None
    return replace(schedule, offsets=offsets)


def _overwrites_an_input(schedule: Schedule, packings: Packings, pool: int) -> bool:
    if not (inputs := free_inputs(schedule, packings, pool)):
        return False
    offsets = {slot: schedule.offsets[slot] for slot in packings.members[pool]}
    return not covered(schedule, offsets).isdisjoint(inputs)


def _problems(schedule: Schedule, packings: Packings, pool: int) -> Iterator[PoolPacking | None]:
    """The ways to pack a pool, best first. It gives up optional views before it lets an input be lost."""
    for intact in choices_to_keep(schedule, packings, pool):
        yield packings.of(pool, intact=intact)
        if schedule.views:
            yield packings.of(pool, with_views=False, intact=intact)


def pack_and_offer(
    schedule: Schedule, incumbent: Incumbent, budget: Budget, method: str, *, wins_ties: bool = False
) -> bool:
    """Packs each pool as far as the objective asks. Says whether the schedule fitted the capacities."""

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        return pack(packing, budget.share(0.9), good_enough=incumbent.objective.good_enough(pool)).offsets

    budget.deadline.spend(len(schedule.steps) * Seconds.LOWER_STEP)
    if placed := lay_out(schedule, packer):
        incumbent.offer(placed, method, wins_ties=wins_ties)
    return placed is not None
