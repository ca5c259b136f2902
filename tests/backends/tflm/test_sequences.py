"""Models of 1-D layers, with time turned into rows, on the real interpreter."""

from dataclasses import replace

import pytest

import allocator
from allocator import Rewrite, TflmLoop
from allocator.frontends.tflite import esp_nn
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.rewriting import rewritten
from allocator.frontends.tflite.sequences import with_time_as_rows
from tests.builders.tflite_builder import SAME, Net, example_model, run
from tests.builders.tflite_plans import file_of, import_model, plan_model, planned_model, random_loops, solved
from tests.builders.tflite_sequences import STYLES, Sequences, sensor_model, sequence_network


def turned(data, **options):
    model = load_model(data)
    return rewritten(data, model, with_time_as_rows(model, **options))


@pytest.mark.parametrize("seed", range(54))
def test_a_turned_model_gives_the_same_bits_whole_and_in_loops(seed):
    data = sequence_network(seed)
    expected = run(data, 2)
    assert load_model(turned(data)).main != load_model(data).main
    assert run(turned(data), 2) == expected
    if seed < 18:
        assert run(file_of(data, random_loops(data, seed, time_as_rows=True)), 2) == expected


@pytest.mark.parametrize("style", STYLES)
def test_only_the_ends_of_a_stack_are_reshaped_and_its_weights_are_stored_once(style):
    data = sensor_model(style)
    before, after = load_model(data).main, load_model(turned(data)).main
    layers = [op.kind for op in after.operators if op.kind not in ("RESHAPE", "TRANSPOSE")]
    first = [op.kind for op in after.operators].index("CONV_2D")
    assert [op.kind for op in after.operators[first : first + len(layers)]] == layers
    assert (after.inputs, after.outputs) == (before.inputs, before.outputs)
    weights = [op.inputs[1] for op in after.operators if op.kind == "CONV_2D"]
    assert all(turned(data).count(bytes(each.data)) == 1 for each in weights)


@pytest.mark.parametrize(("style", "type"), zip(STYLES, ("INT8", "FLOAT32", "INT16"), strict=True))
def test_the_arena_of_a_stack_shrinks_to_less_than_half(style, type):
    data = sensor_model(style, type)
    result = plan_model(data, cascade=True, kernels="reference")
    assert result.plan.rewrite.time_as_rows
    assert result.plan.tflm.arena < result.plan.tflm.stock_arena / 2
    assert run(result.data, 2) == run(data, 2)


def test_a_model_is_left_as_it_came_where_turning_would_cost_memory():
    builder = Sequences("wide")
    data = builder.net.build(builder.conv(builder.input(512, 8), 1, 1, 4, 1, SAME))
    assert not plan_model(data, cascade=True, keep_inputs=True).plan.rewrite.time_as_rows
    model = load_model(example_model())
    assert with_time_as_rows(model) is model


def test_a_plan_that_does_not_record_the_turn_is_for_the_model_as_it_came():
    builder = Sequences("keras")
    net, x = builder.net, builder.conv(builder.input(64, 2), 8, 3, 1, 1, SAME)
    x = net.conv(net.conv(net.reshape(x, [1, 8, 8, 8]), 32), 2)
    data, loops = net.build(x), (TflmLoop(("CONV_2D#4", "CONV_2D#5"), 1),)
    instance = import_model(data, cascade=True)
    restated = allocator.rewritten(instance, allocator.Plan(status="unknown", rewrite=Rewrite(loops=loops)))
    assert "EXPAND_DIMS#0" in restated.op_named
    plan = replace(solved(restated), rewrite=Rewrite(loops=loops))
    assert run(planned_model(data, instance, plan).data) == run(data)


def test_a_pad_does_the_padding_that_esp_nn_would_get_wrong_on_rows():
    net = Net()
    data = net.build(net.depthwise(net.input([1, 1, 1024, 32], "INT8", zero=5), taps=(1, 5)))
    assert any(map(esp_nn.defect, load_model(turned(data)).operators))
    assert not any(map(esp_nn.defect, load_model(turned(data, for_esp_nn=True)).operators))
    assert run(turned(data, for_esp_nn=True)) == run(data)


def test_a_dilated_layer_from_a_model_with_an_open_batch_gets_no_plan():
    """Keras's converter stores a batch of 1 there, so the kernels leave bytes unwritten."""
    net = Net()
    block, sides = net.constant([2]), net.constant([[0, 0]])
    x = net.op("SPACE_TO_BATCH_ND", [net.input([1, 16, 4]), block, sides], [net.tensor([1, 8, 4])])
    data = net.build(net.op("BATCH_TO_SPACE_ND", [x, block, sides], [net.tensor([1, 16, 4])]))
    result = plan_model(data, cascade=True)
    assert result.data == data
    assert "batch size" in result.warnings[0]


@pytest.mark.parametrize("style", STYLES)
def test_a_target_gets_a_cascade_along_time(style):
    instance = import_model(sensor_model(style), target=allocator.load_target("cortex-m7"), cascade=True)
    assert all(op.has_windows for op in instance.ops if not op.name.startswith(("RESHAPE", "TRANSPOSE")))
    assert all(op.views for op in instance.ops if op.name.startswith("RESHAPE"))
