"""The best offsets and lower bound for one pool so far, which its searches share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock

from allocator.base.errors import FalseProofError
from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout
from allocator.packing.problem import Packed


class BestPacking:
    """The best offsets, their size and the best bound, with the methods that found them."""

    def __init__(self, layout: Layout, offsets: IntArray, bound: int, good_enough: int = 0) -> None:
        self.layout, self.good_enough = layout, good_enough
        self.offsets, self.size, self.bound = offsets, layout.packing.size(offsets), bound
        self.method, self.bound_method = "first fit", "the largest load"
        self._listeners: list[Callable[[], object]] = []
        self._lock = RLock()

    @property
    def packed(self) -> Packed:
        with self._lock:
            return Packed(self.offsets, self.size, self.bound)

    @property
    def target(self) -> int:
        """The size that would end the search."""
        return max(self.bound, self.good_enough)

    @property
    def settled(self) -> bool:
        """Whether the size is small enough, or is proved never to fit."""
        return self.size <= self.target or not self.layout.packing.fits(self.bound)

    @contextmanager
    def reporting(self, listener: Callable[[], object]) -> Iterator[None]:
        """Calls the listener after each better size or bound, from any thread but from one at a time."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.pop()

    def offer(self, method: str, offsets: IntArray | None, bound: int = 0) -> None:
        """Takes valid offsets and a proved bound, each if it is better."""
        with self._lock:
            before = self.size, self.bound
            if offsets is not None and (size := self.layout.packing.size(offsets)) < self.size:
                self.offsets, self.size, self.method = offsets, size, method
            if bound > self.bound:
                self.bound, self.bound_method = bound, method
            FalseProofError.unless_below("pool size", self.bound, self.size)
            if before != (self.size, self.bound):
                for listener in self._listeners:
                    listener()
