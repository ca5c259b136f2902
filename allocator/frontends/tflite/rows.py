"""The input rows that each row of an op's NHWC output needs."""

from collections.abc import Iterable
from fractions import Fraction
from math import floor

from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.views import slice_begin
from allocator.frontends.tflite.windows import reach, slides, transposed_slides
from allocator.problem.workload import Window

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
POOLS = ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
TO_CHANNELS_LAST = (0, 2, 3, 1)
"""The order of a TRANSPOSE from NCHW to NHWC."""
_ROW_WISE = """ABS ADD ADD_N CAST CEIL COS DEQUANTIZE DIV ELU EXP FLOOR HARD_SWISH L2_NORMALIZATION LEAKY_RELU
    LOG LOG_SOFTMAX LOGISTIC MAXIMUM MINIMUM MUL NEG PRELU QUANTIZE RELU RELU6 ROUND RSQRT SIN SOFTMAX SQRT
    SQUARE SQUARED_DIFFERENCE SUB TANH"""
ROW_WISE = frozenset(_ROW_WISE.split())
"""The ops whose output rows each need the same row of each input that is not broadcast along rows."""
_SCALE_STEPS = 1024
"""The steps in which the integer resize kernel holds its scale."""


def rows_of(tensor: ModelTensor) -> int | None:
    return tensor.shape[1] if len(tensor.shape) == 4 and tensor.shape[0] == 1 and tensor.size else None


def paddings(op: Operator) -> list[tuple[int, int]] | None:
    """The padding before and after each of four axes, if the op is a PAD by a constant."""
    table = op.input(1) if op.kind in ("PAD", "PADV2") else None
    if not (table and table.values and len(table.values) == 8 and min(table.values) >= 0):
        return None
    return list(zip(table.values[::2], table.values[1::2], strict=True))


def windows_of(op: Operator) -> dict[ModelTensor, Window]:
    source = op.input(0)
    height = rows_of(op.outputs[0]) if len(op.outputs) == 1 else None
    if not (source and height):
        return {}
    if op.kind in ROW_WISE or (op.kind == "CONCATENATION" and op.options.get("Axis", 0) % 4 > 1):
        return {tensor: Window() for tensor in op.given_inputs if rows_of(tensor) == height}
    if op.kind == "TRANSPOSE_CONV":
        return _spreading(op, height)
    if not (inputs := rows_of(source)) or source in op.inputs[1:]:
        return {}
    if op.kind in (*CONVOLUTIONS, *POOLS) and (found := slides(op)) and found[0].outputs == height:
        return {source: Window(reach(op)[0], found[0].stride, found[0].padding)}
    if (sides := paddings(op)) and inputs + sum(sides[1]) == height:
        return {source: Window(pad=sides[1][0])}
    if op.kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        return {source: _resizing(op, inputs, height)}
    if len(begin := slice_begin(op, source)) == 4:
        if inputs == height:
            return {source: Window()}
        if op.kind == "SLICE" and 0 <= begin[1] <= inputs - height:  # A window cannot start further down.
            return {source: Window(begin[1] + 1)}
    return {}


def _resizing(op: Operator, inputs: int, outputs: int) -> Window:
    """A resize's window, wide enough for a kernel that works in floats and for one that rounds its scale."""
    corners = bool(op.options.get("AlignCorners")) and outputs > 1
    half = Fraction(op.options.get("HalfPixelCenters", 0), 2)
    scale = Fraction(inputs - corners, outputs - corners)
    error = 0 if _rounded(scale) == scale else Fraction(outputs + 1, _SCALE_STEPS)

    def needs(row: int) -> tuple[int, int]:
        if op.kind == "RESIZE_BILINEAR":
            middle, more = (row + half) * scale - half, 1
        else:
            middle, more = (row + half) * scale + Fraction(corners, 2), 0
        return floor(middle - error), floor(middle + error) + more

    return _covering(map(needs, range(outputs)), inputs, _rounded(scale))


def _spreading(op: Operator, outputs: int) -> dict[ModelTensor, Window]:
    """A transposed convolution's window. Input row `i` adds to the rows from `i * stride - padding` on."""
    source, axes = op.input(2), transposed_slides(op)
    if not (source and axes and rows_of(source)) or op.inputs.count(source) > 1:
        return {}
    taps, stride, padding = reach(op)[0], axes[0].stride, axes[0].padding
    needs = (((row + padding - taps) // stride + 1, (row + padding) // stride) for row in range(outputs))
    return {source: _covering(needs, source.shape[1], _rounded(Fraction(1, stride)))}


def _rounded(scale: Fraction) -> Fraction:
    return Fraction(max(round(scale * _SCALE_STEPS), 1), _SCALE_STEPS)


def _covering(needs: Iterable[tuple[int, int]], inputs: int, stride: Fraction) -> Window:
    """The least window of that stride that has, for each output row, the first and last row that it needs."""
    below = above = 0
    for row, (first, last) in enumerate(needs):
        top = floor(row * stride)
        below = max(below, top - min(max(first, 0), inputs - 1))
        above = max(above, min(last, inputs - 1) - top)
    return Window(below + above + 1, stride, below)
