"""The length of a run in which commands that use a shared pool at once divide its bandwidth."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from math import ceil

from allocator.checker.replay import Replay
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

_TOLERANCE = Fraction(5, 100)


def problems(instance: Instance, plan: Plan, replay: Replay) -> Iterator[str]:
    """Yields the faults in a plan's cycles. The format lets each tool time contention within a tolerance."""
    if plan.cycles is None:
        return
    for name in (pool.name for pool in instance.pools if pool.shared):
        if (busy := sum(each.get(name, 0) for each in replay.busy)) > plan.cycles:
            yield f"the shared pool {name!r} is busy for {ceil(busy)} cycles, longer than the whole run"
    true = cycles(instance, plan, replay)
    if abs(plan.cycles - true) > _TOLERANCE * true:
        yield f"with its shared pools the plan takes {true} cycles, not {plan.cycles}"


def cycles(instance: Instance, plan: Plan, replay: Replay) -> int:
    commands, order, last = plan.commands or (), replay.order, dict[str, int]()
    waiting, waiters, shares = [], defaultdict(list), []
    for index, (command, engine) in enumerate(zip(commands, order.engines, strict=True)):
        earlier = {*command.waits, last.get(engine, -1)} - {-1}
        last[engine] = index
        waiting.append(len(earlier))
        for other in earlier:
            waiters[other].append(index)
        busy, alone = replay.busy[index], order.ends[index] - order.starts[index]
        shares.append({p: float(busy[p]) / alone for p in busy if busy[p] and instance.pool_named[p].shared})
    left = {index: float(order.ends[index]) for index, count in enumerate(waiting) if not count}
    now = 0.0
    while left:
        total: Counter[str] = Counter()
        for index in left:
            total.update(shares[index])
        slowdown = {index: max([1.0, *(total[pool] for pool in shares[index])]) for index in left}
        length, ended = min((left[index] * slowdown[index], index) for index in left)
        left = {index: work - length / slowdown[index] for index, work in left.items() if index != ended}
        now += length
        for later in waiters[ended]:
            waiting[later] -= 1
            if not waiting[later]:
                left[later] = float(order.ends[later] - order.starts[later])
    return ceil(now - 1e-6)
