"""States one op on a sequence as an op on `[1, time, 1, channels]` that computes the same bits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import ArrayLike

from allocator.frontends.tflite.model import ModelTensor, Operator, integers
from allocator.frontends.tflite.rows import ROW_WISE
from allocator.frontends.tflite.sequences.axes import (
    HEIGHT,
    PADS,
    SLICES,
    Axes,
    is_plain,
    long_axes,
    sliding_axis,
)
from allocator.frontends.tflite.views import slice_begin

_ALONG_LAST_AXIS = ("L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX")
_OVER_TIME = ("MEAN", "REDUCE_MAX")
_USUAL_TYPES = ("FLOAT32", "INT8", "INT16")
_SWAPPED_OPTIONS = (
    ("StrideH", "StrideW"),
    ("DilationHFactor", "DilationWFactor"),
    ("FilterHeight", "FilterWidth"),
)


class Turned(NamedTuple):
    """An op whose operands have their new shapes, but still their old indices."""

    op: Operator
    had_channels_first: bool = False
    """Whether its operands' elements lie in another order than the original's."""


class _Layout(NamedTuple):
    """The axes of an op's operands, from the end. All others have length 1."""

    time: int
    channels: int | None

    def pair(self, numbers: Sequence[int], default: int) -> tuple[int, int]:
        """The numbers for time and for the channels, out of those for each axis."""
        time, channels = (numbers[axis] if axis and -axis <= len(numbers) else default for axis in self)
        return time, channels

    def as_rows(self, tensor: ModelTensor) -> ModelTensor:
        time, channels = self.pair(tensor.shape, 1)
        return replace(tensor, shape=(1, time, 1, channels))

    def is_upright(self, tensor: ModelTensor) -> bool:
        return tensor.constant or tensor == self.as_rows(tensor)

    @property
    def has_channels_first(self) -> bool:
        return self.channels is not None and self.channels < self.time


def turned(op: Operator, axes: Axes) -> Turned | None:
    """The op with time as its rows. `None` if it has no time, has it so already, or may not be exact."""
    if not is_plain(op):
        return None
    if axis := sliding_axis(op):
        return None if axis == HEIGHT else _sliding(op)
    takes_many = op.kind in ROW_WISE or op.kind == "CONCATENATION"
    data = op.given_inputs if takes_many else op.given_inputs[:1]
    operands = data if op.kind in _OVER_TIME else [*data, *op.outputs]
    time = axes.get(operands[-1].index)
    others = {axis for tensor in operands for axis in long_axes(tensor)} - {time}
    if not time or len(others) > 1 or not all(t and t.constant for t in op.inputs[len(data) :]):
        return None
    layout = _Layout(time, others.pop() if others else None)
    if time == HEIGHT and not layout.has_channels_first and all(layout.is_upright(t) for t in operands):
        return None
    needs_other_kernels = layout.has_channels_first or op.kind == "STRIDED_SLICE"
    if needs_other_kernels and any(tensor.type not in _USUAL_TYPES for tensor in operands):
        return None
    result = None
    if op.kind in ROW_WISE:
        result = _row_wise(op, layout)
    elif any(tensor.constant for tensor in data) or len({len(t.shape) for t in operands}) > 1:
        return None
    elif op.kind == "CONCATENATION":
        result = _concatenation(op, layout)
    elif op.kind in PADS:
        result = _pad(op, layout)
    elif op.kind in SLICES:
        result = _slice(op, layout)
    elif op.kind in _OVER_TIME:
        result = _reduction(op, layout)
    return Turned(result, layout.has_channels_first) if result else None


def _sliding(op: Operator) -> Turned | None:
    """A convolution or a pool, turned. Not with int4 weights, for which CMSIS-NN's results would differ."""
    weights = op.input(1)
    if not all(t.constant and t.type != "INT4" for t in op.given_inputs[1:]) or op.given_inputs[0].constant:
        return None

    def swapped(tensor: ModelTensor) -> ModelTensor:
        batch, height, width, depth = tensor.shape
        return replace(tensor, shape=(batch, width, height, depth))

    options = dict(op.options)
    for down, across in _SWAPPED_OPTIONS:
        if down in options:
            options[down], options[across] = options[across], 1
    images = op.given_inputs[: 2 if weights and len(weights.shape) == 4 else 1]
    inputs = (*map(swapped, images), *op.inputs[len(images) :])
    return Turned(replace(op, inputs=inputs, outputs=(swapped(op.outputs[0]),), options=options))


def _row_wise(op: Operator, layout: _Layout) -> Operator | None:
    if op.kind in _ALONG_LAST_AXIS and (layout.time == -1 or layout.channels not in (-1, None)):
        return None

    def fitted(tensor: ModelTensor) -> ModelTensor:
        is_fit = tensor.constant and len(tensor.shape) <= 4 and layout.pair(tensor.shape, 1)[0] == 1
        return tensor if is_fit and long_axes(tensor) in ([], [-1]) else layout.as_rows(tensor)

    for tensor in op.given_inputs:
        is_reordered = layout.has_channels_first and len(long_axes(tensor)) > 1
        if tensor.constant and fitted(tensor) != tensor and (is_reordered or tensor.scales > 1):
            return None
    return op.with_tensors(fitted)


def _concatenation(op: Operator, layout: _Layout) -> Operator | None:
    rank = len(op.outputs[0].shape)
    axis = op.options.get("Axis", 0) % rank - rank
    if axis not in layout:
        return None
    options = {**op.options, "Axis": 1 if axis == layout.time else 3}
    return replace(op.with_tensors(layout.as_rows), options=options)


def _pad(op: Operator, layout: _Layout) -> Operator | None:
    source, table, output = op.given_inputs[0], op.input(1), op.outputs[0]
    if not (table and table.values and len(table.values) == 2 * len(source.shape) and min(table.values) >= 0):
        return None
    before, after = table.values[::2], table.values[1::2]
    if output.shape != tuple(map(sum, zip(before, source.shape, after, strict=True))):
        return None
    time, channels = zip(layout.pair(before, 0), layout.pair(after, 0), strict=True)
    return _with_parameters(op, layout, [(0, 0), time, (0, 0), channels])


def _slice(op: Operator, layout: _Layout) -> Operator | None:
    source, output = op.given_inputs[0], op.outputs[0]
    begin = list(slice_begin(op, source))
    if len(begin) != len(source.shape) or not all(
        0 <= start <= length - count
        for start, length, count in zip(begin, source.shape, output.shape, strict=True)
    ):
        return None
    time, channels = layout.pair(begin, 0)
    if op.kind == "STRIDED_SLICE":  # A loop can give a plain one other bounds, since it has no masks.
        op = Operator(kind="SLICE", name=op.name, inputs=op.inputs[:1], outputs=op.outputs)
    return _with_parameters(op, layout, [0, time, 0, channels], layout.as_rows(output).shape)


def _with_parameters(op: Operator, layout: _Layout, *parameters: ArrayLike) -> Operator:
    source, output = layout.as_rows(op.given_inputs[0]), layout.as_rows(op.outputs[0])
    inputs = (source, *map(integers, parameters), *op.inputs[1 + len(parameters) :])
    return replace(op, inputs=inputs, outputs=(output,))


def _reduction(op: Operator, layout: _Layout) -> Operator | None:
    source, table, output = op.given_inputs[0], op.input(1), op.outputs[0]
    rank, rows = len(source.shape), layout.as_rows(source)
    reduced = {axis % rank - rank for axis in (table and table.values) or ()}
    if layout.time not in reduced or layout.channels in reduced or output.elements != rows.shape[3]:
        return None
    keeps_axes = len(output.shape) == rank
    # Runtimes have a kernel of their own for an image's mean that keeps its axes, and some round otherwise.
    is_of_image = not keeps_axes or (rank == 4 and reduced == {-3, -2})
    shape: tuple[int, ...] = (1, 1, 1, output.elements) if keeps_axes else (1, output.elements)
    if op.kind == "REDUCE_MAX":  # Compilers for NPUs may take only one axis.
        is_of_image, shape = False, shape if keeps_axes else (1, *shape)
    inputs = (rows, integers([1, 2] if is_of_image else [1]))
    return replace(op, inputs=inputs, outputs=(replace(output, shape=shape),))
