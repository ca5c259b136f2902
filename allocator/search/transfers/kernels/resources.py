"""Memory and engines as a scheduler sees them: what is free, and since when."""

from allocator.native.arrays import filled


class FreeBytes:
    """Each pool's free bytes, without addresses, as chunks in order of the time that they came free.

    Taking more than is free runs up a debt, which is how far the pool is over its budget.
    """

    def __init__(self, pools: int, most_chunks: int) -> None:
        self.stride = most_chunks
        self.since, self.amount = filled(pools * most_chunks), filled(pools * most_chunks)
        self.chunks, self.debt, self.repaid = filled(pools), filled(pools), filled(pools)
        self.budget, self.used = filled(pools), filled(pools)

    def reset(self, pool: int, budget: int) -> None:
        self.chunks[pool], self.budget[pool] = 1, budget
        self.debt[pool] = self.repaid[pool] = self.used[pool] = 0
        self.since[pool * self.stride], self.amount[pool * self.stride] = -1, budget

    def earliest(self, pool: int, size: int) -> int:
        """The time from which `size` bytes are free, or all that ever will be."""
        time = 0
        for chunk in range(pool * self.stride, pool * self.stride + self.chunks[pool]):
            if size <= 0:
                break
            size -= self.amount[chunk]
            time = self.since[chunk]
        return max(time, self.repaid[pool]) if size > 0 else time

    def take(self, pool: int, size: int, time: int) -> None:
        """Takes the bytes that came free last, which leaves the others to be filled ahead of time."""
        first = pool * self.stride
        end = later = first + self.chunks[pool]
        while self.since[later - 1] > time:
            later -= 1
        kept = later
        while size > 0:
            taken = min(size, self.amount[kept - 1])
            size -= taken
            self.amount[kept - 1] -= taken
            if kept - 1 == first:  # The bytes that were never used keep their chunk, even if empty.
                break
            if not self.amount[kept - 1]:
                kept -= 1
        for chunk in range(later, end):
            self.since[kept], self.amount[kept] = self.since[chunk], self.amount[chunk]
            kept += 1
        self.chunks[pool] = kept - first
        self.debt[pool] += size
        self.used[pool] = max(self.used[pool], self.budget[pool] - self.amount[first] + self.debt[pool])

    def give(self, pool: int, size: int, time: int) -> None:
        if self.debt[pool]:
            repaid = min(size, self.debt[pool])
            self.debt[pool] -= repaid
            self.repaid[pool] = max(self.repaid[pool], time)
            size -= repaid
        if not size:
            return
        end = place = pool * self.stride + self.chunks[pool]
        while self.since[place - 1] > time:
            place -= 1
        if self.since[place - 1] == time:
            self.amount[place - 1] += size
            return
        for chunk in range(end, place, -1):
            self.since[chunk], self.amount[chunk] = self.since[chunk - 1], self.amount[chunk - 1]
        self.since[place], self.amount[place] = time, size
        self.chunks[pool] += 1


class IdleTime:
    """When each engine is done, and the gaps before that into which a later copy could still slip."""

    def __init__(self, engines: int) -> None:
        self.recent, self.stride = 48, 64  # How many gaps of an engine are searched, and how many are kept.
        self.starts, self.ends = filled(engines * self.stride), filled(engines * self.stride)
        self.gaps, self.done = filled(engines), filled(engines)

    def reset(self, engine: int) -> None:
        self.gaps[engine] = self.done[engine] = 0

    def append(self, engine: int, ready: int, length: int) -> int:
        """Books a command after all the others, and returns its start."""
        start = max(ready, self.done[engine])
        if start > self.done[engine]:
            gap = engine * self.stride + self.gaps[engine]
            self.starts[gap], self.ends[gap] = self.done[engine], start
            self.count_gap(engine)
        self.done[engine] = start + length
        return start

    def insert(self, engine: int, ready: int, length: int) -> int:
        """Books a command in the earliest recent gap that holds it, and returns its start."""
        end, best = engine * self.stride + self.gaps[engine], -1
        for gap in range(end - 1, end - 1 - min(self.gaps[engine], self.recent), -1):
            if self.ends[gap] < ready + length:
                break
            if self.starts[gap] + length <= self.ends[gap]:
                best = gap
        if best < 0:
            return self.append(engine, ready, length)
        start = max(ready, self.starts[best])
        if start > self.starts[best]:
            for gap in range(end, best, -1):
                self.starts[gap], self.ends[gap] = self.starts[gap - 1], self.ends[gap - 1]
            self.ends[best], self.starts[best + 1] = start, start + length
            self.count_gap(engine)
        else:
            self.starts[best] = start + length
        return start

    def count_gap(self, engine: int) -> None:
        """Counts a new gap, and forgets all but the recent ones if that leaves no room for another."""
        self.gaps[engine] += 1
        if self.gaps[engine] == self.stride:
            first, dropped = engine * self.stride, self.stride - self.recent
            for gap in range(first, first + self.recent):
                self.starts[gap], self.ends[gap] = self.starts[gap + dropped], self.ends[gap + dropped]
            self.gaps[engine] = self.recent
