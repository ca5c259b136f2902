"""Each pool's addresses as a linked list of extents, each either held by a slot or free since some time."""

from allocator.native.arrays import filled

FREE = -1
MANY_EXTENTS = 64


class AddressSpace:
    def __init__(self, pools: int, most_claims: int) -> None:
        most = pools + 2 * most_claims
        self.start, self.end, self.since = filled(most), filled(most), filled(most)
        self.slot, self.next, self.previous = filled(most), filled(most), filled(most)
        self.first, self.latest = filled(pools), filled(pools)
        self.count, self.room = filled(pools), filled(pools)
        self.extents = 0

    def add_pool(self, pool: int, room: int) -> None:
        """Empties a pool. To begin again, call it for each pool in turn."""
        self.extents, self.room[pool] = pool + 1, room
        self.first[pool] = self.latest[pool] = pool
        self.start[pool], self.end[pool], self.since[pool], self.count[pool] = 0, room, 0, 1
        self.slot[pool], self.next[pool], self.previous[pool] = FREE, -1, -1

    def extent_at(self, pool: int, offset: int) -> int:
        extent = self.latest[pool]
        while self.start[extent] > offset:
            extent = self.previous[extent]
        while self.end[extent] <= offset:
            extent = self.next[extent]
        return extent

    def claim(self, pool: int, offset: int, size: int, slot: int) -> int:
        """Gives a slot these bytes, and returns their extent. What is left of others keeps its own number."""
        left, claimed = self.extent_at(pool, offset), self.extents
        self.extents += 1
        if self.start[left] < offset:
            right = self.split(pool, left, offset)
        else:
            left, right = self.previous[left], left
        while right >= 0 and self.end[right] <= offset + size:
            right = self.next[right]
            self.count[pool] -= 1
        if right >= 0:
            self.start[right] = offset + size
        self.start[claimed], self.end[claimed], self.slot[claimed] = offset, offset + size, slot
        self.link(pool, left, claimed)
        self.link(pool, claimed, right)
        self.count[pool] += 1
        self.latest[pool] = claimed
        return claimed

    def split(self, pool: int, extent: int, offset: int) -> int:
        upper = self.extents
        self.extents += 1
        self.start[upper], self.end[upper], self.end[extent] = offset, self.end[extent], offset
        self.slot[upper], self.since[upper] = self.slot[extent], self.since[extent]
        self.link(pool, upper, self.next[extent])
        self.link(pool, extent, upper)
        self.count[pool] += 1
        return upper

    def link(self, pool: int, lower: int, upper: int) -> None:
        if lower < 0:
            self.first[pool] = upper
        else:
            self.next[lower] = upper
        if upper >= 0:
            self.previous[upper] = lower

    def release(self, pool: int, extent: int, time: int) -> None:
        self.slot[extent], self.since[extent] = FREE, time
        if self.joins(pool, extent, self.next[extent]):
            self.absorb_next(pool, extent)
        if self.joins(pool, self.previous[extent], extent):
            self.absorb_next(pool, self.previous[extent])

    def joins(self, pool: int, lower: int, upper: int) -> bool:
        """Whether to join two free extents. That forgets which came free earlier, but shortens the list."""
        if lower < 0 or upper < 0 or self.slot[lower] != FREE or self.slot[upper] != FREE:
            return False
        small = self.end[upper] - self.start[lower] <= self.room[pool] // 16
        return self.since[lower] == self.since[upper] or self.count[pool] > MANY_EXTENTS * (1 if small else 4)

    def absorb_next(self, pool: int, extent: int) -> None:
        upper = self.next[extent]
        self.end[extent], self.since[extent] = self.end[upper], max(self.since[extent], self.since[upper])
        self.link(pool, extent, self.next[upper])
        self.count[pool] -= 1
        if self.latest[pool] == upper:
            self.latest[pool] = extent
