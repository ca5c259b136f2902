"""What the importer makes of a model, and of files that are not one."""

import random
import subprocess
import sys
import tracemalloc
from math import ceil, prod

import flatbuffers
import pytest

from allocator.backends.tflm.planned import ModelWriter
from allocator.base.errors import InputError
from allocator.formats.targets import load_target
from allocator.frontends.estimate import Layer
from allocator.frontends.tflite.layers import layer_of
from allocator.frontends.tflite.loading import load_model
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, example_model, pack, schema, unpack
from tests.builders.tflite_plans import import_model

FILE = "model.tflite"


def test_tensors_get_the_runtimes_sizes_and_only_the_arena_counts():
    net = Net()
    x = net.input([1, 5], name="x")
    y = networks.svdf(net, x)
    net.apply("TANH", y)
    net.tensor([1000], name="unused")
    net.graph.tensors[y].buffer = len(net.model.buffers)  # An empty buffer does not make a constant.
    net.model.buffers.append(schema.BufferT(data=[]))
    instance = import_model(net.build(y, x), FILE)
    assert [(t.name, t.size, t.kind, t.home, t.keep) for t in instance.tensors if t.kind != "constant"] == [
        ("x", 32, "input", "arena", True),
        ("t4", 192, "state", "variables", False),
        ("t5", 32, "output", "arena", False),
        ("t6", 32, "intermediate", "arena", False),
        ("SVDF#0.scratch", 64, "intermediate", "arena", False),
    ]
    assert {pool.name: pool.peak_weight for pool in instance.pools} == {
        "arena": 1,
        "constants": 0,
        "variables": 0,
    }


def test_overlaps_are_opt_in_and_come_with_a_warning():
    plain, reference = (import_model(example_model(), FILE, overlap=o) for o in ("none", "tflm-reference"))
    assert [op.name for op in plain.ops if op.overlaps] == ["RESHAPE#8"]
    assert all(op.overlaps for op in reference.ops)
    assert "CMSIS-NN" in reference.meta["notes"][0]
    with pytest.raises(InputError, match="did you mean 'tflm-reference'"):
        import_model(example_model(), FILE, overlap="tflm_reference")


def test_missing_and_repeated_names_become_unique():
    net = Net()
    inputs = [net.input([4], name=name) for name in ("a", "a", "", "a#0", "ADD_N#0.scratch")]
    names = [tensor.name for tensor in import_model(net.build(net.apply("ADD_N", *inputs)), FILE).tensors]
    assert names == ["a#0'", "a#1", "tensor#2", "a#0", "ADD_N#0.scratch#4", "t5", "ADD_N#0.scratch"]


def test_an_operator_code_is_the_larger_of_its_two_fields():
    net = Net()
    y = net.apply("NEG", net.apply("TANH", net.input([4])))
    net.model.operatorCodes[0].deprecatedBuiltinCode = net.model.operatorCodes[1].builtinCode = 0
    assert [op.name for op in import_model(net.build(y), FILE).ops] == ["TANH#0", "NEG#1"]


def test_ops_with_effects_keep_their_order():
    ops = import_model(networks.with_resource_variable(), FILE).ops
    chain = [op for op in ops if op.name.startswith(("CALL_ONCE", "VAR_HANDLE", "READ_", "ASSIGN_"))]
    assert [op.after for op in chain[1:]] == [(op.name,) for op in chain[:-1]]
    assert not any(op.after for op in ops if op not in chain)


def test_custom_ops_keep_their_order_and_are_reported():
    net = Net()
    x = net.input([4])
    data = net.build(net.apply("MINE", x), net.apply("YOURS", x))
    instance = import_model(data, FILE, overlap="tflm-reference", kernel_scratch={"YOURS": 0})
    assert [(op.after, op.overlaps) for op in instance.ops] == [((), ()), (("MINE#0",), ())]
    (note,) = instance.meta["notes"]
    assert "'MINE'" in note
    assert "YOURS" not in note


def test_some_models_are_never_reordered():
    net = Net()
    assert not import_model(net.build(net.apply("TFLM_DECODE", net.weights([4]))), FILE).reorder
    net = Net()
    net.metadata("model_control_dependencies", b"\1")
    assert not import_model(net.build(net.apply("NEG", net.input([4]))), FILE).reorder


def test_own_scratch_by_type_and_by_op():
    given = {"CONV_2D": 100, "CONV_2D#2": 1000, "CONV_2D#4": 0, "SVDF": 5}
    instance = import_model(example_model(), FILE, kernel_scratch=given)
    scratch = {t.name: t.size for t in instance.tensors if t.name.endswith(".scratch")}
    assert scratch == {"CONV_2D#0.scratch": 112, "CONV_2D#2.scratch": 1008, "CONV_2D#6.scratch": 112}
    for wrong, cause in (({"CONV2D": 1}, "did you mean 'CONV_2D'"), ({"CONV_2D": -1}, "at least 0")):
        with pytest.raises(InputError, match=cause):
            import_model(example_model(), FILE, kernel_scratch=wrong)


def test_layers_describe_the_arithmetic():
    main = load_model(example_model()).main
    layers = [layer_of(op, [tensor.name for tensor in main.tensors]) for op in main.operators]
    assert layers[:2] + layers[-3:] == [
        Layer(kind="dense", positions=576, channels=8, window=9, depth=3, weights="t1"),
        Layer(kind="depthwise", positions=576, channels=8, window=9, weights="t4"),
        Layer(kind="depthwise", positions=1, channels=64, window=144),
        Layer(kind="elementwise", positions=1, channels=64, window=0),
        Layer(kind="dense", positions=1, channels=10, depth=64, weights="t26"),
    ]
    instance = import_model(example_model(), FILE, target=load_target("ethos-u55-128"))
    assert any(op.parts > 1 for op in instance.ops)


def recursive(net):
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=0)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda net: net.tensor([-1, 4]), "tensor 2 .*static shapes"),
        (lambda net: net.tensor([4], "STRING"), "STRING has no fixed size"),
        (lambda net: net.tensor([2**20, 2**20]), "2 GiB"),
        (lambda net: net.op("NEG", [0], [1]), "'NEG#1': it writes tensor 1, which is already in use"),
        (lambda net: net.op("NEG", [0], [net.weights([4])]), "which is a constant"),
        (lambda net: net.op("NEG", [7], []), "subgraph 0, operator 1: it names tensor 7, of 2"),
        (lambda net: net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1), "does not exist"),
        (recursive, "recursive"),
    ],
)
def test_a_model_that_cannot_run_is_refused(spoil, cause):
    net = Net()
    net.finish(net.apply("NEG", net.input([4])))
    spoil(net)
    with pytest.raises(InputError, match=f"^{FILE}: .*{cause}"):
        import_model(pack(net.model), FILE)


@pytest.mark.parametrize("data", [b"", b"TFL3", b'{"tensors": []}', b"\x08\x07\x12\x04onnx" * 9])
def test_other_files_are_refused(data):
    with pytest.raises(InputError, match="not a TFLite model"):
        import_model(data, FILE)


def test_every_truncation_is_refused():
    data = networks.with_while()
    for length in range(len(data) - 1, 8, -7):
        with pytest.raises(InputError, match="truncated or corrupt"):
            import_model(data[:length], FILE)


def test_shared_tables_cannot_unfold_a_small_file():
    builder = flatbuffers.Builder()

    def repeated(table, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    buffers = repeated(schema.BufferT().Pack(builder), 1)
    tensors = repeated(schema.TensorT(name="n" * 100_000).Pack(builder), 5000)
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(schema.SubGraphEnd(builder), 5000)
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddBuffers(builder, buffers)
    schema.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="far more than its size"):
            import_model(bytes(builder.Output()), FILE)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) - 4)
        if rng.random() < 0.5:
            data[at] = rng.choice([0, 1, 255, rng.randrange(256)])
        else:
            word = rng.choice([0, 1, 2, 5, 2**16, 2**31 - 1, 2**31, 2**32 - 1])
            data[at & ~3 : (at & ~3) + 4] = word.to_bytes(4, "little")
    return bytes(data)


def test_mutated_models_are_imported_or_refused():
    net, rng, refused = Net(), random.Random(0), 0
    models = [networks.with_while(), networks.with_resource_variable(), net.build(networks.detection(net))]
    target = load_target("ethos-u55-128")
    for attempt in range(400):
        data = mutated(models[attempt % len(models)], rng)
        try:
            instance = import_model(
                data, FILE, overlap="tflm-reference", target=None if attempt % 4 else target
            )
            if attempt % 4 == 1:
                ModelWriter(data, FILE, instance)
        except InputError as error:
            assert error.file == FILE
            refused += 1
    assert 50 < refused < 350


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['tflite'] = None; from allocator.backends.tflm import importing; "
    done = subprocess.run(
        [sys.executable, "-c", program + "importing.import_model(b'', 'm', None)"], capture_output=True
    )
    assert b"MissingExtraError: a .tflite model needs the 'tflite' extra" in done.stderr


@pytest.mark.parametrize("seed", range(12))
def test_a_network_is_imported_as_the_runtimes_own_schema_reads_it(seed):
    data = networks.random_network(seed)
    model = unpack(data)
    main, instance = model.subgraphs[0], import_model(data, FILE, overlap="tflm-reference")
    widths = {schema.TensorType.INT8: 1, schema.TensorType.INT16: 2}

    def size(index):
        tensor = main.tensors[index]
        stored = model.buffers[tensor.buffer].data
        if stored is not None:
            return len(stored)
        return ceil(prod(map(int, tensor.shape)) * widths.get(tensor.type, 4) / 16) * 16

    def sizes(operands):
        return [instance.tensor_named[o.tensor].size for o in operands if not o.tensor.endswith(".scratch")]

    for op, stored in zip(instance.ops, main.operators, strict=True):
        assert sizes(op.inputs) == [size(index) for index in dict.fromkeys(stored.inputs) if index >= 0]
        assert sizes(op.outputs) == [size(index) for index in stored.outputs]


def test_a_file_name_that_is_not_text_gives_a_name_that_is():
    assert import_model(example_model(), "caf\udce9.tflite").name == "caf?"
