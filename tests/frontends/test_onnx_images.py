"""`--channels-last` and caches, against what onnxruntime reads and moves."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from onnx import TensorProto

import allocator
from allocator.frontends.onnx import import_model
from allocator.frontends.onnx.graph import read_graph
from tests.builders import onnx_models
from tests.builders.onnx_models import constant, node, value

import onnxruntime  # isort: skip

SHAPE = (1, 4, 11, 6)
RANDOM = np.random.default_rng(0)
CONSTANTS = [
    constant("w", RANDOM.uniform(0.5, 1, (4, 4, 3, 2)), np.float32),
    constant("w1", RANDOM.uniform(0.5, 1, (4, 4, 3)), np.float32),
    constant("c", RANDOM.uniform(0.5, 1, 4), np.float32),
    constant("thrice", [1, 1, 3, 2], np.float32),
    constant("sides", [0, 0, 3, 1, 0, 0, 2, 0]),
    constant("groups", [1, 2, 2, 11, 6]),
    constant("image", SHAPE),
    constant("line", [1, 4, 66]),
    constant("folded", [1, 44, 6]),
    *(constant(name, [number]) for name, number in {"one": 1, "two": 2, "three": 3, "nine": 9}.items()),
]


def one(kind, *inputs, **attributes):
    return [node(kind, ["x", *inputs], ["y"], **attributes)]


def imported(nodes, shape=SHAPE, **options):
    """A pool makes `x` an image. The tensors are returned as they are stored, for any input."""
    outputs = [name for each in nodes for name in each.output]
    pool = node("MaxPool", ["x"], ["pooled"], kernel_shape=[1] * (len(shape) - 2))
    data = onnx_models.model([pool, *nodes], [value("x", shape)], [*outputs, "pooled"], CONSTANTS)
    instance, _ = read_graph(data, {}, **{"in_place": False, "channels_last": True, **options})
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(data, settings)

    def stored(x):
        arrays = dict(zip(outputs, session.run(outputs, {"x": x}), strict=True)) | {"x": x}
        axes = {name: (instance.tensor_named[name].meta or {}).get("axes") for name in arrays}
        return {name: each.transpose(axes[name] or range(each.ndim)) for name, each in arrays.items()}

    return instance, stored


WINDOWED = [
    one("Conv", "w", pads=[2, 0, 1, 0], strides=[2, 1]),
    one("Conv", "w", pads=[1, 0, 3, 0], dilations=[2, 1]),
    *(one("Conv", "w", auto_pad=mode, strides=[2, 2]) for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")),
    *(one("MaxPool", kernel_shape=[4, 1], auto_pad=mode) for mode in ("SAME_UPPER", "SAME_LOWER")),
    one("AveragePool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    one("MaxPool", kernel_shape=[3, 1], pads=[1, 0, 1, 0], dilations=[2, 1]),
    *(
        one("ConvTranspose", "w", strides=[stride, 1], pads=[pad, 0, 0, 0], dilations=[dilation, 1])
        for stride, pad, dilation in product((1, 2, 3), (0, 1, 4), (1, 2))
    ),
    *(
        one("Resize", "", "thrice", mode=mode, coordinate_transformation_mode=how, nearest_mode=rounding)
        for mode, rounding in (("linear", "floor"), ("nearest", "floor"), ("nearest", "ceil"))
        for how in ("half_pixel", "asymmetric", "align_corners")
    ),
    one("Pad", "sides"),
    one("BatchNormalization", "c", "c", "c", "c"),
    one("LRN", size=3),
    one("Mul", "x"),
    one("Concat", "x", axis=1),
    one("Concat", "x", axis=-1),
    one("Slice", "one", "three", "one"),
    one("Softmax", axis=3),
    one("Transpose", perm=[0, 2, 3, 1]),
    [
        node("Reshape", ["x", "groups"], ["a"]),
        node("Transpose", ["a"], ["b"], perm=[0, 2, 1, 3, 4]),
        node("Reshape", ["b", "image"], ["y"]),
    ],
]
OTHER_SHAPES = [
    (one("Conv", "w", pads=[1, 1, 1, 0]), (1, 4, 1, 11)),
    (one("Conv", "w"), (11, 4, 5, 5)),
    (one("Conv", "w1", pads=[2, 0], strides=[2]), (1, 4, 11)),
]


@pytest.mark.parametrize(("nodes", "shape"), [*((each, SHAPE) for each in WINDOWED), *OTHER_SHAPES])
def test_a_window_holds_every_stored_row_that_changes_the_result(nodes, shape):
    instance, stored = imported(nodes, shape, cascade=True)
    x = RANDOM.uniform(-1, 0, shape).astype("float32")
    before, changes = stored(x), 0

    def changed_rows(after, name):
        rows = (after[name] != before[name]).reshape(instance.tensor_named[name].rows, -1)
        return np.flatnonzero(rows.any(axis=1)).tolist()

    for row in range(11):
        changed = x.copy()
        rows = np.moveaxis(changed, shape.index(11), 0)
        rows[row] = RANDOM.uniform(5, 9, rows.shape[1:])
        after = stored(changed)
        for op in instance.ops[1:]:
            source, window = op.inputs[0].tensor, op.inputs[0].window
            assert changed_rows(after, source) == [row]
            for affected in changed_rows(after, op.outputs[0].tensor):
                assert row in range(*window.rows_for(affected, affected + 1, 11))
                changes += 1
    assert changes >= 5
    assert window.rows <= 9


@pytest.mark.parametrize(
    "nodes",
    [
        one("Softmax", axis=2),
        one("Concat", "x", axis=2),
        one("Pad", "sides", mode="reflect"),
        one("Resize", "", "thrice", mode="cubic"),
        one("InstanceNormalization", "c", "c"),
        one("Transpose", perm=[0, 1, 3, 2]),
        one("Reshape", "folded"),
        one("Slice", "one", "nine", "two"),
    ],
)
def test_an_op_that_mixes_rows_has_no_window(nodes):
    assert not imported(nodes, cascade=True)[0].ops[1].has_windows


@pytest.mark.parametrize(
    ("nodes", "views"),
    [
        (one("Concat", "x", axis=1), 0),
        (one("Concat", "x", axis=2), 2),
        ([node("Split", ["x"], ["y", "z"], axis=1, num_outputs=2)], 0),
        ([node("Split", ["x"], ["y", "z"], axis=-2, num_outputs=2)], 2),
        (one("Slice", "one", "three", "one"), 0),
        (one("Slice", "one", "three", "two"), 1),
        (one("Flatten"), 0),
        (one("Reshape", "folded"), 0),
        (one("Reshape", "line"), 1),
        (one("Reshape", "groups"), 1),
        (one("Unsqueeze", "two"), 1),
        (one("Transpose", perm=[0, 2, 3, 1]), 1),
        (one("Transpose", perm=[0, 3, 2, 1]), 0),
    ],
)
def test_views_and_overlaps_name_bytes_that_stay_where_they_are(nodes, views):
    instance, stored = imported(nodes, views=True)
    arrays = stored(np.arange(np.prod(SHAPE), dtype="float32").reshape(SHAPE))
    assert len(instance.ops[1].views) == views
    for view in instance.ops[1].views:
        source, output = arrays[view.input].tobytes(), arrays[view.output].tobytes()
        low, high = max(view.offset, 0), min(len(output), view.offset + len(source))
        assert high - low == min(len(source), len(output))
        assert output[low:high] == source[low - view.offset : high - view.offset]
    if imported(nodes, in_place=True)[0].ops[1].overlaps:
        assert arrays["x"].tobytes() == arrays["y"].tobytes()


def test_a_wide_network_is_told_of_the_flag_and_then_fits_ascend():
    nodes = [
        node("Conv", ["x", "w0"], ["a"], pads=[1] * 4),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w1"], ["c"], "wide", pads=[1] * 4, strides=[2, 2]),
        node("GlobalAveragePool", ["c"], ["y"]),
    ]
    constants = [onnx_models.weights("w0", 128, 3, 3, 3), onnx_models.weights("w1", 16, 128, 3, 3)]
    data = onnx_models.model(nodes, [value("x", [1, 3, 16, 56])], ["y"], constants)
    options = {"target": allocator.load_target("ascend-a2"), "cascade": True}
    whole = import_model(data, "m.onnx", **options)
    assert any("--channels-last" in note for note in whole.meta["notes"])
    assert allocator.solve(whole, time_limit=0.3, reproducible=True).status == "infeasible"
    instance = import_model(data, "m.onnx", channels_last=True, **options)
    assert instance.op_named["wide"].inputs[0].pools == ("l1",)  # Three of its rows exceed l0a.
    assert instance.pool_named["l0a"].capacity < whole.pool_named["l0a"].capacity
    assert allocator.solve(instance, objective="fit", time_limit=3, reproducible=True).found


def cache_model(kind, *, rereads=False):
    positions = {"ScatterND": [1, 2], "ScatterElements": [1, 1, 16], "TensorScatter": [1]}[kind]
    entry = [1, 16] if kind == "ScatterND" else [1, 1, 16]
    order = ["entry", "at"] if kind == "TensorScatter" else ["at", "entry"]
    nodes = [node(kind, ["past", *order], ["now"]), node("ReduceMax", ["now"], ["score"])]
    if rereads:
        nodes.append(node("Sub", ["now", "past"], ["change"]))
    inputs = [value("past", [1, 4096, 16]), value("at", positions, TensorProto.INT64), value("entry", entry)]
    return onnx_models.model(nodes, inputs, [each.output[0] for each in nodes], opset=24)


@pytest.mark.parametrize("kind", ["ScatterND", "ScatterElements", "TensorScatter"])
def test_a_cache_is_updated_where_it_lies_unless_its_past_is_needed(kind):
    for rereads in (False, True):
        instance, _ = read_graph(cache_model(kind, rereads=rereads), {}, in_place=True)
        buffers = allocator.solve(instance, time_limit=1, reproducible=True).buffer_named
        assert (buffers["past"].offset == buffers["now"].offset) != rereads


def test_a_cache_in_dram_is_not_copied_to_be_updated():
    target = allocator.load_target("ethos-u65-256")
    instance = import_model(cache_model("ScatterND"), "m.onnx", target=target, in_place=True)
    plan = allocator.solve(replace(instance, reorder=False), time_limit=1, reproducible=True)
    assert plan.pools["dram"] < 1.1 * instance.tensor_named["past"].size
    update = next(each for each in plan.commands if getattr(each, "op", "").startswith("ScatterND"))
    assert update.end - update.start < plan.cycles / 10
