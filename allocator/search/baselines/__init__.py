"""The allocators that compilers use today, to measure against. None of them proves anything.

They are our own implementations. Pinned tensors are placed first. Those after Apache TVM 0.15 differ from it
in that conflicts are always mutual, that an offset is rounded to the buffer's own alignment where TVM uses
that of the buffer below, and that the hill climb has its own random numbers.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Budget
from allocator.graph.ranges import NO_POOL, Assignment, LiveRanges
from allocator.native.arrays import IntArray
from allocator.packing.problem import Packing
from allocator.search.assignment.filling import Filled, Filler
from allocator.search.baselines import greedy
from allocator.search.baselines.greedy import Problem
from allocator.search.baselines.hill_climb import hill_climb


class Baseline(NamedTuple):
    fill: Callable[[Problem, Budget], Filled | None]
    priority: int
    """Its turn where time is short. The lowest is the quickest of those likely to do best."""
    one_pass: bool = True
    needs_paths: bool = False
    needs_repeats: bool = False


CHECKPOINTS = "checkpoints"
METHODS = {
    "greedy-by-size": Baseline(greedy.by_size, 3),
    "greedy-by-conflicts": Baseline(greedy.by_conflicts, 4),
    "first-fit": Baseline(greedy.first_fit, 1),
    "best-fit": Baseline(greedy.best_fit, 2),
    "hill-climb": Baseline(hill_climb, 5, one_pass=False),
    "greedy-prefetch": Baseline(greedy.first_fit, 0, needs_paths=True),
    "greedy-evict": Baseline(greedy.first_fit, 6, needs_paths=True),
    CHECKPOINTS: Baseline(greedy.by_size, 7, needs_repeats=True),
}


NO_PIPELINING, PING_PONG = FOR_LOOPS = ("no-pipelining", "ping-pong")
"""The baselines of a loop, which `search/loops/` makes. None of the others knows loops."""


def suited_to(*, copies: bool, is_loop: bool = False, repeats: bool = False) -> list[str]:
    """The names of the baselines that apply, by priority, given what the instance allows."""
    if is_loop:
        return [PING_PONG, NO_PIPELINING]
    names = [name for name, baseline in METHODS.items() if copies or not baseline.needs_paths]
    names = [name for name in names if repeats or not METHODS[name].needs_repeats]
    return sorted(names, key=lambda name: METHODS[name].priority)


def place(name: str, packing: Packing, budget: Budget) -> IntArray | None:
    """Offsets in one pool, which may exceed its capacity. `None` if the pins clash or time runs out.

    Where TVM breaks a tie by name, this goes by index.
    """
    filler = Filler([replace(packing, capacity=None)])
    problem = Problem(filler, np.zeros((len(packing), 1)), range(len(packing)))
    filled = METHODS[name].fill(problem, budget)
    return filled.offsets if filled else None


def assign(name: str, ranges: LiveRanges, budget: Budget) -> Assignment | None:
    """Puts each tensor in the first of its candidate pools in which it fits. `None` if one has none."""
    members = np.flatnonzero(ranges.sizes)
    preferences = ranges.preferences[members]
    ranks = np.full(preferences.shape, np.inf)
    buffers, columns = np.nonzero(preferences != NO_POOL)
    ranks[buffers, preferences[buffers, columns]] = columns
    ranks[~ranges.allowed[members]] = np.inf
    names = list(compress(ranges.tensors.values("name"), ranges.sizes.tolist()))
    filled = METHODS[name].fill(Problem(Filler.of(ranges), ranks, names), budget)
    return filled.assignment(ranges) if filled and filled.complete else None
