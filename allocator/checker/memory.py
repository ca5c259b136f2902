"""What each byte of a pool holds as commands run, and which commands have touched it."""

from collections.abc import Iterator
from typing import NamedTuple

from allocator.checker.extents import Extents


class Data(NamedTuple):
    """Bytes of a tensor that were put there through `buffer`; its byte 0 would lie at `origin`."""

    buffer: str
    origin: int


class Cell(NamedTuple):
    data: tuple[Data, ...]
    """What was written, and then the views that share it."""
    writer: int | None
    """`None` for what is there from the start."""
    readers: dict[str, int]
    """Each engine's latest reader since; its earlier ones end before that one does."""


class Memory:
    def __init__(self) -> None:
        self._cells: Extents[Cell] = Extents()
        self._slices: Extents[Cell] = Extents()
        """The same bytes, for reads of only part of a cell, so that those never split `_cells`."""

    def first_wrong(self, low: int, high: int, data: Data) -> tuple[int, Cell | None] | None:
        """The first address in the range that does not hold `data`, and what it holds instead."""
        while low < high:
            extent = self._cells.first_within(low, low + 1)
            if extent is None or data not in extent[2].data:
                return low, extent[2] if extent else None
            low = extent[1]
        return None

    def read(self, low: int, high: int, command: int, engine: str) -> list[tuple[int, int]]:
        """Records a read, and returns each command that wrote those bytes, with an address."""
        writers = []
        while low < high and (extent := self._cells.first_within(low, high)):
            start, end, cell = extent
            if low <= start and end <= high:
                cell.readers[engine] = command
            else:
                for piece in _take(self._slices, low, min(end, high)):
                    piece[2].readers[engine] = command
                    self._slices.add(*piece)
            if cell.writer is not None:
                writers.append((cell.writer, max(start, low)))
            low = end
        return writers

    def write(self, low: int, high: int, data: Data, command: int | None) -> list[tuple[int, int]]:
        """Records a write, and returns each command that used the old bytes, with an address."""
        users = [
            (user, start)
            for cells in (self._slices, self._cells)
            for start, _, cell in _take(cells, low, high)
            for user in (cell.writer, *cell.readers.values())
            if user is not None
        ]
        if low < high:
            self._cells.add(low, high, Cell((data,), command, {}))
            self._slices.add(low, high, Cell((data,), None, {}))
        return users

    def share(self, low: int, high: int, data: Data) -> None:
        for start, end, cell in list(_take(self._cells, low, high)):
            self._cells.add(start, end, cell._replace(data=(*cell.data, data)))


def _take(cells: Extents[Cell], low: int, high: int) -> Iterator[tuple[int, int, Cell]]:
    """Removes what lies in a range, cutting the cells that reach outside it."""
    while low < high and (extent := cells.first_within(low, high)):
        start, end, cell = extent
        cells.remove(end)
        for outside in ((start, low), (high, end)):
            if outside[0] < outside[1]:
                cells.add(*outside, cell._replace(readers=dict(cell.readers)))
        yield max(start, low), min(end, high), cell
        low = end
