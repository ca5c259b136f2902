"""Seeded quantised networks of the ops that an Ethos-U runs, with scales and zero points of their own."""

import random

from tests.builders.tflite_builder import SAME, VALID, Net


class NpuNet:
    """Each method adds a layer or a few, and returns the last tensor."""

    def __init__(self, seed, type="INT8"):
        self.net, self.rng, self.type = Net(seed), random.Random(seed), type

    def requantised(self, tensor):
        quantisation = self.net.graph.tensors[tensor].quantization
        quantisation.scale = [quantisation.scale[0] * self.rng.uniform(0.8, 1.6)]
        quantisation.zeroPoint = [self.rng.randint(-20, 20) if self.type == "INT8" else 0]
        return tensor

    def alike(self, x, shape):
        """A tensor that is quantised as `x` is."""
        y = self.net.tensor(shape, self.type)
        self.net.graph.tensors[y].quantization = self.net.graph.tensors[x].quantization
        return y

    def _biased(self, y):
        tensors, (x, weights, bias) = self.net.graph.tensors, self.net.graph.operators[-1].inputs
        scale = tensors[x].quantization.scale[0] * tensors[weights].quantization.scale[0]
        values = [self.rng.randint(-2000, 2000) for _ in range(self.net.shape(y)[-1])]
        self.net.graph.operators[-1].inputs[2] = self.net.constant(values, self.net.types[bias], scale=scale)
        return self.requantised(y)

    def _window(self, x):
        rng, least = self.rng, min(self.net.shape(x)[1:3])
        taps = rng.choice([(1, 1), (3, 3), (3, 3), (5, 3), (2, 2), (9, 1)])
        stride = rng.choice([(1, 1), (1, 1), (1, 1), (2, 2), (3, 1)]) if least > 8 else (1, 1)
        dilation = rng.choice([(1, 1), (1, 1), (2, 2)]) if stride == (1, 1) else (1, 1)
        padding = rng.choice([SAME, VALID]) if least > 2 * max(taps) + 2 else SAME
        return {"taps": taps, "stride": stride, "dilation": dilation, "padding": padding}

    def conv(self, x, channels=None, **window):
        channels = channels or self.rng.choice([3, 8, 16, 24, 40, 72])
        return self._biased(self.net.conv(x, channels, **(window or self._window(x))))

    def depthwise(self, x):
        return self._biased(self.net.depthwise(x, **self._window(x)))

    def pool(self, x, kind="MAX_POOL_2D", padding=SAME):
        taps = (min(3, self.net.shape(x)[1]), min(2, self.net.shape(x)[2]))
        y = self.net.pool(kind, x, taps, (1, 1), padding)
        self.net.graph.tensors[y].quantization = self.net.graph.tensors[x].quantization
        return y

    def average(self, x):
        return self.pool(x, "AVERAGE_POOL_2D", VALID)

    def residual(self, x):
        y = self.conv(self.conv(x, taps=(3, 3)), self.net.shape(x)[3], taps=(1, 1))
        return self.requantised(self.net.apply(self.rng.choice(["ADD", "SUB", "MUL"]), x, y))

    def table(self, x):
        y = self.requantised(self.net.like(x))
        return self.net.op("LEAKY_RELU", [x], [y], "LeakyRelu", alpha=self.rng.uniform(0.1, 0.3))

    def leaky(self, x):
        """With one scale on both sides, the NPU does this itself for 16 bits."""
        return self.net.op("LEAKY_RELU", [x], [self.alike(x, self.net.shape(x))], "LeakyRelu", alpha=0.1)

    def concatenation(self, x, axis=3):
        depth = self.rng.choice([8, 16, 20])
        parts = [self.conv(x, depth, taps=(3, 3)), self.conv(self.pool(x), depth, taps=(1, 1))]
        self.net.graph.tensors[parts[1]].quantization = self.net.graph.tensors[parts[0]].quantization
        shape = [n * 2 if index == axis else n for index, n in enumerate(self.net.shape(parts[0]))]
        return self.net.op("CONCATENATION", parts, [self.alike(parts[0], shape)], "Concatenation", axis=axis)

    def stack(self, x):
        return self.concatenation(x, axis=1 if self.net.shape(x)[1] < 20 else 2)

    def split(self, x):
        x = self.conv(x, self.rng.choice([12, 32]), taps=(1, 1))
        *plane, depth = self.net.shape(x)
        halves = [self.alike(x, [*plane, depth // 2]) for _ in range(2)]
        self.net.op("SPLIT", [self.net.constant(3), x], halves, "Split", numSplits=2)
        return self.requantised(self.net.apply("ADD", self.depthwise_same(halves[0]), halves[1]))

    def depthwise_same(self, x):
        return self._biased(self.net.depthwise(x))

    def resize(self, x, kind="RESIZE_NEAREST_NEIGHBOR", **options):
        _, height, width, depth = self.net.shape(x)
        if max(height, width) > 20:
            return self.depthwise(x)
        size, name = [2 * height, 2 * width], kind.title().replace("_", "")
        return self.net.op(
            kind, [x, self.net.constant(size)], [self.alike(x, [1, *size, depth])], name, **options
        )

    def pad(self, x):
        _, height, width, depth = self.net.shape(x)
        paddings = self.net.constant([[0, 0], [2, 1], [1, 0], [0, 0]])
        return self.net.op("PAD", [x, paddings], [self.alike(x, [1, height + 3, width + 1, depth])], "Pad")

    def crop(self, x):
        _, height, width, depth = self.net.shape(x)
        size = [1, height - height // 4, width, depth]
        inputs = [x, self.net.constant([0, height // 4, 0, 0]), self.net.constant(size)]
        return self.net.op("SLICE", inputs, [self.alike(x, size)], "Slice")

    def reshape(self, x):
        _, height, width, depth = self.net.shape(x)
        shape = [1, width, height, depth]
        return self.net.op("RESHAPE", [x, self.net.constant(shape)], [self.alike(x, shape)])

    def bilinear(self, x):
        return self.resize(x, "RESIZE_BILINEAR")

    def half_pixel(self, x):
        return self.resize(x, "RESIZE_BILINEAR", halfPixelCenters=True)

    def transposed_conv(self, x):
        _, height, width, depth = self.net.shape(x)
        if max(height, width) > 20:
            return self.depthwise(x)
        shape = [1, 2 * height, 2 * width, 8]
        inputs = [self.net.constant(shape), self.net.weights([8, 3, 3, depth], "INT8", fan_in=4 * depth), x]
        y = self.net.tensor(shape, self.type)
        return self.net.op("TRANSPOSE_CONV", inputs, [y], "TransposeConv", padding=SAME, strideH=2, strideW=2)

    def padded_average(self, x):
        return self.pool(x, "AVERAGE_POOL_2D")

    def tall_average(self, x):
        """It is padded only above and below."""
        y = self.net.pool("AVERAGE_POOL_2D", x, (3, 1), (1, 1), SAME)
        self.net.graph.tensors[y].quantization = self.net.graph.tensors[x].quantization
        return y

    def excitation(self, x):
        """Scales each channel by its mean."""
        y = self.net.tensor([1, 1, 1, self.net.shape(x)[3]], self.type)
        self.net.op("MEAN", [x, self.net.constant([1, 2])], [y], "Reducer", keepDims=True)
        return self.net.apply("MUL", x, y)

    def constant_sum(self, x):
        values = self.net.random.integers(-100, 100, self.net.shape(x))
        return self.requantised(self.net.apply("ADD", x, self.net.constant(values, self.type)))

    def extremes(self, x):
        larger = self.net.op("MAXIMUM", [x, self.pool(x)], [self.alike(x, self.net.shape(x))])
        limit = self.alike(x, [1])
        self.net.graph.tensors[limit].buffer = self.net.buffer(
            (40).to_bytes(1 + (self.type == "INT16"), "little")
        )
        return self.net.op("MINIMUM", [larger, limit], [self.alike(x, self.net.shape(x))])

    def absolute(self, x):
        return self.requantised(self.net.apply("ABS", x))

    def logistic(self, x):
        scale, zero = (1 / 256, -128) if self.type == "INT8" else (2**-15, 0)
        return self.net.op(
            "LOGISTIC", [x], [self.net.tensor(self.net.shape(x), self.type, scale=scale, zero=zero)]
        )

    def softmax(self, x):
        scale, zero = (1 / 256, -128) if self.type == "INT8" else (2**-15, 0)
        y = self.net.tensor(self.net.shape(x), self.type, scale=scale, zero=zero)
        return self.net.op("SOFTMAX", [x], [y], "Softmax", beta=1.0)

    def transpose(self, x):
        order = self.rng.choice([[0, 2, 1, 3], [0, 1, 3, 2]])
        y = self.alike(x, [self.net.shape(x)[axis] for axis in order])
        return self.net.op("TRANSPOSE", [x, self.net.constant(order)], [y], "Transpose")

    def every_other(self, x):
        _, height, width, depth = shape = self.net.shape(x)
        bounds = [self.net.constant(each) for each in ([0, 0, 0, 0], shape, [1, 2, 1, 1])]
        y = self.alike(x, [1, (height + 1) // 2, width, depth])
        # Before a padded window, Vela 5.2.0 itself starts such a slice at the wrong row.
        return self.conv(self.net.op("STRIDED_SLICE", [x, *bounds], [y], "StridedSlice"), taps=(1, 1))

    def on_processor(self, x):
        """Through floats, which the NPU does not take."""
        real = self.net.op("DEQUANTIZE", [x], [self.net.tensor(self.net.shape(x))])
        return self.net.op("QUANTIZE", [self.net.apply("NEG", real)], [self.alike(x, self.net.shape(x))])

    def classifier(self, x):
        _, height, width, depth = self.net.shape(x)
        flat = [1, height * width * depth]
        x = self.net.op("RESHAPE", [x, self.net.constant(flat)], [self.alike(x, flat)])
        x = self._biased(self.net.dense(x, 10))
        if self.type != "INT8":
            return x
        y = self.net.tensor([1, 10], "INT8", scale=1 / 256, zero=-128)
        return self.net.op("SOFTMAX", [x], [y], "Softmax", beta=1.0)


LAYERS = "conv conv depthwise pool average residual table concatenation stack split resize pad crop reshape"
RARE_LAYERS = (
    "bilinear half_pixel transposed_conv padded_average tall_average excitation constant_sum "
    "extremes absolute logistic softmax transpose every_other"
)


def random_model(seed, type="INT8", layers=5, kinds=LAYERS):
    """It has two outputs, so that a fault cannot hide behind a softmax."""
    builder = NpuNet(seed, type)
    rng = builder.rng
    x = builder.net.input([1, rng.randint(12, 24), rng.randint(9, 16), rng.choice([1, 3, 16])], type)
    x = builder.conv(builder.requantised(x))
    for kind in rng.choices(kinds.split(), k=layers):
        x = getattr(builder, kind)(x)
    x = builder.conv(x, 4, taps=(3, 3), stride=(2, 2))
    return builder.net.build(x, builder.classifier(x))


def wide_model(*middle, type="INT8", seed=0):
    """Its ends are small and its middle is wide, so that cascades gain. `middle` names layers."""
    builder = NpuNet(seed, type)
    x = builder.conv(builder.net.input([1, 20, 12, 3], type), 24, taps=(3, 3))
    for kind in middle:
        x = getattr(builder, kind)(x)
    x = builder.depthwise_same(builder.conv(x, 32, taps=(3, 3)))
    return builder.net.build(builder.conv(x, 2, taps=(3, 3), stride=(2, 2)))


def branches_model(*layers, type="INT8"):
    """Each of the named layers reads the same tensor, and makes an output."""
    builder = NpuNet(0, type)
    x = builder.conv(builder.net.input([1, 12, 10, 3], type), 24, taps=(3, 3))
    return builder.net.build(*(getattr(builder, kind)(x) for kind in layers))
