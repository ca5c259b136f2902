"""No buffer is smaller than its tensor is in a run of onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper

from allocator.base.errors import InputError
from allocator.frontends.onnx import import_model
from allocator.frontends.onnx.graph import read_graph
from tests.builders.onnx_models import constant, model, node, value, weights

BOOL, INT64 = TensorProto.BOOL, TensorProto.INT64
X, FLAG = value("x", [2, 8]), value("flag", [], BOOL)
ONES = np.ones((2, 8), np.float32)
BOTH_WAYS = [{"x": ONES, "flag": np.array(flag)} for flag in (True, False)]


def sizes(data, **dims):
    tensors = read_graph(data, dims, in_place=False)[0].tensors
    return {tensor.name: tensor.size for tensor in tensors if tensor.kind != "constant"}


def shared(data, **dims):
    return [(o.output, o.input) for op in read_graph(data, dims, in_place=True)[0].ops for o in op.overlaps]


def needed(data, *runs):
    """The most bytes that each node's output takes in these runs."""
    import onnxruntime

    loaded = onnx.load_model_from_string(data)
    names = [name for n in loaded.graph.node for name in n.output if name]
    loaded.graph.ClearField("output")
    loaded.graph.ClearField("value_info")  # onnxruntime would fold a declared shape.
    loaded.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = onnxruntime.InferenceSession(loaded.SerializeToString())
    results = zip(*(session.run(names, feeds) for feeds in runs), strict=True)
    return {name: max(a.nbytes for a in arrays) for name, arrays in zip(names, results, strict=True)}


def assert_tight(data, *runs, **dims):
    truth = needed(data, *runs)
    assert truth.items() <= sizes(data, **dims).items()


def graph(nodes, inputs, outputs):
    outputs = [helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs]
    return helper.make_graph(nodes, "body", inputs, outputs)


def function(name, nodes, inputs="a", outputs="b", opset=21, attributes=(), **defaults):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("acme", 1)]
    protos = [helper.make_attribute(key, default) for key, default in defaults.items()]
    return helper.make_function("acme", name, inputs, outputs, nodes, opsets, attributes, protos)


def referring(inner, name, reference):
    inner.attribute.add(name=name, ref_attr_name=reference, type=AttributeProto.INTS)
    return inner


POOL = function(
    "Pool", [referring(node("MaxPool", "a", "b", kernel_shape=[3]), "pads", "margin")], margin=[2, 2]
)
FORWARD = [referring(node("Pool", "a", "b", domain="acme"), "margin", "outer")]


@pytest.mark.parametrize(
    ("call", "length"),
    [
        (node("Pool", "x", "y", domain="acme"), 10),
        (node("Pool", "x", "y", domain="acme", margin=[1, 1]), 8),
        (node("Plain", "x", "y", domain="acme"), 10),
        (node("Plain", "x", "y", domain="acme", outer=[0, 0]), 6),
        (node("Preset", "x", "y", domain="acme"), 9),
    ],
)
def test_default_attributes_of_functions(call, length):
    functions = [
        POOL,
        function("Plain", FORWARD, attributes=["outer"]),
        function("Preset", FORWARD, outer=[1, 2]),
    ]
    assert sizes(model([call], [value("x", [1, 1, 8])], "y", functions=functions))["y"] == 4 * length


def test_a_function_keeps_its_own_operator_set():
    body = [node("ReduceMax", "a", "t", axes=[0]), node("Neg", "t", "b")]  # From 18, `axes` is an input.
    calls = [node("Old", "x", "y", domain="acme"), node("Old", "x", "z", domain="acme")]
    data = model(calls, [X], "yz", functions=[function("Old", body, opset=13)])
    assert sorted(sizes(data).values()) == [32, 32, 32, 32, 64]


def test_a_function_inside_a_subgraph_and_a_subgraph_inside_a_function():
    twice = function("Twice", [node("Concat", "aa", "b", axis=0)])
    then, otherwise = (
        graph([node("Twice", "a", "x", domain="acme")], [], "x"),
        graph([node("Neg", "a", "n")], [], "n"),
    )
    choose = function("Choose", [node("If", "c", "b", then_branch=then, else_branch=otherwise)], "ac")
    data = model(
        [node("Choose", ["x", "flag"], "y", domain="acme")], [X, FLAG], "y", functions=[twice, choose]
    )
    assert_tight(data, *BOTH_WAYS)


def test_a_function_that_calls_itself_is_refused():
    call = node("Again", "a", "b", domain="acme")
    with pytest.raises(InputError, match="calls itself"):
        sizes(model([call], [value("a", [1])], "b", functions=[function("Again", [call])]))


def test_the_standard_domain_may_be_named():
    nodes = [node("Shape", "x", "s", domain="ai.onnx"), node("Reshape", "xs", "y")]
    named = onnx.load_model_from_string(model(nodes, [X], "y"))
    named.opset_import[0].domain = "ai.onnx"
    assert sizes(named.SerializeToString()) == {"x": 64, "y": 64}


def overridable(*outputs):
    """An export that lists its initializers as inputs, so that the caller may override `n`."""
    nodes = [node("Expand", "xn", "y"), node("Shape", "y", "s"), node("ConstantOfShape", "s", "z")]
    return model(nodes, [value("x", [1]), value("n", [1], INT64)], [*outputs, "z"], [constant("n", [4])])


@pytest.mark.parametrize("declared", ["y", value("y", ["length"]), value("y", [4]), value("y", [2])])
def test_an_initializer_that_is_listed_as_an_input_gives_its_shape(declared):
    assert sizes(overridable(declared)) == {"x": 4, "y": 16}


@pytest.mark.parametrize(
    ("declared", "dims"),
    [
        ("y", {"y:0": 1000}),
        (value("y", [4]), {"y:0": 1000}),
        (value("y", ["length"]), {"length": 1000}),
        (value("y", [1000]), {}),
    ],
)
def test_the_model_or_the_user_may_make_room_for_an_override(declared, dims):
    assert_tight(overridable(declared), {"x": np.ones(1, np.float32), "n": np.array([1000])}, **dims)


def test_a_condition_that_the_caller_may_override_leaves_room_for_both_branches():
    small, large = (
        graph([node("Neg", "x", "t")], [], "t"),
        graph([node("Concat", "xx", "e", axis=0)], [], "e"),
    )
    nodes = [node("Not", ["flag"], "c"), node("If", "c", "y", then_branch=small, else_branch=large)]
    assert sizes(model(nodes, [X, FLAG], "y", [constant("flag", False, bool)]))["y"] == 128


def test_a_slice_that_the_caller_may_move_is_no_view():
    limits = [constant("a", [0]), constant("b", [1])]
    for listed, views in [([], 1), ([value("a", [1], INT64)], 0)]:
        data = model([node("Slice", "xab", "y")], [X, *listed], "y", limits)
        assert len(read_graph(data, {}, in_place=False, views=True)[0].ops[0].views) == views


@pytest.mark.parametrize("shape", [[4, 8], [32], ["rows", 16]])
def test_a_larger_declaration_counts_and_carries_to_later_tensors(shape):
    data = model([node("Relu", "x", "m"), node("Neg", "m", "y")], [X], "y", declared=[value("m", shape)])
    assert sizes(data) == {"x": 64, "m": 128, "y": 128}
    instance = read_graph(data, {}, in_place=True)[0]
    assert not instance.ops[0].overlaps
    assert "differ on these shapes, so each gets its largest: 'm' and 'y'" in instance.meta["notes"][0]


@pytest.mark.parametrize(("length", "size"), [(100, 400), (2, 16)])
def test_an_initializer_may_be_overridden_by_another_shape(length, size):
    data = model([node("Neg", "w", "y")], [value("w", ["n"])], "y", [weights("w", 4)])
    assert sizes(data, n=length) == {"w": size, "y": size}


def test_a_largest_shape_is_not_folded():
    nodes = [
        node("NonZero", "x", ["hits"]),
        node("Shape", ["hits"], ["count"], start=1),
        node("Sub", ["total", "count"], ["rest"]),
        node("ConstantOfShape", ["rest"], "y"),
    ]
    data = model(nodes, [X], "y", [constant("total", [16])], declared=[value("hits", [2, 16], INT64)])
    with pytest.raises(InputError, match="--dim y:0=N"):
        sizes(data)
    assert_tight(data, {"x": ONES}, {"x": 0 * ONES}, **{"y:0": 16})


@pytest.mark.parametrize(
    ("nodes", "axes"),
    [
        ([node("NonZero", "v", "d")], {"d:1": 8}),
        ([node("Unique", "v", "d")], {"d:0": 8}),
        ([node("Cast", "v", "c", to=BOOL), node("Compress", "vc", "d")], {"d:0": 8}),
        ([node("TopK", "vk", ["d", "i"])], {"d:0": 8, "i:0": 8}),
        ([node("NonMaxSuppression", ["boxes", "scores", "k"], "d")], {"d:0": 8}),
    ],
)
def test_a_bound_carries_to_later_tensors(nodes, axes):
    feeds = {
        "v": np.arange(1, 9, dtype=np.float32),
        "k": np.array([8]),
        "boxes": np.arange(32, dtype=np.float32).reshape(1, 8, 4),
        "scores": np.ones((1, 1, 8), np.float32),
    }
    inputs = [value(n, a.shape, helper.np_dtype_to_tensor_dtype(a.dtype)) for n, a in feeds.items()]
    data = model([*nodes, node("Concat", "dd", "y", axis=0)], inputs, "y")
    with pytest.raises(InputError, match=f"--dim {next(iter(axes))}=N"):
        sizes(data)
    assert_tight(data, feeds, **axes)


@pytest.mark.parametrize(
    "last",
    [
        node("Slice", ["d", "start", "end"], "y"),
        node("Split", "d", ["p", "q", "y"], num_outputs=3),
    ],
)
def test_a_smaller_input_can_give_a_larger_output(last):
    nodes, limits = [node("Unique", "v", "d"), last], [constant("start", [-3]), constant("end", [3])]
    data = model(nodes, [value("v", [7])], "y", limits)
    runs = [{"v": np.arange(7, dtype=np.float32) % count} for count in (3, 6, 7)]
    assert sizes(data, **{"d:0": 7})["y"] >= needed(data, *runs)["y"] > needed(data, runs[-1])["y"]


@pytest.mark.parametrize("declared", [[], [value("y", [1, 1, 13])]])
def test_the_smallest_kernel_gives_the_largest_output(declared):
    nodes = [node("Compress", "wm", "k", axis=2), node("Conv", "xk", "y")]
    inputs, signal = [value("x", [1, 1, 16]), value("m", [4], BOOL)], np.ones((1, 1, 16), np.float32)
    data = model(nodes, inputs, "y", [weights("w", 1, 1, 4)], declared=declared)
    assert_tight(data, *({"x": signal, "m": np.arange(4) < taps} for taps in (1, 4)), **{"k:2": 4})


@pytest.mark.parametrize(
    ("last", "bound", "real", "shape"),
    [
        (node("PRelu", "xd", "y"), [8, 3], [8, 1], [1]),
        (node("Einsum", "xd", "y", equation="ij,ij->ij"), [8, 3], [8, 3], [1, 3]),
        (node("Conv", "xd", "y"), [1, 1, 3, 3], [1, 1, 1, 2], [1, 1, 9, 9]),
    ],
)
def test_a_bound_on_a_second_operand_leaves_room_for_every_run(last, bound, real, shape):
    feeds = {"x": np.ones(shape, np.float32), "d": np.ones(real, np.float32)}
    exact = model([last], [value("x", shape), value("d", real)], "y")
    nodes = [node("Op", "x", "d", domain="acme"), last]
    bounded = model(nodes, [value("x", shape)], "y", declared=[value("d", bound)])
    assert sizes(bounded)["y"] >= needed(exact, feeds)["y"]


def test_a_window_of_middling_length_gives_the_largest_spectrogram():
    nodes = [node("Unique", "v", "w"), node("STFT", ["x", "three", "w"], "y", onesided=0)]
    data = model(nodes, [value("x", [1, 14, 1]), value("v", [13])], "y", THREE)
    signal, counts = np.ones((1, 14, 1), np.float32), np.arange(13, dtype=np.float32)
    runs = [{"x": signal, "v": counts % length} for length in (1, 8, 13)]
    assert sizes(data, **{"w:0": 13})["y"] >= needed(data, *runs)["y"] > needed(data, *runs[::2])["y"]


def test_a_bound_on_which_the_rank_depends_does_not_carry():
    nodes = [node("Op", "x", "i", domain="acme"), node("GatherND", "xi", "y")]
    with pytest.raises(InputError, match="tensor 'y': its size is unknown"):
        sizes(model(nodes, [X], "y", declared=[value("i", [3, 2], INT64)]))


def test_a_shape_that_depends_only_on_constants_is_folded():
    nodes = [node("NonZero", "c", "i"), node("Gather", "xi", "y", axis=1)]
    assert sizes(model(nodes, [X], "y", [constant("c", [1, 0, 1, 1])])) == {"x": 64, "y": 24}


@pytest.mark.parametrize(
    "other",
    [node("Concat", "xx", "e", axis=1), node("Transpose", "x", "e"), node("ReduceSum", "x", "e", keepdims=0)],
)
def test_the_larger_branch_counts(other):
    choice = node(
        "If",
        ["flag"],
        "i",
        then_branch=graph([node("Neg", "x", "t")], [], "t"),
        else_branch=graph([other], [], "e"),
    )
    assert_tight(model([choice, node("Relu", "i", "y")], [X, FLAG], "y"), *BOTH_WAYS)


def test_shape_arithmetic_inside_a_branch():
    body = [node("Shape", "x", "s"), node("Add", "ss", "d"), node("ConstantOfShape", "d", "t")]
    choice = node(
        "If",
        ["flag"],
        "y",
        then_branch=graph(body, [], "t"),
        else_branch=graph([node("Neg", "x", "e")], [], "e"),
    )
    assert_tight(model([choice], [X, FLAG], "y"), *BOTH_WAYS)


def loop(step, trips="three", start="", stop=None):
    inputs = [value("i", [], INT64), value("go", [], BOOL), value("v")]
    body = graph(
        [stop or node("Identity", ["go"], ["on"]), step, node("Neg", "v", "r")], inputs, ["on", "w", "r"]
    )
    return node("Loop", [trips, start, "x"], ["y", "rows"], body=body)


THREE = [constant("three", 3)]


@pytest.mark.parametrize("step", [node("Add", "vx", "w"), node("ReduceSum", "v", "w")])
def test_a_loop_that_carries_a_tensor(step):
    found = sizes(model([loop(step)], [X], ["y", "rows"], THREE))
    assert (found["y"], found["rows"]) == (64, 3 * 64)


def test_a_loop_that_may_stop_early_has_no_exact_shape():
    rest = [node("Shape", ["rows"], "s")]
    assert "s" not in sizes(model([loop(node("Neg", "v", "w")), *rest], [X], "s", THREE))
    early = loop(node("Neg", "v", "w"), start="flag")
    assert_tight(model([early, *rest], [X, FLAG], "s", THREE), *BOTH_WAYS)


def test_a_loop_of_unknown_length_needs_a_bound():
    data = model([loop(node("Neg", "v", "w"), "n")], [X, value("n", [], INT64)], ["y", "rows"])
    with pytest.raises(InputError, match="--dim rows:0=N"):
        sizes(data)
    assert_tight(data, {"x": ONES, "n": np.array(5)}, **{"rows:0": 5})


def test_a_carried_tensor_that_grows_needs_a_bound():
    inputs = [value("i", [], INT64), value("go", [], BOOL), value("v")]
    body = graph([node("Identity", ["go"], ["on"]), node("Concat", "vx", "w", axis=0)], inputs, ["on", "w"])
    data = model([node("Loop", ["three", "", "x"], "y", body=body)], [X], "y", THREE)
    with pytest.raises(InputError, match="--dim y:0=N "):
        sizes(data)
    assert_tight(data, {"x": ONES}, **{"y:0": 8})


def test_scan():
    steps = [
        node("Add", "sr", "t"),
        node("Shape", "r", "n"),
        node("Add", "nn", "m"),
        node("ConstantOfShape", "m", "o"),
    ]
    body = graph(steps, [value("s"), value("r")], "to")
    scan = node("Scan", "zx", "fy", body=body, num_scan_inputs=1, scan_input_axes=[-1], scan_output_axes=[1])
    assert sizes(model([scan], [X], "fy", [weights("z", 2)])) == {"x": 64, "f": 8, "y": 4 * 8 * 4}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearAdd", "qszrszsz", {}),
        ("QLinearMul", "rszqszsz", {}),
        ("QLinearSigmoid", "qszsz", {}),
        ("QLinearLeakyRelu", "qszsz", {}),
        ("QLinearSoftmax", "qszsz", {"opset": 13}),
        ("QLinearConcat", "szqszqsz", {"axis": 1}),
        ("QLinearAveragePool", "qszsz", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("QLinearGlobalAveragePool", "qszsz", {"channels_last": 1}),
        ("QGemm", "mszmsz", {"transA": 1}),
        ("FusedMatMul", "xx", {"transA": 1}),
        ("Gelu", "x", {}),
    ],
)
def test_the_ops_of_onnxruntime(op, inputs, attributes):
    shapes = {"q": (1, 3, 4, 6), "r": (6,), "m": (2, 5)}
    feeds = {"x": ONES} | {name: np.ones(shape, np.uint8) for name, shape in shapes.items()}
    values = [X, *(value(name, shape, TensorProto.UINT8) for name, shape in shapes.items())]
    constants = [constant("s", 0.5, np.float32), constant("z", 0, np.uint8)]
    assert_tight(
        model([node(op, inputs, "y", domain="com.microsoft", **attributes)], values, "y", constants), feeds
    )


def test_an_op_of_onnxruntime_in_the_child_process():
    data = model([node("SimplifiedLayerNormalization", "xw", "y")], [X], "y", [weights("w", 8)])
    assert import_model(data, "m.onnx").tensor_named["y"].size == 64


def test_an_open_rank_is_not_taken_for_a_scalar():
    expand = node("ExpandDims", "xa", "y", domain="com.microsoft")
    with pytest.raises(InputError, match="--dim y:0=N --dim y:1=N and so on"):
        sizes(model([expand], [X, value("a", [], TensorProto.INT32)], "y"))


@pytest.mark.parametrize("narrow", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "INT4"])
def test_a_widening_cast_does_not_work_in_place(narrow):
    data = model(
        [node("Cast", "x", "y", to=TensorProto.FLOAT)], [value("x", [8], getattr(TensorProto, narrow))], "y"
    )
    assert not shared(data)


def test_softmax_works_in_place():
    assert shared(model([node("Softmax", "x", "y")], [X], "y")) == [("y", "x")]


def test_an_input_that_may_be_broadcast_is_not_overwritten():
    data = model([node("Unique", "v", "d"), node("Add", "dv", "y")], [value("v", [8])], "y")
    assert shared(data, **{"d:0": 8}) == [("y", "v")]
