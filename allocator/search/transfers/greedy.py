"""Schedules made in one greedy pass: the baselines' own, and where the search starts."""

from collections.abc import Mapping, Sequence

import numpy as np

from allocator.graph.records import Task, Use, Value
from allocator.problem.hardware import roominess
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.flattening import usable_bytes


class GreedyScheduler:
    """Keeps an order of tasks, and tracks each pool's load at each. `margins` are bytes to leave free.

    Largest first, each value goes to the first pool with room, and is copied only if it must be.
    """

    def __init__(
        self, encoding: Encoding, order: Sequence[Task], margins: Mapping[str, int] | None = None
    ) -> None:
        self._encoding, self._tables = encoding, encoding.tables
        self._position = {task: index for index, task in enumerate(order)}
        self._room = {
            index: np.full(len(order) + 1, usable_bytes(pool) - (margins or {}).get(pool.name, 0))
            for index, pool in enumerate(self._tables.pools)
            if pool.capacity is not None
        }
        self.genome = encoding.blank(order)
        self._origins: dict[Value, int] = {}
        self._reads: dict[Use, tuple[int, int]] = {}
        live = self._tables.live_ranges(order)
        for value in sorted(
            self._tables.values, key=lambda each: (len(each.candidates.origins) > 1, -each.size)
        ):
            self._place(value, *live[value.index])

    def prefetching(self, advice: Mapping[Use, int | None] | None = None) -> Genome:
        """Buffers each input that its task would otherwise wait for, if it fits, as Arm's Vela does.

        For some inputs, `advice` gives the number of buffers to try first; `None` reads in place.
        """
        advice = advice or {}
        reads = [use for value in self._tables.values for use in value.uses if use.way == "read"]
        for use in sorted(reads, key=lambda use: self._position[use.task]):
            if use not in self._reads and not (use in advice and self._follow(use, advice[use])):
                self._buffer(use)
        return self.genome

    def _follow(self, use: Use, buffers: int | None) -> bool:
        if buffers is None:
            return True
        pool = use.value.candidates.copies[0].destination
        fits = buffers in _buffer_counts(use, pool) and self._fits_during(use, pool, buffers)
        if fits:
            self._read_from(use, pool, buffers)
        return fits

    def early_reads(self) -> set[Use]:
        """The copied constants whose first buffer also fits during the task before their own."""
        early = set()
        for use, (pool, buffers) in self._reads.items():
            position, size = self._position[use.task], _sizes(use, buffers)[0]
            if use.value.kind == "constant" and position and self._fits(pool, position - 1, position, size):
                self._claim(pool, position - 1, position, size)
                early.add(use)
        return early

    def _fits(self, pool: int, first: int, end: int, size: int) -> bool:
        return pool not in self._room or self._room[pool][first:end].min() >= self._rounded(pool, size)

    def _fits_during(self, use: Use, pool: int, buffers: int) -> bool:
        position = self._position[use.task]
        return self._fits(pool, position, position + 1, self._size(use, pool, buffers))

    def _claim(self, pool: int, first: int, end: int, size: int) -> None:
        if pool in self._room:
            self._room[pool][first:end] -= self._rounded(pool, size)

    def _rounded(self, pool: int, size: int) -> int:
        return size + -size % self._tables.pools[pool].alignment

    def _size(self, use: Use, pool: int, buffers: int) -> int:
        return sum([self._rounded(pool, size) for size in _sizes(use, buffers)])

    def _place(self, value: Value, first: int, end: int) -> None:
        origins, homes = list(value.candidates.origins), value.candidates.homes
        if value.kind == "constant":
            origins.sort(key=lambda pool: self._tables.pools[pool].kind != "constant")
        origin = next(
            (pool for pool in origins[:-1] if self._fits(pool, first, end, value.size)), origins[-1]
        )
        self._origins[value] = origin
        self._encoding.set_origin(self.genome, value, origin)
        if value.kind == "output" and origin not in homes:
            home = self._nearest(value, origin, homes)
            made = max(self._position[use.task] for use in value.uses)
            self._encoding.set_home(self.genome, value, home)
            self._claim(home, made, end, value.size)
            end = made + 1
        self._claim(origin, first, end, value.size)
        for use in value.uses:
            if origin not in use.pools:
                pool = self._nearest(value, origin, use.pools)
                counts = sorted(_buffer_counts(use, pool), key=lambda count: (count > 0, -count))
                fitting = (count for count in counts[:-1] if self._fits_during(use, pool, count))
                self._read_from(use, pool, next(fitting, counts[-1]))

    def _nearest(self, value: Value, origin: int, pools: Sequence[int]) -> int:
        if len(pools) == 1:
            return pools[0]
        routes = self._tables.routes(value, value.size)
        return min(
            (pool for pool in pools if (origin, pool) in routes), key=lambda pool: routes[origin, pool].cycles
        )

    def _read_from(self, use: Use, pool: int, buffers: int) -> None:
        position = self._position[use.task]
        self._reads[use] = pool, buffers
        self._encoding.set_read(self.genome, use, pool, buffers)
        self._claim(pool, position, position + 1, self._size(use, pool, buffers))

    def _buffer(self, use: Use) -> None:
        """Reads an input through the most buffers that fit, in the quickest pool in which that saves time."""
        origin, compute = self._origins[use.value], sum(use.task.compute)
        links = [
            link
            for link in use.value.candidates.copies
            if link.source == origin and link.destination in use.pools
        ]
        for link in sorted(links, key=lambda link: sum(use.cycles[link.destination])):
            pool, copying = link.destination, self._tables.copy_cycles(link, use.value.size)
            counts = _buffer_counts(use, pool)
            fitting = [
                n for n in sorted(counts - {0} or counts, reverse=True) if self._fits_during(use, pool, n)
            ]
            if fitting and max(compute, sum(use.cycles[pool]), copying) < sum(use.cycles[origin]):
                self._read_from(use, pool, fitting[0])
                return


def _buffer_counts(use: Use, pool: int) -> set[int]:
    """The numbers of buffers through which an input can stream in a pool, and 0 if it can lie there whole."""
    counts = {len(stream.sizes) for stream in use.streams if stream.link.destination == pool}
    return counts | {0} if use.value.candidates.fills[pool] else counts


def _sizes(use: Use, buffers: int) -> Sequence[int]:
    """The sizes of that many buffers of an input's stream or, with 0, of a whole copy."""
    if not buffers:
        return [use.value.size]
    return next(each.sizes for each in use.streams if len(each.sizes) == buffers)


def lean_genome(encoding: Encoding, order: Sequence[Task]) -> Genome:
    """A genome that spares small pools: values lie in the roomiest, and slices pass through one buffer."""
    tables, genome = encoding.tables, encoding.blank(order)
    rank = [roominess(pool) for pool in tables.pools].__getitem__
    for value in tables.values:
        origin = max(value.candidates.origins, key=rank)
        encoding.set_origin(genome, value, origin)
        if value.kind == "output":
            homes = (
                pool
                for pool in value.candidates.homes
                if pool == origin or (origin, pool) in tables.routes(value, 0)
            )
            encoding.set_home(genome, value, max(homes, key=rank))
        for use in value.uses:
            if use.streams and origin not in use.pools:
                roomiest = max((link.destination for link in use.stream_links), key=rank)
                encoding.set_read(genome, use, roomiest, 1)
    return genome
