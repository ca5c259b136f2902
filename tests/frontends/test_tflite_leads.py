"""Each listed kernel, on the real interpreter, with its output as near to its input as we allow."""

import numpy as np
import pytest

from allocator.frontends.tflite.leads import KERNELS, allowed_overlaps
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.patching import patched
from tests.builders.tflite_builder import SAME, VALID, Net, run

CASES = 30
INPUT_AT, OTHERS_FROM = 2**19, 2**20


def between(net, least, most, count=None):
    return net.random.integers(least, most + 1, count).tolist()


def window(net, type, *, dilated=True, groups=1):
    """An input, and a random window that fits in it."""
    taps, stride = between(net, 1, 4, 2), between(net, 1, 3, 2)
    dilation = between(net, 1, 3 if dilated else 1, 2)
    padding = (SAME, VALID)[between(net, 0, 1)]
    least = [1 if padding == SAME else (t - 1) * d + 1 for t, d in zip(taps, dilation, strict=True)]
    shape = [between(net, 1, 3), *(n + between(net, 0, 8) for n in least), groups * between(net, 1, 6)]
    geometry = {"taps": taps, "stride": stride, "padding": padding}
    return net.input(shape, type), geometry | ({"dilation": dilation} if dilated else {})


def convolution(net, kind, type, _):
    groups = between(net, 1, 2)
    x, geometry = window(net, type, groups=groups)
    packed = {"type": "INT4"} if type == "INT8" and between(net, 0, 3) == 0 else {}
    return net.conv(x, groups * between(net, 1, 9), groups=groups, **geometry, **packed)


def depthwise(net, kind, type, _):
    x, geometry = window(net, type)
    return net.depthwise(x, between(net, 1, 3), **geometry)


def pooling(net, kind, type, _):
    x, geometry = window(net, type, dilated=False)
    return net.pool(kind, x, **geometry)


def dense(net, kind, type, _):
    return net.dense(net.input(between(net, 1, 12, 2), type), between(net, 1, 20))


def padding(net, kind, type, _):
    shape = between(net, 1, 5, between(net, 1, 4))
    amounts = between(net, 0, 2, (len(shape), 2))
    inputs = [net.input(shape, type), net.constant(amounts)]
    inputs += [net.constant([3], type)] if kind == "PADV2" else []
    return net.op(kind, inputs, [net.tensor(np.add(shape, np.sum(amounts, axis=1)), type)])


def resizing(net, kind, type, _):
    batch, depth, size = between(net, 1, 2), between(net, 1, 4), between(net, 1, 20, 2)
    x = net.input([batch, *between(net, 1, 12, 2), depth], type)
    sampling = ({}, {"alignCorners": True}, {"halfPixelCenters": True})[between(net, 0, 2)]
    options = kind.title().replace("_", "")
    return net.op(
        kind, [x, net.constant(size)], [net.tensor([batch, *size, depth], type)], options, **sampling
    )


def reshaping(net, kind, type, _):
    shape = between(net, 1, 7, 3)
    x = net.input(shape, type)
    if kind == "RESHAPE":
        return net.reshape(x, shape[::-1])
    return net.op(kind, [x, net.constant([0])], [net.tensor([1, *shape], type)])


def unary(net, kind, type, output_type):
    shape = between(net, 1, 6, between(net, 1, 4))
    scale, zero = {
        ("LOGISTIC", "INT8"): (2**-8, -128),
        ("SOFTMAX", "INT8"): (2**-8, -128),
        ("TANH", "INT8"): (2**-7, 0),
        **dict.fromkeys([("LOGISTIC", "INT16"), ("SOFTMAX", "INT16"), ("TANH", "INT16")], (2**-15, 0)),
        ("QUANTIZE", "INT32"): (2**-10, 0),
    }.get((kind, output_type), (None, 0))
    x = net.input(shape, type, scale=2**-15 if type == "INT32" else None)
    y = net.tensor(shape, output_type, scale=scale, zero=zero)
    if kind == "SOFTMAX":
        return net.op(kind, [x], [y], "Softmax", beta=1.0)
    return net.op(kind, [x], [y], *(["LeakyRelu"] if kind == "LEAKY_RELU" else []), alpha=0.3)


def binary(net, kind, type, _):
    shape = between(net, 1, 5, 4)
    shapes = [shape, [n if between(net, 0, 3) else 1 for n in shape]]
    if kind != "PRELU" and between(net, 0, 1):
        shapes.reverse()
    options = {"ADD": "Add", "MUL": "Mul", "SUB": "Sub"}.get(kind)
    return net.op(kind, [net.input(each, type) for each in shapes], [net.tensor(shape, type)], options)


BUILDERS = {
    "CONV_2D": convolution,
    "DEPTHWISE_CONV_2D": depthwise,
    "FULLY_CONNECTED": dense,
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], pooling),
    **dict.fromkeys(["PAD", "PADV2"], padding),
    **dict.fromkeys(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], resizing),
    **dict.fromkeys(["EXPAND_DIMS", "RESHAPE"], reshaping),
    **dict.fromkeys(["ADD", "MAXIMUM", "MINIMUM", "MUL", "PRELU", "SQUARED_DIFFERENCE", "SUB"], binary),
}


def with_output_below(data, source, distance):
    """The one op's output lies `distance` bytes below `source`, and all else well away."""
    main = load_model(data).main
    offsets = [-1 if tensor.stored else OTHERS_FROM + 2**16 * tensor.index for tensor in main.tensors]
    offsets[source.index], offsets[main.outputs[0].index] = INPUT_AT, INPUT_AT - distance
    return patched(data, {}, offsets)


@pytest.mark.parametrize(
    ("kind", "type", "output_type"), [(kind, *pair) for kind, (_, pairs) in KERNELS.items() for pair in pairs]
)
def test_a_lead_is_safe_and_a_smaller_one_is_not(kind, type, output_type):
    build, control_failed = BUILDERS.get(kind, unary), False
    for seed in range(CASES // 5 if build in (unary, reshaping) else CASES):
        net = Net(seed)
        data = net.build(build(net, kind, type, output_type))
        (op,) = load_model(data).main.operators
        expected, overlaps, step = run(data), allowed_overlaps(op), op.outputs[0].element_bytes
        assert overlaps, seed
        for source, lead in overlaps:
            distances = [0] if lead is None else [lead, lead + step * between(net, 1, 20)]
            for distance in distances:
                assert run(with_output_below(data, source, distance)) == expected, (seed, distance)
            if lead is not None and not control_failed:
                # The margin for `memcpy` is one that this host's C library does not need.
                margin = op.outputs[0].shape[3] if kind == "RESIZE_NEAREST_NEIGHBOR" else 0
                # A narrower output must reach the next input's high byte to make a difference.
                too_small = lead - (1 + margin) * max(step, 2 * source.element_bytes - step)
                control_failed = run(with_output_below(data, source, too_small)) != expected
    assert control_failed or kind == "RESHAPE"


def only_overlaps(net, output):
    return [(x.index, lead) for x, lead in allowed_overlaps(load_model(net.build(output)).main.operators[0])]


def test_leads_worked_out_on_paper():
    net = Net()  # The last of 16 output channels still needs the first byte of its pixel.
    x = net.input([1, 4, 4, 8], "INT8")
    assert only_overlaps(net, net.conv(x, 16, taps=(1, 1))) == [(x, 15 * (16 - 8) + 15)]
    net = Net()  # One row and one pixel behind.
    x = net.input([1, 5, 7, 4])
    assert only_overlaps(net, net.depthwise(x)) == [(x, (7 + 1) * 4 * 4)]
    net = Net()
    x = net.input([1, 8, 8, 4])
    assert only_overlaps(net, net.pool("MAX_POOL_2D", x)) == [(x, 0)]


def test_no_overlap_with_an_input_that_is_read_again():
    net = Net()
    whole, row = net.input([4, 8]), net.input([1, 8])
    assert only_overlaps(net, net.apply("ADD", whole, row)) == [(whole, 0)]
    net = Net()
    x = net.input([8, 8])
    assert only_overlaps(net, net.op("FULLY_CONNECTED", [x, x, -1], [net.like(x)], "FullyConnected")) == []


def test_no_overlap_for_unlisted_ops_types_or_forms():
    net = Net()
    assert only_overlaps(net, net.apply("SQUEEZE", net.input([4, 8]))) == []
    net = Net()
    assert only_overlaps(net, net.pool("MAX_POOL_2D", net.input([1, 8, 8, 4], "UINT8"))) == []
    net = Net()
    y = net.conv(net.input([1, 8, 8, 4]), 4)
    net.shape(y)[1] = 9
    assert only_overlaps(net, y) == []
