"""The estimate of the whole arena, against the real interpreter and against figures from device builds."""

import re

import pytest
from flatbuffers import flexbuffers

from allocator.frontends.tflite.op_memory import is_known
from allocator.frontends.tflite.options import DEVICES, HOST
from allocator.frontends.tflite.reader import read_model
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.frontends.tflite.tail import least_arena, op_tail, tensor_tail
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import (
    BIAS_TYPES,
    SCALES,
    Net,
    example_model,
    interpreter_for,
    pack,
    starts,
)

SHAPE = [1, 4, 4, 4]
ROWS = [[0, 0], [1, 1], [0, 0], [0, 0]]
REPEATS = 8
"""Enough that a few bytes in one op show above the final alignment."""


def estimate(data, build):
    model = read_model(data)
    scratch = scratch_requests(model, {}, build.kernels)
    return least_arena(model, head_size(model, scratch, {}), scratch, build)


def used(data, capfd):
    """The real interpreter's head plus tail."""
    interpreter_for(data).print_allocations()
    return int(re.findall(r"allocation total (\d+)", "".join(capfd.readouterr()))[-1])


def plain(kind, *rest, type="FLOAT32", source=SHAPE, to=SHAPE, result=None, options=None, **values):
    """Each of `rest` is the values of a constant, or `None` for another input."""

    def add(net):
        inputs = [net.input(source, type) if each is None else net.constant(each) for each in (None, *rest)]
        net.op(kind, inputs, [net.tensor(to, result or type)], options, **values)

    return add


def signal(name, inputs, outputs, tables=0, **options):
    def add(net):
        operands = [net.input(*each) for each in inputs]
        operands += [net.constant([0] * 42, "INT16") for _ in range(tables)]
        made = [net.tensor(*each) for each in outputs]
        net.op(f"Signal{name}", operands, made, custom_options=flexbuffers.Dumps(options))

    return add


def int16_softmax(net):
    y = net.tensor(SHAPE, "INT16", scale=2**-15)
    return net.op("SOFTMAX", [net.input(SHAPE, "INT16")], [y], "Softmax", beta=1.0)


def int8_svdf(net):
    weights = [net.weights([18, 5], "INT8"), net.weights([18, 3], "INT16")]
    bias, state = net.constant([0] * 9, scale=2**-20), net.tensor([2, 54], "INT16", variable=True)
    inputs = [net.input([2, 5], "INT8"), *weights, bias, state]
    return net.op("SVDF", inputs, [net.tensor([2, 9], "INT8")], "SVDF", rank=2, fusedActivationFunction=1)


def quantised_lstm(net, type, units=40):
    weights = [net.weights([units, width], "INT8") for width in [5] * 4 + [units] * 4]
    biases = [net.constant([0] * units, BIAS_TYPES[type], scale=2**-6 * SCALES[type]) for _ in range(4)]
    states = [net.tensor([2, units], each, variable=True) for each in (type, "INT16")]
    inputs = [net.input([2, 3, 5], type), *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1]
    y = net.tensor([2, 3, units], type)
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], "UnidirectionalSequenceLSTM")


def dense_among_short_options(net):
    """The options of FULLY_CONNECTED need padding after those of MUL."""
    net.dense(net.apply("MUL", net.input([1, 4]), net.input([1, 4])), 4)


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGISTIC NEG RELU RELU6 ROUND RSQRT SIN SQRT SQUARE TANH"
BINARY = "ADD DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"
OPS = {
    **networks.SCRATCH_USERS,
    **{kind: plain(kind) for kind in UNARY.split()},
    **{kind: plain(kind, None) for kind in BINARY.split()},
    **{kind: plain(kind, None, result="BOOL") for kind in ("EQUAL", "GREATER", "LESS", "LESS_EQUAL")},
    **{
        f"matmul {type} {x} {y}": plain(
            "BATCH_MATMUL", None, type=type, options="BatchMatMul", adjX=x, adjY=y
        )
        for type, x, y in (("FLOAT32", 0, 0), ("INT8", 0, 1), ("INT16", 1, 0), ("INT8", 1, 1))
    },
    "concatenation": plain("CONCATENATION", None, to=[2, 4, 4, 4], options="Concatenation"),
    "convolution": lambda net: net.conv(net.input(SHAPE), 21),
    "cumulative sum": plain("CUMSUM", 1, type="INT8", options="Cumsum"),
    "dense": dense_among_short_options,
    "dense by channel": networks.per_channel_dense,
    "depthwise": lambda net: net.depthwise(net.input(SHAPE, "INT16"), 5),
    "dequantise": plain("DEQUANTIZE", type="INT8", result="FLOAT32"),
    "gather": plain("GATHER", [0, 1], to=[1, 2, 4, 4], options="Gather", axis=1),
    "int16 softmax": int16_softmax,
    "int8 lstm": lambda net: quantised_lstm(net, "INT8"),
    "int8 svdf": int8_svdf,
    "pad": plain("PAD", ROWS, to=[1, 6, 4, 4]),
    "pad with a value": plain("PADV2", ROWS, [0], type="INT32", to=[1, 6, 4, 4]),
    "pool": lambda net: net.pool("AVERAGE_POOL_2D", net.input(SHAPE)),
    "quantise": plain("QUANTIZE", result="INT8"),
    "reshape": plain("RESHAPE", [64], to=[64]),
    "space to depth": plain("SPACE_TO_DEPTH", to=[1, 2, 2, 16], options="SpaceToDepth", blockSize=2),
    "strided slice": plain("STRIDED_SLICE", [0] * 4, SHAPE, [1] * 4, options="StridedSlice"),
    "update": plain("DYNAMIC_UPDATE_SLICE", None, [0] * 4),
    "delay": signal("Delay", [([3, 50], "INT16")], [([3, 50], "INT16")], delay_length=77),
    "filter bank": signal("FilterBank", [([20], "UINT32")], [([41], "UINT64")], 5, num_channels=41),
    "framer": signal(
        "Framer",
        [([3, 60], "INT16")],
        [([3, 2, 100], "INT16"), ([], "BOOL")],
        frame_size=100,
        frame_step=30,
        prefill=False,
    ),
    "irfft": signal("Irfft", [([1, 514],)], [([1, 512],)], T=0, fft_length=512),
    "overlap add": signal("OverlapAdd", [([3, 2, 50],)], [([3, 20],)], T=0, frame_step=10),
    "stacker": signal(
        "Stacker",
        [([41], "INT16")],
        [([164], "INT16"), ([], "BOOL")],
        num_channels=41,
        stacker_left_context=1,
        stacker_right_context=2,
        stacker_step=1,
    ),
}


def repeated(add, times=REPEATS):
    """A large input makes the head, and not the room to start, decide the arena."""
    net = Net()
    net.input([2**14])
    for _ in range(times):
        add(net)
    return net.build(*net.graph.operators[-1].outputs)


@pytest.mark.parametrize("name", OPS)
def test_each_op_takes_what_the_interpreter_gives_it(name, capfd):
    data = repeated(OPS[name])
    assert all(is_known(op) for op in read_model(data).operators)
    assert 0 <= estimate(data, HOST) - used(data, capfd) <= 48


def test_a_length_of_minus_one_costs_a_copy_of_the_shape(capfd):
    fixed, open_ = (repeated(plain("RESHAPE", [n, 1, 1, 1], to=[n, 1, 1, 1])) for n in (64, -1))
    assert estimate(open_, HOST) - estimate(fixed, HOST) == used(open_, capfd) - used(fixed, capfd) > 0


@pytest.mark.parametrize(
    "build",
    [example_model, networks.with_if, networks.with_while, networks.with_resource_variable],
    ids=lambda build: build.__name__,
)
def test_whole_networks_are_within_a_few_bytes(build, capfd):
    assert 0 <= estimate(build(), HOST) - used(build(), capfd) <= 48


def long_loop():
    """Hundreds of small tensors in a WHILE's body, so that the planner needs more room than the head."""
    net, shape = Net(), [1, 2, 2, 2]
    test, body = Net(within=net), Net(within=net)
    test.input(shape, "INT8")
    test.finish(test.op("LESS", [test.constant([1]), test.constant([0])], [test.tensor([1], "BOOL")]))
    x = body.input(shape, "INT8")
    for _ in range(40):
        x = body.op("PAD", [x, body.constant(ROWS)], [body.tensor([1, 4, 2, 2], "INT8")])
        x = body.op("GATHER", [x, body.constant([1, 2])], [body.tensor(shape, "INT8")], "Gather", axis=1)
        x = body.reshape(body.conv(x, 2), shape)
    options = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.finish(x)}
    x = net.input(shape, "INT8")
    return net.build(net.op("WHILE", [x], [net.like(x)], "While", **options))


def single(add):
    net = Net()
    add(net)
    return net.build(*net.graph.operators[-1].outputs)


@pytest.mark.parametrize(
    "build", [long_loop, lambda: single(networks.per_channel_dense)], ids=["planning", "preparing"]
)
def test_the_room_to_start_is_counted(build, capfd):
    data = build()
    arena = estimate(data, HOST)
    assert arena > used(data, capfd) + 1000
    assert starts(data, arena)
    assert not starts(data, arena - 64)


def compressed_network():
    net = Net()
    x = net.input([1, 16, 16, 4], "INT8")
    for _ in range(4):
        x = net.depthwise(net.conv(x, 4))
    net.finish(net.dense(net.reshape(x, [1, 1024]), 4))
    networks.compress(net)
    return pack(net.model)


def test_the_tables_of_compressed_tensors_are_counted(capfd):
    data = compressed_network()
    assert 0 <= estimate(data, HOST) - used(data, capfd) <= 48
    # The least that started on 32-bit x86, with esp-tflite-micro 99f49e1 built for compression.
    assert 0 <= estimate(data, DEVICES["reference"]) - 7504 <= 48


def test_the_order_of_the_ops_does_not_matter(capfd):
    net = Net()
    net.input([2**14])
    for name in ["float mean", "dense", "ADD", "dense", "reshape", "dense", "MUL"]:
        OPS[name](net)
    net.finish(*(op.outputs[0] for op in net.graph.operators))
    estimates, real = set(), set()
    for _ in range(10):
        net.random.shuffle(net.graph.operators)
        interpreter_for(pack(net.model)).print_allocations()
        real.add(int(re.findall(r"allocation tail (\d+)", "".join(capfd.readouterr()))[-1]))
        model = read_model(pack(net.model))
        estimates.add(least_arena(model, 2**16, scratch_requests(model, {}), HOST) - 2**16)
    assert len(estimates) == 1
    assert max(real) <= min(estimates)


def test_the_parts_add_up_to_what_more_ops_cost(capfd):
    def chain(length):
        net = Net()
        x = net.input([2**12])
        for _ in range(length):
            x = net.reshape(x, [2**12])
        return net.build(x)

    each = op_tail(read_model(chain(1)).operators[0], HOST) + 2 * tensor_tail(HOST)
    assert used(chain(8), capfd) - used(chain(4), capfd) == 4 * each


def test_an_unknown_op_is_given_more_than_a_convolution():
    unknown, convolution = (
        read_model(single(add)).operators[0] for add in (plain("Mine"), OPS["convolution"])
    )
    for build in DEVICES.values():
        assert op_tail(unknown, build) > 2 * op_tail(convolution, build)


@pytest.mark.parametrize("kind", ["ASSIGN_VARIABLE", "BATCH_MATMUL", "CONV_2D", "SignalFramer", "VAR_HANDLE"])
def test_an_op_that_lacks_its_operands_has_an_estimate(kind):
    net = Net()
    x = net.input([])
    for inputs, outputs in (([], []), ([x], []), ([x], [net.tensor([])]), ([-1, x], [net.tensor([0, 0])])):
        net.op(kind, inputs, outputs)
    for build in DEVICES.values():
        assert estimate(net.build(x), build) > 0


DEVICE_MODELS = {
    "example": example_model,
    "int16 lstm": lambda: single(lambda net: quantised_lstm(net, "INT16")),
    "long loop": long_loop,
    "resource variable": networks.with_resource_variable,
    "variables": networks.with_variables,
    **{
        name: lambda name=name: repeated(OPS[name], 3)
        for name in (
            "dense by channel",
            "framer",
            "int16 softmax",
            "int8 lstm",
            "int8 svdf",
            "int8 transpose",
        )
    },
    "matmul": lambda: repeated(OPS["matmul INT16 1 0"], 3),
}

# The least arena that started, with TFLite Micro 90b983c and CMSIS-NN 4ab83cc built by GCC 12: reference
# kernels on a Cortex-M7, plain C on x86-64, DSP on a Cortex-M7 and MVE on a Cortex-M55, all Arm under QEMU.
# Then ESP-NN d45b843 under esp-tflite-micro 99f49e1 on 32-bit x86: its generic kernels, and the S3's.
MEASURED = {
    "example": (21584, 22624, 21632, 21696, 21584, 27968),
    "int16 lstm": (2736, 6016, 5360, 5360, 2736, 2736),
    "long loop": (35936, 53120, 39136, 39136, 35936, 39136),
    "resource variable": (4848, 5552, 4752, 4752, 4864, 4864),
    "variables": (4736, 5760, 4864, 4864, 4752, 4752),
    "dense by channel": (73600, 74368, 73696, 77296, 73664, 73664),
    "framer": (72112, 72960, 72112, 72112, 72160, 72160),
    "int16 softmax": (72944, 73568, 72960, 72960, 72992, 72992),
    "int8 lstm": (69600, 75456, 74112, 74112, 69632, 69632),
    "int8 svdf": (67168, 67888, 67168, 67408, 67200, 67200),
    "int8 transpose": (66864, 67584, 66880, 66880, 66912, 66912),
    "matmul": (68416, 69344, 68496, 68496, 68480, 68480),
}


@pytest.mark.parametrize("name", DEVICE_MODELS)
def test_device_builds_need_no_more_and_little_less(name):
    data = DEVICE_MODELS[name]()
    for build, real in zip(DEVICES.values(), MEASURED[name], strict=True):
        assert 0 <= estimate(data, build) - real <= 192, build
