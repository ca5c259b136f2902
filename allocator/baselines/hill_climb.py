"""`hill_climb` of Apache TVM's USMP: first fit, again and again, with two buffers swapped in its order."""

from random import Random

import numpy as np

from allocator.baselines.greedy import Problem
from allocator.deadline import Effort
from allocator.graph.ranges import NO_POOL
from allocator.kernels.arrays import IntArray
from allocator.search.pools.filling import Filled, Filler

_ATTEMPTS = 500
_SECONDS_PER_ATTEMPT = 1e-4


def hill_climb(problem: Problem, effort: Effort) -> Filled | None:
    """Minimises the sum of the pools' sizes. Unlike TVM it returns its best attempt, not its last."""
    filler, dice = problem.filler, Random(effort.seed)
    order = candidate = problem.descending(filler.buffers.sizes, problem.conflict_counts)
    load = filler.layout.loads.max(initial=0)
    best = current = None
    least = total = 0
    for attempt in range(_ATTEMPTS):
        filled = filler.fill(candidate, problem.preferences, effort.deadline)
        effort.deadline.spend(_SECONDS_PER_ATTEMPT)
        if filled is None:
            break
        size = int(_pool_sizes(filler, filled).sum())
        if (
            current is None
            or not current.complete
            or (filled.complete and _accepts(size, total, attempt, dice))
        ):
            order, current, total = candidate, filled, size
        if filled.complete and (best is None or size < least):
            best, least = filled, size
        if (best and least <= load) or not size:
            break
        candidate = _swapped(filler, order, current, dice)
    return best


def _accepts(size: int, total: int, attempt: int, dice: Random) -> bool:
    return size < total or dice.randrange(100) < 50 * (size - total) // size // attempt


def _pool_sizes(filler: Filler, filled: Filled) -> IntArray:
    sizes, placed = np.zeros(len(filler.packings), dtype=np.int64), filled.pools != NO_POOL
    np.maximum.at(sizes, filled.pools[placed], (filled.offsets + filler.buffers.sizes)[placed])
    return sizes


def _swapped(filler: Filler, order: IntArray, filled: Filled, dice: Random) -> IntArray:
    """Picks a buffer at the top of a pool, and swaps two of those that were placed near it before it."""
    positions = np.argsort(order)
    at_top = filled.offsets + filler.buffers.sizes == _pool_sizes(filler, filled)[filled.pools]
    highest = _any_of(np.flatnonzero(at_top & (filled.pools != NO_POOL)), dice)
    near = _neighbours(filler, highest)
    first_level = near[positions[near] < positions[highest]]
    if not len(first_level):
        return order
    between = _any_of(near, dice)
    beyond = _neighbours(filler, between)
    second_level = beyond[positions[beyond] < positions[between]]
    others = second_level if len(second_level) and dice.random() < 0.75 else first_level
    places = positions[[_any_of(first_level, dice), _any_of(others, dice)]]
    swapped = order.copy()
    swapped[places] = order[places[::-1]]
    return swapped


def _neighbours(filler: Filler, buffer: int) -> IntArray:
    starts, ends, conflicts = filler.buffers.starts, filler.buffers.ends, filler.conflicts
    meets = np.maximum(starts, starts[buffer]) < np.minimum(ends, ends[buffer])
    meets[np.asarray(conflicts.other)[conflicts.first[buffer] : conflicts.first[buffer + 1]]] = True
    meets[buffer] = False
    return np.flatnonzero(meets)


def _any_of(buffers: IntArray, dice: Random) -> int:
    return int(buffers[dice.randrange(len(buffers))])
