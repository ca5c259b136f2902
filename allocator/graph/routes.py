"""The quickest sequence of copies between each pair of pools."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np


class Route(NamedTuple):
    """Its cost, and the pool that it reaches first."""

    cycles: int
    next_hop: str


def quickest_routes(costs: Mapping[tuple[str, str], int]) -> dict[tuple[str, str], Route]:
    """For each pair of different pools that paths with these costs connect (Floyd and Warshall)."""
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
