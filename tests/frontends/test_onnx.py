"""What the ONNX importer understands. Sound models are read in this process, which is quicker."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import allocator
from allocator.base.errors import InputError
from allocator.formats.targets import load_target
from allocator.frontends.estimate import Layer
from allocator.frontends.onnx import import_model
from allocator.frontends.onnx.graph import read_graph
from tests.builders.onnx_models import classifier, constant, example_model, model, node, value, weights

X = value("x", [2, 8])
SYMBOLIC = classifier("batch")


def read(data, in_place=False, **dims):
    return read_graph(data, dims, in_place=in_place)[0]


def sizes(instance):
    return {tensor.name: tensor.size for tensor in instance.tensors}


def notes(instance):
    return " ".join(instance.meta["notes"])


def test_sizes_are_those_of_a_real_run():
    feeds = {"image": np.zeros((3, 3, 16, 16), np.float32)}
    results = ReferenceEvaluator(SYMBOLIC).run(None, feeds, intermediate=True)
    assert sizes(read(SYMBOLIC, batch=3)) == {name: array.nbytes for name, array in results.items() if name}


def test_constants_do_not_count_without_a_target():
    plan = allocator.solve(import_model(example_model(), "m.onnx"))
    assert (plan.status, plan.peak) == ("optimal", 3 * 64 * 8 * 8 * 4)


def test_a_target_gets_sliced_weights_and_cycles():
    instance = import_model(SYMBOLIC, "m.onnx", target=load_target("ethos-u55-128"), dims={"batch": 1})
    block = instance.op_named["block"]
    assert block.inputs[1].slices == (16 * 64 * 9 * 4,) * 4
    assert sum(block.part_cycles) == 4 * (64 * 64 * 64 * 9) // 128  # Floats take four times as long.
    assert instance.tensor_named["block.weights"].home == "flash"


def test_layers():
    nodes = [
        node("Conv", ["x", "w"], ["a"], "depthwise", group=4),
        node("Conv", ["x", "v"], ["b"], "grouped", group=2),
        node("Gemm", ["m", "n"], ["c"], "gemm", transA=1),
        node("ReduceMax", ["x"], ["d"], "reduce"),
    ]
    constants = [weights("w", 4, 1, 3, 3), weights("v", 6, 2, 1, 1), weights("n", 7, 3)]
    data = model(nodes, [value("x", [1, 4, 5, 5]), value("m", [7, 2])], "abcd", constants)
    assert read_graph(data, {}, in_place=False)[1] == {
        "depthwise": Layer(
            kind="depthwise", positions=9, channels=4, window=9, weights="w", channels_last=False
        ),
        "grouped": Layer(kind="dense", positions=25, channels=6, depth=2, weights="v", channels_last=False),
        "gemm": Layer(kind="dense", positions=2, channels=3, depth=7, weights="n"),
        "reduce": Layer(kind="elementwise", positions=1, window=100),
    }


def test_symbolic_dimensions_must_be_bound():
    with pytest.raises(InputError, match=r"m\.onnx: tensor 'image': .*--dim batch=N"):
        import_model(SYMBOLIC, "m.onnx")
    with pytest.raises(InputError, match="did you mean 'batch'"):
        read(SYMBOLIC, bacth=1)
    with pytest.raises(InputError, match="dims: 'batch' must be at least 0"):
        import_model(SYMBOLIC, "m.onnx", dims={"batch": -1})


@pytest.mark.parametrize("unnamed", [None, -1, "?"])
def test_a_dimension_without_a_name_is_known_by_its_place(unnamed):
    data = model([node("Relu", ["x"], ["y"])], [value("x", [2, unnamed])], "y")
    with pytest.raises(InputError, match="--dim x:1=N"):
        read(data)
    assert sizes(read(data, **{"x:1": 5})) == {"x": 40, "y": 40}


def test_shape_arithmetic_is_folded():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Constant", [], ["divisor"], value=constant("", [1, 2])),
        node("Div", ["shape", "divisor"], ["halved"]),
        node("Concat", ["halved", "rest"], ["wanted"], axis=0),
        node("Reshape", ["x", "wanted"], ["folded"], "reshape"),
        node("ReduceSum", ["folded", "rest"], ["y"], "sum"),
    ]
    instance = read(model(nodes, [X], "y", [constant("rest", [-1])]))
    assert list(instance.op_named) == ["reshape", "sum"]
    assert (sizes(instance)["y"], instance.kinds["wanted"]) == (32, "constant")
    assert "halved" not in sizes(instance)


def test_random_values_are_not_constants():
    instance = read(model([node("RandomNormal", [], ["r"], shape=[2, 8]), node("Add", "xr", "y")], [X], "y"))
    assert instance.kinds["r"] == "intermediate"


def test_external_weights_are_never_opened():
    absent = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[8, 2**30], data_location="EXTERNAL")
    absent.external_data.add(key="location", value="absent.bin")
    instance = read(model([node("MatMul", "xw", "y")], [X], "y", [absent]))
    assert sizes(instance) == {"x": 64, "w": 2**35, "y": 2**33}


@pytest.mark.parametrize(("kind", "size"), [("INT4", 8), ("UINT4", 8), ("BOOL", 15), ("BFLOAT16", 30)])
def test_element_widths(kind, size):
    data = model([node("Cast", "x", "y", to=getattr(TensorProto, kind))], [value("x", [3, 5])], "y")
    assert sizes(read(data))["y"] == size


def test_a_subgraph_keeps_alive_what_it_reads_from_outside():
    def branch(*nodes, result):
        return helper.make_graph(nodes, "branch", [], [value(result, [2, 8])])

    deepest = branch(node("Neg", ["far"], ["n"]), result="n")
    inner = node("If", ["flag"], ["i"], then_branch=deepest, else_branch=deepest)
    nodes = [
        node("Relu", ["x"], ["far"]),
        node("Abs", ["x"], ["near"]),
        node(
            "If",
            ["flag"],
            ["y"],
            "choice",
            then_branch=branch(inner, node("Neg", ["i"], ["o"]), result="o"),
            else_branch=branch(result="near"),
        ),
    ]
    instance = read(model(nodes, [X, value("flag", [], TensorProto.BOOL)], [value("y", [2, 8])]))
    assert {operand.tensor for operand in instance.op_named["choice"].inputs} == {"flag", "near", "far"}
    assert "left to the runtime: 'choice'" in notes(instance)


@pytest.mark.parametrize(("elements", "size"), [(16, 128), (17, 64)])
def test_a_condition_on_shapes_settles_the_shape_of_an_if(elements, size):
    doubled = helper.make_graph([node("Concat", "xx", "d", axis=0)], "then", [], [value("d")])
    same = helper.make_graph([node("Identity", "x", "s")], "else", [], [value("s")])
    choice = node("If", "c", "y", then_branch=doubled, else_branch=same)
    data = model(
        [node("Size", "x", "n"), node("Equal", "nk", "c"), choice], [X], "y", [constant("k", elements)]
    )
    assert sizes(read(data))["y"] == size


def test_kinds_of_inputs_and_outputs():
    nodes = [
        node("LayerNormalization", ["x", "scale", ""], ["y", "", "unread"]),
        node("Relu", ["y"], ["z"]),
    ]
    instance = read(model(nodes, [X, value("scale", [8])], "xyz", [weights("scale", 8)]))
    kinds = {"x": "input", "scale": "constant", "y": "output", "unread": "intermediate", "z": "output"}
    assert instance.kinds == kinds
    assert instance.kept == {"x", "scale", "y", "z"}


def test_an_op_outside_the_standard_needs_declared_shapes():
    nodes = [node("Magic", ["x"], ["m", "spare"], domain="acme"), node("Relu", ["m"], ["y"])]
    with pytest.raises(InputError, match=r"tensor 'm': its size is unknown: .*'Magic'.*value_info"):
        read(model(nodes, [X], "y"))
    instance = read(model(nodes, [X], "y", declared=[value("m", [5])]))
    assert sizes(instance) == {"x": 64, "m": 20, "y": 20}
    assert "'acme.Magic'" in notes(instance)
    assert "no buffer: 'spare'" in notes(instance)


def test_a_shape_that_depends_on_data_needs_a_bound():
    nodes = [node("NonZero", "x", "y")]
    with pytest.raises(InputError, match="tensor 'y': its size is unknown"):
        read(model(nodes, [X], "y"))
    assert sizes(read(model(nodes, [X], [value("y", [2, "hits"], TensorProto.INT64)]), hits=16))["y"] == 256


def test_a_declared_shape_that_is_too_small_is_not_believed():
    data = model([node("Relu", "x", "m"), node("Neg", "m", "y")], [X], "y", declared=[value("m", [1, 8])])
    assert sizes(read(data))["m"] == 64


def test_local_functions_are_inlined():
    body = [node("Concat", "aa", "t", axis=0), node("Relu", "t", "b")]
    twice = helper.make_function("acme", "Twice", "a", "b", body, [helper.make_opsetid("", 21)])
    instance = read(model([node("Twice", "x", "y", domain="acme")], [X], "y", functions=[twice]))
    assert sorted(sizes(instance).values()) == [64, 128, 128]


def test_ops_get_names_of_their_own():
    nodes = [
        node("Relu", "x", "a"),
        node("Neg", "a", "b", "Relu_0"),
        node("Neg", "b", "c", "n"),
        node("Neg", "c", "y", "n"),
    ]
    assert list(read(model(nodes, [X], "y")).op_named) == ["Relu_0_", "Relu_0", "n_2", "n_3"]


def test_nodes_out_of_order_are_sorted():
    nodes = [node("Abs", "x", "z", "first"), node("Neg", "a", "y", "third"), node("Neg", "x", "a", "second")]
    assert list(read(model(nodes, [X], "yz")).op_named) == ["first", "second", "third"]


def test_in_place_is_only_for_inputs_read_in_step():
    nodes = [
        node("Add", ["x", "row"], ["a"]),
        node("Mul", ["a", "w"], ["b"]),
        node("Transpose", ["b"], ["c"]),
        node("Sum", ["c", "c", "c"], ["d"]),
        node("Cast", ["d"], ["e"], to=TensorProto.DOUBLE),
        node("Flatten", ["e"], ["y"], axis=0),
    ]
    data = model(nodes, [X, value("row", [8])], "y", [weights("w", 2, 8)])
    shared = [(o.output, o.input) for op in read(data, in_place=True).ops for o in op.overlaps]
    assert shared == [("a", "x"), ("b", "a"), ("y", "e")]
    assert not any(op.overlaps for op in read(data).ops)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Neg", "a", "y")], "reads 'a', which no node writes"),
        ([node("Neg", "a", "y"), node("Neg", "y", "a")], "depends on its own output"),
        ([node("Neg", "x", "y"), node("Abs", "x", "y")], "defined twice"),
        ([node("Neg", "x", "a")], "no node writes it"),
        ([node("MatMul", "xx", "y")], "Incompatible dimensions"),
        ([node("SplitToSequence", "x", "y")], "type sequence has no fixed size"),
        ([node("Cast", "x", "y", to=TensorProto.STRING)], "type string tensor has no fixed size"),
    ],
)
def test_what_cannot_be_planned_is_refused(nodes, message):
    with pytest.raises(InputError, match=message):
        read(model(nodes, [X], "y"))


def test_a_real_network():
    file = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    if not file.exists():
        pytest.skip("this release of onnx ships no ResNet-50")
    plan = allocator.solve(read(file.read_bytes()), objective="fit")
    assert (
        3 * 256 * 56 * 56 * 4 <= plan.peak < 4 * 256 * 56 * 56 * 4
    )  # The first residual sum, without weights.
