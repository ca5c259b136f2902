"""TFLite models whose IF ops call subgraphs that another order makes smaller."""

from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net

SHAPE = [1, 8, 8, 2]


def wasteful(net, seed):
    """A subgraph that makes three wide tensors before it narrows any."""
    branch = Net(seed, within=net)
    x = branch.input(SHAPE)
    first, second, third = (branch.conv(each, 2) for each in [branch.conv(x, 16) for _ in range(3)])
    return branch.finish(branch.apply("ADD", branch.apply("ADD", first, second), third))


def call(net, condition, x, then, otherwise):
    return net.op(
        "IF", [condition, x], [net.like(x)], "If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise
    )


def once():
    net = Net()
    return net.build(call(net, net.input([1], "BOOL"), net.input(SHAPE), wasteful(net, 1), wasteful(net, 2)))


def twice():
    net = Net()
    condition, branches = net.input([1], "BOOL"), (wasteful(net, 1), wasteful(net, 2))
    x = networks.expansion(net, call(net, condition, net.input(SHAPE), *branches))
    return net.build(call(net, condition, x, *reversed(branches)))


def nested():
    net = Net()
    middle = Net(within=net)
    always = middle.constant([True], "BOOL")
    middle.finish(call(middle, always, middle.input(SHAPE), wasteful(net, 1), wasteful(net, 2)))
    return net.build(call(net, net.input([1], "BOOL"), net.input(SHAPE), middle.index, wasteful(net, 3)))
