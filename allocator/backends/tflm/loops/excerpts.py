"""Ops whose edges no padding reproduces: transposed convolutions, padded averages and bilinear resizing.

Such an op runs unchanged on an excerpt of its source, as if those rows were the whole image. The rows near a
cut come out wrong, and are dropped. At the top and the bottom the excerpt stops moving, so that its edge is
the image's own. The kernel thus computes each row that is kept just as it would have, however it rounds.

    a 3x3 average of 6 rows     the excerpt     the row kept
    row 0                       0 1 .           the first
    row 3                       2 3 4           the second
    row 5                       . 4 5           the third

A dot is a row that the loop does not hold then. Any bytes will do for it.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.stage import DTYPES, Stage
from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.model import SAME, ModelTensor, Operator
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.rows import windows_of
from allocator.frontends.tflite.windows import margins, reach, transposed_slides

_MOST_REPEATS = 512
"""The largest factor of a resize, whose integer kernel holds its scale and half of that in ten bits."""


@dataclass(frozen=True, slots=True)
class Excerpt(Stage):
    """A stage that runs its op on an excerpt of its one source."""

    def is_exact_with(self, options: RuntimeOptions) -> bool:
        return not (options.may_run_cmsis_nn and cmsis_nn.misplaces_rows(self.op))

    def lengths(self, first: int, end: int) -> tuple[int, int]:
        """The rows in the excerpt for those output rows, and the rows that the op makes of it."""
        (low, high), height = self.needs(first, end), self.sources[0].shape[1]
        length = high - low + low % self.stride
        length += (height - length) % self.stride  # The kernel's padding depends on that remainder.
        if self.rows > 1:
            length = min(length, height)
        return length, self.output.shape[1] - (height - length) * self.repeat // self.stride

    def add_to(self, builder: PassBuilder, window: ModelTensor, first: int, stripe: ModelTensor) -> None:
        """Adds the ops that make a stripe, which starts at row `first` in pass 0, from the rows it needs."""
        source, rate = self.sources[0], stripe.shape[1]
        length, made = self.lengths(first, first + rate)
        wanted = first + builder.numbers * rate + np.arange(rate)
        held = self.needs(first, first + rate)[0] + builder.numbers * (rate * self.stride // self.repeat)
        starts = held - held % self.stride
        if self.rows > 1:  # A window of one row never crosses an edge.
            starts = starts.clip(0, source.shape[1] - length)
        taken, kept = starts + np.arange(length) - held, wanted - starts * self.repeat // self.stride
        matters = ((wanted >= 0) & (wanted < self.output.shape[1])).any(axis=1)

        if _are_all_rows(taken[matters], window.shape[1]):
            excerpt = builder.aligned(window)
        else:
            excerpt = builder.fresh(source, length)
            _pick(builder, window, taken, excerpt)
        if _are_all_rows(kept[matters], made):
            builder.add(self._between(builder, excerpt, stripe))
        else:
            result = builder.fresh(self.output, made)
            builder.add(self._between(builder, excerpt, result))
            _pick(builder, result, kept, stripe)

    def _between(self, builder: PassBuilder, excerpt: ModelTensor, result: ModelTensor) -> Operator:
        op, tensors = self.op, builder.tensors
        if op.kind == "TRANSPOSE_CONV":
            weights, _, *bias = op.inputs[1:]
            weights, *bias = (each and tensors.kept(each) for each in (weights, *bias))
            inputs = (tensors.integers(result.shape), weights, excerpt, *bias)
            return replace(op, inputs=inputs, outputs=(result,))
        if op.kind == "RESIZE_BILINEAR":
            return replace(op, inputs=(excerpt, tensors.integers(result.shape[1:3])), outputs=(result,))
        return replace(op, inputs=(excerpt,), outputs=(result,))


def _are_all_rows(picked: NDArray[np.int64], count: int) -> bool:
    return picked.shape[1] == count and bool((picked == np.arange(count)).all())


def _pick(builder: PassBuilder, source: ModelTensor, rows: NDArray[np.int64], target: ModelTensor) -> None:
    """Copies the rows that each pass names. For one that the source lacks, it takes the nearest."""
    index = builder.index(rows.shape[1], lambda _: rows.clip(0, source.shape[1] - 1))
    builder.gather(source, index, target, 1)


def padded_average(stage: Stage) -> Excerpt:
    """The stage of a pool that leaves the padding out of its count, so that no value can stand for it."""
    (above, _), _ = margins(stage.op)
    return Excerpt(stage.op, stage.sources, rows=stage.rows, stride=stage.stride, phase=-above)


def transposed_convolution(op: Operator) -> Excerpt | None:
    """The stage of one with the usual size of output and no gaps between windows, as CMSIS-NN assumes."""
    source, axes = op.input(2), transposed_slides(op)
    if not (source and axes and source in windows_of(op)) or source.constant or source.type not in DTYPES:
        return None
    for axis, taps, length in zip(axes, reach(op), op.outputs[0].shape[1:3], strict=True):
        overhang = 0 if op.options["Padding"] == SAME else taps - axis.stride
        if taps < axis.stride or length != axis.outputs * axis.stride + overhang:
            return None
    stride, halo = axes[0].stride, (reach(op)[0] - 1) // axes[0].stride
    return Excerpt(op, (source,), rows=halo + 1, repeat=stride, phase=axes[0].padding - halo * stride)


def bilinear_resizing(stage: Stage) -> Excerpt | None:
    """The stage of a resize whose kernel holds its scale exactly, and so has the same one for an excerpt."""
    op, (source,), size = stage.op, stage.sources, stage.op.input(1)
    inputs, outputs = source.shape[1], stage.output.shape[1]
    if op.options.get("AlignCorners") or not (size and size.values == stage.output.shape[1:3]):
        return None
    if inputs % outputs == 0:
        return Excerpt(op, (source,), rows=inputs // outputs, stride=inputs // outputs)
    repeat, rest = divmod(outputs, inputs)
    if rest or repeat & (repeat - 1) or repeat > _MOST_REPEATS:
        return None
    phase = -repeat // 2 if op.options.get("HalfPixelCenters") else 0
    return Excerpt(op, (source,), rows=2, repeat=repeat, phase=phase)
