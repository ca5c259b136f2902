"""Modulo variable expansion (Lam, 1988): each kind of tile rotates through a few fixed offsets.

A plan whose addresses repeat can be rolled back into a loop.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np

from allocator.graph.candidates import is_free
from allocator.native.arrays import IntArray
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.solve import quick_pack
from allocator.problem.instance import Instance
from allocator.problem.workload import Gap
from allocator.schedule.addresses import just_in_time, slot_offsets
from allocator.schedule.figures import pool_sizes
from allocator.schedule.liveness import pool_packings
from allocator.schedule.model import Schedule, Slot
from allocator.schedule.timing import Timing

_LEAST_REPEATS, _MOST_PLACES = 4, 64


def _kind(slot: Slot) -> tuple[str, int, str]:
    """Tiles of one kind differ only in the digits of their names."""
    return slot.pool, slot.size, re.sub(r"\d+", "", slot.tensor)


def rotated(instance: Instance, schedule: Schedule, *, may_grow: bool) -> Schedule | None:
    """The same steps, with offsets only for the pools in which fewer will do. `None` if there are none."""
    kinds = list(map(_kind, schedule.slots))
    bounded = {pool.name for pool in instance.pools if not is_free(pool)}
    pools = {pool for (pool, _, _), count in Counter(kinds).items() if count >= _LEAST_REPEATS} & bounded
    if not pools:
        return None
    # A step of no cycles gets a tick, so that time also gives order.
    timing, ticks = Timing(instance, schedule), len(schedule.steps)
    if (timing.cycles + 2) * ticks >= 2**62:
        return None
    times = timing.earliest([max(1, cycles * ticks) for cycles in timing.durations])
    late, offsets = just_in_time(instance, replace(schedule, times=times)), dict(schedule.offsets)
    sizes, changed = pool_sizes(instance, schedule), set()
    for name, (groups, packing) in (pool_packings(instance, late, pools) or {}).items():
        if (packing.pins != UNPINNED).any():
            continue
        free = may_grow or not instance.pool_named[name].peak_weight
        room = (packing.capacity or inf) if free else sizes[name]
        firsts = [next(iter(group.shifts)) for group in groups]
        own = [kinds[slot] for slot in firsts]
        tried = (
            _coloured(packing, sharing, in_turn=in_turn)
            for sharing in (own, packing.sizes.tolist())
            for in_turn in (True, False)
        )
        fitting = [each.tolist() for each in tried if each is not None and packing.size(each) <= room]
        before = [offsets[slot] for slot in firsts]
        best = min([before, *fitting], key=lambda each: len(set(zip(own, each, strict=True))))
        if best is not before:
            offsets.update(slot_offsets(groups, best))
            changed.add(name)
    if not changed:
        return None
    kept = {s: at for s, at in offsets.items() if schedule.slots[s].pool in changed}
    return replace(late, offsets=kept)


def _coloured(packing: Packing, kinds: Sequence[Hashable], *, in_turn: bool) -> IntArray | None:
    """Gives each buffer the first free place of its kind, or the one free longest, and packs the places."""
    starts, ends = packing.starts.tolist(), packing.ends.tolist()
    of_kind, places = defaultdict[Hashable, list[list[int]]](list), list[list[int]]()
    for buffer in sorted(range(len(packing)), key=starts.__getitem__):
        own = of_kind[kinds[buffer], packing.alignments[buffer]]
        free = [place for place in own if ends[place[-1]] <= starts[buffer]]
        if free:
            (min(free, key=lambda place: ends[place[-1]]) if in_turn else free[0]).append(buffer)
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
