"""One shape for more rectangles than a picture can afford to draw one by one."""

from collections.abc import Sequence
from math import ceil
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Frame: TypeAlias = tuple[float, float, float, float]
"""A left, a top, a width and a height."""


def silhouette(frames: Sequence[Frame], plot: Frame, most_runs: int) -> str:
    """A path around the cells of the plot that the frames touch, on the finest grid that keeps it short."""
    x, y, width, tall = np.array(frames).T
    edge, top, across, height = plot
    cell = 1
    while True:
        rows, columns = ceil(height / cell), ceil(across / cell)
        low, left = _cells(y - top, cell, rows - 1), _cells(x - edge, cell, columns - 1)
        high = np.maximum(_cells(y + tall - top, cell, rows), low + 1)
        right = np.maximum(_cells(x + width - edge, cell, columns), left + 1)
        corners = np.zeros((columns + 1, rows + 1), dtype=np.int64)
        for corner, sign in (((left, low), 1), ((left, high), -1), ((right, low), -1), ((right, high), 1)):
            np.add.at(corners, corner, sign)
        covered = corners.cumsum(axis=0).cumsum(axis=1) > 0
        edges = np.argwhere(np.diff(covered, axis=1, prepend=False)) * cell
        if len(edges) <= 2 * most_runs:
            return "".join(
                f"M{edge + column:g} {top + start:g}h{cell}V{top + min(end, height):g}h-{cell}z"
                for column, start, _, end in edges.reshape(-1, 4).tolist()
            )
        cell += 1


def _cells(positions: NDArray[np.float64], cell: int, last: int) -> NDArray[np.int64]:
    return np.clip(np.rint(positions / cell), 0, last).astype(np.int64)
