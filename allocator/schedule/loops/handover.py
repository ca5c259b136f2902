"""The orders that let one buffer of a loop take another's bytes, or one wait take another's event."""

from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from allocator.problem.workload import AFTER, BEFORE, BODY
from allocator.schedule.loops.body import NoPipelineError, Order
from allocator.schedule.loops.ordering import Rounds


class Tenant(NamedTuple):
    """What holds bytes or an event, from the start of its taker to the end of all its users."""

    phase: int
    """Whether it is taken once at the start, in each trip, or once at the end."""
    places: Sequence[tuple[int, int]]
    """The ranges that it takes in turn."""
    taker: int | None
    users: Sequence[tuple[int, int]]
    """Each step that needs it, with its distance."""
    first_users: Sequence[tuple[int, int]] = ()
    """Each step of the body that needs it only in so many first trips."""


def handovers(rounds: Rounds, first: Tenant, then: Tenant) -> Iterator[Order]:
    """The orders for each time that `then` comes second on a place of `first`."""
    if then.taker is None or then.phase < first.phase:
        return
    met = [
        (mine, its)
        for mine, (low, high) in enumerate(first.places)
        for its, (start, end) in enumerate(then.places)
        if low < end and start < high
    ]
    if not met:
        return
    if first.phase == then.phase == BODY:
        yield from _in_the_body(rounds, first, then, met)
    elif then.phase == BODY:
        yield from _into_the_body(rounds, first, then.taker, min(its for _, its in met))
    elif first.phase < then.phase or first.taker is None or rounds.is_forward(Order(first.taker, then.taker)):
        yield from (Order(user, then.taker) for user, _ in (*first.users, *first.first_users))


def _into_the_body(rounds: Rounds, first: Tenant, taker: int, trip: int) -> Iterator[Order]:
    for user, _ in first.users:
        if rounds.body.steps[user].phase != BEFORE:
            raise NoPipelineError
        yield Order(user, taker)
    for user, trips in first.first_users:
        if (user, trips - 1) != (taker, trip):  # Otherwise it works in place.
            yield from (Order(user, taker, trip - own) for own in range(trips))


def _in_the_body(
    rounds: Rounds, first: Tenant, then: Tenant, met: Sequence[tuple[int, int]]
) -> Iterator[Order]:
    assert first.taker is not None and then.taker is not None
    period = gcd(len(first.places), len(then.places))
    meeting = {(its - mine) % period for mine, its in met}
    nearest = -((rounds.key(then.taker) - rounds.key(first.taker)) // len(rounds.sequence))
    if first is then:
        nearest = 1
    farthest = max(nearest, 1, *(distance for _, distance in first.users)) + period
    for later in range(nearest, farthest):
        for user, distance in first.users if later % period in meeting else ():
            if rounds.body.steps[user].phase == AFTER:
                if later <= 0:  # It would overwrite the last trip's value.
                    raise NoPipelineError
            elif (user, distance) != (then.taker, later) or (user, distance) == (first.taker, 0):
                yield Order(user, then.taker, later - distance)
