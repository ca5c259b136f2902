"""Gives each wait of a loop the events through which it rotates, and adds waits until they are enough."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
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
    tenants, lacking = defaultdict[int, list[Tenant]](list), list[Order]()
    joins = _joins(rounds, own)
    for wait in sorted(own, key=lambda each: not _repeats(rounds, each)):
        options = []
        for ids in _rotations(count, count if _repeats(rounds, wait) else 1):
            tenant = _tenant(rounds, wait, ids)
            others = {id(other): other for event in ids for other in tenants[event]}.values()
            with suppress(NoPipelineError):
                missing = list(_missing(rounds, waits, tenant, others))
                options.append((_slack(rounds, missing), ids, tenant, missing))
                if not missing:
                    break
        if options:
            _, events[wait], tenant, missing = max(options, key=lambda option: option[0])
            for event in events[wait]:
                tenants[event].append(tenant)
            lacking += missing
        elif join := next(joins, None):
            lacking.append(join)
        elif not lacking:
            raise NoPipelineError
    return lacking


def _missing(rounds: Rounds, waits: LoopWaits, tenant: Tenant, others: Iterable[Tenant]) -> Iterator[Order]:
    """The orders that a wait lacks to share its events with the others. Raises if one runs backwards."""
    for first, then in chain([(tenant, tenant)], *(((tenant, other), (other, tenant)) for other in others)):
        for order in handovers(rounds, first, then):
            if not rounds.is_forward(order):
                raise NoPipelineError
            if not waits.holds(order):
                yield order


def _joins(rounds: Rounds, own: Sequence[Order]) -> Iterator[Order]:
    """Waits that each stand in for two, the likeliest to cost nothing first.

    If the earlier waiter waits for the later setter, the engines' orders keep both waits.
    """
    alike = defaultdict[object, list[Order]](list)
    for wait in own:
        alike[wait.distance, *(rounds.body.steps[end].phase for end in wait[:2])].append(wait)
    joins = [
        Order(then.first, first.then, first.distance)
        for each in alike.values()
        for first, then in pairwise(sorted(each, key=lambda wait: rounds.key(wait.then)))
    ]
    return iter(sorted(filter(rounds.is_forward, joins), key=lambda join: -_slack(rounds, [join])))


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
