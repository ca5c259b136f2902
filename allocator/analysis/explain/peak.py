"""What sets the size of a plan's pools."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import inf, lcm

from allocator.analysis.explain.wording import largest_first, with_sizes
from allocator.base.text import byte_count, shortened
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Explanation, OpCommand, Plan
from allocator.problem.workload import ALWAYS_LIVE
from allocator.program.occupancy import Fullest, Occupancy

_MOST_POOLS = 3


def what_sets_peak(instance: Instance, plan: Plan) -> Explanation:
    """The fields are about the pool that adds most to the peak. `proved` means that no peak is lower.

    If no pool adds to it, they are about the pool that is nearest to its capacity.
    """
    used = [pool for pool in instance.pools if plan.pools.get(pool.name)]
    if not used:
        return Explanation(text="Nothing needs any memory.", proved=True)
    weighted = [pool for pool in used if pool.peak_weight]
    weighted.sort(key=lambda pool: pool.peak_weight * plan.pools[pool.name], reverse=True)
    pools = weighted or sorted(used, key=lambda pool: -plan.pools[pool.name] / (pool.capacity or inf))
    occupancy = Occupancy(instance, plan.buffers, plan.commands)
    causes = [what_sets_size(instance, plan, occupancy, pool.name) for pool in pools[:_MOST_POOLS]]
    text = " ".join(cause.text for cause in causes)
    if not weighted:
        return replace(
            causes[0], text=f"The peak is 0: only pools of weight 0 hold anything. {text}", proved=True
        )
    no_trade = not plan.weights.cycles or (len(instance.pools) == 1 and not plan.cycles)
    return replace(
        causes[0], text=text, proved=plan.status == "optimal" and bool(plan.weights.peak) and no_trade
    )


def what_sets_size(instance: Instance, plan: Plan, occupancy: Occupancy, pool: str) -> Explanation:
    """The pool must hold something."""
    size, fullest = plan.pools[pool], occupancy.fullest(pool)
    if fullest.load == size:
        return _live_tensors(instance, occupancy, fullest, pool, f"The size of {pool!r} is set", "all its")
    buffers = [buffer for buffer in plan.buffers if buffer.pool == pool and buffer.size]
    top = max(buffers, key=lambda buffer: buffer.offset + buffer.size)
    opening = f"The size of {pool!r}, {byte_count(size)}, is set by"
    tensor = instance.tensor_named[top.tensor]
    if top.name == tensor.name and tensor.offset is not None:
        cause = f"the pin of {top.name!r} at offset {top.offset:,}"
    elif sum((stack := _conflicting_stack(instance, buffers)).values()) > fullest.load:
        kind = "a stack of conflicting tensors: " if len(stack) > 1 else ""
        text = f"{opening} {kind}{with_sizes(stack)}."
        return Explanation(text=text, pool=pool, tensors=tuple(largest_first(stack)))
    elif any(isinstance(command, OpCommand) and command.rows for command in plan.commands or ()):
        cause = f"its load and {byte_count(size - fullest.load)} for rows not yet made or no longer needed"
    elif _only_padding(instance, fullest, size):
        cause = f"its load and {byte_count(size - fullest.load)} of padding for alignment"
    else:
        cause = (
            f"fragmentation and not by load: at least {byte_count(size - fullest.load)} of it "
            f"are free at all times, and {shortened(top.name)!r} lies highest"
        )
    live = _live_tensors(instance, occupancy, fullest, pool, "It is fullest")
    return replace(live, text=f"{opening} {cause}. {live.text}" if fullest.load else f"{opening} {cause}.")


def _live_tensors(
    instance: Instance, occupancy: Occupancy, fullest: Fullest, pool: str, opening: str, share: str = ""
) -> Explanation:
    held = defaultdict[str, int](int)
    for each in fullest.intervals:
        held[each.buffer.name] += each.high - each.low
    tensor_of = {each.buffer.name: each.buffer.tensor for each in fullest.intervals}
    near = occupancy.op_near(fullest.moment)
    always = all(name == tensor_of[name] and instance.tensor_named[name].kind in ALWAYS_LIVE for name in held)
    op, time, place = None, None, "from start to end"
    if near and not always:
        op, place = near[1], f"{near[0]} op {near[1]!r}"
    elif instance.ops is None and not always:
        time, place = fullest.moment, f"at time {fullest.moment:,}"
    amount = f"{share} {byte_count(fullest.load)}".lstrip()
    overlapped = ", partly overlapping" * (sum(held.values()) > fullest.load)
    return Explanation(
        text=f"{opening} {place}, with {amount} taken by {with_sizes(held)}{overlapped}.",
        pool=pool,
        op=op,
        time=time,
        tensors=tuple(dict.fromkeys(tensor_of[name] for name in largest_first(held))),
    )


def _only_padding(instance: Instance, fullest: Fullest, size: int) -> bool:
    """Whether the buffers of that moment reach the top, each as low as its alignment lets it lie."""
    height = 0
    for each in sorted(fullest.intervals, key=lambda each: each.low):
        pool, tensor = instance.pool_named[each.buffer.pool], instance.tensor_named[each.buffer.tensor]
        if each.low - height >= lcm(pool.alignment, tensor.alignment):
            return False
        height = max(height, each.high)
    return height == size


def _conflicting_stack(instance: Instance, buffers: Sequence[Buffer]) -> dict[str, int]:
    """The highest buffer, the highest listed conflict under it, and so on; and those always live."""
    if instance.ops is not None or all(tensor.live and not tensor.conflicts for tensor in instance.tensors):
        return {}
    always = {b.name: b.size for b in buffers if instance.tensor_named[b.name].kind in ALWAYS_LIVE}
    placed = {buffer.name: buffer for buffer in buffers if buffer.name not in always}
    under: defaultdict[str, list[Buffer]] = defaultdict(list)
    for name, buffer in placed.items():
        for other in filter(None, map(placed.get, instance.tensor_named[name].conflicts or ())):
            if other.offset < buffer.offset:
                under[name].append(other)
            elif buffer.offset < other.offset:
                under[other.name].append(buffer)
    stack, below = {}, list(placed.values())
    while below:
        highest = max(below, key=lambda buffer: buffer.offset + buffer.size)
        stack[highest.name], below = highest.size, under[highest.name]
    return stack | always
