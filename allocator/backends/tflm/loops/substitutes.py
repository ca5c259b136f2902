"""The built-in ops that a loop uses on older runtimes, in place of those that they lack or run slowly.

They have no DYNAMIC_UPDATE_SLICE. But TFLite Micro's BATCH_TO_SPACE_ND reads its crops as it runs, copies
each input pixel to its row less the top crop, and leaves the rest of its output alone. So one pixel of `n`
channels, with a crop of `-k`, is a `memcpy` to byte `k`. The op's specification allows none of this, so
`guard.py` has each model test it.

Before 2025-03-20 their PAD tests every element's position, where CONCATENATION copies whole rows.

Edge Impulse's SDK has no GATHER where it is built for static memory, but it has GATHER_ND.
"""

from dataclasses import replace
from math import prod

from allocator.backends.tflm.loops.stage import zero_of
from allocator.backends.tflm.loops.tensors import Tensors
from allocator.base import sdks
from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.rows import paddings


def substituted(op: Operator, age: sdks.Age) -> Operator:
    """An op that writes the same bytes on runtimes of that age. Older ones need updates' starts negated."""
    if age == sdks.CURRENT or op.origin is not None:
        return op
    if op.kind == "DYNAMIC_UPDATE_SLICE":
        whole, part, start = op.given_inputs
        pixel, column = replace(part, shape=(1, 1, part.size)), replace(whole, shape=(1, whole.size, 1))
        return cropped_copy(Tensors(), pixel, start, column)
    if (sides := paddings(op)) and not any(sides[0] + sides[1] + sides[3]):
        return _with_columns(op, *sides[2])
    if op.kind == "GATHER" and age == sdks.OLDEST:
        return _by_rows(op)
    return op


def cropped_copy(tensors: Tensors, source: ModelTensor, crops: ModelTensor, output: ModelTensor) -> Operator:
    """The op that copies row `r` of the source to row `r - crops[0]` of the output, if it has such a row."""
    return Operator(
        kind="BATCH_TO_SPACE_ND", inputs=(source, tensors.integers([1]), crops), outputs=(output,)
    )


def _with_columns(pad: Operator, left: int, right: int) -> Operator:
    stripe, value = pad.given_inputs[0], pad.input(2)
    fill, (_, rows, _, channels) = bytes(value.data) if value else zero_of(stripe), stripe.shape

    def columns(count: int) -> list[ModelTensor]:
        shape = 1, rows, count, channels
        return [Tensors().constant(fill * rows * count * channels, shape, stripe)] if count else []

    inputs, options = (*columns(left), stripe, *columns(right)), {"Axis": 2, "FusedActivationFunction": 0}
    return Operator(kind="CONCATENATION", inputs=inputs, outputs=pad.outputs, options=options)


def _by_rows(gather: Operator) -> Operator:
    """A GATHER_ND of the same rows, which lie along the first axis that is longer than 1."""
    (source, indices), axis = gather.given_inputs, gather.options["Axis"]
    count, length = indices.elements, prod(source.shape[axis + 1 :])
    inputs = replace(source, shape=(source.shape[axis], length)), replace(indices, shape=(count, 1))
    return Operator(
        kind="GATHER_ND", inputs=inputs, outputs=(replace(gather.outputs[0], shape=(count, length)),)
    )
