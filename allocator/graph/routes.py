"""Which pools a tensor's copies can reach, and the quickest sequence of copies between each pair."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T", bound=Hashable)


class Route(NamedTuple):
    """A sequence of copies: its cycles, and the pool that it reaches first."""

    cycles: int
    next_hop: int


def successors(hops: Iterable[tuple[T, T]]) -> defaultdict[T, set[T]]:
    """For each pool, those that one of these hops leads to."""
    found = defaultdict(set)
    for source, destination in hops:
        found[source].add(destination)
    return found


def reachable(pools: Iterable[T], onward: Mapping[T, set[T]]) -> set[T]:
    """The pools that any number of hops lead to from these, which are included."""
    reached, latest = set[T](), set(pools)
    while latest:
        reached |= latest
        latest = set[T]().union(*(onward.get(pool, ()) for pool in latest)) - reached
    return reached


def quickest_routes(costs: Mapping[tuple[int, int], int]) -> dict[tuple[int, int], Route]:
    """The route between each pair of different pools that hops with these costs connect.

    This is Floyd and Warshall's algorithm. With 64 pools, NetworkX's searches take five times as long.
    """
    # A hop costs a little more than its cycles, so that of equally quick routes the shortest is taken.
    scale = len(costs) + 1
    costs = {ends: cycles * scale + 1 for ends, cycles in costs.items()}
    pools = list(dict.fromkeys(pool for side in zip(*costs, strict=True) for pool in side))
    never = sum(costs.values()) + 1
    table = [[0 if a == b else costs.get((a, b), never) for b in pools] for a in pools]
    cycles = np.array(table, dtype=np.int64 if never < 2**62 else object)
    next_hop = np.tile(np.arange(len(pools)), (len(pools), 1))
    for middle in range(len(pools)):
        through = cycles[:, middle, None] + cycles[middle]
        next_hop = np.where(through < cycles, next_hop[:, middle, None], next_hop)
        cycles = np.minimum(through, cycles)
    found = zip(product(pools, pools), cycles.ravel().tolist(), next_hop.ravel().tolist(), strict=True)
    return {
        (a, b): Route(least // scale, pools[hop]) for (a, b), least, hop in found if a != b and least < never
    }
