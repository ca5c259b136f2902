"""The models that are said not to run, against the real interpreter."""

import pytest

from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.support import missing_kernels, why_it_cannot_start
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, interpreter_for, schema
from tests.builders.tflite_row_networks import concatenated
from tests.builders.tflite_typed_ops import TYPED_OPS

TYPES = ("BOOL", "FLOAT16", "FLOAT32", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT32")


def runs(data):
    try:
        interpreter_for(data).invoke()
    except RuntimeError:
        return False
    return True


@pytest.mark.parametrize("kind", TYPED_OPS)
def test_a_kernel_is_missing_for_just_the_types_that_fail(kind):
    for type in TYPES:
        net = Net()
        data = net.build(TYPED_OPS[kind](net, kind, type))
        assert list(missing_kernels(load_model(data), ())) == ([] if runs(data) else [f"{kind} on {type}"])


def hybrid(net):
    y = net.tensor([1, 2])
    return net.op(
        "FULLY_CONNECTED", [net.input([1, 4]), net.weights([2, 4], "INT8"), -1], [y], "FullyConnected"
    )


def transposed(net, axes, order=None):
    order = net.constant(range(axes)) if order is None else order
    return net.op("TRANSPOSE", [net.input([1] * axes), order], [net.tensor([1] * axes)])


def peephole(net):
    y = networks.lstm(net, net.input([1, 2, 3]))
    net.graph.operators[-1].inputs[9] = net.weights([6])
    return y


def clamped(net):
    y = concatenated(net, [net.input([1, 4])] * 2, axis=1)
    net.graph.operators[-1].builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.RELU
    return y


def in_a_subgraph(net):
    other = Net(within=net)
    other.finish(other.apply("GELU", other.input([4])))
    return net.input([4])


@pytest.mark.parametrize(
    ("add", "need"),
    [
        (lambda net: net.apply("POW", net.input([4]), net.input([4])), "POW"),
        (lambda net: net.apply("FlexErf", net.input([4])), "the custom op 'FlexErf'"),
        (in_a_subgraph, "GELU"),
        (hybrid, "FULLY_CONNECTED on FLOAT32 with INT8 weights"),
        (
            lambda net: transposed(net, 2, net.input([2], "INT32")),
            "TRANSPOSE whose input 1 is not a constant",
        ),
        (lambda net: transposed(net, 6), "TRANSPOSE of more than 5 axes"),
        (lambda net: net.reshape(net.input([4]), [5]), "RESHAPE to another number of elements"),
        (lambda net: concatenated(net, [net.input([4])] * 11, 0), "CONCATENATION of more than 10 inputs"),
        (
            lambda net: concatenated(net, [net.input([4], "INT8", zero=3)] * 2, 0),
            "CONCATENATION that rescales",
        ),
        (clamped, "CONCATENATION with an activation"),
        (peephole, "UNIDIRECTIONAL_SEQUENCE_LSTM with coupled gates, peepholes"),
    ],
)
def test_what_has_no_kernel_is_named(add, need):
    net = Net()
    data = net.build(add(net))
    model = load_model(data)
    ((found, ops),) = missing_kernels(model, ()).items()
    assert found.startswith(need) and ops == [model.operators[-1].name]
    assert not runs(data)
    assert not missing_kernels(model, ops)


def with_intermediate(net):
    net.graph.operators[0].intermediates = [net.tensor([4])]


def with_custom_options(net):
    net.graph.operators[0].customOptions = [1]


def with_text(net):
    net.graph.tensors[net.constant([0])].type = schema.TensorType.STRING


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (with_intermediate, "intermediate"),
        (with_custom_options, "custom options"),
        (with_text, "type STRING"),
    ],
)
def test_what_the_interpreter_refuses_is_named(spoil, reason):
    net = Net()
    y = net.apply("NEG", net.input([4]))
    spoil(net)
    assert reason in why_it_cannot_start(load_model(net.build(y)))
    assert not runs(net.build(y))


@pytest.mark.parametrize("name", sorted(networks.SCRATCH_USERS.keys() - {"detection"}))
def test_nothing_is_said_of_a_model_that_runs(name):
    net = Net()
    data = net.build(networks.SCRATCH_USERS[name](net))
    assert runs(data)
    assert not missing_kernels(load_model(data), ()) and not why_it_cannot_start(load_model(data))
