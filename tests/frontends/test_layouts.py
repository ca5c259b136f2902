"""The windows and views that importers give, against what real runtimes read and move."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import allocator
from allocator.frontends.onnx import import_model as import_onnx
from tests.builders import onnx_models
from tests.builders.onnx_models import constant, node, value
from tests.builders.tflite_builder import SAME, VALID, Net, example_model, interpreter_for
from tests.builders.tflite_plans import import_model as import_tflite

import onnxruntime  # isort: skip

U55 = allocator.load_target("ethos-u55-128")


def padded(net, x, rows, columns=(0, 0)):
    batch, height, width, depth = net.shape(x)
    y = net.tensor([batch, height + sum(rows), width + sum(columns), depth], net.types[x])
    return net.op("PAD", [x, net.constant([[0, 0], rows, columns, [0, 0]])], [y], "Pad")


def resized(net, x, kind, rows, corners, half):
    y = net.tensor([1, rows, *net.shape(x)[2:]], net.types[x])
    options = {"RESIZE_BILINEAR": "ResizeBilinear", "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor"}[kind]
    size = net.constant([rows, net.shape(x)[2]])
    return net.op(kind, [x, size], [y], options, alignCorners=corners, halfPixelCenters=half)


def joined(net, axis, *inputs):
    shape = list(net.shape(inputs[0]))
    shape[axis] = sum(net.shape(x)[axis] for x in inputs)
    return net.op(
        "CONCATENATION", list(inputs), [net.tensor(shape, net.types[inputs[0]])], "Concatenation", axis=axis
    )


LAYERS = {
    "convolution": lambda net, x: net.conv(x, 2),
    "even taps": lambda net, x: net.conv(x, 2, taps=(4, 1), stride=(2, 1)),
    "dilated": lambda net, x: net.depthwise(x, dilation=(3, 1), padding=VALID),
    "rows skipped": lambda net, x: net.conv(x, 2, taps=(1, 1), stride=(3, 1)),
    "pool": lambda net, x: net.pool("AVERAGE_POOL_2D", x, taps=(3, 1), stride=(2, 1), padding=SAME),
    "pad": lambda net, x: padded(net, x, (3, 2)),
    "crop": lambda net, x: sliced(net, x, [0, 2, 0, 0], [1, 7, 3, 2]),
    "elementwise": lambda net, x: net.apply("MUL", x, x),
    "channels joined": lambda net, x: joined(net, 3, x, x),
} | {
    f"{kind} {rows} {modes}": lambda net, x, how=(kind, rows, *modes): resized(net, x, *how)
    for kind, rows, modes in product(
        ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (4, 22, 33), ((0, 0), (1, 0), (0, 1))
    )
}


def output_of(data, x):
    interpreter = interpreter_for(data)
    interpreter.set_input(x, 0)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_window_holds_every_row_that_changes_the_result(layer, type):
    net = Net()
    data = net.build(LAYERS[layer](net, net.input([1, 11, 3, 2], type)))
    [op] = import_tflite(data, "m.tflite", target=allocator.load_target("cortex-m7"), cascade=True).ops
    window, x = op.inputs[0].window, net.random.integers(-60, 0, (1, 11, 3, 2)).astype(type.lower())
    before, changes = output_of(data, x), 0
    for row in range(11):
        changed = x.copy()
        changed[:, row] = 127
        for affected in np.flatnonzero((output_of(data, changed) != before).any(axis=(0, 2, 3))).tolist():
            assert row in range(*window.rows_for(affected, affected + 1, 11))
            changes += 1
    assert changes >= 4
    assert window.rows <= {"even taps": 4, "dilated": 7}.get(layer, 4)


@pytest.mark.parametrize(
    ("rows", "taps", "padding", "folded"),
    [((1, 1), 3, VALID, True), ((0, 1), 3, VALID, True), ((2, 2), 3, VALID, False), ((1, 1), 3, SAME, False)],
)
def test_a_pad_is_folded_only_where_the_convolution_could_do_it(rows, taps, padding, folded):
    net = Net()
    x = padded(net, net.input([1, 9, 9, 2], "INT8"), rows, rows)
    data = net.build(net.conv(x, 4, taps=(taps, taps), stride=(2, 2), padding=padding))
    instance = import_tflite(data, "m.tflite", target=U55, cascade=True, estimate=True)
    assert len(instance.ops) == 2 - folded
    if folded:
        assert (instance.ops[0].inputs[0].tensor, instance.ops[0].inputs[0].window.pad) == ("t0", rows[0])
        assert any("PAD#0" in note for note in instance.meta["notes"])


def test_a_model_that_does_not_fit_whole_is_told_of_cascades_and_then_fits(tmp_path):
    def solved(**options):
        instance = allocator.load(tmp_path / "m.tflite", target=U55, estimate=True, **options)
        pools = [replace(pool, capacity=12_000) if pool.name == "sram" else pool for pool in instance.pools]
        return allocator.solve(
            replace(instance, pools=pools), objective="fit", time_limit=3, reproducible=True
        )

    (tmp_path / "m.tflite").write_bytes(example_model())
    assert "--cascade may help" in solved().reason
    assert solved(cascade=True).found


def assert_moves(view, source, output):
    source, output = source.tobytes(), output.tobytes()
    low, high = max(view.offset, 0), min(len(output), view.offset + len(source))
    assert high - low == min(len(source), len(output))
    assert output[low:high] == source[low - view.offset : high - view.offset]


def sliced(net, x, begin, counts):
    return net.op(
        "SLICE", [x, net.constant(begin), net.constant(counts)], [net.tensor(counts, net.types[x])], "Slice"
    )


@pytest.mark.parametrize(
    ("layer", "views"),
    [
        (lambda net, x: net.reshape(x, [4, 6]), 1),
        (lambda net, x: sliced(net, x, [0, 1, 0, 0], [1, 2, 3, 2]), 1),
        (lambda net, x: sliced(net, x, [0, 2, 1, 0], [1, 1, 2, 2]), 1),
        (lambda net, x: sliced(net, x, [0, 1, 1, 0], [1, 2, 2, 2]), 0),
        (lambda net, x: joined(net, 1, x, x), 2),
        (lambda net, x: joined(net, 2, x, x), 0),
    ],
)
def test_a_tflite_view_names_bytes_that_the_kernel_only_moves(layer, views):
    net = Net()
    data, x = (
        net.build(layer(net, net.input([1, 4, 3, 2]))),
        np.arange(24, dtype="float32").reshape(1, 4, 3, 2),
    )
    [op] = import_tflite(data, "m.tflite", views=True).ops
    assert len(op.views) == views
    for view in op.views:
        assert_moves(view, x, output_of(data, x))


@pytest.mark.parametrize(
    ("layer", "views"),
    [
        (node("Flatten", ["x"], ["y"]), 1),
        (node("Concat", ["x", "x"], ["y"], axis=1), 2),
        (node("Concat", ["x", "x"], ["y"], axis=-1), 0),
        (node("Split", ["x"], ["y", "z"], axis=1, num_outputs=2), 2),
        (node("Split", ["x"], ["y", "z"], axis=2, num_outputs=2), 0),
        (node("Slice", ["x", "back", "end", "one"], ["y"]), 1),
        (node("Slice", ["x", "one", "end", "one", "two"], ["y"]), 0),
        (node("Transpose", ["x"], ["y"]), 0),
    ],
)
def test_an_onnx_view_names_bytes_that_the_kernel_only_moves(layer, views):
    constants = [
        constant(name, [number]) for name, number in {"back": -3, "end": 9, "one": 1, "two": 2}.items()
    ]
    data = onnx_models.model([layer], [value("x", [1, 4, 6])], list(layer.output), constants)
    x = np.arange(24, dtype="float32").reshape(1, 4, 6)
    results = dict(zip(layer.output, onnxruntime.InferenceSession(data).run(None, {"x": x}), strict=True))
    [op] = import_onnx(data, "m.onnx", views=True).ops
    assert len(op.views) == views
    for view in op.views:
        assert_moves(view, x, results[view.output])


def test_onnx_has_windows_for_rows_of_tokens_and_says_that_convolutions_have_none():
    nodes = [
        node("MatMul", ["x", "w"], ["a"]),
        node("Relu", ["a"], ["b"]),
        node("Softmax", ["b"], ["y"], axis=1),
    ]
    data = onnx_models.model(nodes, [value("x", [1, 16, 8])], ["y"], [onnx_models.weights("w", 8, 32)])
    instance = import_onnx(data, "m.onnx", cascade=True)
    assert [op.has_windows for op in instance.ops] == [True, True, False]
    assert instance.tensor_named["a"].rows == 16
    images = import_onnx(onnx_models.example_model(), "m.onnx", cascade=True)
    assert not images.op_named["stem"].has_windows
    assert any("--channels-last" in note for note in images.meta["notes"])
