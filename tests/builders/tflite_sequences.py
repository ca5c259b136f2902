"""Seeded networks of 1-D layers, in the forms that converters give them."""

from tests.builders.tflite_builder import SAME, VALID, Net

STYLES = ("keras", "torch", "wide")
"""Between layers, a sequence is `[1, time, channels]`, `[1, channels, time]` or `[1, 1, time, channels]`."""
TYPES = ("INT8", "FLOAT32", "INT16")
LAYERS = (
    "conv conv causal depthwise pool residual chomp crop scale activation gate concatenation softmax dense"
)


class Sequences:
    """Builds layers on tensors in the style's form."""

    def __init__(self, style, seed=0):
        self.net, self.style = Net(seed), style
        self.random = self.net.random
        self.time, self.channels = {"keras": (1, 2), "torch": (2, 1), "wide": (2, 3)}[style]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def shape(self, time, channels, others=1):
        shape = [others] * (4 if self.style == "wide" else 3)
        shape[self.time], shape[self.channels] = time, channels
        return shape

    def size(self, x):
        return self.net.shape(x)[self.time], self.net.shape(x)[self.channels]

    def input(self, time, channels, type="INT8"):
        return self.net.input(self.shape(time, channels), type)

    def tensor(self, x, time, channels):
        return self.net.tensor(self.shape(time, channels), self.net.types[x])

    def transposed(self, x, order):
        y = self.net.tensor([self.net.shape(x)[axis] for axis in order], self.net.types[x])
        return self.net.op("TRANSPOSE", [x, self.net.constant(order)], [y], "Transpose")

    def as_image(self, x, layer, axis=1):
        """Runs a layer on an image that has a new `axis`. The layer gets a function that places a number."""
        net, (time, channels) = self.net, self.size(x)
        axis = 1 if self.style == "wide" else axis

        def place(along):
            return (1, along) if axis == 1 else (along, 1)

        if self.style == "wide":
            return layer(x, place)
        if self.style == "torch":
            y = layer(self.transposed(net.reshape(x, [1, channels, *place(time)]), [0, 2, 3, 1]), place)
            y = self.transposed(y, [0, 3, 1, 2])
            return net.reshape(y, [1, net.shape(y)[1], max(net.shape(y)[2:])])
        image = net.tensor([1, *place(time), channels], net.types[x])
        y = layer(net.op("EXPAND_DIMS", [x, net.constant(axis)], [image], "ExpandDims"), place)
        shape = [1, max(net.shape(y)[1:3]), net.shape(y)[3]]
        if self.pick(True, False):
            return net.reshape(y, shape)
        return net.op("SQUEEZE", [y], [net.tensor(shape, net.types[y])], "Squeeze", squeezeDims=[axis])

    def conv(self, x, channels=None, taps=None, stride=None, dilation=None, padding=None):
        channels, taps = (
            channels or self.pick(1, 3, 8, 16, self.size(x)[0] % 40 + 1),
            taps or self.pick(1, 2, 3, 5),
        )
        stride = stride or self.pick(1, 1, 2, 4)
        dilation = dilation or (self.pick(1, 1, 2) if stride == 1 else 1)
        padding = self.pick(SAME, VALID) if padding is None else padding
        return self.as_image(
            x, lambda x, at: self.net.conv(x, channels, at(taps), at(stride), at(dilation), padding)
        )

    def pad(self, x, before, after):
        time, channels = self.size(x)
        table = self.net.constant(self.shape([before, after], [0, 0], [0, 0]))
        return self.net.op("PAD", [x, table], [self.tensor(x, before + time + after, channels)], "Pad")

    def causal(self, x, after=0):
        dilation = self.pick(1, 2, 4)
        x = self.pad(x, 2 * dilation, 2 * dilation * after)
        return self.conv(x, self.size(x)[1], 3, 1, dilation, VALID)

    def chomp(self, x):
        return self.sliced(self.causal(x, after=1), 0, self.size(x)[0])

    def crop(self, x):
        return self.sliced(x, self.pick(0, 1, 3), self.size(x)[0] - 3, self.pick(0, self.size(x)[1] // 2))

    def sliced(self, x, first, count, channel=0):
        net, channels = self.net, self.size(x)[1] - channel
        begin, y = net.constant(self.shape(first, channel, 0)), self.tensor(x, count, channels)
        if self.pick(True, False):
            return net.op("SLICE", [x, begin, net.constant(net.shape(y))], [y], "Slice")
        end, ones = net.constant(self.shape(first + count, 0, 0)), net.constant(self.shape(1, 1))
        whole = 2 ** len(net.shape(x)) - 1 - 2**self.time
        return net.op("STRIDED_SLICE", [x, begin, end, ones], [y], "StridedSlice", beginMask=1, endMask=whole)

    def depthwise(self, x):
        multiplier, taps, stride = self.pick(1, 1, 2), self.pick(3, 4, 7), self.pick(1, 2)
        padding = self.pick(SAME, VALID)
        return self.as_image(
            x, lambda x, at: self.net.depthwise(x, multiplier, at(taps), (stride, stride), padding=padding)
        )

    def pool(self, x, kind=None, taps=None, stride=None, padding=None):
        kind, taps = kind or self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), taps or self.pick(2, 3, 4)
        stride, padding = stride or self.pick(1, taps), self.pick(SAME, VALID) if padding is None else padding
        return self.as_image(
            x, lambda x, at: self.net.pool(kind, x, at(taps), at(stride), padding), self.pick(1, 2)
        )

    def residual(self, x):
        return self.net.apply("ADD", x, self.conv(self.causal(x), self.size(x)[1], 3, 1, 1, SAME))

    def scale(self, x):
        time, channels = self.size(x)
        shape = self.pick(self.shape(1, channels)[1:], self.shape(time, channels), self.shape(time, 1), [1])
        type = self.net.types[x]
        values = self.random.uniform(-1, 1, shape) * {"FLOAT32": 1, "INT8": 60, "INT16": 2**14}[type]
        return self.net.apply(self.pick("MUL", "ADD", "SUB"), x, self.net.constant(values, type))

    def activation(self, x):
        return self.net.apply("RELU", x)

    def mean(self, x, *, keep=False):
        net, channels = self.net, self.size(x)[1]
        axes = [1, 2] if self.style == "wide" and not (keep and self.pick(True, False)) else [self.time]
        y = net.tensor(self.shape(1, channels) if keep else [1, channels], net.types[x])
        return net.op("MEAN", [x, net.constant(axes)], [y], "Reducer", keepDims=keep)

    def gate(self, x):
        return self.net.apply("ADD", x, self.mean(x, keep=True))

    def concatenation(self, x):
        (time, channels), axis = self.size(x), self.pick(self.channels, self.channels, self.time)
        y = self.tensor(x, *((2 * time, channels) if axis == self.time else (time, 2 * channels)))
        return self.net.op("CONCATENATION", [x, self.activation(x)], [y], "Concatenation", axis=axis)

    def softmax(self, x):
        if self.net.types[x] != "FLOAT32":
            return x
        return self.net.op("SOFTMAX", [x], [self.net.like(x)], "Softmax", beta=1.0)

    def dense(self, x):
        shape = self.net.shape(x)
        return self.net.reshape(self.net.dense(x, shape[-1]), shape)


def sequence_network(seed, layers=6):
    """Its outputs are the last sequence or its mean, and some of those before it."""
    builder = Sequences(STYLES[seed % 3], seed)
    x = builder.input(builder.pick(40, 61, 96), builder.pick(1, 3, 8), TYPES[seed // 3 % 3])
    outputs = [x := builder.conv(x, stride=1)][: builder.pick(0, 0, 1)]
    for _ in range(layers):
        if builder.size(x)[0] > 10:
            x = getattr(builder, builder.pick(*LAYERS.split()))(x)
            outputs += [x][: builder.pick(0, 0, 0, 1)]
    return builder.net.build(*dict.fromkeys([*outputs, builder.pick(x, builder.mean(x))]))


def sensor_model(style, type="INT8", time=512):
    """A stack whose sequences are far larger than its input and its output."""
    builder = Sequences(style)
    x = builder.conv(builder.input(time, 2, type), 32, 7, 1, 1, SAME)
    x = builder.pool(builder.chomp(builder.residual(builder.activation(x))), "MAX_POOL_2D", 4, 4, VALID)
    return builder.net.build(builder.conv(x, 4, 5, 4, 1, SAME))
