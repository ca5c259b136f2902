"""Where onnxruntime's kernels and ONNX's inference differ on a shape, there is room for both."""

import contextlib
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper

from allocator.frontends.onnx.runtime import written_dims
from tests.builders.onnx_models import constant, model, node, value, weights
from tests.frontends.test_onnx_sizes import assert_tight, needed, sizes

LARGEST = 2**63 - 1
SCALES = [0.3, 0.7, 0.9, 1, 1.1, 1.3, 2, 2.1, 2.3]


def floats(name, numbers):
    return constant(name, numbers, np.float32)


def some(rng, count, least, most):
    return [rng.randint(least, most) for _ in range(count)]


def window(rng):
    given = {
        "strides": some(rng, 2, 1, 3),
        "dilations": some(rng, 2, 1, 2),
        "pads": some(rng, 4, 0, 1),
        "auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]),
    }
    return {key: each for key, each in given.items() if rng.random() < 0.5}


def resize(rng):
    shape, axes = [1, 1, *rng.choices([7, 10, 30, 40], k=2)], rng.choice([[2, 3], [3, -2]])
    if rng.random() < 0.5:
        return node("Resize", ["x", "", "s"], "y", axes=axes), shape, [floats("s", rng.choices(SCALES, k=2))]
    policy = rng.choice(["not_larger", "not_smaller"])
    proportional = node("Resize", ["x", "", "", "s"], "y", axes=axes, keep_aspect_ratio_policy=policy)
    return proportional, shape, [constant("s", some(rng, 2, 8, 40))]


def sliced(rng):
    start, end = rng.choices([*range(-9, 10, 2), LARGEST, -LARGEST, 2**31 - 1], k=2)
    given = {"s": start, "e": end, "a": rng.choice([0, -1]), "t": rng.choice([1, 2, -1, -3])}
    return node("Slice", "xseat", "y"), some(rng, 2, 1, 7), [constant(k, [n]) for k, n in given.items()]


def counted(rng):
    start, step = rng.choice([-1, -0.7, 0.3]), rng.choice([0.05, 0.1, 0.7])
    limits = [floats("a", start), floats("b", start + step * rng.randint(0, 50)), floats("c", step)]
    return node("Range", "abc", "y"), [1], limits


def pooled(rng):
    kind, attributes = rng.choice(["MaxPool", "AveragePool", "LpPool"]), window(rng)
    attributes.update(kernel_shape=some(rng, 2, 2, 4), ceil_mode=rng.randint(0, 1))
    return node(kind, "x", "y", **attributes), [1, 2, *some(rng, 2, 7, 12)], []


def transposed(rng):
    attributes = window(rng) | {"output_padding": some(rng, 2, 0, 1), "strides": some(rng, 2, 2, 3)}
    if "SAME" not in attributes.get("auto_pad", ""):
        attributes["output_shape"] = some(rng, 2, 1, 8)
    return node("ConvTranspose", "xw", "y", **attributes), [1, 2, 4, 5], [weights("w", 2, 3, 3, 2)]


def broadcast(rng):
    equation = rng.choice(["ij,ij->ij", "ij,jk->ki", "...j,...j->j...", "i j, j i -> i"])
    either = rng.choice([node("PRelu", "xw", "y"), node("Einsum", "xw", "y", equation=equation)])
    return either, rng.choices([1, 3], k=2), [weights("w", *rng.choices([1, 3], k=2))]


def written(data, shape):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(data, options).run(["y"], {"x": np.ones(shape, np.float32)})[0]


@pytest.mark.parametrize("case", [resize, sliced, counted, pooled, transposed, broadcast])
def test_our_rules_give_the_shapes_that_the_kernels_write(case):
    ran, disputed = 0, 0
    for seed in range(200):
        op, shape, constants = case(Random(seed))
        result = None
        with contextlib.suppress(Exception):  # Not every mix of attributes is valid.
            result = written(model([op], [value("x")], "y", constants), shape)
        if result is None:
            continue
        types = {each.name: helper.make_tensor_type_proto(each.data_type, each.dims) for each in constants}
        types["x"] = value("x", shape).type
        assert written_dims(op, types, {each.name: each for each in constants}) == list(result.shape), seed
        data = model([op], [value("x", shape)], "y", constants)
        (inferred,) = onnx.shape_inference.infer_shapes(data).graph.output
        ran += 1
        disputed += tuple(dim.dim_value for dim in inferred.type.tensor_type.shape.dim) != result.shape
    assert ran > 50
    assert disputed > 0


IMAGE = {"x": np.ones((1, 3, 40, 40), np.float32)}
GROW = [floats("k", [1, 1, 1.3, 1.3])]
BACKWARDS = [constant("s", [-1]), constant("e", [LARGEST]), constant("a", [0]), constant("t", [-1])]


@pytest.mark.parametrize("declared", [[], [value("r", [1, 3, 51, 51])], [value("r", [1, 3, 52, 52])]])
@pytest.mark.parametrize(
    ("first", "opset"), [(node("Resize", ["x", "", "k"], "r"), 18), (node("Upsample", "xk", "r"), 9)]
)
def test_a_resize_has_room_for_what_the_kernel_writes(first, opset, declared):
    nodes, inputs = [first, node("Relu", "r", "y")], [value("x", IMAGE["x"].shape)]
    assert sizes(model(nodes, inputs, "y", GROW, opset=opset, declared=declared))["y"] == 32_448


def test_each_opinion_carries_through_shape_arithmetic():
    nodes = [
        node("Resize", ["x", "", "k"], "r"),
        node("Shape", "r", "s"),
        node("ConstantOfShape", "s", "y"),
        node("Sub", "ms", "d"),
        node("ConstantOfShape", "d", "z"),
    ]
    found = sizes(model(nodes, [value("x", IMAGE["x"].shape)], "yz", [*GROW, constant("m", [2, 4, 60, 60])]))
    assert (found["y"], found["z"]) == (4 * 3 * 52 * 52, 4 * 9 * 9)


def test_a_slice_backwards_to_the_largest_integer_takes_everything():
    data = model([node("Slice", "xseat", "y")], [value("x", [8, 4])], "y", BACKWARDS)
    assert needed(data, {"x": np.ones((8, 4), np.float32)}) == {"y": 128}
    assert sizes(data)["y"] == 128


def test_a_shape_that_is_sliced_backwards_keeps_its_values():
    nodes = [node("Shape", "x", "n"), node("Slice", "nseat", "b"), node("ConstantOfShape", "b", "y")]
    assert sizes(model(nodes, [value("x", [8, 4])], "y", BACKWARDS))["y"] == 128


def test_a_model_that_only_the_standard_can_run_is_still_planned():
    pool = node("MaxPool", "x", "p", kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    data = model([pool, node("Add", "px", "y")], [value("x", [1, 1, 9])], "y")
    assert sizes(data) == {"x": 36, "p": 36, "y": 36}


def test_the_places_of_a_scalar_that_is_not_zero():
    data = model([node("NonZero", "x", "y")], [value("x", [])], "y")
    assert_tight(data, {"x": np.array(1, np.float32)}, **{"y:1": 1})


def test_a_squeeze_with_an_empty_list_of_axes():
    nodes = [node("Squeeze", "xa", "q"), node("MatMul", "qw", "y")]
    assert (
        sizes(model(nodes, [value("x", [1, 3, 1])], "y", [constant("a", []), weights("w", 3, 9)]))["y"] == 36
    )
