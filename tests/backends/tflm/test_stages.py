"""Decoders and classifiers' ends in loops, against the same models whole on the real interpreter."""

from itertools import product

import numpy as np
import pytest

from allocator import InputError, TflmLoop
from allocator.backends.tflm.loops.protection import unprotected
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.subgraphs import Callees
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.reader import read_model
from allocator.frontends.tflite.rows import windows_of
from tests.builders.tflite_builder import SAME, VALID, Net, interpreter_for, run
from tests.builders.tflite_plans import file_of, placed, plan_model, random_loops
from tests.builders.tflite_row_networks import (
    classifier_network,
    computed_shape,
    decoder_network,
    reduced,
    resized,
    spread,
)


def one_loop(data, rows, kernels="reference", **options):
    model = load_model(data)
    loop = TflmLoop(tuple(op.name for op in model.main.operators), rows)
    return ModelProgram(model, RuntimeOptions(kernels=kernels, **options), Callees(), [loop])


@pytest.mark.parametrize("seed", range(24))
def test_random_decoders_give_the_same_feature_maps(seed):
    data = decoder_network(seed)
    program = random_loops(data, seed, (1, 2, 2, 3, 4, 4, 6, 8), kernels="reference")
    placement = placed(program)
    assert program.loops
    assert run(file_of(data, program, placement), 2) == run(data, 2)
    assert unprotected(placement.model, placement.offsets) is None


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: spread(net, x, 3),
        lambda net, x: spread(net, x, 3, (3, 3), bias=False),
        lambda net, x: spread(net, x, 3, (4, 4)),
        lambda net, x: spread(net, x, 3, (5, 3), padding=VALID),
        lambda net, x: resized(net, x, [18, 7]),
        lambda net, x: resized(net, x, [18, 10], halfPixelCenters=True),
        lambda net, x: resized(net, x, [3, 5], halfPixelCenters=True),
        lambda net, x: net.pool("AVERAGE_POOL_2D", x, (3, 3), (1, 1), SAME),
        lambda net, x: net.pool("AVERAGE_POOL_2D", x, (2, 2), (2, 2), SAME),
    ],
)
@pytest.mark.parametrize("type", ["INT8", "FLOAT32"])
def test_the_edges_of_the_image_are_the_kernels_own(layer, type):
    net = Net()
    data = net.build(net.conv(layer(net, net.conv(net.input([1, 9, 5, 2], type), 4)), 2))
    assert run(file_of(data, one_loop(data, 2))) == run(data)


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: resized(net, x, [16, 16], alignCorners=True),
        lambda net, x: resized(net, x, [24, 16]),
        lambda net, x: resized(net, x, [12, 16]),
        lambda net, x: spread(net, x, 2, (1, 1)),
    ],
)
def test_an_op_that_an_excerpt_would_change_is_left_whole(layer):
    net = Net()
    assert stage_of(load_model(net.build(layer(net, net.input([1, 8, 8, 4])))).main.operators[-1]) is None


def test_a_transposed_convolution_that_cmsis_nn_gets_wrong_is_left_whole_where_that_may_run():
    def network(depth):
        net = Net()
        return net.build(spread(net, net.input([1, 8, 8, depth], "INT8"), 2, (4, 4)))

    assert one_loop(network(17), 2, "cmsis-nn-dsp").loops and one_loop(network(16), 2, "esp-nn").loops
    for kernels in ("cmsis-nn-dsp", None):
        with pytest.raises(InputError, match="cannot make"):
            one_loop(network(16), 2, kernels)
    (warning,) = plan_model(network(16), kernels="cmsis-nn-dsp").warnings
    assert "wrong places in op 'TRANSPOSE_CONV#0'" in warning
    assert not plan_model(network(17), kernels="cmsis-nn-dsp").warnings


@pytest.mark.parametrize("stride", [2, 3])
def test_a_decoder_gets_loops_unasked(stride):
    net = Net()
    x = net.conv(net.input([1, 24, 8, 4], "INT8"), 32)
    for _ in range(2):
        x = net.conv(spread(net, x, 16, (stride, 2), (stride, 2)), 16)
    data = net.build(net.conv(x, 1))
    planned = plan_model(data, cascade=True, kernels="cmsis-nn-dsp")
    assert 3 * planned.plan.tflm.arena < planned.plan.tflm.stock_arena
    assert run(planned.data) == run(data)


@pytest.mark.parametrize("is_output", [False, True])
def test_the_ops_that_work_out_a_shape_go_unless_something_else_needs_them(is_output):
    net = Net()
    x = net.conv(net.input([1, 32, 16, 2], "INT8"), 32)
    shape = computed_shape(net, x, [64, 32, 16])
    y = spread(net, x, 16)
    net.graph.operators[-1].inputs[0] = shape
    data = net.build(net.conv(y, 1), *([shape] if is_output else []))
    planned = plan_model(data, cascade=True, kernels="cmsis-nn-dsp")
    assert any(op.kind == "SHAPE" for op in read_model(planned.data).operators) == is_output
    assert run(planned.data) == run(data)


@pytest.mark.parametrize(("taps", "stride", "padding"), list(product((1, 2, 3, 4), (1, 2, 3), (SAME, VALID))))
def test_the_window_of_a_transposed_convolution_has_every_row_that_matters(taps, stride, padding):
    net = Net()
    data = net.build(spread(net, net.input([1, 7, 1, 1]), 1, (taps, 1), (stride, 1), padding, bias=False))
    (window,) = windows_of(load_model(data).main.operators[0]).values()
    interpreter = interpreter_for(data)
    for row, image in enumerate(np.eye(7, dtype=np.float32)):
        interpreter.set_input(image.reshape(1, 7, 1, 1), 0)
        interpreter.invoke()
        reached = np.flatnonzero(interpreter.get_output(0)).tolist()
        assert reached and all(row in range(*window.rows_for(each, each + 1, 7)) for each in reached)
    assert window.rows <= -(-taps // stride) + 2


@pytest.mark.parametrize("seed", range(24))
def test_random_classifiers_give_the_same_means_and_maxima(seed):
    data = classifier_network(seed)
    overlap = ("none", "tflm-reference")[seed // 4 % 2]
    program = one_loop(data, 1 + seed % 3, overlap=overlap)
    placement = placed(program)
    assert run(file_of(data, program, placement), 2) == run(data, 2)
    assert unprotected(placement.model, placement.offsets) is None


@pytest.mark.parametrize(
    ("type", "plane", "kind", "scale"),
    [
        ("INT8", (2, 1), "MEAN", None),
        ("INT8", (7, 7), "MEAN", 0.0113),
        ("INT8", (14, 14), "AVERAGE_POOL_2D", None),
        ("INT8", (193, 1), "MEAN", None),
        ("INT8", (3, 127), "MEAN", None),
        ("INT8", (2, 255), "MEAN", None),
        ("INT8", (3, 256), "MEAN", 0.02),
        ("INT8", (3, 257), "MEAN", None),
        ("INT8", (191, 191), "MEAN", None),
        ("INT16", (32, 16), "MEAN", None),
    ],
)
def test_a_mean_is_the_same_for_extreme_totals_and_for_those_beside_a_tie(type, plane, kind, scale):
    count, limits = plane[0] * plane[1], np.iinfo(type.lower())
    means = (limits.min, limits.min + 1, -1, 0, limits.max - 1, limits.max)
    totals = [mean * count + more for mean in means for more in (-1, 0, 1, count // 2, count // 2 + 1)]
    totals = np.clip(totals, limits.min * count, limits.max * count)
    image = ((totals + np.arange(count)[:, None]) // count).astype(type.lower()).reshape(1, *plane, -1)
    net = Net()
    x = net.input(image.shape, type)
    data = net.build(reduced(net, net.apply("MAXIMUM", x, x), kind, scale=scale))
    results = []
    for each in (data, file_of(data, one_loop(data, 1))):
        interpreter = interpreter_for(each)
        interpreter.set_input(image, 0)
        interpreter.invoke()
        results.append(interpreter.get_output(0).tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("shape", "type", "axes"),
    [([1, 33, 16, 2], "INT16", (1, 2)), ([1, 8, 8, 2], "INT8", (1, 3)), ([2, 8, 8, 2], "INT8", (1, 2))],
)
def test_a_mean_of_too_much_or_along_other_axes_is_left_whole(shape, type, axes):
    net = Net()
    assert (
        stage_of(load_model(net.build(reduced(net, net.input(shape, type), axes=axes))).main.operators[0])
        is None
    )


@pytest.mark.parametrize("side", ["inputs", "outputs"])
@pytest.mark.parametrize("layer", [lambda net, x: spread(net, x, 2), reduced])
def test_an_op_without_its_operands_is_left_whole(layer, side):
    net = Net()
    x = net.conv(net.conv(net.input([1, 16, 16, 2], "INT8"), 32), 2)
    layer(net, x)
    setattr(net.graph.operators[-1], side, [])
    assert plan_model(net.build(x), cascade=True, kernels="cmsis-nn-dsp").plan.found


def test_no_op_follows_a_reduction_in_its_loop():
    net = Net()
    data = net.build(net.conv(reduced(net, net.conv(net.input([1, 8, 8, 2]), 4), keep=True), 2))
    with pytest.raises(InputError, match="cannot make"):
        one_loop(data, 1)


@pytest.mark.parametrize("kind", ["MEAN", "AVERAGE_POOL_2D", "REDUCE_MAX"])
def test_a_classifier_with_a_wide_end_gets_loops_unasked(kind):
    net = Net()
    x = net.conv(net.conv(net.input([1, 32, 32, 1], "INT8"), 8), 64, taps=(1, 1))
    data = net.build(net.conv(reduced(net, x, kind, keep=True), 8, taps=(1, 1)))
    planned = plan_model(data, cascade=True, kernels="cmsis-nn-dsp")
    assert 4 * planned.plan.tflm.arena < planned.plan.tflm.stock_arena
    assert run(planned.data) == run(data)
    assert "PAD" not in " ".join(planned.notes)


@pytest.mark.parametrize("kind", ["MEAN", "REDUCE_MAX"])
def test_a_reduction_over_time_ends_a_loop_of_1d_layers(kind):
    net = Net()
    x = net.input([1, 1024, 3], "INT8")
    for channels in (16, 64):
        x = net.reshape(
            net.conv(net.reshape(x, [1, 1, *net.shape(x)[1:]]), channels, (1, 5)), [1, 1024, channels]
        )
    data = net.build(net.dense(reduced(net, x, kind, (1,)), 4))
    planned = plan_model(data, cascade=True, kernels="cmsis-nn-dsp")
    assert planned.plan.tflm.arena < 1024 * 16
    assert run(planned.data) == run(data)
