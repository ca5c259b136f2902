"""Builds small TFLite models with the runtime's own bindings, and runs them on its interpreter."""

import subprocess
import sys
from math import prod, sqrt

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
SCALES = {"INT8": 2**-6, "UINT8": 2**-6, "INT16": 2**-14}
BIAS_TYPES = {"FLOAT32": "FLOAT32", "INT8": "INT32", "INT16": "INT64"}


def random_array(random, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind == "b":
        return random.integers(0, 2, shape).astype(dtype)
    return random.integers(0, 256 ** min(2, dtype.itemsize), shape).astype(dtype)


def window_outputs(length, taps, stride, dilation, padding):
    reach = 1 if padding == SAME else (taps - 1) * dilation + 1
    return (length - reach) // stride + 1


class Net:
    """A subgraph under construction. Tensors are known by their indices."""

    def __init__(self, seed=0, *, within=None):
        self.random = np.random.default_rng(seed)
        self.model = within.model if within else schema.ModelT()
        if not within:
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.operatorCodes, self.model.subgraphs, self.model.metadata = [], [], []
        self.index, self.graph = len(self.model.subgraphs), schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model.subgraphs.append(self.graph)
        self.types = []

    def shape(self, tensor):
        return self.graph.tensors[tensor].shape

    def tensor(self, shape, type="FLOAT32", *, scale=None, zero=0, name=None, variable=False):
        tensor = schema.TensorT()
        tensor.shape, tensor.type = [int(n) for n in shape], getattr(schema.TensorType, type)
        tensor.name = f"t{len(self.types)}" if name is None else name
        tensor.isVariable = variable
        if scale := scale or SCALES.get(type):
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero]
        self.graph.tensors.append(tensor)
        self.types.append(type)
        return len(self.types) - 1

    def input(self, shape, type="FLOAT32", **details):
        self.graph.inputs.append(self.tensor(shape, type, **details))
        return self.graph.inputs[-1]

    def like(self, tensor):
        return self.tensor(self.shape(tensor), self.types[tensor])

    def buffer(self, data):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def constant(self, values, type="INT32", **details):
        array = np.asarray(values, "int8" if type == "INT4" else type.lower())
        tensor = self.tensor(array.shape, type, **details)
        self.graph.tensors[tensor].buffer = self.buffer(array.tobytes())
        return tensor

    def weights(self, shape, type="FLOAT32", *, fan_in=1):
        """Scaled so that sums of `fan_in` products neither fade nor often saturate."""
        if type == "FLOAT32":
            return self.constant(self.random.uniform(-2, 2, shape) / sqrt(fan_in), type)
        return self.constant(self.random.integers(-127, 128, shape), type, scale=2**-6 / sqrt(fan_in))

    def metadata(self, name, data):
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, self.buffer(data)
        self.model.metadata.append(entry)

    def op(self, kind, inputs, outputs, options=None, *, custom_options=None, **values):
        """A `kind` that is not a builtin is a custom op. Returns the first output."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        op.opcodeIndex, op.inputs, op.outputs = len(self.model.operatorCodes), inputs, outputs
        op.customOptions = custom_options and list(custom_options)
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")()
            for key, value in values.items():
                assert hasattr(op.builtinOptions, key), key
                setattr(op.builtinOptions, key, value)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return outputs[0] if outputs else None

    def apply(self, kind, *inputs):
        """An elementwise op."""
        options = {"ADD": "Add", "MUL": "Mul", "SUB": "Sub"}.get(kind)
        return self.op(kind, list(inputs), [self.like(inputs[0])], options)

    def _weighted(self, x, shape, channels, fan_in, type=None):
        """Returns the inputs of an op with weights and a bias."""
        type = type or ("FLOAT32" if self.types[x] == "FLOAT32" else "INT8")
        weights = self.weights(shape, type, fan_in=fan_in)
        scale = None if type == "FLOAT32" else SCALES[self.types[x]] * 2**-6 / sqrt(fan_in)
        return [x, weights, self.constant([0] * channels, BIAS_TYPES[self.types[x]], scale=scale)]

    def _windowed(self, x, channels, taps, stride, dilation, padding):
        batch, *plane, _ = self.shape(x)
        plane = [window_outputs(*axis, padding) for axis in zip(plane, taps, stride, dilation, strict=True)]
        options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        return [self.tensor([batch, *plane, channels], self.types[x])], options

    def conv(self, x, channels, taps=(3, 3), stride=(1, 1), dilation=(1, 1), padding=SAME, **weights):
        depth = self.shape(x)[3] // weights.pop("groups", 1)
        inputs = self._weighted(x, [channels, *taps, depth], channels, prod(taps) * depth, **weights)
        y, options = self._windowed(x, channels, taps, stride, dilation, padding)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        return self.op("CONV_2D", inputs, y, "Conv2D", **options)

    def depthwise(self, x, multiplier=1, taps=(3, 3), stride=(1, 1), dilation=(1, 1), padding=SAME):
        channels = self.shape(x)[3] * multiplier
        inputs = self._weighted(x, [1, *taps, channels], channels, prod(taps))
        y, options = self._windowed(x, channels, taps, stride, dilation, padding)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        return self.op(
            "DEPTHWISE_CONV_2D", inputs, y, "DepthwiseConv2D", depthMultiplier=multiplier, **options
        )

    def pool(self, kind, x, taps=(2, 2), stride=(2, 2), padding=VALID):
        y, options = self._windowed(x, self.shape(x)[3], taps, stride, (1, 1), padding)
        return self.op(kind, [x], y, "Pool2D", filterHeight=taps[0], filterWidth=taps[1], **options)

    def dense(self, x, channels):
        *rows, depth = self.shape(x)
        y = self.tensor([prod(rows), channels], self.types[x])
        inputs = self._weighted(x, [channels, depth], channels, depth)
        return self.op("FULLY_CONNECTED", inputs, [y], "FullyConnected")

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, self.constant(shape)], [self.tensor(shape, self.types[x])])

    def mean(self, x, kind="MEAN"):
        y = self.tensor([self.shape(x)[0], self.shape(x)[3]], self.types[x])
        return self.op(kind, [x, self.constant([1, 2])], [y], "Reducer")

    def finish(self, *outputs):
        self.graph.outputs = list(outputs)
        return self.index

    def build(self, *outputs):
        self.finish(*outputs)
        return pack(self.model)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def as_old_runtimes_read(data):
    """A file that gives today's runtime the offsets that those from before 2023-03-29 find in `data`."""
    model = unpack(data)
    for entry in model.metadata or ():
        if entry.name == b"OfflineMemoryAllocation":
            words = np.frombuffer(model.buffers[entry.buffer].data, "<i4")
            parts = [words[3 : 3 + len(graph.tensors)] for graph in model.subgraphs]
            model.buffers[entry.buffer].data = np.concatenate([words[:3], *parts]).view(np.uint8)
    return pack(model)


def interpreter_for(data):
    return runtime.Interpreter.from_bytes(data, arena_size=2**22)


def starts(data, arena):
    """In a process of its own, since the runtime may crash when it is short of room."""
    program = (
        "import sys; from tflite_micro.python.tflite_micro import runtime;"
        f"runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size={arena}).invoke()"
    )
    return subprocess.run([sys.executable, "-c", program], input=data, capture_output=True).returncode == 0


def run(data, invocations=1):
    """Every output of every invocation, on seeded inputs."""
    interpreter, random = interpreter_for(data), np.random.default_rng(0)
    main, outputs = schema.Model.GetRootAs(data).Subgraphs(0), []
    for _ in range(invocations):
        for index in range(main.InputsLength()):
            details = interpreter.get_input_details(index)
            interpreter.set_input(random_array(random, tuple(details["shape"]), details["dtype"]), index)
        interpreter.invoke()
        outputs += [interpreter.get_output(index).tobytes() for index in range(main.OutputsLength())]
    return outputs


def example_net():
    net = Net()
    x = net.conv(net.input([1, 48, 48, 3], "INT8", name="image"), 8, stride=(2, 2))
    for channels, stride in ((16, 1), (32, 2), (64, 1)):
        x = net.conv(net.depthwise(x, stride=(stride, stride)), channels, taps=(1, 1))
    x = net.pool("MAX_POOL_2D", x, taps=(12, 12))
    net.finish(net.dense(net.reshape(x, [1, 64]), 10))
    return net


def example_model() -> bytes:
    """A small int8 convolutional network."""
    return pack(example_net().model)
