"""The views and windows of ONNX's operators. Only tensors whose shapes are exact have any."""

from onnx import NodeProto

from allocator.frontends.layout import piece_offsets, slice_offset
from allocator.frontends.onnx.layers import ELEMENTWISE, SOFTMAXES, VIEWS
from allocator.frontends.onnx.nodes import integer, is_standard
from allocator.frontends.onnx.shapes import Shapes
from allocator.frontends.onnx.values import StaticType
from allocator.problem.workload import View, Window


def rows_of(value: StaticType) -> int | None:
    """A value's rows: the length of its first axis that is longer than 1, unless that is the last."""
    return next((length for length in value.shape[:-1] if length > 1), None) if _is_plain(value) else None


def _is_plain(value: StaticType | None) -> bool:
    return value is not None and value.exact and value.bits % 8 == 0 and value.size > 0


def views_of(node: NodeProto, shapes: Shapes) -> list[View]:
    sources = list(node.input) if node.op_type == "Concat" else node.input[:1]
    if not (is_standard(node) and sources and node.output):
        return []
    if not all(_is_plain(shapes.known.get(name)) for name in (*sources, *node.output)):
        return []
    source, output = shapes.known[sources[0]], shapes.known[node.output[0]]
    if node.op_type in VIEWS and source.size == output.size:
        return [View(node.output[0], sources[0])]
    if node.op_type == "Concat":
        offsets = piece_offsets(output.shape, integer(node, "axis"), [shapes.known[x].size for x in sources])
        return [View(node.output[0], name, offset) for name, offset in zip(sources, offsets, strict=False)]
    if node.op_type == "Split":
        offsets = piece_offsets(
            source.shape, integer(node, "axis"), [shapes.known[y].size for y in node.output]
        )
        return [View(name, sources[0], -offset) for name, offset in zip(node.output, offsets, strict=False)]
    if node.op_type == "Slice" and (begin := _slice_begin(node, shapes, source)):
        start = slice_offset(source.shape, begin, output.shape)
        return [] if start is None else [View(node.output[0], sources[0], -start * source.bits // 8)]
    return []


def _slice_begin(node: NodeProto, shapes: Shapes, source: StaticType) -> list[int] | None:
    given = [*node.input, "", "", "", ""]
    starts = shapes.integers(given[1])
    axes = shapes.integers(given[3]) if given[3] else list(range(len(starts or ())))
    if not (starts and axes) or (given[4] and set(shapes.integers(given[4]) or [0]) != {1}):
        return None
    begin = [0] * len(source.shape)
    for axis, start in zip(axes, starts, strict=False):
        begin[axis] = max(start + source.shape[axis], 0) if start < 0 else start
    return begin


def windows_of(node: NodeProto, shapes: Shapes) -> dict[str, Window]:
    """The windows of an op that works on each row by itself. A convolution has none: channels come first."""
    output = shapes.known.get(node.output[0]) if len(node.output) == 1 and is_standard(node) else None
    inputs = {name: shapes.known[name] for name in node.input if name in shapes.known}
    if not (output and inputs and node.input[0] in inputs):
        return {}
    first, last_axes = node.input[0], (-1, len(output.shape) - 1)
    if node.op_type in ELEMENTWISE:
        return {name: Window() for name, value in inputs.items() if value.shape == output.shape}
    # Before opset 13 a softmax's default axis was 1, so only one that is stated counts.
    axis = next((each.i for each in node.attribute if each.name == "axis"), None)
    normalises = node.op_type in SOFTMAXES or node.op_type == "LayerNormalization"
    along_last = axis in last_axes or (axis is None and node.op_type == "LayerNormalization")
    multiplies = node.op_type == "MatMul" and [len(value.shape) for value in inputs.values()][1:] == [2]
    alone = list(node.input).count(first) == 1 and inputs[first].shape[:-1] == output.shape[:-1]
    return {first: Window()} if alone and (multiplies or (normalises and along_last)) else {}
