"""Subgraphs that are planned inside their callers, and ops whose outputs share their inputs' bytes."""

import pytest

from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, run
from tests.builders.tflite_calls import SHAPE, call, nested, once, twice, wasteful
from tests.builders.tflite_plans import import_model, plan_model
from tests.builders.tflite_row_networks import concatenated


@pytest.mark.parametrize("overlap", ["none", "tflm-reference"])
@pytest.mark.parametrize("build", [once, twice, nested])
def test_subgraphs_are_reordered_and_placed(build, overlap, true_head):
    data = build()
    planned = plan_model(data, overlap=overlap)
    assert planned.plan.peak == planned.plan.tflm.head == true_head(planned.data) < 0.7 * true_head(data)
    assert run(planned.data, 8) == run(data, 8)


def test_a_kept_order_holds_in_subgraphs_too():
    assert plan_model(once(), keep_order=True).plan.peak > 2 * plan_model(once()).plan.peak - 2048


def test_a_subgraph_with_callers_in_two_subgraphs_is_left_to_the_runtime(true_head):
    net = Net()
    middle, shared = Net(within=net), wasteful(net, 1)
    middle.finish(call(middle, middle.constant([True], "BOOL"), middle.input(SHAPE), shared, shared))
    x = networks.expansion(net, net.input([1, 8, 8, 2]))
    data = net.build(call(net, net.input([1], "BOOL"), x, middle.index, shared))
    planned = plan_model(data, overlap="tflm-reference")
    assert planned.plan.tflm.head == true_head(planned.data)
    assert run(planned.data, 8) == run(data, 8)


def test_reshapes_work_in_place_with_any_kernels(true_head):
    net = Net()
    data = net.build(net.reshape(net.reshape(net.input([1, 1024]), [32, 32]), [4, 256]))
    planned = plan_model(data)
    assert (true_head(data), true_head(planned.data)) == (8192, 4096)
    assert run(planned.data) == run(data)


@pytest.mark.parametrize(("length", "head"), [(1024, 12288), (1023, 16384)])
def test_a_concatenation_is_made_in_place_where_its_pieces_stay_aligned(length, head, true_head):
    net = Net()
    x = net.input([1, length])
    data = net.build(concatenated(net, [net.apply("NEG", x), net.apply("ABS", x)], axis=1))
    planned = plan_model(data)
    assert true_head(planned.data) <= head
    assert true_head(data) == 16384
    assert run(planned.data) == run(data)


def test_a_plan_with_all_views_can_be_written(true_head):
    net = Net()
    x = net.apply("NEG", net.input([1, 1024]))
    halves = [net.tensor([1, 512]) for _ in range(2)]
    net.op("SPLIT", [net.constant(1), x], halves, "Split", numSplits=2)
    data = net.build(*halves)
    assert import_model(data, views=True).has_views
    planned = plan_model(data, views=True, overlap="tflm-reference")
    assert true_head(planned.data) == 4096
    assert run(planned.data) == run(data)
