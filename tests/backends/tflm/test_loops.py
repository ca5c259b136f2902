"""Rewritten models on the real interpreter: the same feature maps, and safe from any kernel's scratch."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from allocator import InputError, TflmLoop
from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.folding import folded
from allocator.backends.tflm.loops.protection import unprotected
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.subgraphs import Callees
from allocator.frontends.tflite import esp_nn
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.reader import read_model
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import SAME, VALID, Net, interpreter_for, pack, run, schema, unpack
from tests.builders.tflite_plans import (
    file_of,
    import_model,
    offsets_in,
    placed,
    plan_model,
    planned_model,
    random_loops,
    solved,
)
from tests.builders.tflite_row_networks import bottlenecks, pad, row_network, upsampled, vector_network


@pytest.fixture(scope="module")
def original():
    return pack(bottlenecks().model)


@pytest.fixture(scope="module")
def small(original):
    return plan_model(original, cascade=True, kernels="reference")


@pytest.mark.parametrize("seed", range(60))
def test_random_loops_give_the_same_feature_maps(seed, true_head):
    data = row_network(seed)
    program = random_loops(
        data, seed, overlap=("none", "tflm-reference")[seed // 4 % 2], keep_inputs=seed % 5 == 0
    )
    placement = placed(program)
    model, offsets = placement.model, placement.offsets
    rewritten = file_of(data, program, placement)
    assert program.loops
    assert run(rewritten, 2) == run(data, 2)
    assert unprotected(model, offsets) is None
    assert head_size(model, scratch_requests(model, {}), offsets) == true_head(rewritten)


@pytest.mark.parametrize("seed", range(24))
def test_loops_give_vector_kernels_aligned_operands_and_shapes_that_they_get_right(seed):
    data = vector_network(seed, layers=3)
    program = random_loops(data, seed, kernels=(None, "reference", "esp-nn-s3")[seed % 3])
    rewritten = file_of(data, program)
    assert run(rewritten) == run(data)
    model, table = read_model(rewritten), iter(offsets_in(rewritten))
    assert model.loop_subgraphs
    for index, subgraph in enumerate(model.subgraphs):
        offsets = [max(0, next(table)) for _ in subgraph.tensors]
        for op in subgraph.operators:
            if op.kind in ("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "SOFTMAX"):
                assert not any(offsets[tensor.index] % 16 for tensor in (*op.given_inputs, *op.outputs))
                assert index == 0 or not esp_nn.defect(op)


def test_a_misaligned_operand_is_found_before_writing(monkeypatch):
    monkeypatch.setattr(PassBuilder, "is_aligned", lambda self, view: True)
    net = Net()
    model = load_model(net.build(net.conv(net.conv(net.input([1, 9, 7, 3], "INT8"), 5), 5, padding=VALID)))
    placement = placed(
        ModelProgram(model, RuntimeOptions(), Callees(), [TflmLoop(("CONV_2D#0", "CONV_2D#1"), 1)])
    )
    assert "is misaligned" in unprotected(placement.model, placement.offsets)


@pytest.mark.parametrize(
    ("kernels", "padding", "scratch"),
    [("cmsis-nn-dsp", SAME, 0), ("reference", VALID, 0), ("esp-nn-s3", VALID, 160)],
)
def test_a_depthwise_stripe_pads_itself_only_where_esp_nn_cannot_run_it(kernels, padding, scratch):
    """Whole, it would ask the S3 for 40,160 bytes."""
    net = Net()
    model = load_model(net.build(net.depthwise(net.input([1, 48, 48, 16], "INT8"))))
    run = TflmLoop(("DEPTHWISE_CONV_2D#0",), 1)
    (loop,) = ModelProgram(model, RuntimeOptions(kernels=kernels), Callees(), [run]).loops
    (stripe,) = (op for op in loop.body.operators if op.kind == "DEPTHWISE_CONV_2D")
    assert (stripe.options["Padding"], loop.scratch) == (padding, scratch)


@pytest.mark.parametrize(("kernels", "folds"), [("cmsis-nn-dsp", True), (None, False), ("esp-nn-s3", False)])
def test_a_pad_stays_where_esp_nn_would_get_the_padding_wrong(kernels, folds):
    net = Net()
    x = pad(net, net.input([1, 8, 8, 8], "INT8"), [[0, 0], [1, 2], [1, 2], [0, 0]])
    model = load_model(net.build(net.conv(x, 4, (5, 5), (2, 2), padding=VALID)))
    assert len(folded(model, RuntimeOptions(kernels=kernels)).main.operators) == 2 - folds


@pytest.mark.parametrize("type", ["INT8", "INT16", "FLOAT32"])
def test_the_arena_shrinks_to_less_than_half(type):
    data = pack(bottlenecks(type).model)
    planned = plan_model(data, cascade=True, kernels="reference", verify=True)
    figures = planned.plan.tflm
    assert planned.verification.identical
    assert figures.measured and figures.changed
    assert 2 * figures.arena < figures.stock_arena
    assert (planned.plan.status, planned.plan.bound) == ("feasible", load_model(data).main.inputs[0].size)


def test_the_notes_say_what_the_firmware_needs(small):
    notes = "\n".join(small.notes)
    for words in ("AddWhile();", "AddGather();", "AddDynamicUpdateSlice();", "AddReshape();", "2025-11-10"):
        assert words in notes
    assert "more instructions" in small.cost and "more bytes of flash" in small.cost
    assert "AddConv" not in notes


def test_an_arena_size_gets_only_the_loops_that_it_needs(original, small):
    def looped_ops(size):
        instance = import_model(original, cascade=True, kernels="reference", arena_size=size)
        plan = planned_model(original, instance, solved(instance)).plan
        assert plan.tflm.arena <= size
        return sum(len(loop.ops) for loop in plan.rewrite.loops or ())

    figures = small.plan.tflm
    assert (
        0
        == looped_ops(figures.stock_arena)
        < looped_ops(figures.stock_arena * 3 // 4)
        < looped_ops(figures.arena)
    )


def test_a_gain_that_is_not_worth_a_loop_is_skipped():
    net = Net()
    data = net.build(net.conv(net.conv(net.input([1, 8, 8, 4], "INT8"), 8), 4))
    assert plan_model(data, cascade=True).data == data


def test_scratch_spoils_a_loop_without_the_protection_and_the_check_says_so():
    """The reference kernel unpacks int4 weights into scratch, which shows where the runtime puts that."""
    net = Net()
    x = net.input([1, 16, 12, 4], "INT8")
    for _ in range(4):
        x = net.conv(x, 4, padding=VALID, type="INT4")
    data = net.build(x)
    model, options = load_model(data), RuntimeOptions()
    program = ModelProgram(
        model, options, Callees(), [TflmLoop(tuple(op.name for op in model.main.operators), 1)]
    )
    safe = placed(program)
    assert unprotected(safe.model, safe.offsets) is None
    assert run(file_of(data, program, safe)) == run(data)

    def less_workspace(holder):
        """It is the guard's third variable. With no padding there is no mask, which would name it too."""
        inputs = (*holder.inputs[:2], *holder.inputs[3:])
        return replace(holder, inputs=inputs, outputs=(holder.outputs[0], *holder.outputs[3:], inputs[-1]))

    main, guard, *others = safe.model.subgraphs
    call = less_workspace(main.operators[0])
    call = replace(call, outputs=(call.outputs[0], *call.outputs[:-1]))
    main = replace(main, operators=(call, main.operators[1], call))
    bare = safe._replace(model=replace(safe.model, subgraphs=(main, less_workspace(guard), *others)))
    assert "could overwrite" in unprotected(bare.model, bare.offsets)
    assert run(file_of(data, program, bare)) != run(data)


def test_without_its_plan_the_model_fails_loudly(small):
    model = unpack(small.data)
    model.metadata = []
    with pytest.raises(RuntimeError):
        interpreter_for(pack(model)).invoke()
    with pytest.raises(InputError, match="already rewritten it into loops"):
        import_model(pack(model))


def test_each_while_can_copy_its_inputs_to_a_body_that_it_never_runs(small):
    """Runtimes from before 2026-07-20 do, and fail if a size differs."""
    model = read_model(small.data)
    calls = [(op, model.subgraphs[op.calls[1]]) for op in model.main.operators if op.calls]
    assert len(calls) > 1
    for op, body in calls:
        assert [(t.type, t.size) for t in op.inputs] == [(t.type, t.size) for t in body.inputs]


def test_a_pass_has_no_variables_for_an_older_while_to_copy(small):
    model = read_model(small.data)
    passes = [op for op in model.main.operators if op.calls and model.subgraphs[op.calls[0]].operators]
    assert len(passes) == len(small.plan.rewrite.loops)
    assert not any(op.inputs or op.outputs for op in passes)


def test_a_file_with_unsafe_overlaps_says_so_when_it_is_planned_again(original):
    overlapping = plan_model(original, overlap="cmsis-nn").data
    assert any(
        "already has a plan made with --overlap cmsis-nn" in note
        for note in import_model(overlapping).meta["notes"]
    )
    assert not import_model(plan_model(overlapping).data).meta["notes"]


def test_signatures_metadata_and_quantisation_survive():
    net = Net()
    net.constant([7])  # Unused, so that all other tensors get new indices.
    bottlenecks(net=net).metadata("min_runtime_version", b"1.14.0")
    signature, sides = schema.SignatureDefT(), [schema.TensorMapT(), schema.TensorMapT()]
    for entry, name, (index,) in zip(sides, "xy", (net.graph.inputs, net.graph.outputs), strict=True):
        entry.name, entry.tensorIndex = name, index
        net.graph.tensors[index].quantization.min = [-2.0]
    signature.signatureKey, signature.inputs, signature.outputs = "serve", sides[:1], sides[1:]
    net.model.signatureDefs, net.model.description = [signature], "a test"
    model = unpack(plan_model(pack(net.model), cascade=True).data)
    main, (signature,) = model.subgraphs[0], model.signatureDefs
    assert len(model.subgraphs) > 1
    assert [(e.name, e.tensorIndex) for e in (*signature.inputs, *signature.outputs)] == [
        (b"x", *main.inputs),
        (b"y", *main.outputs),
    ]
    image = main.tensors[main.inputs[0]]
    assert (image.name, list(image.quantization.min), list(image.quantization.scale)) == (
        b"image",
        [-2],
        [2**-6],
    )
    assert (signature.signatureKey, model.description) == (b"serve", b"a test")
    assert model.buffers[model.metadata[0].buffer].data.tobytes() == b"1.14.0"


@pytest.mark.parametrize(
    "build", [networks.with_if, networks.with_while, networks.with_variables, networks.with_resource_variable]
)
def test_loops_stand_beside_control_flow_and_state(build):
    data = build()
    program = random_loops(data, 3)
    assert program.loops
    assert run(file_of(data, program), 4) == run(data, 4)


def test_a_loop_reads_a_reshape_whose_stored_shape_has_a_minus_one():
    net = Net()
    x = net.reshape(net.input([1, 512]), [1, 16, 8, 4])
    y = net.conv(x, 2)
    net.graph.tensors[x].shape = [1, -1, 8, 4]
    data = net.build(y)
    program = ModelProgram(load_model(data), RuntimeOptions(), Callees(), [TflmLoop(("CONV_2D#1",), 1)])
    assert run(file_of(data, program)) == run(data)


@pytest.mark.parametrize(
    "layer",
    [lambda net, x: net.conv(net.conv(x, 4), 2, taps=(1, 3)), lambda net, x: net.depthwise(x, 2, (1, 3))],
)
def test_no_stripe_has_a_shape_that_cmsis_nn_treats_apart(layer):
    net = Net()
    model = load_model(net.build(layer(net, net.input([1, 8, 8, 1], "INT8"))))
    ops = (model.main.operators[-1].name,)
    assert ModelProgram(model, RuntimeOptions(), Callees(), [TflmLoop(ops, 2)]).loops
    with pytest.raises(InputError, match="cannot make"):
        ModelProgram(model, RuntimeOptions(), Callees(), [TflmLoop(ops, 1)])


def int4_depthwise(net, x):
    y = net.depthwise(x)
    net.graph.tensors[net.graph.operators[-1].inputs[1]].type = schema.TensorType.INT4
    return y


def test_a_strided_slice_gets_no_stripe_taller_than_itself():
    net = Net()
    x, y = net.input([1, 3, 4, 4]), net.tensor([1, 3, 4, 2])
    bounds = [net.constant(each) for each in ([0] * 4, [1, 3, 4, 2], [1] * 4)]
    net.op("STRIDED_SLICE", [x, *bounds], [y], "StridedSlice")
    data = net.build(pad(net, y, [[0, 0], [2, 2], [0, 0], [0, 0]]))
    model, ops = load_model(data), ("STRIDED_SLICE#0", "PAD#1")
    assert run(file_of(data, ModelProgram(model, RuntimeOptions(), Callees(), [TflmLoop(ops, 3)]))) == run(
        data
    )
    with pytest.raises(InputError, match="cannot make"):
        ModelProgram(model, RuntimeOptions(), Callees(), [TflmLoop(ops, 4)])


def test_a_model_with_no_ops_gets_no_loops():
    net = Net()
    data = net.build(net.input([4]))
    assert plan_model(data, cascade=True).data == data


def infinite_weight(net, x):
    y = net.conv(x, 2)
    net.model.buffers[1].data = np.frombuffer(np.full(2 * 9 * 4, np.inf, "<f4").tobytes(), np.uint8)
    return y


@pytest.mark.parametrize(
    "layer",
    [
        lambda net, x: upsampled(net, x, 3),
        lambda net, x: net.apply("ADD", x, net.weights([8, 8, 4])),
        lambda net, x: net.apply("RSQRT", net.op("QUANTIZE", [x], [net.tensor(net.shape(x), "INT8")])),
        infinite_weight,
        lambda net, x: int4_depthwise(net, net.op("QUANTIZE", [x], [net.tensor(net.shape(x), "INT8")])),
    ],
)
def test_what_would_not_be_exact_is_left_alone(layer):
    net = Net()
    assert stage_of(load_model(net.build(layer(net, net.input([1, 8, 8, 4])))).main.operators[-1]) is None


@pytest.mark.parametrize(
    ("sides", "stride", "folds"),
    [([1, 1], 1, True), ([0, 1], 2, True), ([1, 1], 2, False), ([2, 0], 1, False)],
)
def test_only_a_pad_that_equals_same_padding_is_folded(sides, stride, folds):
    net = Net()
    x = pad(net, net.input([1, 8, 8, 4]), [[0, 0], sides, sides, [0, 0]])
    data = net.build(net.conv(x, 4, stride=(stride, stride), padding=VALID))
    assert len(folded(load_model(data), RuntimeOptions()).main.operators) == 2 - folds


def test_a_model_that_refers_to_positions_gets_no_loops():
    net = bottlenecks()
    net.metadata("COMPRESSION_METADATA", b"\0")
    data = pack(net.model)
    assert "--cascade does nothing" in import_model(data, cascade=True).meta["notes"][-1]
    assert len(read_model(plan_model(data, cascade=True).data).subgraphs) == 1


def test_malformed_ops_are_refused_or_left_whole():
    def spoil(graph, random):
        op, tensor = random.choice(graph.operators), random.choice(graph.tensors)
        match random.randrange(4):
            case 0:
                op.inputs = op.inputs[: random.randrange(3)]
            case 1:
                op.inputs = [random.randrange(-1, len(graph.tensors)), *op.inputs[1:]]
            case 2:
                tensor.shape = tensor.shape[: random.randrange(4)]
            case 3:
                op.builtinOptions, op.builtinOptionsType = None, 0

    planned = 0
    for seed in range(40):
        model, kernels = unpack(row_network(seed, layers=3)), ("cmsis-nn-mve", "esp-nn-s3")[seed // 4 % 2]
        spoil(model.subgraphs[0], Random(seed))
        with suppress(InputError):
            planned += plan_model(pack(model), cascade=True, kernels=kernels).plan.found
    assert planned > 20
