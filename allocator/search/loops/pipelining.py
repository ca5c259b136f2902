"""First timetables for a loop's body, by decomposed software pipelining.

The body is scheduled as if engines were unlimited, and cut into stages. What still depends on what within one
round has no cycle, so a list scheduler can order it. See Gasperoni and Schwiegelshohn, "Generating close to
optimum loop schedules on parallel processors" (1994).
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from allocator.problem.hardware import roominess
from allocator.problem.pipeline import MOST_STAGES
from allocator.problem.workload import BODY
from allocator.schedule.loops.body import Body, NoPipelineError, Order
from allocator.schedule.loops.solution import Timetable


def one_at_a_time(body: Body) -> Timetable:
    """The timetable with no pipelining: each trip ends before the next begins, so one place is enough."""
    times, now = [0] * len(body.steps), 0
    for at in body.sequence:
        times[at] = now
        now += max(1, body.steps[at].cycles)
    return Timetable(body, times, sum(max(1, body.steps[at].cycles) for at in body.body))


def timetables(body: Body) -> Iterator[Timetable]:
    """Timetables of ever more stages, until there are more than the engines could use."""
    orders = [
        each for each in body.orders if body.steps[each.first].phase == body.steps[each.then].phase == BODY
    ]
    period = _least_period(body, orders)
    starts = _just_in_time(body, orders, period)
    span, serial, seen = max(starts.values()) + 1, one_at_a_time(body), set()
    most = min(MOST_STAGES, 2 + 3 * span // max(1, *body.loads()))
    for length in dict.fromkeys(max(period, -(-span // count)) for count in range(1, most + 1)):
        # With a longer period, what a trip hands to the next is in time all the more.
        stages = {at: start // length for at, start in starts.items()}
        if (key := tuple(stages.values())) not in seen:
            seen.add(key)
            offsets = {at: start % length for at, start in starts.items()}
            yield _list_scheduled(serial, orders, stages, offsets)


def _earliest(body: Body, orders: Sequence[Order], period: int) -> dict[int, int] | None:
    """The earliest starts with unlimited engines, by Bellman and Ford. `None` if the period is too short."""
    starts = dict.fromkeys(body.body, 0)
    for _ in range(2 + sum(bool(order.distance) for order in orders)):
        before = dict(starts)
        for first, then, distance in orders:
            ready = starts[first] + max(1, body.steps[first].cycles) - distance * period
            starts[then] = max(starts[then], ready)
        if starts == before:
            return starts
    return None


def _least_period(body: Body, orders: list[Order]) -> int:
    """The least period that the recurrences allow. It sorts the orders, so that a pass follows each chain."""
    place = {at: index for index, at in enumerate(body.sequence)}
    orders.sort(key=lambda order: place[order.first])
    low, high = 1, sum(max(1, body.steps[at].cycles) for at in body.body)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _earliest(body, orders, middle) is None else (low, middle)
    return low


def _just_in_time(body: Body, orders: Sequence[Order], period: int) -> dict[int, int]:
    """Starts with unlimited engines, in which whatever feeds an op is as late as that op allows."""
    if (starts := _earliest(body, orders, period)) is None:
        raise NoPipelineError
    onward: dict[int, list[Order]] = {at: [] for at in starts}
    for order in orders:
        onward[order.first].append(order)
    for at in reversed(body.sequence):
        if onward.get(at):
            needed = min(starts[then] + distance * period for _, then, distance in onward[at])
            is_fed_now = any(not order.distance for order in onward[at])
            starts[at] = needed - max(1, body.steps[at].cycles) if is_fed_now else starts[at]
    first = min(starts.values())
    return {at: start - first for at, start in starts.items()}


def _list_scheduled(
    serial: Timetable, orders: Sequence[Order], stages: dict[int, int], offsets: dict[int, int]
) -> Timetable:
    """Schedules one round. Of the steps that can start, the one that was meant to start first does."""
    body = serial.body
    lengths = {at: max(1, body.steps[at].cycles) for at in stages}
    onward: dict[int, list[int]] = {at: [] for at in stages}
    waiting = dict.fromkeys(stages, 0)
    for first, then, distance in orders:
        if stages[then] + distance < stages[first]:
            return serial
        if stages[then] + distance == stages[first]:
            onward[first].append(then)
            waiting[then] += 1
    ready, free = dict.fromkeys(stages, 0), [0] * len(body.tables.engines)
    queue = sorted((0, offsets[at], at) for at in stages if not waiting[at])
    starts = {}
    while queue:
        time, offset, at = heappop(queue)
        if time < free[engine := body.steps[at].engine]:
            heappush(queue, (free[engine], offset, at))
            continue
        starts[at], free[engine] = time, time + lengths[at]
        for later in onward[at]:
            ready[later] = max(ready[later], free[engine])
            waiting[later] -= 1
            if not waiting[later]:
                heappush(queue, (ready[later], offsets[later], later))
    period, times = max(free), list(serial.times)
    for at, start in starts.items():
        times[at] = stages[at] * period + start
    _fetch_late(body, orders, times, period)
    return Timetable(body, times, period)


def _fetch_late(body: Body, orders: Sequence[Order], times: list[int], period: int) -> None:
    """Moves each copy into a tighter pool to the last gap on its engine before it is needed."""
    steps, pools = body.steps, body.tables.pools
    onward, on_engine = defaultdict[int, list[Order]](list), defaultdict[int, list[int]](list)
    for order in orders:
        onward[order.first].append(order)
    for at in body.body:
        on_engine[steps[at].engine].append(at)
    fetches = [
        at
        for at in body.sequence
        if onward[at]
        and not steps[at].task
        and roominess(pools[steps[at].outputs[0].pool]) <= roominess(pools[steps[at].inputs[0].pool])
    ]
    for at in [*reversed(fetches)] * 2:  # The second time, the others have left their early places.
        length = max(1, steps[at].cycles)
        start = min(times[then] + distance * period for _, then, distance in onward[at]) - length
        others = [
            (times[other], max(1, steps[other].cycles))
            for other in on_engine[steps[at].engine]
            if other != at
        ]
        while start > times[at]:
            # How far its end reaches past the start of each other step, on the circle.
            reaches = [((start + length - begin) % period, cycles) for begin, cycles in others]
            if not (back := max((past for past, cycles in reaches if past < length + cycles), default=0)):
                times[at] = start
            start -= back
