"""Places buffers that have no live range side by side, wherever they share bytes."""

from bisect import bisect_left
from collections.abc import Sequence
from heapq import heappop, heappush

from allocator.problem.plan import Buffer


def side_by_side(buffers: Sequence[Buffer]) -> list[tuple[Buffer, float, float]]:
    """Each buffer with its left and right edge, between 0 and 1, as wide as it can be."""
    columns: list[list[Buffer]] = []
    taken: list[tuple[int, int]] = []
    free: list[int] = []
    placed = []
    for buffer in sorted(buffers, key=lambda buffer: (buffer.offset, -buffer.size)):
        while taken and taken[0][0] <= buffer.offset:
            heappush(free, heappop(taken)[1])
        if not free:
            free.append(len(columns))
            columns.append([])
        column = heappop(free)
        columns[column].append(buffer)
        heappush(taken, (buffer.offset + buffer.size, column))
        placed.append((buffer, column))

    def right_edge(buffer: Buffer, column: int) -> int:
        later = range(column + 1, len(columns))
        return next((other for other in later if _meets(columns[other], buffer)), len(columns))

    return [(b, column / len(columns), right_edge(b, column) / len(columns)) for b, column in placed]


def _meets(column: Sequence[Buffer], buffer: Buffer) -> bool:
    below_end = bisect_left(column, buffer.offset + buffer.size, key=lambda other: other.offset)
    return below_end > 0 and column[below_end - 1].offset + column[below_end - 1].size > buffer.offset
