"""The pools in which a tensor can usefully lie, and the copies between them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor, Way


def home_pools(instance: Instance, tensor: Tensor) -> tuple[str, ...]:
    """Where the tensor's own fields let its home lie, in its order of preference."""
    named = [tensor.home] if tensor.home else dict.fromkeys(tensor.pools or instance.pool_named)
    return tuple(p for p in named if tensor.kind == "constant" or instance.pool_named[p].kind == "scratch")


def is_free(pool: Pool) -> bool:
    """Whether its bytes cost nothing."""
    return pool.capacity is None and not pool.peak_weight


def roominess(pool: Pool) -> tuple[bool, Fraction, int]:
    """Orders pools by how little it costs to keep data there."""
    return pool.capacity is None, -pool.peak_weight, pool.capacity or 0


def pinned_pools(instance: Instance) -> set[str]:
    return {pool for t in instance.tensors if t.offset is not None for pool in home_pools(instance, t)}


class Candidates(NamedTuple):
    """The part of the chip that can matter to one tensor. No origins means that nothing can work."""

    origins: Sequence[str]
    """Where it can be at the start, or be written."""
    homes: Sequence[str]
    fills: Mapping[str, int]
    """For each pool, how many times a best plan can need to bring the whole tensor there."""
    copies: Sequence[Path]


class OperandNeed(NamedTuple):
    """Where an op can read or write a tensor. `None` is anywhere."""

    way: Way
    pools: Sequence[str] | None
    overwritten: bool = False
    """Whether another tensor may take over or share those bytes, so that a second copy can be of use."""


class CandidateFinder:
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
        self._free = [pool.name for pool in instance.pools if is_free(pool) and pool.name not in pinned]
        self._known: dict[object, Candidates] = {}

    def candidates(self, tensor: Tensor, uses: Sequence[OperandNeed]) -> Candidates:
        kind, kept = self._instance.kinds[tensor.name], tensor.name in self._instance.kept
        alike = (kind, kept, tensor.home, tensor.pools, *uses)
        if alike not in self._known:
            self._known[alike] = self._work_out(tensor, uses)
        return self._known[alike]

    def _work_out(self, tensor: Tensor, uses: Sequence[OperandNeed]) -> Candidates:
        instance, kind = self._instance, self._instance.kinds[tensor.name]
        members = set(tensor.pools or instance.pool_named)
        allowed = [pool for pool in instance.pool_named if pool in members]
        paths = [p for p in self._paths if {p.source, p.destination} <= members and kind != "state"]
        homes = home_pools(instance, tensor)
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
        sources = _links(paths, backward=True)
        feeding = [_reached(need, sources) for need in needs]
        origins = [pool for pool in starts if all(pool in pools for pools in (*writes, *feeding))]
        if kind != "output":
            homes = tuple(origins)
        if tensor.name in instance.kept and kind in ("input", "intermediate"):
            needs[frozenset(homes)] += 1  # It may leave its home and come back.
        lasting = [*self._free, *(origins if kind == "constant" and len(origins) == 1 else ())]
        if any(use.overwritten for use in uses):
            lasting = []
        paths = _useful(paths, origins, set().union(*needs), lasting)
        links = _links(paths)
        present = _reached(origins, links)
        fills = {
            pool: 1 if pool in lasting else _most_fills(pool, origins, links, needs)
            for pool in allowed
            if pool in present
        }
        return Candidates(origins, [pool for pool in homes if pool in present], fills, paths)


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
