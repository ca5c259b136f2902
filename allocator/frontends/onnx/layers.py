"""What ONNX's operators do: how much arithmetic, and whether they can write over an input."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from math import prod

from onnx import NodeProto

from allocator.frontends.estimate import Layer
from allocator.frontends.onnx.nodes import integer, is_standard
from allocator.frontends.onnx.values import StaticType

VIEWS = frozenset({"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast
    Ceil Celu Clip Cos Cosh Div Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Max Mean Min Mish
    Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign
    Sqrt Sub Sum Tan Tanh ThresholdedRelu Xor""".split()  # noqa: SIM905
)
# These find a row's maximum and sum before they write any of it.
SOFTMAXES = ("LogSoftmax", "Softmax")
# The position of the weights among the inputs.
CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "ConvTranspose": 1, "FusedConv": 1, "QLinearConv": 3}
_PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "FusedGemm": 1, "FusedMatMul": 1, "QLinearMatMul": 3}
POOLS = ("AveragePool", "LpPool", "MaxPool")
SCATTERS = {"Scatter": 2, "ScatterElements": 2, "ScatterND": 2, "TensorScatter": 1}
"""The ops that copy their first input and then change a part of it, with the position of the new values."""


def is_global_pool(node: NodeProto) -> bool:
    return str(node.op_type).startswith("Global")


def overwritable(node: NodeProto, values: Mapping[str, StaticType]) -> list[str]:
    """The inputs of which each element is last read when the same element of the output is made.

    That takes the two to be stored alike.
    """
    if not is_standard(node) or len(node.output) != 1 or not (output := values.get(node.output[0])):
        return []
    if node.op_type in SCATTERS:
        return [x for x in node.input[:1] if x and x not in node.input[1:] and values[x].size == output.size]
    normalises = node.op_type == "BatchNormalization"  # With one output it only scales and shifts.
    if node.op_type in VIEWS or node.op_type in ("Clip", *SOFTMAXES) or normalises:
        return [name for name in node.input[:1] if name and values[name].size == output.size]
    # A sum of three may be worked out as two sums, and the first would destroy the third input.
    if node.op_type not in ELEMENTWISE or len(node.input) > 2:
        return []
    inputs = {name: values[name] for name in node.input if name}
    alike = [name for name, v in inputs.items() if (v.shape, v.bits) == (output.shape, output.bits)]
    # An input that can be smaller than its bound may be broadcast against the other one.
    broadcasts = sum(prod(value.shape) > 1 for value in inputs.values()) > 1
    return [name for name in alike if inputs[name].exact or not broadcasts]


def layer_of(node: NodeProto, values: Mapping[str, StaticType], *, channels_last: bool) -> Layer | None:
    output = values.get(node.output[0]) if node.output else None
    if output is None:
        return None
    elements, kind = prod(output.shape), node.op_type
    shapes = [values[name].shape if name else () for name in node.input]
    if elements and len(output.shape) > 2 and len(shapes) > CONVOLUTIONS.get(kind, len(shapes)):
        return replace(_convolution(node, shapes, output.shape), channels_last=channels_last)
    if elements and len(shapes) > _PRODUCTS.get(kind, len(shapes)) and shapes[0]:
        return _product(node, shapes, output.shape)
    if elements and len(output.shape) > 2 and (kind in POOLS or is_global_pool(node)) and shapes:
        kernel = next((a.ints for a in node.attribute if a.name == "kernel_shape"), shapes[0][2:])
        channels, window = output.shape[1], abs(prod(kernel))
        return Layer(
            kind="depthwise",
            positions=elements // channels,
            channels=channels,
            window=window,
            channels_last=channels_last,
        )
    if len(shapes) > SCATTERS.get(kind, len(shapes)):
        updated = Fraction(min(prod(shapes[SCATTERS[kind]]), elements), max(1, elements))
        return Layer(kind="elementwise", positions=elements, updated=updated)
    # A reduction takes a step for each element that it reads.
    reduced = prod(shapes[0]) // max(1, elements) if shapes and str(kind).startswith(("Reduce", "Arg")) else 1
    return Layer(kind="elementwise", positions=elements, window=0 if kind in VIEWS else reduced)


def _convolution(node: NodeProto, shapes: list[tuple[int, ...]], output: tuple[int, ...]) -> Layer:
    position = CONVOLUTIONS[node.op_type]
    groups, window = max(1, integer(node, "group")), prod(shapes[position][2:])
    depth = prod(shapes[0][1:2]) // groups
    if node.op_type == "ConvTranspose":  # Each input pixel meets the whole kernel, not each output pixel.
        window = -(-window * prod(shapes[0][2:]) // prod(output[2:]))
    return Layer(
        kind="depthwise" if groups > 1 and depth == 1 else "dense",
        positions=prod(output) // output[1],
        channels=output[1],
        window=window,
        depth=depth,
        weights=node.input[position] or None,
    )


def _product(node: NodeProto, shapes: list[tuple[int, ...]], output: tuple[int, ...]) -> Layer:
    position = _PRODUCTS[node.op_type]
    channels = output[-1] if output and len(shapes[position]) > 1 else 1
    depth = shapes[0][-2:][0] if integer(node, "transA") else shapes[0][-1]
    weights = node.input[position] or None
    return Layer(
        kind="dense", positions=prod(output) // channels, channels=channels, depth=depth, weights=weights
    )
