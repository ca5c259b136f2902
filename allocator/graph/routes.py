"""The pools in which a tensor can usefully lie, and the copies between them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from allocator.problem.hardware import Path
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Tensor, Way


class Use(NamedTuple):
    """An operand, with its op and its position among that op's inputs or outputs."""

    op: Op
    way: Way
    position: int
    operand: Operand

    def reaches(self, pool: str) -> bool:
        return self.operand.pools is None or pool in self.operand.pools


def uses_by_tensor(instance: Instance) -> dict[str, list[Use]]:
    uses: dict[str, list[Use]] = {tensor.name: [] for tensor in instance.tensors}
    for op in instance.ops or ():
        for position, operand in enumerate(op.inputs):
            uses[operand.tensor].append(Use(op, "read", position, operand))
        for position, operand in enumerate(op.outputs):
            uses[operand.tensor].append(Use(op, "write", position, operand))
    return uses


def home_pools(instance: Instance, tensor: Tensor) -> tuple[str, ...]:
    """Where the tensor's own fields let its home lie, in its order of preference."""
    named = [tensor.home] if tensor.home else dict.fromkeys(tensor.pools or instance.pool_named)
    return tuple(p for p in named if tensor.kind == "constant" or instance.pool_named[p].kind == "scratch")


def pinned_pools(instance: Instance) -> set[str]:
    return {pool for t in instance.tensors if t.offset is not None for pool in home_pools(instance, t)}


@dataclass(frozen=True)
class Candidates:
    """The part of the chip that can matter to one tensor. No origins means that nothing can work."""

    origins: Sequence[str]
    """Where it can be at the start, or be written."""
    homes: Sequence[str]
    fills: Mapping[str, int]
    """For each pool, how many separate stays of the whole tensor a best plan can need."""
    copies: Sequence[Path]

    def last_hops(self, use: Use) -> list[Path]:
        """The paths over which an operand's slices can be streamed."""
        sliced = len(use.operand.slices or ()) > 1
        return [path for path in self.copies if sliced and use.reaches(path.destination)]


class Leg(NamedTuple):
    """The quickest route between two pools: its cost, and the pool that it reaches first."""

    cycles: int
    next_hop: str


def quickest_routes(costs: Mapping[tuple[str, str], int]) -> dict[tuple[str, str], Leg]:
    """For each pair of different pools that paths with these costs connect (Floyd and Warshall)."""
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
    return {(a, b): Leg(least, pools[hop]) for (a, b), least, hop in found if a != b and least < never}


class Routes:
    """Leaves out only what cannot improve a plan, so proofs over the rest cover the plan space."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._paths = [
            path
            for path in instance.paths
            if path.source != path.destination and instance.pool_named[path.destination].kind == "scratch"
        ]
        pinned = pinned_pools(instance)
        # Bytes in these cost nothing, so data that has arrived there need never arrive again.
        self._free = [
            pool.name
            for pool in instance.pools
            if pool.capacity is None and not pool.peak_weight and pool.name not in pinned
        ]
        self._known: dict[object, Candidates] = {}

    def candidates(self, tensor: Tensor, uses: Sequence[Use]) -> Candidates:
        kind, kept = self._instance.kinds[tensor.name], tensor.name in self._instance.kept
        alike = (kind, kept, tensor.home, tensor.pools, *((use.way, use.operand.pools) for use in uses))
        if alike not in self._known:
            self._known[alike] = self._work_out(tensor, uses)
        return self._known[alike]

    def _work_out(self, tensor: Tensor, uses: Sequence[Use]) -> Candidates:
        instance, kind = self._instance, self._instance.kinds[tensor.name]
        members = set(tensor.pools or instance.pool_named)
        allowed = [pool for pool in instance.pool_named if pool in members]
        paths = [p for p in self._paths if {p.source, p.destination} <= members and kind != "state"]
        homes = home_pools(instance, tensor)
        needs = Counter(frozenset(filter(use.reaches, allowed)) for use in uses if use.way == "read")
        starts = list(homes)
        if kind == "output":
            needs[frozenset(homes)] += 1
            starts += [p for p in allowed if p not in homes and instance.pool_named[p].kind == "scratch"]
        writes = [use for use in uses if use.way == "write"]
        sources = _links(paths, backward=True)
        feeding = [_reached(need, sources) for need in needs]
        origins = [
            pool
            for pool in starts
            if all(use.reaches(pool) for use in writes) and all(pool in pools for pools in feeding)
        ]
        if kind != "output":
            homes = tuple(origins)
        if tensor.name in instance.kept and kind in ("input", "intermediate"):
            needs[frozenset(homes)] += 1  # It may leave its home and come back.
        lasting = [*self._free, *(origins if kind == "constant" and len(origins) == 1 else ())]
        paths = _useful(paths, origins, set().union(*needs), lasting)
        links = _links(paths)
        present = _reached(origins, links)
        fills = {
            pool: 1 if pool in lasting else _most_fills(pool, origins, links, needs)
            for pool in allowed
            if pool in present
        }
        return Candidates(origins, [pool for pool in homes if pool in present], fills, paths)


def candidates_by_tensor(instance: Instance) -> dict[str, Candidates]:
    routes = Routes(instance)
    return {
        name: routes.candidates(instance.tensor_named[name], uses)
        for name, uses in uses_by_tensor(instance).items()
    }


def _links(paths: Iterable[Path], *, backward: bool = False) -> defaultdict[str, set[str]]:
    """For each pool, those that one copy from it reaches or, going backward, that reach it."""
    links = defaultdict(set)
    for path in paths:
        near, far = (path.destination, path.source) if backward else (path.source, path.destination)
        links[near].add(far)
    return links


def _reached(pools: Iterable[str], links: Mapping[str, set[str]]) -> set[str]:
    """These pools, and all that the links lead to from them."""
    reached, latest = set[str](), set(pools)
    while latest:
        reached |= latest
        latest = set[str]().union(*(links.get(pool, ()) for pool in latest)) - reached
    return reached


def _useful(
    paths: list[Path], origins: Sequence[str], wanted: set[str], lasting: Sequence[str]
) -> list[Path]:
    """Drops paths that lead to no wanted pool, and round trips from a pool that never loses its copy."""
    onward, back = _links(paths), _links(paths, backward=True)
    for pool in lasting:
        for ends, links, opposite in ((origins, onward, back), (wanted, back, onward)):
            # Drop paths into it from pools that only it feeds, then paths out to pools that only feed it.
            for other in opposite[pool] - _reached(ends, {**links, pool: set()}):
                links[other].remove(pool)
                opposite[pool].remove(other)
    reached, feeding = _reached(origins, onward), _reached(wanted, back)
    return [
        p
        for p in paths
        if p.source in reached and p.destination in feeding and p.destination in onward[p.source]
    ]


def _most_fills(
    pool: str, origins: Collection[str], links: Mapping[str, set[str]], needs: Mapping[frozenset[str], int]
) -> int:
    """Each use has a route out and a route back, and each route passes through a pool once."""
    if all(pool not in destinations for destinations in links.values()):
        return 1
    beyond = _reached(links.get(pool, ()), links)
    routes = sum(count for need, count in needs.items() if pool in need or need & beyond)
    if pool not in beyond:
        return max(routes, 1)
    # Both routes fill it only if it is neither where they start nor where they turn.
    both_routes = len(links) > 2
    return (pool in origins) + routes * (1 + both_routes)
