"""What each byte of a pool holds as commands run, and which commands have touched it."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from allocator.checker.extents import Extents

Data: TypeAlias = tuple[str, int]
"""Bytes of a tensor: the buffer through which they were put there, and where its byte 0 would lie."""


class Cell(NamedTuple):
    """A range of bytes that one command wrote."""

    data: tuple[Data, ...]
    """What was written, and then the views that share it."""
    writer: int | None
    """The command that wrote the bytes, or `None` for what is there from the start."""
    readers: dict[str, int]
    """Each engine's latest reader since; its earlier ones end before that one does."""


class WrongDataError(Exception):
    """A byte that is read does not hold what it should."""

    def __init__(self, address: int, cell: Cell | None) -> None:
        self.address, self.cell = address, cell


class Memory:
    """The bytes of one pool."""

    def __init__(self) -> None:
        self._cells: Extents[Cell] = Extents()
        self._slices: Extents[Cell] = Extents()
        """The readers of only part of a cell, kept apart so that those never split `_cells`."""

    def holding(self, low: int, high: int, data: Data) -> list[tuple[int, int, Cell]]:
        """The cells in a range. Raises `WrongDataError` unless every byte holds `data`."""
        found = []
        while low < high:
            extent = self._cells.at(low, high)
            if extent is None or data not in extent[2].data:
                raise WrongDataError(low, extent[2] if extent else None)
            found.append(extent)
            low = extent[1]
        return found

    def read(self, low: int, high: int, data: Data, command: int, engine: str) -> list[tuple[int, int]]:
        """Checks and records a read, and returns each command that wrote those bytes, with an address."""
        writers = []
        for start, end, cell in self.holding(low, high, data):
            if low <= start and end <= high:
                cell.readers[engine] = command
            else:
                self._read_slice(max(start, low), min(end, high), command, engine)
            if cell.writer is not None:
                writers.append((cell.writer, max(start, low)))
        return writers

    def _read_slice(self, low: int, high: int, command: int, engine: str) -> None:
        for start, end, cell in [*_take(self._slices, low, high), (high, high, Cell((), None, {}))]:
            if low < start:
                self._slices.add(low, start, Cell((), None, {engine: command}))
            if start < end:
                cell.readers[engine] = command
                self._slices.add(start, end, cell)
            low = end

    def write(self, low: int, high: int, data: Data, command: int | None) -> list[tuple[int, int]]:
        """Records a write, and returns each command that used the old bytes, with an address."""
        if low >= high:
            return []
        new = Cell((data,), command, {})
        if same := self._cells.exchange(low, high, new):
            old = [(low, high, same)]
        else:
            old = list(_take(self._cells, low, high))
            self._cells.add(low, high, new)
        if self._slices:
            old += _take(self._slices, low, high)
        return [
            (user, start)
            for start, _, cell in old
            for user in (cell.writer, *cell.readers.values())
            if user is not None
        ]

    def share(self, low: int, high: int, data: Data) -> None:
        for start, end, cell in list(_take(self._cells, low, high)):
            self._cells.add(start, end, Cell((*cell.data, data), cell.writer, cell.readers))


def _take(cells: Extents[Cell], low: int, high: int) -> Iterator[tuple[int, int, Cell]]:
    """Removes what lies in a range, cutting the cells that reach outside it."""
    while low < high and (extent := cells.first_within(low, high)):
        start, end, cell = extent
        cells.remove(end)
        if start < low:
            cells.add(start, low, Cell(cell.data, cell.writer, dict(cell.readers)))
        if high < end:
            cells.add(high, end, Cell(cell.data, cell.writer, dict(cell.readers)))
        yield max(start, low), min(end, high), cell
        low = end
