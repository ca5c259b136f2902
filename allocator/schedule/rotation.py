"""Modulo variable expansion (Lam, 1988): each kind of tile takes turns among a few fixed offsets.

A plan whose addresses repeat can be rolled back into a loop.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from heapq import heappop, heappush

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.problem import UNPINNED, Packing
from allocator.packing.solve import quick_pack
from allocator.problem.instance import Instance
from allocator.schedule.addresses import just_in_time
from allocator.schedule.figures import pool_sizes
from allocator.schedule.liveness import pool_packings
from allocator.schedule.model import Schedule, Slot
from allocator.schedule.timing import Timing

_LEAST_REPEATS = 4


def _kind(slot: Slot) -> tuple[str, int, str]:
    """Tiles of one kind differ only in the digits of their names."""
    return slot.pool, slot.size, re.sub(r"\d+", "", slot.tensor)


def rotated(instance: Instance, schedule: Schedule, *, may_grow: bool) -> Schedule | None:
    """The same steps, with offsets only for the pools in which fewer will do. `None` if there are none."""
    kinds = list(map(_kind, schedule.slots))
    bounded = {pool.name for pool in instance.pools if pool.capacity is not None or pool.peak_weight}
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
    for name, groups, packing in pool_packings(instance, late, pools):
        if packing is None or (packing.pins != UNPINNED).any():
            continue
        room = packing.capacity if may_grow or not instance.pool_named[name].peak_weight else sizes[name]
        own = [kinds[group[0]] for group in groups]
        before = {(kind, offsets[group[0]]) for kind, group in zip(own, groups, strict=True)}
        for sharing in (own, packing.sizes.tolist()):
            found = _in_turn(packing, sharing)
            fits = found is not None and (room is None or packing.size(found) <= room)
            if found is not None and fits and len(set(zip(own, found.tolist(), strict=True))) < len(before):
                offsets.update(
                    (s, at) for group, at in zip(groups, found.tolist(), strict=True) for s in group
                )
                changed.add(name)
                break
    if not changed:
        return None
    kept = {s: at for s, at in offsets.items() if schedule.slots[s].pool in changed}
    return replace(late, offsets=kept)


def _in_turn(packing: Packing, kinds: Sequence[Hashable]) -> IntArray | None:
    """Colours each kind's intervals, always with the place that has been free longest, and packs the places."""
    starts, ends = packing.starts.tolist(), packing.ends.tolist()
    busy: defaultdict[Hashable, list[tuple[int, int]]] = defaultdict(list)
    place_of, firsts, last_ends = np.zeros(len(packing), dtype=np.int64), list[int](), []
    for buffer in sorted(range(len(packing)), key=starts.__getitem__):
        places = busy[kinds[buffer], packing.alignments[buffer]]
        if places and places[0][0] <= starts[buffer]:
            _, place = heappop(places)
        else:
            place = len(firsts)
            firsts.append(buffer)
            last_ends.append(0)
        place_of[buffer], last_ends[place] = place, ends[buffer]
        heappush(places, (ends[buffer], place))
    merged = Packing(
        sizes=packing.sizes[firsts],
        starts=packing.starts[firsts],
        ends=np.array(last_ends),
        alignments=packing.alignments[firsts],
        pins=packing.pins[firsts],
        base=packing.base,
    )
    offsets = quick_pack(merged).offsets
    return None if offsets is None else offsets[place_of]
