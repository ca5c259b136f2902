"""`hill_climb` of Apache TVM's USMP: first fit, again and again, with two buffers swapped in its order."""

from random import Random

import numpy as np

from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.ranges import NO_POOL
from allocator.native.arrays import IntArray
from allocator.search.assignment.filling import Filled, Filler
from allocator.search.baselines.greedy import Problem

_ATTEMPTS = 500


def hill_climb(problem: Problem, budget: Budget) -> Filled | None:
    """Minimises the sum of the pools' sizes. Unlike TVM it returns its best attempt, not its last."""
    filler, rng = problem.filler, Random(budget.seed)
    order = candidate = problem.descending(filler.buffers.sizes, problem.conflict_counts)
    load = filler.layout.loads.max(initial=0)
    best = current = None
    least = total = 0
    for attempt in range(_ATTEMPTS):
        filled = filler.fill(candidate, problem.preferences, budget.deadline)
        budget.deadline.spend(Seconds.HILL_CLIMB_ATTEMPT)
        if filled is None:
            break
        size = int(_pool_sizes(filler, filled).sum())
        if not (current and current.complete) or (filled.complete and _accepts(size, total, attempt, rng)):
            order, current, total = candidate, filled, size
        if filled.complete and (best is None or size < least):
            best, least = filled, size
        if (best and least <= load) or not size:
            break
        candidate = _swapped(filler, order, current, rng)
    return best


def _accepts(size: int, total: int, attempt: int, rng: Random) -> bool:
    return size < total or rng.randrange(100) < 50 * (size - total) // size // attempt


def _pool_sizes(filler: Filler, filled: Filled) -> IntArray:
    sizes, placed = np.zeros(len(filler.packings), dtype=np.int64), filled.pools != NO_POOL
    np.maximum.at(sizes, filled.pools[placed], (filled.offsets + filler.buffers.sizes)[placed])
    return sizes


def _swapped(filler: Filler, order: IntArray, filled: Filled, rng: Random) -> IntArray:
    """Picks a buffer at the top of a pool, and swaps two of those that were placed near it before it."""
    positions = np.argsort(order)
    at_top = filled.offsets + filler.buffers.sizes == _pool_sizes(filler, filled)[filled.pools]
    highest = rng.choice(np.flatnonzero(at_top & (filled.pools != NO_POOL)).tolist())
    near = _neighbours(filler, highest)
    first_level = near[positions[near] < positions[highest]]
    if not len(first_level):
        return order
    between = rng.choice(near.tolist())
    beyond = _neighbours(filler, between)
    second_level = beyond[positions[beyond] < positions[between]]
    others = second_level if len(second_level) and rng.random() < 0.75 else first_level
    places = positions[[rng.choice(first_level.tolist()), rng.choice(others.tolist())]]
    swapped = order.copy()
    swapped[places] = order[places[::-1]]
    return swapped


def _neighbours(filler: Filler, buffer: int) -> IntArray:
    starts, ends, conflicts = filler.buffers.starts, filler.buffers.ends, filler.layout.conflicts
    meets = np.maximum(starts, starts[buffer]) < np.minimum(ends, ends[buffer])
    meets[np.asarray(conflicts.other)[conflicts.first[buffer] : conflicts.first[buffer + 1]]] = True
    meets[buffer] = False
    return np.flatnonzero(meets)
