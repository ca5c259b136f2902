"""Schedules made in one greedy pass: the baselines' own, and where the search starts."""

from collections.abc import Mapping, Sequence

import numpy as np

from allocator.graph.candidates import roominess
from allocator.graph.model import Use
from allocator.problem import cost
from allocator.problem.workload import Tensor
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.numbering import usable_bytes


class GreedyScheduler:
    """Keeps an op order, and tracks each pool's load at each op. `margins` are bytes to leave free.

    Largest first, each tensor goes to the first pool with room, and is copied only if it must be.
    """

    def __init__(
        self, encoding: Encoding, order: Sequence[str], margins: Mapping[str, int] | None = None
    ) -> None:
        self._encoding, self._graph = encoding, encoding.graph
        self._instance, self._candidates = self._graph.instance, self._graph.candidates
        self._position = {name: index for index, name in enumerate(order)}
        self._room = {
            pool.name: np.full(len(order) + 1, usable_bytes(pool) - (margins or {}).get(pool.name, 0))
            for pool in self._instance.pools
            if pool.capacity is not None
        }
        self.genome = encoding.blank(order)
        self._origins: dict[str, str] = {}
        self._reads: dict[tuple[str, int], tuple[str, int]] = {}
        live, tensors = self._graph.live_intervals(order), self._instance.tensors
        for tensor in sorted(tensors, key=lambda t: (len(self._candidates[t.name].origins) > 1, -t.size)):
            self._place(tensor, *live[tensor.name])

    def prefetching(self, advice: Mapping[tuple[str, int], int | None] | None = None) -> Genome:
        """Then, as Arm's Vela does, buffers each input that its op would otherwise wait for, if it fits.

        For some inputs of ops, `advice` gives the number of buffers to try first; `None` reads in place.
        """
        advice = advice or {}
        reads = [use for uses in self._graph.uses.values() for use in uses if use.way == "read"]
        for use in sorted(reads, key=lambda use: self._position[use.op.name]):
            key = use.op.name, use.position
            if key not in self._reads and not (key in advice and self._follow(use, advice[key])):
                self._buffer(use)
        return self.genome

    def _follow(self, use: Use, buffers: int | None) -> bool:
        if buffers is None:
            return True
        pool, position = (
            self._candidates[use.operand.tensor].copies[0].destination,
            self._position[use.op.name],
        )
        if fits := self._fits(pool, position, position + 1, self._size(use, pool, buffers)):
            self._read_from(use, pool, buffers)
        return fits

    def early_reads(self) -> set[tuple[str, int]]:
        """The copied constants whose first buffer also fits during the op before their own."""
        early = set()
        for (name, index), (pool, buffers) in self._reads.items():
            operand, position = self._instance.op_named[name].inputs[index], self._position[name]
            size = self._instance.tensor_named[operand.tensor].size
            size = max((operand.slices or ())[::buffers]) if buffers else size
            is_constant = self._instance.kinds[operand.tensor] == "constant"
            if is_constant and position and self._fits(pool, position - 1, position, size):
                self._claim(pool, position - 1, position, size)
                early.add((name, index))
        return early

    def _fits(self, pool: str, first: int, end: int, size: int) -> bool:
        return pool not in self._room or self._room[pool][first:end].min() >= self._rounded(pool, size)

    def _claim(self, pool: str, first: int, end: int, size: int) -> None:
        if pool in self._room:
            self._room[pool][first:end] -= self._rounded(pool, size)

    def _rounded(self, pool: str, size: int) -> int:
        return size + -size % self._instance.pool_named[pool].alignment

    def _place(self, tensor: Tensor, first: int, end: int) -> None:
        name, kind, uses = tensor.name, self._instance.kinds[tensor.name], self._graph.uses[tensor.name]
        candidates, positions = self._candidates[name], [self._position[use.op.name] for use in uses]
        origins = list(candidates.origins)
        if kind == "constant":
            origins.sort(key=lambda pool: self._instance.pool_named[pool].kind != "constant")
        origin = next((pool for pool in origins if self._fits(pool, first, end, tensor.size)), origins[-1])
        self._origins[name] = origin
        self._encoding.set_origin(self.genome, name, origin)
        if kind == "output" and origin not in candidates.homes:
            home = self._nearest(tensor, origin, candidates.homes)
            self._encoding.set_home(self.genome, name, home)
            self._claim(home, max(positions), end, tensor.size)
            end = max(positions) + 1
        self._claim(origin, first, end, tensor.size)
        for use, position in zip(uses, positions, strict=True):
            if origin not in use.pools:
                pool = self._nearest(tensor, origin, use.pools)
                streams = any(path.destination == pool for path in use.last_hops)
                whole = not streams or self._fits(pool, position, position + 1, tensor.size)
                self._read_from(use, pool, 0 if whole else self._buffers_that_fit(use, pool) or 1)

    def _nearest(self, tensor: Tensor, origin: str, pools: Sequence[str]) -> str:
        if len(pools) == 1:
            return pools[0]
        routes = self._graph.routes(tensor.name, tensor.size)
        return min((p for p in pools if (origin, p) in routes), key=lambda pool: routes[origin, pool].cycles)

    def _size(self, use: Use, pool: str, buffers: int) -> int:
        if not buffers:
            return self._instance.tensor_named[use.operand.tensor].size
        slices = use.operand.slices or ()
        return sum(self._rounded(pool, max(slices[half::buffers])) for half in range(buffers))

    def _buffers_that_fit(self, use: Use, pool: str) -> int | None:
        position = self._position[use.op.name]
        options = (2, 1) if len(use.operand.slices or ()) > 1 else (0,)
        return next(
            (n for n in options if self._fits(pool, position, position + 1, self._size(use, pool, n))), None
        )

    def _read_from(self, use: Use, pool: str, buffers: int) -> None:
        position = self._position[use.op.name]
        self._reads[use.op.name, use.position] = pool, buffers
        self._encoding.set_read(self.genome, use, pool, buffers)
        self._claim(pool, position, position + 1, self._size(use, pool, buffers))

    def _buffer(self, use: Use) -> None:
        instance, tensor = self._instance, self._instance.tensor_named[use.operand.tensor]
        origin = self._origins[tensor.name]

        def reading(pool: str) -> int:
            return sum(
                cost.operand_cycles(instance, use.op, use.operand, "read", part, instance.pool_named[pool])
                for part in range(use.op.parts)
            )

        paths = [
            p
            for p in self._candidates[tensor.name].copies
            if p.source == origin and p.destination in use.pools
        ]
        compute = sum(cost.compute_cycles(use.op, part) for part in range(use.op.parts))
        for path in sorted(paths, key=lambda path: reading(path.destination)):
            buffers = self._buffers_that_fit(use, path.destination)
            buffered = max(compute, reading(path.destination), cost.copy_cycles(instance, path, tensor.size))
            if buffers is not None and buffered < reading(origin):
                self._read_from(use, path.destination, buffers)
                return


def lean_genome(encoding: Encoding, order: Sequence[str]) -> Genome:
    """Asks least of small pools: tensors lie in the roomiest, and slices pass through one buffer."""
    graph, genome = encoding.graph, encoding.blank(order)
    rank = {name: roominess(pool) for name, pool in graph.instance.pool_named.items()}.__getitem__
    for name, candidates in graph.candidates.items():
        encoding.set_origin(genome, name, origin := max(candidates.origins, key=rank))
        if graph.instance.kinds[name] == "output":
            homes = (p for p in candidates.homes if p == origin or (origin, p) in graph.routes(name, 0))
            encoding.set_home(genome, name, max(homes, key=rank))
        for use in graph.uses[name]:
            if use.last_hops and origin not in use.pools:
                encoding.set_read(genome, use, max((path.destination for path in use.last_hops), key=rank), 1)
    return genome
