"""Whether every wait between two engines has an event, which is clear whenever it is set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from allocator.checker.ordering import HappensBefore
from allocator.problem.plan import Command


def problems(count: int, commands: Sequence[Command], order: HappensBefore) -> Iterator[str]:
    if any(each.waits for each in commands) and all(each.events is None for each in commands):
        yield f"its waits have no 'events', and a pair of engines has only {count}; solve again from it"
        return
    uses = defaultdict[tuple[str, str, int], list[tuple[int, int]]](list)
    for waiter, command in enumerate(commands):
        if len(events := command.events or ()) != len(command.waits):
            yield f"command {waiter} needs one of its 'events' for each of its 'waits'"
            continue
        for setter, event in zip(command.waits, events, strict=True):
            if order.engines[setter] == order.engines[waiter]:
                continue
            if event is None or not 0 <= event < count:
                yield f"command {waiter} waits on event {event}, but the events are 0 to {count - 1}"
            else:
                uses[order.engines[setter], order.engines[waiter], event].append((setter, waiter))
    for (source, target, event), own in uses.items():
        for (_, waiter), (setter, _) in pairwise(sorted(own)):
            if not order.follows(setter, waiter):
                name = f"event {event} from {source!r} to {target!r}"
                yield f"command {setter} may set {name} before command {waiter} has cleared it"
