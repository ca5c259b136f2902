"""The shapes that onnxruntime's kernels write, for the ops on which shape inference can say otherwise.

They are those of onnxruntime 1.32 on a CPU. It resizes 40 rows by 1.3 to 52, for example, and inference to
51. The two can differ for Resize, Upsample, Slice, Range, pooling, ConvTranspose, Einsum, PRelu, Squeeze and
NonZero.
"""

from collections.abc import Callable, Mapping, Sequence
from math import ceil, floor, trunc
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper

from allocator.frontends.onnx.values import Dims, dims_of

_TO_THE_END = (2**31 - 1, 2**63 - 1)


class _Call:
    """A node, with what is known of its inputs. Asking for what is not known raises `LookupError`."""

    def __init__(
        self, node: NodeProto, types: Mapping[str, TypeProto], values: Mapping[str, TensorProto]
    ) -> None:
        self.attributes: dict[str, Any] = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        self.node, self._types, self._values = node, types, values

    def dims(self, index: int) -> list[int | None]:
        if (dims := dims_of(self._types[self.node.input[index]])) is None:
            raise LookupError
        return dims

    def numbers(self, index: int, attribute: str = "") -> list[Any]:
        """The elements of an input, or of the attribute that older operator sets have in its place."""
        if index < len(self.node.input) and self.node.input[index]:
            return list(numpy_helper.to_array(self._values[self.node.input[index]]).ravel().tolist())
        return list(self.attributes.get(attribute, ()))

    def per_axis(self, attribute: str, default: int, count: int) -> list[int]:
        return list(self.attributes.get(attribute) or [default] * count)


def written_dims(
    node: NodeProto, types: Mapping[str, TypeProto], values: Mapping[str, TensorProto]
) -> Dims | None:
    """The shape of the node's outputs, or `None` if there is nothing to add to inference."""
    if not (rule := _RULES.get((node.domain, node.op_type))):
        return None
    try:
        dims = rule(_Call(node, types, values))
    except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError):
        return None  # An input is unknown, or the node is damaged.
    is_sound = all(dim is None or (isinstance(dim, int) and 0 <= dim < 2**63) for dim in dims or ())
    return dims if is_sound else None


def _resize(call: _Call) -> Dims | None:
    """Resize multiplies in single precision, in which 40 times 1.3 is 52 and not just under."""
    dims = call.dims(0)
    axes = call.attributes.get("axes") or range(len(dims))
    if not (scales := call.numbers(1 if len(call.node.input) < 3 else 2, "scales")):
        return _resize_in_proportion(call, axes)
    for axis, scale in zip(axes, scales, strict=True):
        length = dims[axis]
        dims[axis] = None if length is None else trunc(_single(_single(length) * scale))
    return dims


def _resize_in_proportion(call: _Call, axes: Sequence[int]) -> Dims | None:
    """A Resize that keeps proportions passes over an axis that the node counts from the end."""
    dims, policy = call.dims(0), call.attributes.get("keep_aspect_ratio_policy", b"stretch")
    if policy == b"stretch":
        return None
    sizes = {axis: size for axis, size in zip(axes, call.numbers(3), strict=True) if axis >= 0}
    lengths = {axis: length for axis in sizes if (length := dims[axis])}
    if len(lengths) < len(sizes):
        return None
    ratios = [_single(sizes[axis] / length) for axis, length in lengths.items()]
    for axis, length in lengths.items():
        scale = min(ratios) if policy == b"not_larger" else max(ratios)
        dims[axis] = floor(_single(length * scale) + 0.5)
    return dims


def _single(number: float) -> float:
    return float(np.float32(number))


def _slice(call: _Call) -> Dims:
    """Slice takes an end of the largest integer to mean all the rest, even when it steps backwards."""
    dims, starts, ends = call.dims(0), call.numbers(1, "starts"), call.numbers(2, "ends")
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if length := dims[axis]:
            first, stop, _ = slice(start, None if end in _TO_THE_END else end, step).indices(length)
            dims[axis] = len(range(max(first, 0), stop, step))
    return dims


def _range(call: _Call) -> Dims:
    """Range divides in double precision, whatever the type."""
    (start,), (limit,), (delta,) = call.numbers(0), call.numbers(1), call.numbers(2) or [1]
    return [max(0, ceil((limit - start) / delta))]


def _pool(call: _Call) -> Dims:
    """Pooling lets `auto_pad` override `pads`, pads as if undilated, and starts no window in the padding."""
    dims, kernel = call.dims(0), call.attributes["kernel_shape"]
    count, padding = len(kernel), call.attributes.get("auto_pad") or b"NOTSET"
    strides, dilations = call.per_axis("strides", 1, count), call.per_axis("dilations", 1, count)
    pads = call.per_axis("pads", 0, 2 * count) if padding == b"NOTSET" else [0] * (2 * count)
    first = 1 if call.node.op_type == "NhwcMaxPool" or call.attributes.get("channels_last") else 2
    for axis, (width, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True)):
        if (length := dims[first + axis]) is None:
            continue
        before, total = pads[axis], pads[axis] + pads[count + axis]
        if padding.startswith(b"SAME"):
            total = (ceil(length / stride) - 1) * stride + width - length
            before = trunc((total + 1 if padding == b"SAME_LOWER" else total) / 2)
        steps = (length + total - dilation * (width - 1) - 1) / stride
        if not call.attributes.get("ceil_mode"):
            dims[first + axis] = trunc(steps) + 1
        else:
            is_in_padding = ceil(steps) * stride >= length + before
            dims[first + axis] = ceil(steps) if is_in_padding else ceil(steps) + 1
    return dims


def _conv_transpose(call: _Call) -> Dims | None:
    """ConvTranspose obeys an `output_shape` below the input's, and counts `output_padding` within SAME's."""
    (batch, _, *lengths), (_, filters, *kernel) = call.dims(0), call.dims(1)
    count = len(lengths)
    outer = [batch, filters and filters * call.attributes.get("group", 1)]
    if stated := call.attributes.get("output_shape"):
        return [*outer, *stated[-count:]]
    if not call.attributes.get("auto_pad", b"").startswith(b"SAME"):
        return None
    strides, dilations = call.per_axis("strides", 1, count), call.per_axis("dilations", 1, count)
    extras = call.per_axis("output_padding", 0, count)
    for length, width, stride, dilation, extra in zip(
        lengths, kernel, strides, dilations, extras, strict=True
    ):
        if length is None or width is None:
            outer.append(None)
        else:
            outer.append((length - 1) * stride + min(stride, (width - 1) * dilation + 1 + extra))
    return outer


def _broadcast(lengths: Dims) -> int | None:
    if fixed := [length for length in lengths if length is not None and length != 1]:
        return max(fixed)
    return None if None in lengths else 1


def _prelu(call: _Call) -> Dims:
    """PRelu broadcasts the input against the slope too."""
    shapes = call.dims(0), call.dims(1)
    rank = max(map(len, shapes))
    return [_broadcast([dims[axis] for dims in shapes if len(dims) >= -axis]) for axis in range(-rank, 0)]


def _einsum(call: _Call) -> Dims:
    """Einsum broadcasts an axis of length 1 against the others that have its letter."""
    terms, result = call.attributes["equation"].decode().replace(" ", "").split("->")
    lengths: dict[str | int, list[int | None]] = {}
    for index, term in enumerate(terms.split(",")):
        dims = call.dims(index)
        for label, length in zip(_labels(term, len(dims) - len(term.replace("...", ""))), dims, strict=True):
            lengths.setdefault(label, []).append(length)
    unnamed = sum(isinstance(label, int) for label in lengths)
    return [_broadcast(lengths[label]) for label in _labels(result, unnamed)]


def _labels(term: str, unnamed: int) -> list[str | int]:
    """The term's letters, with numbers from the right for the axes that an ellipsis stands for."""
    left, ellipsis, right = term.partition("...")
    return [*left, *(range(-unnamed, 0) if ellipsis else ()), *right]


def _squeeze(call: _Call) -> Dims | None:
    """Squeeze takes an empty list of axes to mean all those of length 1."""
    dims = call.dims(0)
    return None if call.numbers(1, "axes") or None in dims else [length for length in dims if length != 1]


def _non_zero(call: _Call) -> Dims | None:
    """NonZero takes a scalar for a vector."""
    return None if call.dims(0) else [1, None]


_RULES: dict[tuple[str, str], Callable[[_Call], Dims | None]] = {
    ("", "AveragePool"): _pool,
    ("", "ConvTranspose"): _conv_transpose,
    ("", "Einsum"): _einsum,
    ("", "LpPool"): _pool,
    ("", "MaxPool"): _pool,
    ("", "NonZero"): _non_zero,
    ("", "PRelu"): _prelu,
    ("", "Range"): _range,
    ("", "Resize"): _resize,
    ("", "Slice"): _slice,
    ("", "Squeeze"): _squeeze,
    ("", "Upsample"): _resize,
    ("com.microsoft", "ConvTransposeWithDynamicPads"): _conv_transpose,
    ("com.microsoft", "MaxpoolWithMask"): _pool,
    ("com.microsoft", "NhwcMaxPool"): _pool,
    ("com.microsoft", "QLinearAveragePool"): _pool,
    ("com.microsoft", "Range"): _range,
}
