"""The rows of a tensor that a loop holds for its readers, and where padding must replace some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

from allocator.firmware.loops.stages import Stage
from allocator.frontends.tflite.model import ModelTensor


class NoLoop(Exception):  # noqa: N818
    """These ops cannot run as a loop with stripes of this height."""


@dataclass
class Window:
    """In pass `i` it holds `rows` rows, from `first + i * step` on. The first `halo` are old."""

    tensor: ModelTensor
    block: str
    first: int
    rows: int
    step: int
    halo: int
    sides: tuple[int, int]
    readers: Sequence[Stage]
    passes: int
    filled: bool = False
    masks: dict[int, int] = field(init=False)
    """For each pass that has padding among its new rows, where in the window `mask_rows` rows of it go."""
    mask_rows: int = field(init=False)
    spare: tuple[int, int] = field(init=False)
    """The rows before and after it that a mask may reach into."""

    def __post_init__(self) -> None:
        height = self.tensor.shape[1]
        above, below = (max(getattr(each, side) for each in self.readers) for side in ("above", "below"))
        upper, lower = self._new_rows(-above, 0), self._new_rows(height, height + below)
        if upper.keys() & lower.keys():
            raise NoLoop
        self.mask_rows = rows = max((end - low for low, end in (upper | lower).values()), default=0)
        # A mask may cover any other row outside the image.
        starts = {i: min(max(end - rows, self._top(i)), -rows) for i, (_, end) in upper.items()}
        starts |= {i: max(min(low, self._top(i) + self.rows - rows), height) for i, (low, _) in lower.items()}
        self.masks = {i: start - self._top(i) for i, start in starts.items()}
        starts_and_0 = [0, *self.masks.values()]
        self.spare = -min(starts_and_0), max(0, max(starts_and_0) + rows - self.rows)

    @property
    def fill(self) -> bytes:
        return max(each.fill for each in self.readers)

    @property
    def row_shape(self) -> tuple[int, int]:
        return self.tensor.shape[2] + sum(self.sides), self.tensor.shape[3]

    @property
    def row_size(self) -> int:
        return prod(self.row_shape) * self.tensor.element_bytes

    def _top(self, index: int) -> int:
        return self.first + index * self.step

    def _new_rows(self, low: int, end: int) -> dict[int, tuple[int, int]]:
        """By pass, those of the rows `[low, end)` that it brings into the window."""
        earliest = max(0, (low - self.first - self.rows) // self.step + 1)
        latest = min(self.passes - 1, (end - 1 - self.first) // self.step)
        spans = {
            i: (max(low, self._top(i) + self.halo * (i > 0)), min(end, self._top(i) + self.rows))
            for i in range(earliest, latest + 1)
        }
        return {i: span for i, span in spans.items() if span[0] < span[1]}
