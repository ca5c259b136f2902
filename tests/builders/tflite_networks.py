"""Whole TFLite models with branches, scratch, state and control flow."""

import flatbuffers
import numpy as np
from flatbuffers import flexbuffers

from tests.builders.tflite_builder import SAME, Net, schema


def expansion(net, x):
    """Two convolutions around a wide tensor, on which overlaps gain."""
    return net.conv(net.conv(x, 8, taps=(1, 1)), net.shape(x)[3], taps=(1, 1))


def branches():
    """The file makes all three wide tensors before it narrows any, so another order gains."""
    net = Net()
    x = net.input([1, 8, 8, 2])
    wide = [net.conv(x, 16) for _ in range(3)]
    first, second, third = (net.conv(each, 2) for each in wide)
    return net.build(net.apply("ADD", net.apply("ADD", first, second), third))


def random_network(seed):
    net = Net(seed)
    random, type = net.random, ("INT8", "FLOAT32")[seed % 2]
    made, outputs = [net.input([1, 6, 6, 4], type)], []
    for _ in range(10):
        x = made[-int(random.integers(1, min(3, len(made)) + 1))]
        twins = [other for other in made if net.shape(other) == net.shape(x)]
        step = random.integers(6)
        if step == 0:
            made.append(net.conv(x, int(random.choice([2, 4, 12]))))
        elif step == 1:
            made.append(net.depthwise(x))
        elif step == 2:
            made.append(net.apply("ADD", x, twins[0]))
        elif step == 3:
            made.append(net.pool("MAX_POOL_2D", x, stride=(1, 1), padding=SAME))
        elif step == 4:
            made.append(net.reshape(x, net.shape(x)))
        else:
            outputs.append(net.mean(x))
    return net.build(made[-1], *outputs)


def svdf(net, x, units=8, rank=2, memory=3):
    batch, depth = net.shape(x)
    weights = [net.weights(shape) for shape in ([units * rank, depth], [units * rank, memory], [units])]
    state = net.tensor([batch, memory * units * rank], variable=True)
    return net.op("SVDF", [x, *weights, state], [net.tensor([batch, units])], "SVDF", rank=rank)


def lstm(net, x, units=6):
    batch, steps, depth = net.shape(x)
    weights = [net.weights([units, width]) for width in [depth] * 4 + [units] * 4]
    biases = [net.weights([units]) for _ in range(4)]
    states = [net.tensor([batch, units], variable=True) for _ in range(2)]
    inputs = [x, *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1]
    y = net.tensor([batch, steps, units])
    return net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], "UnidirectionalSequenceLSTM")


def with_variables():
    net = Net()
    x = expansion(net, net.input([1, 8, 8, 2]))
    return net.build(svdf(net, net.reshape(lstm(net, net.reshape(x, [1, 16, 8])), [1, 96])))


def handle(graph):
    return graph.op("VAR_HANDLE", [], [graph.tensor([], "RESOURCE")], "VarHandle", sharedName="total")


def with_resource_variable():
    """Adds its input to a running total, which it reads before and after the assignment."""
    net, shape = Net(), [1, 8, 8, 2]
    start = Net(within=net)
    start.op("ASSIGN_VARIABLE", [handle(start), start.weights(shape)], [])
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.finish())
    x, total = net.input(shape), handle(net)
    before = net.op("READ_VARIABLE", [total], [net.tensor(shape)])
    net.op("ASSIGN_VARIABLE", [total, net.apply("ADD", before, expansion(net, x))], [])
    after = net.op("READ_VARIABLE", [total], [net.tensor(shape)])
    return net.build(net.apply("MUL", after, before))


def with_if():
    net, shape = Net(), [1, 8, 8, 2]
    then, otherwise = Net(1, within=net), Net(2, within=net)
    then.finish(then.depthwise(then.input(shape)))
    otherwise.finish(otherwise.apply("TANH", otherwise.apply("NEG", otherwise.input(shape))))
    x = expansion(net, net.input(shape))
    options = {"thenSubgraphIndex": then.index, "elseSubgraphIndex": otherwise.index}
    y = net.op("IF", [net.input([1], "BOOL"), x], [net.like(x)], "If", **options)
    return net.build(net.apply("ADD", net.conv(net.conv(net.conv(y, 16), 16), 2), x))


def with_while():
    net, shape = Net(), [1, 8, 8, 2]
    test, body = Net(within=net), Net(within=net)
    count, _ = test.input([1]), test.input(shape)
    test.finish(test.op("LESS", [count, test.constant([3], "FLOAT32")], [test.tensor([1], "BOOL")]))
    count, x = body.input([1]), body.input(shape)
    body.finish(body.apply("ADD", count, body.constant([1], "FLOAT32")), body.apply("TANH", body.conv(x, 2)))
    x, count = expansion(net, net.input(shape)), net.input([1])
    options, y = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}, net.like(x)
    net.op("WHILE", [count, x], [net.like(count), y], "While", **options)
    return net.build(net.apply("ADD", net.conv(net.conv(net.conv(y, 16), 16), 2), x))


def with_variable_in_branch(main_index):
    """The branch's variable is its tensor 4; the main input is tensor `main_index`."""
    net = Net()
    branch = Net(within=net)
    branch.finish(svdf(branch, branch.input([1, 128])))
    condition = net.input([1], "BOOL")
    for _ in range(main_index - 1):
        net.constant([0])
    x = net.reshape(net.conv(net.conv(net.conv(net.input([1, 8, 8, 2]), 16), 16), 2), [1, 128])
    options = {"thenSubgraphIndex": branch.index, "elseSubgraphIndex": branch.index}
    return net.build(net.op("IF", [condition, x], [net.tensor([1, 8])], "If", **options))


def with_variable_in_while():
    """The variable's index lies beyond the main subgraph's tensors, among those of the condition."""
    net, shape = Net(), [1, 1024]
    test, body = Net(within=net), Net(within=net)
    count, _ = test.input([1]), test.input(shape)
    test.finish(test.op("LESS", [count, test.constant([3], "FLOAT32")], [test.tensor([1], "BOOL")]))
    count, x = body.input([1]), body.input(shape)
    rows = body.reshape(x, [16, 64])
    y = body.reshape(body.apply("MUL", rows, svdf(body, rows, units=1)), shape)
    body.finish(body.apply("ADD", count, body.constant([1], "FLOAT32")), y)
    inputs = [net.constant([0], "FLOAT32"), net.input(shape)]
    outputs = [net.like(each) for each in inputs]
    options = {"condSubgraphIndex": test.index, "bodySubgraphIndex": body.index}
    net.op("WHILE", inputs, outputs, "While", **options)
    return net.build(outputs[1])


def with_computed_start():
    """CALL_ONCE works out a variable's first value, while the input waits in the arena."""
    net = Net()
    start = Net(within=net)
    value = start.tensor([64, 1])
    start.op("NEG", [start.weights([64, 1])], [value])
    start.op("ASSIGN_VARIABLE", [handle(start), value], [])
    x = net.input([1, 4096])
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=start.finish())
    y = net.dense(net.reshape(x, [64, 64]), 1)
    return net.build(net.apply("ADD", y, net.op("READ_VARIABLE", [handle(net)], [net.like(y)])))


def per_channel(net):
    """Gives the last op's weights and bias a scale for each output channel."""
    for index in net.graph.operators[-1].inputs[1:]:
        tensor = net.graph.tensors[index]
        tensor.quantization.scale *= tensor.shape[0]
        tensor.quantization.zeroPoint *= tensor.shape[0]


def per_channel_dense(net):
    y = net.dense(net.input([1, 3], "INT8"), 300)
    per_channel(net)
    return y


def compress(*nets):
    """Stores the weights of every op in these subgraphs, the model's first, as indices of one bit."""
    builder = flatbuffers.Builder()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    def entry(net, index):
        tensor = net.graph.tensors[index]
        stored = net.model.buffers[tensor.buffer]
        values = net.buffer(stored.data[: 2 * len(stored.data) // np.prod(tensor.shape)].tobytes())
        stored.data = net.random.integers(0, 256, -(-np.prod(tensor.shape) // 8), np.uint8)
        builder.StartObject(3)
        builder.PrependInt32Slot(0, index, 0)
        builder.PrependUint32Slot(1, values, 0)
        builder.PrependUint8Slot(2, 1, 0)
        return builder.EndObject()

    def listing(field, tables):
        listed = vector(tables)
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(field, listed, 0)
        return builder.EndObject()

    codes = schema.BuiltinOperator
    kinds = (codes.CONV_2D, codes.DEPTHWISE_CONV_2D, codes.FULLY_CONNECTED, codes.TRANSPOSE_CONV)
    subgraphs = []
    for net in nets:
        ops = (
            op for op in net.graph.operators if net.model.operatorCodes[op.opcodeIndex].builtinCode in kinds
        )
        subgraphs.append(listing(0, [entry(net, op.inputs[1]) for op in ops]))
    builder.Finish(listing(1, subgraphs))
    nets[0].metadata("COMPRESSION_METADATA", bytes(builder.Output()))


def _transpose_conv(net, type):
    x, y = net.input([1, 4, 4, 3], type), net.tensor([1, 8, 8, 5], type)
    inputs = [net.constant(net.shape(y)), net.weights([5, 2, 2, 3], "INT8"), x]
    inputs.append(net.constant([0] * 5, "INT16" if type == "INT16" else "INT32", scale=2**-13))
    return net.op("TRANSPOSE_CONV", inputs, [y], "TransposeConv", strideH=2, strideW=2)


def _mirror_pad(net):
    return net.op(
        "MIRROR_PAD", [net.input([4, 4]), net.constant([[1, 1]] * 2)], [net.tensor([6, 6])], "MirrorPad"
    )


def _rfft(net):
    options = flexbuffers.Dumps({"T": 0, "fft_length": 64})
    return net.op("SignalRfft", [net.input([1, 50])], [net.tensor([1, 66])], custom_options=options)


def detection(net, shapes=([1, 5, 4], [1, 5], [1, 5], [1])):
    options = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 7}
    options |= dict.fromkeys(["nms_score_threshold", "nms_iou_threshold"], 0.5)
    options |= dict.fromkeys(["x_scale", "y_scale", "h_scale", "w_scale"], 5.0)
    inputs = [net.input([1, 30, 4]), net.input([1, 30, 8]), net.weights([30, 4])]
    outputs = [net.tensor(shape) for shape in shapes]
    return net.op("TFLite_Detection_PostProcess", inputs, outputs, custom_options=flexbuffers.Dumps(options))


SCRATCH_USERS = {
    "add_n": lambda net: net.apply("ADD_N", *(net.input([9]) for _ in range(5))),
    "detection": detection,
    "int4 weights": lambda net: net.conv(net.input([1, 4, 4, 3], "INT8"), 5, type="INT4"),
    "lstm": lambda net: lstm(net, net.input([2, 3, 5])),
    "float mean": lambda net: net.mean(net.input([1, 4, 4, 9])),
    "int8 mean": lambda net: net.mean(net.input([1, 4, 4, 9], "INT8")),
    "int16 sum": lambda net: net.mean(net.input([1, 4, 4, 9], "INT16"), "SUM"),
    "maximum": lambda net: net.mean(net.input([1, 4, 4, 9], "INT8"), "REDUCE_MAX"),
    "mirror pad": _mirror_pad,
    "rfft": _rfft,
    "svdf": lambda net: svdf(net, net.input([2, 5])),
    "int8 transpose": lambda net: _transpose_conv(net, "INT8"),
    "int16 transpose": lambda net: _transpose_conv(net, "INT16"),
}
"""Each adds one op whose reference kernel asks for scratch, and returns its output."""
