"""Disjoint ranges of addresses, each with a value."""

from array import array
from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

T = TypeVar("T")

_PAST_ALL = 2**64 - 1
_BLOCK = 512


class Extents(Generic[T]):
    """Ranges with values. Their ends are sorted in short blocks, so that a change moves only a few."""

    def __init__(self) -> None:
        self._blocks = [array("Q", [_PAST_ALL])]
        self._last_of_block = [_PAST_ALL]
        self._ending_at: dict[int, tuple[int, int, T]] = {}

    def first_within(self, low: int, high: int) -> tuple[int, int, T] | None:
        """The lowest extent that has a byte in `[low, high)`, which is not empty."""
        block = self._blocks[bisect_right(self._last_of_block, low)]
        extent = self._ending_at.get(block[bisect_right(block, low)])
        return extent if extent and extent[0] < high else None

    def __bool__(self) -> bool:
        return bool(self._ending_at)

    def at(self, low: int, high: int) -> tuple[int, int, T] | None:
        """The extent that has the byte at `low`. It is found at once if it ends at `high`."""
        extent = self._ending_at.get(high)
        return extent if extent and extent[0] <= low else self.first_within(low, low + 1)

    def exchange(self, low: int, high: int, value: T) -> T | None:
        """Gives the extent of exactly that range a new value, and returns its old one, or else `None`."""
        extent = self._ending_at.get(high)
        if not extent or extent[0] != low:
            return None
        self._ending_at[high] = low, high, value
        return extent[2]

    def add(self, low: int, high: int, value: T) -> bool:
        """Adds an extent if its range is free, and says whether it was."""
        index = bisect_right(self._last_of_block, low)
        block = self._blocks[index]
        position = bisect_right(block, low)
        above = self._ending_at.get(block[position])
        if above and above[0] < high:
            return False
        block.insert(position, high)
        self._ending_at[high] = low, high, value
        if len(block) > 2 * _BLOCK:
            self._blocks[index : index + 1] = block[:_BLOCK], block[_BLOCK:]
            self._last_of_block.insert(index, block[_BLOCK - 1])
        return True

    def remove(self, high: int) -> None:
        """Removes the extent that ends at `high`."""
        del self._ending_at[high]
        index = bisect_left(self._last_of_block, high)
        block = self._blocks[index]
        del block[bisect_left(block, high)]
        if block:
            self._last_of_block[index] = block[-1]
        else:
            del self._blocks[index], self._last_of_block[index]
