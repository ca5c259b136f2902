"""Planned models on the real interpreter: the same outputs, and the arena that we promised."""

from dataclasses import replace

import numpy as np
import pytest

import allocator
from allocator.backends.tflm.planned import ModelWriter
from allocator.backends.tflm.verification import verify
from allocator.base.errors import InputError, InvalidPlanError
from allocator.formats.targets import load_target
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import OVERLAP_MODES
from allocator.frontends.tflite.patching import patched
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.problem.hardware import Pool
from allocator.problem.workload import Op, Overlap
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import (
    Net,
    example_model,
    interpreter_for,
    random_array,
    run,
    starts,
    unpack,
)
from tests.builders.tflite_plans import FILE, import_model, offsets_in, plan_model, planned_model, solved


def promised_head(planned):
    return planned.plan.tflm.head


@pytest.mark.parametrize("name", networks.SCRATCH_USERS)
def test_scratch_is_what_the_kernel_asks_for(name, true_head):
    net = Net()
    data = net.build(networks.SCRATCH_USERS[name](net))
    instance = import_model(data, FILE)
    assert any(tensor.name.endswith(".scratch") for tensor in instance.tensors)
    assert sum(tensor.size for tensor in instance.tensors if tensor.home == "arena") == true_head(data)


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_are_the_same_and_never_worse(seed, true_head):
    data = networks.random_network(seed)
    model = load_model(data)
    assert head_size(model, scratch_requests(model, {}), {}) == true_head(data)
    planned = plan_model(data, overlap=OVERLAP_MODES[seed % 3 > 0])
    assert run(planned.data, 2) == run(data, 2)
    assert true_head(planned.data) == promised_head(planned)
    assert planned.data == data or true_head(planned.data) < true_head(data)


@pytest.mark.parametrize(
    "data",
    [
        networks.with_if(),
        networks.with_while(),
        networks.with_variables(),
        networks.with_resource_variable(),
        networks.with_variable_in_branch(4),
    ],
    ids=["if", "while", "variables", "resource variable", "variable in a branch"],
)
def test_control_flow_and_state_over_repeated_invocations(data, true_head):
    planned = plan_model(data, overlap="tflm-reference")
    assert true_head(planned.data) == promised_head(planned) < true_head(data)
    assert run(planned.data, 8) == run(data, 8)
    tensors = [tensor for graph in unpack(planned.data).subgraphs for tensor in graph.tensors]
    for tensor, offset in zip(tensors, offsets_in(planned.data), strict=True):
        assert offset == -1 or not (tensor.isVariable or tensor.buffer)


def test_a_better_order_needs_no_overlap(true_head):
    data = networks.branches()
    planned = plan_model(data)
    assert true_head(planned.data) < true_head(data) / 2
    assert run(planned.data) == run(data)


def chain_with_nothing_to_gain():
    net = Net()
    return net.build(net.apply("TANH", net.input([64])))


def test_with_nothing_to_gain_the_model_is_left_alone():
    data = chain_with_nothing_to_gain()
    planned = plan_model(data)
    assert planned.data == data
    assert "Nothing to gain" in planned.notes[0]


def test_a_smaller_head_is_no_gain_where_starting_takes_more_room(true_head):
    net = Net()
    x = net.input([1, 1, 1, 4])
    wide = [net.dense(x, 8) for _ in range(2)]
    data = net.build(net.apply("ADD", *(net.dense(each, 1) for each in wide)))
    instance = import_model(data)
    plan = solved(instance)
    assert plan.peak < true_head(data)
    assert planned_model(data, instance, plan).data == data
    instance = replace(instance, pools=[replace(instance.pools[0], capacity=plan.peak), *instance.pools[1:]])
    assert true_head(planned_model(data, instance, plan).data) == plan.peak


def softmax_that_overruns():
    """ESP-NN asks for 16 bytes for it, and writes 256."""
    net = Net()
    x = net.pool("MAX_POOL_2D", net.reshape(net.input([65536], "INT8"), [1, 8, 128, 64]))
    y = net.apply("ADD", x, net.input([1], "INT8", name="bias"))
    net.graph.tensors[y].name = "logits"
    z = net.tensor(net.shape(y), "INT8", scale=2**-8, zero=-128)
    return net.build(net.op("SOFTMAX", [y], [z], "Softmax", beta=1.0))


def depthwise_that_overruns():
    """The ESP32-S3 asks for 3 padded rows for it, and writes all 34."""
    net = Net()
    x = net.conv(net.input([1, 32, 32, 3], "INT8"), 64, (1, 1))
    return net.build(net.conv(net.depthwise(x, stride=(2, 2)), 64, (1, 1)), x)


def with_a_gap_for_the_scratch(data, **options):
    instance, pins = import_model(data, **options), {"bias": 0, "logits": 16}
    instance = replace(instance, tensors=[replace(t, offset=pins.get(t.name)) for t in instance.tensors])
    return planned_model(data, instance, solved(instance))


def test_no_plan_is_written_that_turns_a_harmless_overrun_onto_a_tensor():
    data = softmax_that_overruns()
    planned = with_a_gap_for_the_scratch(data)
    assert planned.data == data != with_a_gap_for_the_scratch(data, kernels="reference").data
    assert "would put a tensor where an op overruns its scratch" in planned.notes[0]


def test_named_kernels_get_room_for_what_they_write_even_in_a_larger_arena():
    data = depthwise_that_overruns()
    assert "Outputs may be wrong" in " ".join(plan_model(data).notes)
    instance = import_model(data, kernels="esp-nn-s3")
    assert instance.tensor_named["DEPTHWISE_CONV_2D#1.scratch"].size == 64 * (9 + 34 * 34) + 16
    planned = planned_model(data, instance, solved(instance))
    assert planned.plan.peak == planned.plan.tflm.head > planned.plan.tflm.stock_head
    assert "The arena has room for that" in planned.warnings[0]


def test_a_wasteful_plan_is_not_written():
    data = networks.branches()
    instance = import_model(data, FILE)
    hoarding = [replace(t, keep=t.kind != "constant") for t in instance.tensors]
    instance = replace(instance, tensors=hoarding)
    assert planned_model(data, instance, solved(instance)).data == data


def test_planning_again_replaces_the_plan():
    first = plan_model(networks.branches(), overlap="tflm-reference").data
    again = plan_model(first, overlap="tflm-reference", keep_inputs=True)
    assert len(again.data) == len(first)
    assert offsets_in(again.data) != offsets_in(first)
    assert any("replaces" in note for note in again.details)
    assert run(again.data) == run(first)


def test_planning_again_without_overlaps_leaves_none_behind():
    overlapping = plan_model(chain_with_nothing_to_gain(), overlap="tflm-reference")
    assert offsets_in(overlapping.data) == [0, 0]
    assert any("UNSAFE" in note for note in overlapping.notes)
    assert offsets_in(plan_model(overlapping.data).data) == [-1, -1]


def input_survives(data):
    interpreter = interpreter_for(data)
    details = interpreter.get_input_details(0)
    values = random_array(np.random.default_rng(0), tuple(details["shape"]), details["dtype"])
    interpreter.set_input(values, 0)
    outputs = []
    for _ in range(2):
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).tobytes())
    return outputs[0] == outputs[1]


@pytest.mark.parametrize("overlap", OVERLAP_MODES)
def test_kept_inputs_survive_even_the_scratch_that_the_runtime_places(overlap):
    net = Net()
    data = net.build(net.mean(net.conv(net.conv(net.input([1, 4, 4, 8], "INT8"), 8), 8)))
    assert not input_survives(data)
    instance = import_model(data, FILE, overlap=overlap, keep_inputs=True)
    # The lowest bytes are the first that the runtime would reuse.
    instance = replace(instance, tensors=[replace(instance.tensors[0], offset=0), *instance.tensors[1:]])
    plan = solved(instance)
    planned = planned_model(data, instance, plan)
    assert input_survives(planned.data)
    assert run(planned.data) == run(data)
    assert promised_head(planned) <= plan.peak


def test_an_input_that_cannot_be_kept_is_refused():
    net = Net()
    data = net.build(old_if(net))
    with pytest.raises(InputError, match="inputs cannot be kept"):
        ModelWriter(data, FILE, import_model(data, FILE, keep_inputs=True))


def test_own_scratch_counts_on_both_sides():
    data = example_model()
    plain, roomy = (
        plan_model(data, overlap="tflm-reference", kernel_scratch=s) for s in ({}, {"CONV_2D": 8000})
    )
    stock = [each.plan.tflm.stock_head for each in (plain, roomy)]
    assert promised_head(plain) < promised_head(roomy) < stock[1]
    assert stock[0] < stock[1]
    assert run(roomy.data) == run(data)


def old_if(net):
    branch = Net(within=net)
    options = dict.fromkeys(["thenSubgraphIndex", "elseSubgraphIndex"], branch.finish(branch.input([4])))
    y = net.op("IF", [net.input([1], "BOOL"), net.input([4])], [net.tensor([4])], "If", **options)
    net.model.operatorCodes[-1].builtinCode = 0
    return y


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (old_if, "old a converter"),
        (lambda net: networks.detection(net, [[]] * 4), "true shapes"),
        (
            lambda net: net.op("GATHER", [net.input([9, 4]), net.constant([1, 2])], [net.tensor([1])]),
            "true shapes",
        ),
        (lambda net: net.apply("CIRCULAR_BUFFER", net.input([1, 1, 1, 4], "INT8")), "not a variable"),
    ],
)
def test_where_no_plan_is_safe_the_model_is_left_alone(build, cause):
    net = Net()
    data = net.build(build(net), networks.expansion(net, net.input([1, 32, 32, 2])))
    planned = plan_model(data, overlap="tflm-reference")
    assert planned.data == data
    assert cause in planned.warnings[0]


@pytest.mark.parametrize(
    ("kind", "shapes", "result", "options"),
    [
        ("BATCH_MATMUL", [[2, 1, 5, 3], [4, 5, 7]], [2, 4, 3, 7], {"options": "BatchMatMul", "adjX": True}),
        ("DEPTH_TO_SPACE", [[1, 2, 2, 8]], [1, 4, 4, 2], {}),
        ("EMBEDDING_LOOKUP", [[3], [9, 4]], [3, 4], {}),
        ("GATHER", [[2, 9, 4], [2, 3]], [2, 3, 4], {"options": "Gather", "axis": -2, "batchDims": 1}),
        ("GATHER_ND", [[5, 6, 7], [3, 2]], [3, 7], {}),
    ],
)
def test_only_a_wrong_stored_shape_is_doubted(kind, shapes, result, options):
    for stored, doubted in ((result, False), ([1, *result[:-1], 1], True)):
        net = Net()
        y = net.op(kind, [net.input(shape) for shape in shapes], [net.tensor(stored)], **options)
        assert bool(import_model(net.build(y), FILE).meta["notes"]) == doubted


def test_ethos_u_is_imported_but_not_rewritten():
    net = Net()
    data = net.build(net.apply("ethos-u", net.input([16], "INT8")))
    instance = import_model(data, FILE)
    assert "Ethos-U" in instance.meta["notes"][0]
    with pytest.raises(InputError, match=r"model\.tflite: it is compiled for Ethos-U"):
        ModelWriter(data, FILE, instance)


@pytest.mark.parametrize("target", [None, "ethos-u55-128"])
@pytest.mark.parametrize(("custom", "message"), [("ethos-u", "before Vela"), ("Mine", "the true shapes")])
def test_no_header_is_written_for_a_model_that_touches_other_bytes(tmp_path, target, custom, message):
    net = Net()
    data = net.build(net.op(custom, [net.input([16])], [net.tensor([])]))
    instance = import_model(data, FILE, target=target and load_target(target))
    with pytest.raises(InputError, match=rf"plan\.h: a header would not be safe, since .*{message}"):
        allocator.save(tmp_path / "plan.h", instance, allocator.solve(instance, objective="fit"))
    assert list(tmp_path.iterdir()) == []


def test_a_target_with_copies_is_refused_before_solving():
    data = example_model()
    instance = import_model(data, FILE, target=load_target("ethos-u55-128"))
    with pytest.raises(InputError, match="one arena and no copies"):
        ModelWriter(data, FILE, instance)


def test_constants_in_the_same_pool_take_no_room_in_the_arena(true_head):
    data = example_model()
    instance = import_model(data, FILE, overlap="tflm-reference")
    tensors = [replace(tensor, home=None) for tensor in instance.tensors]
    instance = replace(instance, pools=[Pool("sram", base=8, alignment=16)], tensors=tensors)
    planned = planned_model(data, instance, solved(instance))
    assert true_head(planned.data) < true_head(data)
    assert run(planned.data) == run(data)


def test_plans_for_anything_else_are_refused():
    data = chain_with_nothing_to_gain()
    instance = import_model(data, FILE)
    overlapping = solved(import_model(data, FILE, overlap="tflm-reference"))
    with pytest.raises(InvalidPlanError):
        planned_model(data, instance, overlapping)
    with pytest.raises(InputError, match="not imported from this model"):
        planned_model(example_model(), instance, solved(instance))
    loosened = [
        replace(instance, ops=[Op("TANH#0", ["t0"], ["t1"], overlaps=[Overlap("t1", "t0")])]),
        replace(instance, tensors=[replace(tensor, size=16) for tensor in instance.tensors]),
    ]
    for other in loosened:
        with pytest.raises(InputError, match="has changed since the import"):
            planned_model(data, other, solved(other))


def test_verification_reports_the_true_arenas(true_head):
    data = example_model()
    planned = plan_model(data, overlap="tflm-reference").data
    found = verify(data, planned)
    assert found.identical
    assert (found.original.head, found.planned.head) == (true_head(data), true_head(planned))
    assert f"{found.planned.size:,}" in found.text
    assert "shows little" not in found.text


def test_the_least_arena_is_found_without_fork_though_small_ones_crash(tmp_path, monkeypatch):
    """Preparing so many channels takes more room than the model keeps."""
    (tmp_path / "sitecustomize.py").write_text("import os\nvars(os).pop('fork', None)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    net = Net()
    data = net.build(networks.per_channel_dense(net))
    least = verify(data, data).original.size
    assert starts(data, least) and not starts(data, least - 16)


def test_verification_catches_a_wrong_plan_and_survives_a_crash():
    data = networks.with_variable_in_branch(4)
    model = load_model(data)
    offsets = [-1] * model.tensor_count
    offsets[4] = 0  # Leaves the branch's variable with no memory.
    crashed = verify(data, patched(data, {}, offsets))
    assert (crashed.identical, crashed.planned) == (False, None)
    data = example_model()
    model = load_model(data)
    wrong = verify(data, patched(data, {}, [0] * model.tensor_count))
    assert not wrong.identical
    assert "DIFFER" in wrong.text


def test_verification_says_when_it_shows_little():
    net = Net()
    x = net.input([4])
    data = net.build(net.apply("SUB", x, x))
    assert "shows little" in verify(data, data).text


def test_verification_says_when_the_original_cannot_run():
    net = Net()
    data = net.build(net.apply("MY_OP", net.input([4])))
    with pytest.raises(InputError, match="cannot run the original model"):
        verify(data, data)
