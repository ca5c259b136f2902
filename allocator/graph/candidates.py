"""The pools in which a tensor can usefully lie, and the copies between them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from allocator.graph.routes import reachable, successors
from allocator.problem.hardware import is_free
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor, Way

Hop: TypeAlias = tuple[str, str]


class OperandNeed(NamedTuple):
    """Where an op can read or write a tensor. `None` is anywhere."""

    way: Way
    pools: Sequence[str] | None
    shared: bool = False
    """Whether another tensor must take over those bytes, or may share them, which can need a second copy."""


class UsefulPools(NamedTuple):
    """The part of the chip that can matter to one tensor. If it has no origins, nothing can work."""

    preference: tuple[str, ...]
    origins: Sequence[str]
    """The pools in which it can be at the start, or be written."""
    homes: Sequence[str]
    fills: Mapping[str, int]
    """For each pool, how many times a best plan can need to bring the whole tensor there."""
    copies: Sequence[Hop]


class CandidateFinder:
    """Finds each tensor's useful pools.

    It leaves out only what cannot improve a plan, so proofs over the rest cover the plan space.
    """

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._hops = [
            (path.source, path.destination)
            for path in instance.paths
            if path.source != path.destination and instance.pool_named[path.destination].kind == "scratch"
        ]
        pinned = {
            pool for t in instance.tensors if t.offset is not None for pool in home_pools(instance.chip, t)
        }
        # Bytes in these cost nothing, so data that has arrived there need never arrive again.
        self._free = [pool.name for pool in instance.pools if is_free(pool) and pool.name not in pinned]
        self._known: dict[object, UsefulPools] = {}

    def useful_pools(self, tensor: Tensor, uses: Sequence[OperandNeed]) -> UsefulPools:
        kind, kept = self._instance.kinds[tensor.name], tensor.name in self._instance.kept
        alike = (kind, kept, tensor.home, tensor.pools, *uses)
        if (found := self._known.get(alike)) is None:
            found = self._known[alike] = self._work_out(tensor, uses)
        return found

    def _work_out(self, tensor: Tensor, uses: Sequence[OperandNeed]) -> UsefulPools:
        instance, kind = self._instance, self._instance.kinds[tensor.name]
        members = set(tensor.pools or instance.pool_named)
        allowed = [pool for pool in instance.pool_named if pool in members]
        hops = [hop for hop in self._hops if members.issuperset(hop) and kind != "state"]
        homes = preference = home_pools(instance.chip, tensor)
        needs = Counter(
            frozenset(members if pools is None else members.intersection(pools))
            for way, pools, _ in uses
            if way == "read"
        )
        starts = list(homes)
        if kind == "output":
            needs[frozenset(homes)] += 1
            starts += [p for p in allowed if p not in homes and instance.pool_named[p].kind == "scratch"]
        writes = [pools for way, pools, _ in uses if way == "write" and pools]
        backward = successors((destination, source) for source, destination in hops)
        feeding = [reachable(need, backward) for need in needs]
        origins = [pool for pool in starts if all(pool in pools for pools in (*writes, *feeding))]
        if kind != "output":
            homes = tuple(origins)
        if tensor.name in instance.kept and kind in ("input", "intermediate"):
            needs[frozenset(homes)] += 1  # It may leave its home and come back.
        lasting = list(self._free)
        if kind == "constant" and len(origins) == 1:
            lasting += origins
        if any(use.shared for use in uses):
            lasting = []
        hops = _useful_hops(hops, origins, set().union(*needs), lasting)
        onward = successors(hops)
        present = reachable(origins, onward)
        fills = {
            pool: 1 if pool in lasting else _most_fills(pool, origins, onward, needs)
            for pool in allowed
            if pool in present
        }
        return UsefulPools(preference, origins, [pool for pool in homes if pool in present], fills, hops)


def _useful_hops(
    hops: list[Hop], origins: Sequence[str], wanted: set[str], lasting: Sequence[str]
) -> list[Hop]:
    """Drops hops that lead to no wanted pool, and round trips from a pool that never loses its copy."""
    onward, backward = successors(hops), successors((destination, source) for source, destination in hops)
    for pool in lasting:
        for ends, links, opposite in ((origins, onward, backward), (wanted, backward, onward)):
            # Drop hops into it from pools that only it feeds, then hops out to pools that only feed it.
            reached_without = reachable(ends, links | {pool: set[str]()})
            for other in opposite[pool] - reached_without:
                links[other].remove(pool)
                opposite[pool].remove(other)
    reached, feeding = reachable(origins, onward), reachable(wanted, backward)
    return [
        (source, destination)
        for source, destination in hops
        if source in reached and destination in feeding and destination in onward[source]
    ]


def _most_fills(
    pool: str, origins: Collection[str], onward: Mapping[str, set[str]], needs: Mapping[frozenset[str], int]
) -> int:
    """The most whole copies in a pool. Each use has a route out and a route back, which each pass it once."""
    if all(pool not in destinations for destinations in onward.values()):
        return 1
    beyond = reachable(onward.get(pool, ()), onward)
    routes = sum(count for need, count in needs.items() if pool in need or need & beyond)
    if pool not in beyond:
        return max(routes, 1)
    # Both routes fill it only if it is neither where they start nor where they turn.
    both_routes = len(onward) > 2
    return (pool in origins) + routes * (2 if both_routes else 1)
