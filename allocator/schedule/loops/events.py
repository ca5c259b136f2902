"""Gives each wait of a loop the events through which it rotates, and adds waits until they are enough."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from allocator.problem.workload import BEFORE, BODY, MOST_BUFFERS
from allocator.schedule.loops.body import NoPipelineError, Order
from allocator.schedule.loops.handover import Tenant, handovers
from allocator.schedule.loops.ordering import LoopWaits, Rounds

Events: TypeAlias = dict[Order, tuple[int, ...]]

_MOST_REPAIRS = 12


def within_events(rounds: Rounds, orders: Sequence[Order], count: int) -> tuple[LoopWaits, Events]:
    """Waits that keep the orders with so many events for each pair of engines, and those events."""
    steps, orders = rounds.body.steps, list(orders)
    for _ in range(_MOST_REPAIRS):
        waits, events = LoopWaits(rounds, orders), Events()
        pairs = defaultdict[tuple[int, int], list[Order]](list)
        for waiter in rounds.sequence:
            for setter, distance in waits.needed[waiter]:
                pairs[steps[setter].engine, steps[waiter].engine].append(Order(setter, waiter, distance))
        repairs = [order for own in pairs.values() for order in _numbered(rounds, waits, own, count, events)]
        if not repairs:
            return waits, events
        orders += repairs
    raise NoPipelineError


def _numbered(
    rounds: Rounds, waits: LoopWaits, own: Sequence[Order], count: int, events: Events
) -> list[Order]:
    """Gives each wait of one pair the first events that are sure to be clear. Returns the orders it lacks."""
    placed, lacking = list[Tenant](), list[Order]()
    for wait in sorted(own, key=lambda each: not _repeats(rounds, each)):
        options = []
        for ids in _rotations(count, count if _repeats(rounds, wait) else 1):
            tenant = _tenant(rounds, wait, ids)
            with suppress(NoPipelineError):
                pairs = [
                    (tenant, tenant),
                    *(pair for other in placed for pair in ((tenant, other), (other, tenant))),
                ]
                missing = [
                    each for pair in pairs for each in handovers(rounds, *pair) if not waits.holds(each)
                ]
                if all(map(rounds.is_forward, missing)):
                    options.append((_slack(rounds, missing), ids, tenant, missing))
                    if not missing:
                        break
        if not options:
            raise NoPipelineError
        _, events[wait], tenant, missing = max(options, key=lambda option: option[0])
        placed.append(tenant)
        lacking += missing
    return lacking


def _repeats(rounds: Rounds, wait: Order) -> bool:
    return rounds.body.steps[wait.first].phase == rounds.body.steps[wait.then].phase == BODY


def _rotations(count: int, most: int) -> Iterator[tuple[int, ...]]:
    """The ways to take ids in turn, those that need the lowest and fewest first."""
    for end in range(1, min(count, 4 * MOST_BUFFERS) + 1):
        for length in range(1, min(end, most, MOST_BUFFERS) + 1):
            for turn in range(length):
                yield tuple(end - length + (turn + trip) % length for trip in range(length))


def _tenant(rounds: Rounds, wait: Order, ids: Sequence[int]) -> Tenant:
    setter, waiter = rounds.body.steps[wait.first], rounds.body.steps[wait.then]
    places = [(event, event + 1) for event in ids]
    if setter.phase == BEFORE and waiter.phase == BODY:
        return Tenant(BEFORE, places, wait.first, (), [(wait.then, 1)])
    return Tenant(BEFORE if setter.phase == BEFORE else waiter.phase, places, wait.first, [wait[1:]])


def _slack(rounds: Rounds, orders: Sequence[Order]) -> float:
    """How far apart in the list the nearest of these orders' ends are. The farther, the less it can cost."""
    spans = (rounds.key(each.then, each.distance) - rounds.key(each.first) for each in orders)
    return min(spans, default=float("inf"))
