"""Fits a schedule's waits into the events that each ordered pair of engines has.

A pair's waits are cleared in the order in which they are set. So `n` events are enough if the setter of
wait `k + n` follows the waiter of wait `k`. Where it does not, we take the repair with the most slack:

    setters   a0  a1  a2  a3        join two waits: b1 waits for a2 as well, and b2 need not
               \\   \\   \\   \\
    waiters     b0  b1  b2  b3      or wait back: a3 waits for b0

With three events one repair always costs no time. If a2 ends before b1 starts, the join is free.
Otherwise a3 starts after b1 has started, and so after b0 has ended.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from allocator.schedule.waits import Waits, reduced

ALWAYS_ENOUGH = 3
"""The number of events with which no step starts later than it would with any number."""


class _Wait(NamedTuple):
    setter: int
    waiter: int


def within_events(
    count: int, engines: Sequence[int], earlier: Sequence[Collection[int]], times: Sequence[tuple[int, int]]
) -> Waits:
    """Waits that keep the same order, and need only `count` events. Steps are listed by their start.

    Each repair orders two steps that were not ordered, and never against the list, so the rounds end.
    """
    while True:
        waits = reduced(engines, earlier)
        pairs = defaultdict[tuple[int, int], list[_Wait]](list)
        for waiter, setters in enumerate(waits.needed):
            for setter in setters:
                pairs[engines[setter], engines[waiter]].append(_Wait(setter, waiter))
        repairs = [
            repair
            for (_, engine), own in pairs.items()
            for repair in _repairs(count, own, engine, waits, times)
        ]
        if not repairs:
            return waits
        for setter, waiter in repairs:
            waits.needed[waiter].append(setter)
        earlier = waits.needed


def _repairs(
    count: int, own: Sequence[_Wait], engine: int, waits: Waits, times: Sequence[tuple[int, int]]
) -> Iterator[_Wait]:
    """The waits to add, given those of one pair in order, whose waiters run on `engine`."""
    kept: list[_Wait] = []
    cleared = -1  # The setters follow this waiter, by the repairs so far.
    for wait in own:
        kept.append(wait)
        cleared = max(cleared, waits.ended[wait.setter].get(engine, -1))
        if len(kept) <= count or kept[-count - 1].waiter <= cleared:
            continue
        pending = kept[-count - 1 :]
        back = _Wait(pending[0].waiter, wait.setter)
        joins = [_Wait(second.setter, first.waiter) for first, second in pairwise(pending)]
        repair = max(
            (each for each in (*joins, back) if each.setter < each.waiter),
            key=lambda each: times[each.waiter][0] - times[each.setter][1],
        )
        if repair is back:
            cleared = back.setter
        else:
            at = len(kept) - len(pending) + joins.index(repair)
            kept[at : at + 2] = [repair]
        yield repair


def event_ids(engines: Sequence[int], waits: Waits) -> list[tuple[int, ...]]:
    """For each wait of each step, the lowest event that is sure to be clear when it is set."""
    last_waiters = defaultdict[tuple[int, int], list[int]](list)

    def taken(setter: int, waiter: int) -> int:
        own = last_waiters[engines[setter], engines[waiter]]
        cleared = waits.ended[setter].get(engines[waiter], -1)
        event = next((event for event, last in enumerate(own) if last <= cleared), len(own))
        own[event : event + 1] = [waiter]
        return event

    return [
        tuple([taken(setter, waiter) for setter in setters]) for waiter, setters in enumerate(waits.needed)
    ]
