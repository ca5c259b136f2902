"""Random networks of the ops that can run a few rows at a time, with a few among them that cannot."""

from math import prod, sqrt

from tests.builders.tflite_builder import BIAS_TYPES, SAME, SCALES, VALID, Net, schema

_KEEP_THE_ZERO_POINT = """AVERAGE_POOL_2D MAXIMUM MAX_POOL_2D PAD PADV2 RESHAPE RESIZE_NEAREST_NEIGHBOR SLICE
    STRIDED_SLICE TRANSPOSE CONCATENATION"""


def pad(net, x, sides, value=None):
    shape = [length + sum(side) for length, side in zip(net.shape(x), sides, strict=True)]
    inputs = [x, net.constant(sides), *([] if value is None else [net.constant([value], net.types[x])])]
    return net.op("PAD" if value is None else "PADV2", inputs, [net.tensor(shape, net.types[x])])


def upsampled(net, x, factor):
    _, rows, columns, depth = net.shape(x)
    size = [factor * rows, 2 * columns]
    y = net.tensor([1, *size, depth], net.types[x])
    half = bool(net.random.integers(2))
    return net.op(
        "RESIZE_NEAREST_NEIGHBOR",
        [x, net.constant(size)],
        [y],
        "ResizeNearestNeighbor",
        halfPixelCenters=half,
    )


def resized(net, x, size, **options):
    y = net.tensor([1, *size, net.shape(x)[3]], net.types[x])
    return net.op("RESIZE_BILINEAR", [x, net.constant(size)], [y], "ResizeBilinear", **options)


def spread(net, x, channels, taps=(2, 2), stride=(2, 2), padding=SAME, *, bias=True, activation=0):
    """A transposed convolution, whose output has the size that Keras gives it."""
    (_, *plane, depth), type = net.shape(x), net.types[x]
    plane = [n * s + max(0, t - s) * (padding == VALID) for n, t, s in zip(plane, taps, stride, strict=True)]
    fan_in = depth * max(1, prod(taps) // prod(stride))
    weights = net.weights([channels, *taps, depth], "FLOAT32" if type == "FLOAT32" else "INT8", fan_in=fan_in)
    y = net.tensor([1, *plane, channels], type)
    inputs = [net.constant(net.shape(y)), weights, x]
    if bias:
        scale = None if type == "FLOAT32" else SCALES[type] * 2**-6 / sqrt(fan_in)
        values = net.random.uniform(-0.5, 0.5, channels) / (scale or 1)
        inputs.append(net.constant(values, BIAS_TYPES[type], scale=scale))
    options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    return net.op(
        "TRANSPOSE_CONV", inputs, [y], "TransposeConv", fusedActivationFunction=activation, **options
    )


def computed_shape(net, x, rest):
    """The batch of `x` and then those lengths, as Keras works them out if the batch is left open."""
    shape = net.op("SHAPE", [x], [net.tensor([4], "INT32")], "Shape", outType=schema.TensorType.INT32)
    bounds, batch = [net.constant([each]) for each in (0, 1, 1)], net.tensor([], "INT32")
    net.op("STRIDED_SLICE", [shape, *bounds], [batch], "StridedSlice", shrinkAxisMask=1)
    return net.op(
        "PACK", [batch, *map(net.constant, rest)], [net.tensor([4], "INT32")], "Pack", valuesCount=4
    )


def reduced(net, x, kind="MEAN", axes=(1, 2), *, keep=False, activation=0, **quantisation):
    """A reduction over those axes, or the pool that does the same."""
    shape = [1 if axis in {each % 4 for each in axes} else n for axis, n in enumerate(net.shape(x))]
    if kind.endswith("POOL_2D"):
        taps = [whole // left for whole, left in zip(net.shape(x)[1:3], shape[1:3], strict=True)]
        y = net.pool(kind, x, taps, taps if keep else (1, 1))
        net.graph.operators[-1].builtinOptions.fusedActivationFunction = activation
        return y
    if not keep:
        shape = [n for axis, n in enumerate(shape) if axis not in {each % 4 for each in axes}]
    y = net.tensor(shape, net.types[x], **quantisation)
    return net.op(kind, [x, net.constant(axes)], [y], "Reducer", keepDims=keep)


def concatenated(net, parts, axis=3):
    shape = list(net.shape(parts[0]))
    shape[axis] = sum(net.shape(part)[axis] for part in parts)
    return net.op(
        "CONCATENATION", parts, [net.tensor(shape, net.types[parts[0]])], "Concatenation", axis=axis
    )


def _sliced(net, x):
    shape = net.shape(x)
    begin, y = net.constant([0, 0, 0, 1]), net.tensor([*shape[:3], shape[3] - 1], net.types[x])
    if net.random.integers(2):
        return net.op("SLICE", [x, begin, net.constant(net.shape(y))], [y], "Slice")
    return net.op(
        "STRIDED_SLICE", [x, begin, net.constant(shape), net.constant([1] * 4)], [y], "StridedSlice"
    )


def _window(net, x):
    def pair(choices):
        return (
            [int(net.random.choice(choices))] * 2
            if net.random.random() < 0.7
            else list(map(int, net.random.choice(choices, 2)))
        )

    taps, stride, dilation = pair([1, 2, 3, 3, 3, 5]), pair([1, 1, 1, 1, 2, 2, 3]), pair([1] * 7 + [2])
    fits = all((t - 1) * d + 4 < n for t, d, n in zip(taps, dilation, net.shape(x)[1:3], strict=True))
    stride = [s if n > 8 else 1 for s, n in zip(stride, net.shape(x)[1:3], strict=True)]
    return {
        "taps": taps,
        "stride": stride,
        "dilation": dilation,
        "padding": VALID if fits and net.random.random() < 0.3 else SAME,
    }


def _layer(net, x, made):
    random, (_, rows, columns, depth) = net.random, net.shape(x)
    twin = int(random.choice([other for other in made if net.shape(other) == net.shape(x)]))
    window, kind = _window(net, x), random.integers(15)
    if kind < 3:
        return net.conv(x, int(random.choice([2, 3, 4, 8])), **window)
    if kind < 5:
        return net.depthwise(x, 2 if depth < 4 else 1, **window)
    if kind == 5:
        del window["dilation"]
        return net.pool(str(random.choice(["MAX_POOL_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])), x, **window)
    if kind == 6:
        return net.apply("ADD", net.conv(net.depthwise(x), depth, taps=(1, 1)), twin)
    if kind == 7:
        return net.apply(str(random.choice(["ADD", "MUL", "SUB", "MAXIMUM"])), x, twin)
    if kind == 8:
        sides = [[0, 0], *random.integers(0, 3, (2, 2)).tolist(), [0, int(random.integers(2))]]
        return pad(net, x, sides, [None, None, 3][random.integers(3)])
    if kind == 9:
        sides = [[0, 0], *[[int(random.integers(2)), 1]] * 2, [0, 0]]
        return net.depthwise(
            pad(net, x, sides), stride=[1 + (rows > 8 and int(random.integers(2)))] * 2, padding=VALID
        )
    if kind == 10 and rows * columns < 200:
        return upsampled(net, x, int(random.choice([2, 2, 3, 4])))
    if kind == 11 and depth < 12:
        return concatenated(net, [x, net.apply("RELU", twin)])
    if kind == 12:
        return net.apply("MUL", x, net.reshape(net.mean(twin), [1, 1, 1, depth]))
    if kind == 13 and depth > 2:
        return _sliced(net, x)
    return net.apply(str(random.choice(["RELU", "RELU6"])), x)


def _set_zero_points(net):
    """One for the network where ops need equal ones, and otherwise one for each tensor."""
    tensors, shared = net.graph.tensors, int(net.random.integers(-40, 40))
    kinds = {getattr(schema.BuiltinOperator, kind) for kind in _KEEP_THE_ZERO_POINT.split()}
    for tensor in tensors:
        if tensor.type == schema.TensorType.INT8 and not tensor.buffer:
            tensor.quantization.zeroPoint = [int(net.random.integers(-40, 40))]
    for op in net.graph.operators:
        if net.model.operatorCodes[op.opcodeIndex].builtinCode in kinds:
            for tensor in (tensors[index] for index in (*op.inputs, *op.outputs)):
                if tensor.type == schema.TensorType.INT8:
                    tensor.quantization.zeroPoint = [shared]


def row_network(seed, layers=7):
    """Its outputs are whole feature maps."""
    net = Net(seed)
    random, type = net.random, ("INT8", "FLOAT32", "INT8", "INT16")[seed % 4]
    rows, columns, depth = (int(random.integers(*span)) for span in ((9, 30), (5, 14), (1, 5)))
    if type != "INT16" and random.random() < 0.15:
        planes, x = net.input([1, depth, rows, columns], type), net.tensor([1, rows, columns, depth], type)
        net.op("TRANSPOSE", [planes, net.constant([0, 2, 3, 1])], [x])
    else:
        x = net.input([1, rows, columns, depth], type)
    made = [x]
    for _ in range(layers):
        made.append(
            _layer(net, made[-1 if random.random() < 0.85 else int(random.integers(len(made)))], made)
        )
    _set_zero_points(net)
    read = {index for op in net.graph.operators for index in op.inputs}
    return net.build(*(each for each in made[1:] if each not in read or random.random() < 0.1))


def _decoder_layer(net, x):
    random, (_, rows, columns, _) = net.random, net.shape(x)
    kind, may_grow = random.integers(6), rows * columns < 300
    if kind < 2:
        stride = [int(random.choice([1, 2, 2, 2, 3])) if may_grow else 1 for _ in "HW"]
        taps = [each + int(random.choice([0, 0, 1, 1, 2, 2, 3, 4])) for each in stride]
        padding, channels = int(random.choice([SAME, SAME, VALID])), int(random.choice([2, 3, 8, 20]))
        bias = random.random() < 0.7 or net.types[x] == "INT16"  # Older kernels crash without one.
        return spread(net, x, channels, taps, stride, padding, bias=bias, activation=int(random.integers(2)))
    if kind == 2 and net.types[x] != "INT16":
        heights = [2 * rows, 2 * rows, 4 * rows] if may_grow else [rows]
        heights += [rows // each for each in (2, 3) if rows % each == 0 and rows > 8]
        size = [
            int(random.choice(heights)),
            int(random.choice([2 * columns if may_grow else 9, columns + 3])),
        ]
        return resized(net, x, size, halfPixelCenters=bool(random.integers(2)))
    window = _window(net, x)
    if kind == 3:
        kind = "L2_POOL_2D" if net.types[x] == "FLOAT32" and random.random() < 0.3 else "AVERAGE_POOL_2D"
        return net.pool(kind, x, window["taps"], window["stride"], SAME)
    if kind == 4 and rows % 2 == columns % 2 == 0:
        narrow = net.conv(net.pool("MAX_POOL_2D", x), int(random.choice([4, 20])))
        taps = [int(random.integers(2, 5))] * 2
        return concatenated(net, [x, spread(net, narrow, 3, taps)])
    return net.conv(x, int(random.choice([3, 4, 20])), **window)


def decoder_network(seed, layers=4):
    """Transposed convolutions, bilinear resizing and padded averages, with skips as in a U-Net."""
    net = Net(seed)
    random, type = net.random, ("INT8", "FLOAT32", "INT8", "INT16")[seed % 4]
    made = [net.input([1, int(random.integers(4, 15)), int(random.integers(1, 9)), 3], type)]
    for _ in range(layers):
        made.append(_decoder_layer(net, made[-1]))
    _set_zero_points(net)
    return net.build(*(each for each in made[1:-1] if random.random() < 0.15), made[-1])


def classifier_network(seed, layers=2):
    """Convolutions and then a mean or a maximum of all rows, of an image or of a signal."""
    net = Net(seed)
    random, type = net.random, ("INT8", "FLOAT32", "INT8", "INT16")[seed % 4]
    plane = [int(random.integers(9, 300)), 1] if random.random() < 0.3 else random.integers(9, 23, 2)
    if type == "INT8" and random.random() < 0.15:
        plane = [12, 280]
    made = [net.input([1, *plane, 2], type)]
    for _ in range(layers):
        made.append(net.conv(made[-1], int(random.choice([1, 3, 8, 12])), **_window(net, made[-1])))
    kinds = ["MEAN"] * 4 + [
        "AVERAGE_POOL_2D",
        "MAX_POOL_2D",
        "MAX_POOL_2D" if type == "INT16" else "REDUCE_MAX",
    ]
    kind, axes = str(random.choice(kinds)), [(1, 2), (1, 2), (2, 1), (-3, -2), (1,)][random.integers(5)]
    is_rescaled = kind == "MEAN" and type != "FLOAT32" and random.random() < 0.6
    scale = SCALES[type] * random.uniform(0.02, 1) if is_rescaled else None
    y = reduced(
        net,
        made[-1],
        kind,
        axes,
        keep=bool(random.integers(2)),
        activation=int(random.integers(2)),
        scale=scale,
    )
    _set_zero_points(net)
    if not is_rescaled and type == "INT8":
        net.graph.tensors[y].quantization.zeroPoint = net.graph.tensors[made[-1]].quantization.zeroPoint
    return net.build(*(each for each in made[1:] if random.random() < 0.15), y)


def vector_network(seed, layers=5):
    """An int8 chain whose depths, widths and windows reach each of the ESP32-S3's kernels."""
    net = Net(seed)
    random = net.random
    x = net.input([1, int(random.integers(12, 40)), int(random.integers(3, 40)), 3], "INT8")
    for _ in range(layers):
        x = net.conv(x, int(random.choice([5, 8, 16, 16, 24, 32, 48])), **_window(net, x))
        kind, window = random.integers(6), _window(net, x)
        if kind < 2:
            x = net.depthwise(x, stride=window["stride"])
        elif kind == 2:
            x = net.apply("ADD", x, net.depthwise(x, taps=window["taps"]))
        elif kind == 3:
            sides = [[0, 0], [1, 2], [1, 2], [0, 0]]
            if min(net.shape(x)[1:3]) > 4:
                x = net.conv(pad(net, x, sides), 16, (5, 5), (2, 2), padding=VALID)
    _set_zero_points(net)
    if random.random() < 0.3:
        y = net.tensor(net.shape(x), "INT8", scale=2**-8, zero=-128)
        x = net.op("SOFTMAX", [x], [y], "Softmax", beta=1.0)
    return net.build(x)


def bottlenecks(type="INT8", net=None, blocks=2):
    """Inverted residual blocks, whose wide tensors dwarf all others."""
    net = net or Net()
    x = net.input([1, 32, 32, 4], type, name="image")
    for _ in range(blocks):
        x = net.apply("ADD", x, net.conv(net.depthwise(net.conv(x, 32, taps=(1, 1))), 4, taps=(1, 1)))
    net.finish(x)
    return net
