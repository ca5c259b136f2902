"""Writes bytes at a varying offset on runtimes that have no DYNAMIC_UPDATE_SLICE.

TFLite Micro's BATCH_TO_SPACE_ND reads its crops as it runs, copies each input pixel to its row less the top
crop, and leaves the rest of its output alone. So one pixel of `n` channels, with a crop of `-k`, is a
`memcpy` to byte `k`. The op's specification allows none of this, so `guard.py` has each model test it.
"""

from dataclasses import replace

from allocator.backends.tflm.loops.tensors import Tensors
from allocator.frontends.tflite.model import ModelTensor, Operator


def cropped_copy(tensors: Tensors, source: ModelTensor, crops: ModelTensor, output: ModelTensor) -> Operator:
    """The op that copies row `r` of the source to row `r - crops[0]` of the output, if it has such a row."""
    return Operator(
        kind="BATCH_TO_SPACE_ND", inputs=(source, tensors.integers([1]), crops), outputs=(output,)
    )


def without_update_slice(tensors: Tensors, op: Operator) -> Operator:
    """What a DYNAMIC_UPDATE_SLICE of flat bytes does in place, provided that its start is negated."""
    whole, part, start = op.given_inputs
    pixel, column = replace(part, shape=(1, 1, part.size)), replace(whole, shape=(1, whole.size, 1))
    return cropped_copy(tensors, pixel, start, column)
