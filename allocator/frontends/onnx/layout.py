"""The views and windows of ONNX's operators. Only tensors whose shapes are exact have any."""

from fractions import Fraction
from math import prod

from onnx import NodeProto

from allocator.frontends.layout import piece_offsets, slice_offset
from allocator.frontends.onnx.images import PER_PIXEL, Storage
from allocator.frontends.onnx.layers import CONVOLUTIONS, ELEMENTWISE, POOLS, SOFTMAXES, VIEWS
from allocator.frontends.onnx.nodes import integer, integers, is_standard, text
from allocator.frontends.onnx.shapes import Shapes
from allocator.frontends.onnx.values import StaticType
from allocator.problem.workload import View, Window


def rows_of(name: str, shapes: Shapes, storage: Storage) -> int | None:
    axis = storage.row_axis(name) if _is_plain(shapes.known.get(name)) else None
    return None if axis is None else shapes.known[name].shape[axis]


def _is_plain(value: StaticType | None) -> bool:
    return value is not None and value.exact and value.bits % 8 == 0 and value.size > 0


def views_of(node: NodeProto, shapes: Shapes, storage: Storage) -> list[View]:
    sources = list(node.input) if node.op_type == "Concat" else node.input[:1]
    if not (is_standard(node) and sources and node.output):
        return []
    if not all(_is_plain(shapes.known.get(name)) for name in (*sources, *node.output)):
        return []
    source, output = sources[0], node.output[0]
    sizes = {name: shapes.known[name].size for name in (*sources, *node.output)}
    if node.op_type in (*VIEWS, "Transpose"):
        return [View(output, source)] if sizes[source] == sizes[output] and storage.keeps_bytes(node) else []
    axes = storage.axes(source)
    if any(storage.axes(name) != axes for name in sizes if name not in shapes.constants):
        return []
    if node.op_type == "Slice" and (begin := _slice_begin(node, shapes)):
        start = slice_offset(storage.stored(source), storage.stored(source, begin), storage.stored(output))
        return [] if start is None else [View(output, source, -start * shapes.known[source].bits // 8)]
    if node.op_type not in ("Concat", "Split") or not -len(axes) <= integer(node, "axis") < len(axes):
        return []
    place = axes.index(integer(node, "axis") % len(axes))
    if node.op_type == "Concat":
        offsets = piece_offsets(storage.stored(output), place, [sizes[name] for name in sources])
        return [View(output, name, offset) for name, offset in zip(sources, offsets, strict=False)]
    offsets = piece_offsets(storage.stored(source), place, [sizes[name] for name in node.output])
    return [View(name, source, -offset) for name, offset in zip(node.output, offsets, strict=False)]


def _slice_begin(node: NodeProto, shapes: Shapes) -> list[int] | None:
    """Where a Slice with unit steps starts, on each axis."""
    given, shape = [*node.input, "", "", "", ""], shapes.known[node.input[0]].shape
    starts = shapes.integers(given[1])
    axes = shapes.integers(given[3]) if given[3] else list(range(len(starts or ())))
    if not (starts and axes) or (given[4] and set(shapes.integers(given[4]) or [0]) != {1}):
        return None
    begin = [0] * len(shape)
    for axis, start in zip(axes, starts, strict=False):
        begin[axis] = max(start + shape[axis], 0) if start < 0 else start
    return begin


def windows_of(node: NodeProto, shapes: Shapes, storage: Storage) -> dict[str, Window]:
    """The windows of an op, over those of its inputs that have rows."""
    outputs = [name for name in node.output if name in shapes.known]
    if not (is_standard(node) and node.input and outputs and outputs == node.output[:1]):
        return {}
    source, output = node.input[0], outputs[0]
    if not (height := rows_of(output, shapes, storage)):
        return {}
    axis, rank = storage.row_axis(output) or 0, len(shapes.known[output].shape)
    alike = [
        name
        for name in node.input
        if rows_of(name, shapes, storage)
        and (storage.row_axis(name), len(shapes.known[name].shape)) == (axis, rank)
    ]
    if node.op_type in ELEMENTWISE or (node.op_type == "Concat" and integer(node, "axis") % rank != axis):
        return dict.fromkeys(alike, Window())
    if list(node.input).count(source) > 1 or not (rows := rows_of(source, shapes, storage)):
        return {}
    if node.op_type in (*VIEWS, "Transpose") and rows == height and storage.keeps_bytes(node):
        return {source: Window()}
    if source not in alike:
        return {}
    if rows == height and _is_row_wise(node, shapes, axis):
        return {source: Window()}
    window = _image_window(node, shapes, axis) if {source, output} <= storage.images.keys() else None
    return {source: window} if window else {}


def _is_row_wise(node: NodeProto, shapes: Shapes, axis: int) -> bool:
    """Whether each row of the output, along that axis, comes from the same row of the first input."""
    kind, rank = node.op_type, len(shapes.known[node.input[0]].shape)
    if kind in PER_PIXEL:
        is_training = kind == "BatchNormalization" and (integer(node, "training_mode") or node.output[1:])
        return not is_training and (kind != "LRN" or axis != 1)
    if kind == "Transpose":
        return integers(node, "perm")[axis : axis + 1] == [axis]
    if kind == "Slice":
        return _slice_begin(node, shapes) is not None
    if kind == "MatMul":
        right = shapes.known.get(node.input[1]) if len(node.input) == 2 else None
        return right is not None and len(right.shape) == 2 and axis < rank - 1
    # Before opset 13 a softmax's default axis was 1, so only one that is stated counts.
    default = -1 if kind == "LayerNormalization" else 0
    first = next((each.i for each in node.attribute if each.name == "axis"), default)
    return kind in (*SOFTMAXES, "LayerNormalization") and first % rank > axis


def _image_window(node: NodeProto, shapes: Shapes, axis: int) -> Window | None:
    """The window of an op that slides over an image, pads it or enlarges it."""
    kind = node.op_type
    source, output = (shapes.known[side[0]].shape for side in (node.input, node.output))
    if kind in (*CONVOLUTIONS, *POOLS):
        return _sliding(node, shapes, axis - 2, source[axis], output[axis]) if axis else Window()
    if kind == "Pad" and text(node, "mode") in ("", "constant") and not any(node.input[3:]):
        pads = integers(node, "pads") or shapes.integers([*node.input, ""][1]) or []
        before = pads[axis] if len(pads) == 2 * len(source) else -1
        return Window(pad=before) if before >= 0 else None
    if kind in ("Resize", "Upsample") and source[0] == output[0]:
        return _enlarging(node, source[axis], output[axis])
    return None


def _sliding(node: NodeProto, shapes: Shapes, axis: int, inputs: int, outputs: int) -> Window | None:
    """The window of a convolution or a pool, along an `axis` that counts from the first of space."""
    position = CONVOLUTIONS.get(node.op_type, len(node.input))
    weights = shapes.known.get(node.input[position]) if position < len(node.input) else None
    kernel = weights.shape[2:] if weights else integers(node, "kernel_shape")
    taps, stride, dilation = (
        prod(numbers[axis : axis + 1])
        for numbers in (kernel, integers(node, "strides"), integers(node, "dilations"))
    )
    reach, mode = (taps - 1) * dilation + 1, text(node, "auto_pad")
    before = sum(integers(node, "pads")[axis : axis + 1])
    if not 0 <= axis < len(kernel) or min(taps, stride, dilation) < 1 or before < 0:
        return None
    if mode not in ("", "NOTSET"):
        total = (outputs - 1) * stride + reach - inputs
        # Runtimes differ on where such windows start.
        if before or (mode != "VALID" and (dilation > 1 or total < 0 or node.op_type == "ConvTranspose")):
            return None
        before = {"SAME_UPPER": total // 2, "SAME_LOWER": (total + 1) // 2}.get(mode, 0)
    if node.op_type != "ConvTranspose":
        return Window(reach, stride, before)
    if integers(node, "output_shape"):
        return None
    # Input row `i` reaches the output rows from `i * stride - before` on.
    above = max(0, -((before - reach + 1) // stride))
    return Window(above + 1 + -(-before // stride), Fraction(1, stride), above)


def _enlarging(node: NodeProto, inputs: int, outputs: int) -> Window | None:
    """The window of a resize by a whole factor, whose rows each lie within one input row of their own."""
    factor, rest = divmod(outputs, inputs)
    aligned = ("", "half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    if rest or text(node, "mode") == "cubic" or text(node, "coordinate_transformation_mode") not in aligned:
        return None
    return Window(4, Fraction(1, factor), 1)
