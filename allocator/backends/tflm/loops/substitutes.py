"""The built-in ops that a loop uses on older runtimes, in place of one that they lack and one that is slow.

They have no DYNAMIC_UPDATE_SLICE. But TFLite Micro's BATCH_TO_SPACE_ND reads its crops as it runs, copies
each input pixel to its row less the top crop, and leaves the rest of its output alone. So one pixel of `n`
channels, with a crop of `-k`, is a `memcpy` to byte `k`. The op's specification allows none of this, so
`guard.py` has each model test it.

Before 2025-03-20 their PAD tests every element's position, where CONCATENATION copies whole rows.
"""

from dataclasses import replace

from allocator.backends.tflm.loops.stage import zero_of
from allocator.backends.tflm.loops.tensors import Tensors
from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.rows import paddings


def for_older_runtimes(tensors: Tensors, op: Operator) -> Operator:
    """An op of a pass that writes the same bytes, provided that the starts of updates are negated."""
    if op.kind == "DYNAMIC_UPDATE_SLICE":
        whole, part, start = op.given_inputs
        pixel, column = replace(part, shape=(1, 1, part.size)), replace(whole, shape=(1, whole.size, 1))
        return cropped_copy(tensors, pixel, start, column)
    if op.origin is None and (sides := paddings(op)) and not any(sides[0] + sides[1] + sides[3]):
        return _with_columns(tensors, op, *sides[2])
    return op


def cropped_copy(tensors: Tensors, source: ModelTensor, crops: ModelTensor, output: ModelTensor) -> Operator:
    """The op that copies row `r` of the source to row `r - crops[0]` of the output, if it has such a row."""
    return Operator(
        kind="BATCH_TO_SPACE_ND", inputs=(source, tensors.integers([1]), crops), outputs=(output,)
    )


def _with_columns(tensors: Tensors, pad: Operator, left: int, right: int) -> Operator:
    stripe, value = pad.given_inputs[0], pad.input(2)
    fill, (_, rows, _, channels) = bytes(value.data) if value else zero_of(stripe), stripe.shape

    def columns(count: int) -> list[ModelTensor]:
        shape = 1, rows, count, channels
        return [tensors.constant(fill * rows * count * channels, shape, stripe)] if count else []

    inputs, options = (*columns(left), stripe, *columns(right)), {"Axis": 2, "FusedActivationFunction": 0}
    return Operator(kind="CONCATENATION", inputs=inputs, outputs=pad.outputs, options=options)
