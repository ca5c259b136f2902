"""Orders of ops that respect their prerequisites."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import TypeVar

from allocator.problem.validation import is_in_order

T = TypeVar("T", bound=Hashable)


def topological_order(prerequisites: Mapping[T, Sequence[T]], preferred: Iterable[T] = ()) -> list[T]:
    """Sorts ops into the preferred order, or else the listed one, delaying those that wait for a later one.

    Ops that lie on a cycle, or wait for one, are left out.
    """
    if not preferred and is_in_order(prerequisites):
        return list(prerequisites)
    ops = list(dict.fromkeys(op for op in (*preferred, *prerequisites) if op in prerequisites))
    rank = {op: index for index, op in enumerate(ops)}
    waiting = [len(prerequisites[op]) for op in ops]
    dependants: list[list[int]] = [[] for _ in ops]
    for index, op in enumerate(ops):
        for earlier in prerequisites[op]:
            dependants[rank[earlier]].append(index)
    ready, order = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        index = heappop(ready)
        order.append(ops[index])
        for later in dependants[index]:
            waiting[later] -= 1
            if not waiting[later]:
                heappush(ready, later)
    return order


def live_range(uses: Sequence[int], end: int, *, at_start: bool, kept: bool) -> tuple[int, int]:
    """A tensor's live range in an order: from the start or its first use, to the `end` or past its last."""
    return 0 if at_start else min(uses), end if kept else max(uses) + 1
