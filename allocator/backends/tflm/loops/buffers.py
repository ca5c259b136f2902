"""The rows of a tensor that a loop holds for its readers, with the padding that those expect."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.stage import NoLoopError, Stage, zero_of
from allocator.backends.tflm.loops.tensors import BlockPlace
from allocator.frontends.tflite.model import ModelTensor, Operator, aligned


class RollingBuffer:
    """A buffer that holds, in pass `i`, the `rows` of pass 0 moved on by `i * step`.

    The first `halo` of them are the last pass's last. Each has `sides` columns of padding. A row above or
    below the image is overwritten with padding, by a mask, in the pass that brings it in.
    """

    def __init__(
        self,
        builder: PassBuilder,
        tensor: ModelTensor,
        readers: Sequence[Stage],
        *,
        rows: range,
        step: int,
        halo: int,
        sides: tuple[int, int],
    ) -> None:
        self._builder, self._tensor, self._halo, self._sides = builder, tensor, halo, sides
        self.rows, self.step, self.is_filled = rows, step, False
        self._fill = max(each.fill for each in readers)
        self._row_shape = tensor.shape[2] + sum(sides), tensor.shape[3]
        self._row_size = prod(self._row_shape) * tensor.element_bytes
        self._mask_rows, self._masks = self._masking(
            max(r.above for r in readers), max(r.below for r in readers)
        )
        # A mask may reach into spare rows, before or after the others.
        starts = [0, *self._masks.values()]
        self._start = aligned(-min(starts) * self._row_size)
        """The offset of its first row in its block."""
        self._block = builder.block(
            self._start + max(len(rows), max(starts) + self._mask_rows) * self._row_size
        )

    def view(self, first: int, end: int) -> ModelTensor:
        """The rows that are `[first, end)` in pass 0."""
        place = BlockPlace(self._block, self._start + (first - self.rows.start) * self._row_size)
        return self._builder.tensors.view(self._tensor, (1, end - first, *self._row_shape), place)

    @property
    def new_rows(self) -> ModelTensor:
        return self.view(self.rows.start + self._halo, self.rows.stop)

    def fill(self, stripe: ModelTensor) -> None:
        """Adds the ops that make it ready for its readers. The `stripe` may lie in it already."""
        builder, new, self.is_filled = self._builder, self.new_rows, True
        if any(self._sides):
            self._pad(stripe, new)
        elif new != stripe:
            builder.copy(stripe, new)
        if halo := self._halo and builder.fresh(new, self._halo, carried=True):
            builder.copy(halo, self.view(self.rows.start, self.rows.start + self._halo))
        if self._masks:
            self._mask()
        if halo:
            builder.copy(self.view(self.rows.stop - self._halo, self.rows.stop), halo)

    def _pad(self, stripe: ModelTensor, padded: ModelTensor) -> None:
        tensors = self._builder.tensors
        inputs = [stripe, tensors.integers([(0, 0), (0, 0), self._sides, (0, 0)])]
        if own_value := self._fill != zero_of(stripe):
            inputs.append(tensors.constant(self._fill, (1,), stripe))
        self._builder.add(
            Operator(kind="PADV2" if own_value else "PAD", inputs=tuple(inputs), outputs=(padded,))
        )

    def _mask(self) -> None:
        """Adds the op that writes the rows of padding.

        A pass cannot skip it. With no padding to write, it writes to a block that nothing reads.
        """
        builder, size = self._builder, self._mask_rows * self._row_size
        unused = builder.block(size)

        def starts(offsets: Mapping[str, int]) -> NDArray[np.int64]:
            column = np.full((builder.passes, 1), offsets[unused])
            for index, row in self._masks.items():
                column[index] = offsets[self._block] + self._start + row * self._row_size
            return column

        mask = builder.tensors.constant(self._fill * (size // len(self._fill)), (size,))
        builder.update(builder.workspace, mask, builder.index(1, starts), self._block, unused)

    def _masking(self, above: int, below: int) -> tuple[int, dict[int, int]]:
        """The rows in a mask, and for each pass that needs one, the place at which it starts."""
        height = self._tensor.shape[1]
        upper, lower = self._arrivals(-above, 0), self._arrivals(height, height + below)
        if upper.keys() & lower.keys():
            raise NoLoopError
        rows = max(map(len, (upper | lower).values()), default=0)
        # A mask may also cover any other row outside the image.
        starts = {i: min(max(new.stop - rows, self._top(i)), -rows) for i, new in upper.items()}
        starts |= {
            i: max(min(new.start, self._top(i) + len(self.rows) - rows), height) for i, new in lower.items()
        }
        return rows, {i: start - self._top(i) for i, start in starts.items()}

    def _top(self, index: int) -> int:
        return self.rows.start + index * self.step

    def _arrivals(self, low: int, end: int) -> dict[int, range]:
        """Those of the rows `[low, end)` that each pass brings in."""
        earliest = max(0, (low - self.rows.stop) // self.step + 1)
        latest = min(self._builder.passes - 1, (end - 1 - self.rows.start) // self.step)
        spans = {
            i: range(max(low, self._top(i) + self._halo * (i > 0)), min(end, self._top(i) + len(self.rows)))
            for i in range(earliest, latest + 1)
        }
        return {i: span for i, span in spans.items() if span}
