"""The allocators that compilers use today, to measure against. None of them proves anything."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.assignment.filling import Filled, Filler
from allocator.base.budget import Budget
from allocator.baselines import greedy
from allocator.baselines.greedy import Problem
from allocator.baselines.hill_climb import hill_climb
from allocator.graph.ranges import NO_POOL, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.schedule.model import Assignment

_METHODS: dict[str, Callable[[Problem, Budget], Filled | None]] = {
    "greedy-by-size": greedy.by_size,
    "greedy-by-conflicts": greedy.by_conflicts,
    "first-fit": greedy.first_fit,
    "best-fit": greedy.best_fit,
    "hill-climb": hill_climb,
    "greedy-prefetch": greedy.first_fit,
}


def place(name: str, packing: Packing, budget: Budget) -> IntArray | None:
    """Offsets in one pool, which may exceed its capacity. `None` if the pins clash or time runs out.

    Where TVM breaks a tie by name, this goes by index.
    """
    filler = Filler([replace(packing, capacity=None)])
    problem = Problem(filler, np.zeros((len(packing), 1)), range(len(packing)))
    filled = _METHODS[name](problem, budget)
    return filled.offsets if filled else None


def assign(name: str, ranges: LiveRanges, budget: Budget) -> Assignment | None:
    """Each tensor goes to the first of its candidate pools in which it fits. `None` if one has none."""
    members = np.flatnonzero(ranges.sizes)
    preferences = ranges.preferences[members]
    ranks = np.full(preferences.shape, np.inf)
    buffers, columns = np.nonzero(preferences != NO_POOL)
    ranks[buffers, preferences[buffers, columns]] = columns
    ranks[~ranges.allowed[members]] = np.inf
    names = [tensor.name for tensor in ranges.instance.tensors if tensor.size]
    filled = _METHODS[name](Problem(Filler.of(ranges), ranks, names), budget)
    return filled.assignment(ranges) if filled and filled.complete else None
