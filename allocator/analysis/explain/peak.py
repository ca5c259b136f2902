"""What sets the size of a plan's pools."""

from collections import defaultdict
from dataclasses import replace
from math import inf, lcm

import numpy as np

from allocator.analysis.explain.wording import largest_first, short_forms, with_sizes
from allocator.base.text import byte_count, listed
from allocator.formats.notes import is_head_of_arena
from allocator.problem.columns import Columns, IntArray
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Explanation, Plan
from allocator.problem.workload import ALWAYS_LIVE, Tensor
from allocator.program.occupancy import Fullest, Holding, Occupancy

_MOST_POOLS = 3


def what_sets_peak(instance: Instance, plan: Plan) -> Explanation:
    """Explains a plan's peak, or else a loop's interval. `proved` means that no peak is lower.

    The other fields are about the pool that adds most to it or, if none does, is nearest to its capacity.
    """
    if plan.pipeline:
        from allocator.analysis.explain.loops import what_limits_interval

        return what_limits_interval(instance, plan.pipeline)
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
    """Explains the size of one pool, which must hold something."""
    size, fullest = plan.pools[pool], occupancy.fullest(pool)
    called = "the arena's head" if is_head_of_arena(instance, pool) else repr(pool)
    if fullest.load == size:
        return _live_tensors(instance, occupancy, fullest, pool, f"The size of {called} is set", "all its")
    buffers = plan.columns
    sizes = buffers.array("size")
    tops = np.where(buffers.having("pool", [pool]) & (sizes > 0), buffers.array("offset") + sizes, 0)
    owners = instance.columns.find(buffers.values("tensor"))
    top, tensor = buffers[int(tops.argmax())], instance.tensors[int(owners[tops.argmax()])]
    opening = f"The size of {called}, {byte_count(size)}, is set by"
    if top.name == tensor.name and tensor.offset is not None:
        cause = f"the pin of {top.name!r} at offset {top.offset:,}"
    elif sum((stack := _conflicting_stack(instance, buffers, tops)).values()) > fullest.load:
        kind = "a stack of conflicting tensors: " if len(stack) > 1 else ""
        text = f"{opening} {kind}{with_sizes(instance, stack)}."
        return Explanation(text=text, pool=pool, tensors=tuple(largest_first(stack)))
    elif instance.has_windows and (idle := _idle_rows(occupancy.intervals(pool), fullest)) > 0:
        parts = ["its load", f"{byte_count(idle)} for rows not yet made or no longer needed"]
        if rest := size - fullest.load - idle:
            parts.append(f"{byte_count(rest)} between its buffers or above them")
        cause = listed(parts)
    elif _only_padding(instance, fullest, size):
        cause = f"its load and {byte_count(size - fullest.load)} of padding for alignment"
    else:
        cause = (
            f"fragmentation and not by load: at least {byte_count(size - fullest.load)} of it "
            f"are free at all times, and {short_forms(instance, [top.name])[top.name]!r} lies highest"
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
    always = all(
        each.buffer.name == tensor.name and tensor.kind in ALWAYS_LIVE
        for each, tensor in zip(fullest.intervals, _tensors_of(instance, fullest.intervals), strict=True)
    )
    op, time, place = None, None, "from start to end"
    if near and not always:
        op, place = near[1], f"{near[0]} op {near[1]!r}"
    elif instance.ops is None and not always:
        time, place = fullest.moment, f"at time {fullest.moment:,}"
    amount = f"{share} {byte_count(fullest.load)}".lstrip()
    overlapped = ", partly overlapping" if sum(held.values()) > fullest.load else ""
    return Explanation(
        text=f"{opening} {place}, with {amount} taken by {with_sizes(instance, held)}{overlapped}.",
        pool=pool,
        op=op,
        time=time,
        tensors=tuple(dict.fromkeys(tensor_of[name] for name in largest_first(held))),
    )


def _tensors_of(instance: Instance, intervals: list[Holding]) -> Columns[Tensor]:
    return instance.columns.take(instance.columns.find([each.buffer.tensor for each in intervals]))


def _idle_rows(intervals: list[Holding], fullest: Fullest) -> int:
    """The bytes that hold nothing when a pool is fullest, within the buffers that stripes are then using."""
    in_rows = [each for each in intervals if each.buffer.ring or each.high - each.low < each.buffer.size]
    held = {each.buffer for each in fullest.intervals}
    if not (current := [each for each in in_rows if each.buffer in held]):
        return 0
    # A cascade's output may have no row yet, or its input none left.
    start, end = min(each.start for each in current), max(each.end for each in current)
    buffers = held | {each.buffer for each in in_rows if each.start < end and start < each.end}
    covered, height = 0, 0
    for low, high in sorted((each.offset, each.offset + each.size) for each in buffers):
        covered += max(0, high - max(low, height))
        height = max(height, high)
    return covered - fullest.load


def _only_padding(instance: Instance, fullest: Fullest, size: int) -> bool:
    """Whether the buffers of that moment reach the top, each as low as its alignment lets it lie."""
    height = 0
    intervals = sorted(fullest.intervals, key=lambda each: each.low)
    for each, tensor in zip(intervals, _tensors_of(instance, intervals), strict=True):
        if each.low - height >= lcm(instance.pool_named[each.buffer.pool].alignment, tensor.alignment):
            return False
        height = max(height, each.high)
    return height == size


def _conflicting_stack(instance: Instance, buffers: Columns[Buffer], tops: IntArray) -> dict[str, int]:
    """The highest buffer, the highest listed conflict under it, and so on; and those always live.

    `tops` says where each buffer ends, and is 0 for those that take no room in the pool.
    """
    tensors = instance.columns
    if instance.ops is not None:
        return {}
    ones, others = tensors.references("conflicts")
    if not len(ones) and tensors.given("live").all():
        return {}
    tops, sizes = tops[buffers.find(tensors.values("name"))], tensors.array("size")
    always = tensors.having("kind", ALWAYS_LIVE) & (tops > 0)
    tops, offsets = np.where(always, 0, tops), tops - sizes
    uppers, lowers = np.append(ones, others), np.append(others, ones)
    under = (offsets[lowers] < offsets[uppers]) & (tops[lowers] > 0)
    uppers, lowers = uppers[under], lowers[under]
    order = np.argsort(tops[lowers], kind="stable")
    highest_under = dict(zip(uppers[order].tolist(), lowers[order].tolist(), strict=True))
    stack = [int(tops.argmax())] if tops.any() else []
    while stack and stack[-1] in highest_under:
        stack.append(highest_under[stack[-1]])
    return {t.name: t.size for t in tensors.take(np.append(stack, np.flatnonzero(always)).astype(np.int64))}
