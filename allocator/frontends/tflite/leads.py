"""Where TFLite Micro's kernels may write their output over their input.

Every reference kernel listed here writes its output in address order, each element after the reads that it
needs. While it computes an element, it has written only the bytes before that element. So it is
safe with the output `lead` bytes or more below the input, where

    lead = the largest, over output elements, of (its position) - (the first input byte that it reads)

Both positions are sums over the axes, so the largest is found one axis at a time.
`cmsis_nn.py` says how much more CMSIS-NN needs.

An op or a type is added only after reading its kernel, and with a test on the real interpreter.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.windows import slides

Rule: TypeAlias = Callable[[Operator, ModelTensor, ModelTensor], int | None]
"""The lead for an op, an input and its output; `None` if the op is not of the form that it knows."""

_LONGEST_RESIZE = 8192


def allowed_overlaps(op: Operator, mode: str = "tflm-reference") -> list[tuple[ModelTensor, int | None]]:
    """The inputs that the op's output may overlap, each with its lead: `None` for the same offset only."""
    if op.kind not in KERNELS or len(op.outputs) != 1 or (mode == "none" and op.kind != "RESHAPE"):
        return []
    rule, types = KERNELS[op.kind]
    output, found = op.outputs[0], []
    # Any other kernel might still need the tensor in its second role.
    sources = op.inputs[:2] if rule is _broadcast else [x for x in op.inputs[:1] if x not in op.inputs[1:]]
    for source in dict.fromkeys(sources):
        if source and source.size and output.size and (source.type, output.type) in types:
            lead = rule(op, source, output)
            margin = cmsis_nn.lead_margin(op) if mode == "cmsis-nn" and lead is not None else 0
            if lead is not None and margin is not None:
                # RESHAPE skips its `memcpy` at equal addresses; at any other overlap that is undefined.
                found.append((source, None if op.kind == "RESHAPE" else lead + margin))
    return found


def _elementwise(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    if source.elements != output.elements:
        return None
    return (output.elements - 1) * max(0, output.element_bytes - source.element_bytes)


def _broadcast(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    """The lead of a binary op: none for an input that is broadcast, since that is read again and again."""
    return 0 if source.shape == output.shape else None


def _fully_connected(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    weights = op.input(1)
    if not weights or len(weights.shape) != 2 or output.shape[-1:] != weights.shape[:1]:
        return None
    channels, depth = weights.shape
    rows = output.elements // channels
    if rows * depth != source.elements:
        return None
    return ((rows - 1) * max(0, channels - depth) + channels - 1) * output.element_bytes


def _convolution(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    """The lead of a convolution, whose last output channel still reads the first input channel."""
    return _windowed(op, source, output, last_channel_reads=0)


def _channelwise(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    depth = prod(source.shape[-1:])
    if output.shape[-1:] != (depth * op.options.get("DepthMultiplier", 1),):
        return None
    return _windowed(op, source, output, last_channel_reads=depth - 1)


def _windowed(op: Operator, source: ModelTensor, output: ModelTensor, last_channel_reads: int) -> int | None:
    axes = slides(op)
    if not axes or output.shape[:-1] != (source.shape[0], axes[0].outputs, axes[1].outputs):
        return None
    turns = []
    for axis in axes:
        # The distance is linear on each side of the point where the window leaves the padding.
        inside = axis.padding // axis.stride
        positions = [min(i, axis.outputs - 1) for i in (inside, inside + 1, axis.outputs)]
        turns.append([(i, max(0, i * axis.stride - axis.padding)) for i in positions])
    batch = output.shape[0] - 1
    return _lead(source, output, [[(batch, batch)], *turns, [(output.shape[3] - 1, last_channel_reads)]])


def _pad(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    paddings = op.input(1)
    amounts = paddings.values if paddings and paddings.type == "INT32" else None
    if not amounts or len(amounts) != 2 * len(source.shape) or min(amounts) < 0:
        return None
    axes = list(zip(amounts[::2], source.shape, amounts[1::2], strict=True))
    if output.shape != tuple(map(sum, axes)):
        return None
    return _lead(source, output, [[(before + length - 1, length - 1)] for before, length, _ in axes])


def _resize(op: Operator, source: ModelTensor, output: ModelTensor) -> int | None:
    size = op.input(1)
    if not (size and op.options and len(source.shape) == len(output.shape) == 4):
        return None
    if size.values != output.shape[1:3] or source.shape[::3] != output.shape[::3]:
        return None
    if max(*source.shape[1:3], *output.shape[1:3]) > _LONGEST_RESIZE:
        return None
    turns = []
    for axis in (1, 2):
        first = _first_sampled(op, source, source.shape[axis], output.shape[axis])
        distances = np.arange(len(first)) * _step(output, axis) - first * _step(source, axis)
        worst = int(distances.argmax())
        turns.append([(worst, int(first[worst]))])
    batch = output.shape[0] - 1
    # Nearest neighbour moves each pixel by `memcpy`, so the whole pixel must be clear of its source.
    channel = output.shape[3] if op.kind == "RESIZE_NEAREST_NEIGHBOR" else 0
    return _lead(source, output, [[(batch, batch)], *turns, [(channel, 0)]])


def _first_sampled(op: Operator, source: ModelTensor, inputs: int, outputs: int) -> NDArray[np.int64]:
    """For each output row or column, an input that is no later than the first that it reads."""
    corners, half = op.options["AlignCorners"], op.options["HalfPixelCenters"]
    spanned, spanning = (inputs - 1, outputs - 1) if corners and outputs > 1 else (inputs, outputs)
    at = np.arange(outputs, dtype=np.int64)
    if op.kind == "RESIZE_BILINEAR" and source.type == "INT8":
        scale = (1024 * spanned + spanning // 2) // spanning
        first = (at * scale + (scale // 2 - 512 if half else 0)) // 1024
    else:
        shift = corners / 2 if op.kind == "RESIZE_NEAREST_NEIGHBOR" else -half / 2
        rounding_error = 1e-6 * inputs  # The kernel works in float32.
        first = np.floor((at + half / 2) * spanned / spanning + shift - rounding_error).astype(np.int64)
    return np.clip(first, 0, inputs - 1)


def _lead(source: ModelTensor, output: ModelTensor, turns: Sequence[Sequence[tuple[int, int]]]) -> int:
    """The lead, given for each axis the (output, first input) positions that might lie furthest apart."""
    return output.element_bytes * sum(
        max(0, *(written * _step(output, axis) - read * _step(source, axis) for written, read in pairs))
        for axis, pairs in enumerate(turns)
    )


def _step(tensor: ModelTensor, axis: int) -> int:
    return prod(tensor.shape[axis + 1 :])


def _unchanged(*types: str) -> list[tuple[str, str]]:
    return [(name, name) for name in types]


_FLOAT = _unchanged("FLOAT32")
_FLOAT_INT8 = _unchanged("FLOAT32", "INT8")
_USUAL = _unchanged("FLOAT32", "INT8", "INT16")
# Between two different types, one must be a byte: C++ may assume that no other two share memory.
_QUANTISED = [
    *_unchanged("INT8", "INT16"),
    *((other, "INT8") for other in ("FLOAT32", "INT16", "INT32", "UINT8")),
    *(("INT8", other) for other in ("INT16", "INT32", "UINT8")),
]

KERNELS: dict[str, tuple[Rule, list[tuple[str, str]]]] = {
    "CONV_2D": (_convolution, _USUAL),
    "FULLY_CONNECTED": (_fully_connected, _USUAL),
    **dict.fromkeys(("AVERAGE_POOL_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D"), (_channelwise, _USUAL)),
    **dict.fromkeys(("PAD", "PADV2"), (_pad, _USUAL)),
    "RESIZE_BILINEAR": (_resize, _FLOAT_INT8),
    "RESIZE_NEAREST_NEIGHBOR": (_resize, _USUAL),
    "QUANTIZE": (_elementwise, _QUANTISED),
    "DEQUANTIZE": (_elementwise, [("INT8", "FLOAT32"), ("UINT8", "FLOAT32")]),
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE"), (_elementwise, _USUAL)),
    **dict.fromkeys(("LEAKY_RELU", "LOGISTIC", "RELU", "RELU6", "SOFTMAX", "TANH"), (_elementwise, _USUAL)),
    "HARD_SWISH": (_elementwise, _FLOAT_INT8),
    **dict.fromkeys(("ABS", "COS", "NEG", "SIN", "SQUARE"), (_elementwise, _FLOAT)),
    **dict.fromkeys(("ADD", "MAXIMUM", "MINIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB"), (_broadcast, _USUAL)),
    "PRELU": (_broadcast, _FLOAT_INT8),
}
"""For each op: its rule, and the (input, output) types for which that holds."""
