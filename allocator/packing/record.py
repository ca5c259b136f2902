"""The best offsets and bound for one pool so far, which its searches share."""

import threading
from collections.abc import Callable

from allocator.native.arrays import IntArray
from allocator.packing.problem import Packed, Packing


class Record:
    def __init__(
        self,
        packing: Packing,
        offsets: IntArray,
        bound: int,
        good_enough: int,
        on_better: Callable[[Packed], None] | None,
    ) -> None:
        self.offsets, self.size, self.bound = offsets, packing.size(offsets), bound
        self.good_enough = good_enough
        self._packing, self._on_better, self._lock = packing, on_better, threading.Lock()

    @property
    def packed(self) -> Packed:
        with self._lock:
            return Packed(self.offsets, self.size, self.bound)

    @property
    def goal(self) -> int:
        return max(self.bound, self.good_enough)

    @property
    def settled(self) -> bool:
        """Whether the size is small enough, or is proved never to fit."""
        capacity = self._packing.capacity
        return self.size <= self.goal or (capacity is not None and self.bound > capacity)

    def offer(self, offsets: IntArray | None, bound: int = 0) -> None:
        """Takes valid offsets and a proved bound, each if it is better."""
        with self._lock:
            before = self.size, self.bound
            if offsets is not None and (size := self._packing.size(offsets)) < self.size:
                self.offsets, self.size = offsets, size
            self.bound = max(self.bound, bound)
            if self._on_better and before != (self.size, self.bound):
                self._on_better(Packed(self.offsets, self.size, self.bound))
