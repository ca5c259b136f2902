"""Modulo variable expansion (Lam, 1988): each kind of tile rotates through a few fixed offsets.

A plan whose addresses repeat can be rolled back into a loop.

So of equally fast plans the solver prefers such a one. Tiles are of one kind if they have one size, and like
ops first use them as the same operand.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.solve import quick_pack
from allocator.problem.hardware import is_free
from allocator.problem.workload import Gap
from allocator.schedule.just_in_time import just_in_time
from allocator.schedule.model import Schedule
from allocator.schedule.packings import Packings
from allocator.schedule.steps import Slot

_LEAST_REPEATS, _MOST_PLACES = 4, 64


def _kind(slot: Slot) -> tuple[int, Hashable]:
    """A slot's pool and its kind. Tiles of one kind are first used by like ops, as the same operand."""
    use = next(iter(slot.value.uses), None)
    return slot.pool, (slot.size, use and (use.task.engine, id(use.task.spec), use.position))


def rotated(schedule: Schedule, *, may_grow: bool) -> Schedule | None:
    """The schedule with new offsets for just the pools that can do with fewer. `None` if no pool can."""
    memories, kinds = schedule.tables.pools, list(map(_kind, schedule.slots))
    repeating = {pool for (pool, _), count in Counter(kinds).items() if count >= _LEAST_REPEATS}
    if not (pools := sorted(pool for pool in repeating if not is_free(memories[pool]))):
        return None
    late = just_in_time(schedule.with_true_times())
    offsets: dict[int, int] = {}
    packings = Packings(late)
    for pool in (each for each in pools if packings.members[each]):
        if not (problem := packings.of(pool)) or (problem.packing.pins != UNPINNED).any():
            continue
        memory, packing = memories[pool], problem.packing
        room: float = schedule.sizes[memory.name]
        if may_grow or not memory.peak_weight:
            room = packing.capacity or inf
        firsts = [min(group.places) for group in problem.groups]
        own = [kinds[slot] for slot in firsts]
        tried = (
            _coloured(packing, alike, in_turn=in_turn)
            for alike in (own, packing.sizes.tolist())
            for in_turn in (True, False)
        )
        fitting = [each.tolist() for each in tried if each is not None and packing.size(each) <= room]
        before = [schedule.offsets[slot] for slot in firsts]
        best = min([before, *fitting], key=lambda each: len(set(zip(own, each, strict=True))))
        if best is not before:
            offsets.update(problem.slot_offsets(best))
    return replace(late, offsets=offsets) if offsets else None


def _coloured(packing: Packing, kinds: Sequence[Hashable], *, in_turn: bool) -> IntArray | None:
    """Gives each buffer the first free place of its kind, or the one free longest, and packs the places."""
    starts, ends = packing.starts.tolist(), packing.ends.tolist()
    of_kind, places = defaultdict[Hashable, list[list[int]]](list), list[list[int]]()
    for buffer in sorted(range(len(packing)), key=starts.__getitem__):
        own = of_kind[kinds[buffer], packing.alignments[buffer]]
        free = [place for place in own if ends[place[-1]] <= starts[buffer]]
        if free:
            chosen = min(free, key=lambda place: ends[place[-1]]) if in_turn else free[0]
            chosen.append(buffer)
        elif len(own) == _MOST_PLACES:
            return None
        else:
            places.append([buffer])
            own.append(places[-1])
    firsts, lasts = [place[0] for place in places], [place[-1] for place in places]
    merged = Packing(
        sizes=packing.sizes[firsts],
        starts=packing.starts[firsts],
        ends=packing.ends[lasts],
        alignments=packing.alignments[firsts],
        pins=packing.pins[firsts],
        base=packing.base,
        gaps={
            index: gaps
            for index, place in enumerate(places)
            if (gaps := [Gap((ends[a], starts[b])) for a, b in pairwise(place) if ends[a] < starts[b]])
        },
    )
    if (found := quick_pack(merged).offsets) is None:
        return None
    offsets = np.zeros(len(packing), dtype=np.int64)
    for place, offset in zip(places, found, strict=True):
        offsets[place] = offset
    return offsets
