"""A binary heap of pairs of integers, least first."""

from allocator.native.arrays import filled


class PairHeap:
    """A heap of (key, item) pairs. The least pair is `keys[0]`, `items[0]`."""

    def __init__(self, most: int) -> None:
        self.keys, self.items, self.count = filled(most + 1), filled(most + 1), 0

    def push(self, key: int, item: int) -> None:
        at = self.count
        self.count += 1
        while at and self.follows((at - 1) >> 1, key, item):
            parent = (at - 1) >> 1
            self.keys[at], self.items[at] = self.keys[parent], self.items[parent]
            at = parent
        self.keys[at], self.items[at] = key, item

    def pop(self) -> int:
        item = self.items[0]
        self.count -= 1
        self.sink(0, self.keys[self.count], self.items[self.count])
        return item

    def heapify(self) -> None:
        """Puts pairs that were written straight into the arrays in heap order."""
        for at in range(self.count // 2 - 1, -1, -1):
            self.sink(at, self.keys[at], self.items[at])

    def sink(self, at: int, key: int, item: int) -> None:
        """Replaces the pair at a position with one that is no less."""
        child = 2 * at + 1
        while child < self.count:
            if child + 1 < self.count and self.follows(child, self.keys[child + 1], self.items[child + 1]):
                child += 1
            if self.follows(child, key, item):
                break
            self.keys[at], self.items[at] = self.keys[child], self.items[child]
            at, child = child, 2 * child + 1
        self.keys[at], self.items[at] = key, item

    def follows(self, at: int, key: int, item: int) -> bool:
        return self.keys[at] > key or (self.keys[at] == key and self.items[at] > item)
