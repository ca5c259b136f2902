"""What each byte of a pool holds as commands run, and which commands have touched it."""

from collections.abc import Iterator
from typing import NamedTuple

from allocator.checker.extents import Extents


class Data(NamedTuple):
    """Bytes of a tensor that were put there through `buffer`; its byte 0 would lie at `origin`."""

    buffer: str
    origin: int


class Cell(NamedTuple):
    data: Data
    writer: int | None
    """`None` for what is there from the start."""
    readers: dict[str, int]
    """Each engine's latest reader since; its earlier ones end before that one does."""


class Memory:
    def __init__(self) -> None:
        self._cells: Extents[Cell] = Extents()

    def first_wrong(self, low: int, high: int, data: Data) -> tuple[int, Cell | None] | None:
        """The first address in the range that does not hold `data`, and what it holds instead."""
        while low < high:
            extent = self._cells.first_within(low, low + 1)
            if extent is None or extent[2].data != data:
                return low, extent[2] if extent else None
            low = extent[1]
        return None

    def read(self, low: int, high: int, command: int, engine: str) -> list[tuple[int, int]]:
        """Records a read, and returns each command that wrote those bytes, with an address."""
        read: list[tuple[int, int, Cell]] = []
        for start, end, cell in self._take(low, high):
            cell.readers[engine] = command
            if read and read[-1][1:] == (start, cell):  # Or each later reader would visit every slice.
                start = read.pop()[0]
            read.append((start, end, cell))
        for extent in read:
            self._cells.add(*extent)
        return [(cell.writer, start) for start, _, cell in read if cell.writer is not None]

    def write(self, low: int, high: int, data: Data, command: int | None) -> list[tuple[int, int]]:
        """Records a write, and returns each command that used the old bytes, with an address."""
        users = [
            (user, start)
            for start, _, cell in self._take(low, high)
            for user in (cell.writer, *cell.readers.values())
            if user is not None
        ]
        if low < high:
            self._cells.add(low, high, Cell(data, command, {}))
        return users

    def _take(self, low: int, high: int) -> Iterator[tuple[int, int, Cell]]:
        """Removes what lies in a range, cutting the cells that reach outside it."""
        while low < high and (extent := self._cells.first_within(low, high)):
            start, end, cell = extent
            self._cells.remove(end)
            if start < low:
                self._cells.add(start, low, cell._replace(readers=dict(cell.readers)))
            if high < end:
                self._cells.add(high, end, cell._replace(readers=dict(cell.readers)))
            yield max(start, low), min(end, high), cell
            low = end
