"""Our streams compute what the original model does, in less SRAM than Vela's."""

from itertools import combinations, pairwise

import pytest

from allocator import Buffer
from allocator.backends.ethos_u.checks.equivalence import check_equivalent
from allocator.backends.ethos_u.lowering import _cuts
from allocator.frontends.ethos_u.accelerators import ACCELERATORS
from allocator.frontends.ethos_u.commands import ARENA, CACHE, CONSTANTS, Copy, Operation
from tests.backends.ethos_u.helpers import assert_runs_as_on_tflite_micro, kernels_of, rewritten, stock
from tests.builders.npu_networks import LAYERS, NpuNet, branches_model, random_model, wide_model
from tests.builders.tflite_builder import unpack


def checked(data, name="ethos-u55-128", **options):
    own, claims, graph, plan = rewritten(data, name, **options)
    check_equivalent(own, graph.compiled, claims, graph.system.npu)
    assert own.region_size(graph.system.sram) == plan.pools["sram"] + -plan.pools["sram"] % 16
    return own


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ACCELERATORS)))
def test_random_networks_on_every_accelerator(seed, name):
    data = random_model(seed + 20, "INT16" if seed % 3 == 2 else "INT8", 6, LAYERS.replace("table", ""))
    own = checked(data, name, memory_mode="Shared_Sram", objective=("peak", "weighted")[seed % 2])
    assert_runs_as_on_tflite_micro(own, data, name)


def test_a_cascade_runs_through_concatenations_splits_and_resizing():
    data = wide_model("concatenation", "resize", "split", "every_other")
    own = checked(data)
    assert_runs_as_on_tflite_micro(own, data)
    # Less than the smallest of its tensors between the first layer and the last, 20 x 12 x 24, twice.
    assert own.region_size(ARENA) < min(stock(data).region_size(ARENA), 2 * 20 * 12 * 24)


def test_a_cascade_runs_through_a_sum_that_vela_reshapes():
    builder = NpuNet(0)
    x = builder.conv(builder.net.input([1, 48, 48, 1], "INT8"), 4, taps=(3, 3))
    x = builder.net.apply("ADD", x, builder.depthwise_same(x))
    data = builder.net.build(builder.conv(x, 1, taps=(3, 3), stride=(2, 2)))
    own, graph = checked(data), rewritten(data)[2]
    (theirs,) = (each for each in kernels_of(graph.compiled) if each.operation is Operation.ADD)
    assert theirs.maps["OFM"].shape.height != 48
    assert own.region_size(ARENA) < 48 * 48 * 4
    assert_runs_as_on_tflite_micro(own, data)


def test_a_cascade_starts_after_a_transpose_with_rows_of_an_odd_size():
    builder = NpuNet(0)
    x, y = builder.net.input([1, 21, 21, 3], "INT8"), builder.net.tensor([1, 21, 21, 3], "INT8")
    builder.net.op("TRANSPOSE", [x, builder.net.constant([0, 2, 1, 3])], [y], "Transpose")
    data = builder.net.build(builder.conv(builder.conv(y, 32, taps=(3, 3)), 2, taps=(3, 3)))
    own = checked(data)
    assert own.region_size(ARENA) < 21 * 21 * 32
    assert_runs_as_on_tflite_micro(own, data)


def test_rows_of_an_odd_size_are_padded_so_that_they_can_wrap():
    builder = NpuNet(0)
    x = builder.conv(builder.net.input([1, 50, 63, 1], "INT8"), 3, taps=(3, 3))
    x = builder.conv(builder.pool(builder.constant_sum(x)), 16, taps=(3, 3))
    data = builder.net.build(builder.conv(x, 1, taps=(3, 3), stride=(2, 2)))
    own = checked(data)
    assert own.region_size(ARENA) < 50 * 63 * 3
    assert_runs_as_on_tflite_micro(own, data)


@pytest.mark.parametrize("ring", [3, 4, 5])
def test_an_upscaling_stripe_from_an_odd_row_has_only_that_row(ring):
    graph = rewritten(wide_model("concatenation", "resize", "split", "every_other"))[2]
    action = next(a for task in graph.tasks.values() for a in task.actions if a.kernel.upscale)
    uses = {action.writes[0]: Buffer("y", "y", "sram", 0, 0, ring=ring)}
    for first, end in combinations(range(12), 2):
        cuts = _cuts(action.kernel, uses, first, end)
        assert (cuts[0], cuts[-1]) == (first, end)
        for low, high in pairwise(cuts):
            assert low // ring == (high - 1) // ring and (low % 2 == 0 or high == low + 1)


def test_layers_that_cannot_be_striped_keep_their_rows():
    data = branches_model("tall_average", "half_pixel", "transposed_conv", "transpose", "pad", "stack")
    assert_runs_as_on_tflite_micro(checked(data), data)


def test_an_average_that_is_padded_only_vertically_keeps_its_padding():
    data = wide_model("tall_average")
    own = checked(data)
    assert all(k.vertical.is_padded for k in kernels_of(own) if k.operation is Operation.AVERAGE_POOL)
    assert_runs_as_on_tflite_micro(own, data)


def test_dedicated_sram_holds_tensors_and_weights_while_the_arena_has_the_rest():
    builder = NpuNet(0)
    x = builder.net.input([1, 12, 12, 16], "INT8")
    for channels in (64, 128, 64):
        x = builder.conv(builder.depthwise_same(x), channels, taps=(1, 1))
    data = builder.net.build(x)
    own = checked(data, "ethos-u65-512", objective="cycles")
    assert_runs_as_on_tflite_micro(own, data, "ethos-u65-512")
    assert {each.maps["OFM"].region for each in kernels_of(own)} == {ARENA, CACHE}
    copies = [each for each in own.streams[0].commands if isinstance(each, Copy)]
    assert {(each.source.region, each.destination.region) for each in copies} == {(CONSTANTS, CACHE)}


def test_the_file_differs_from_velas_only_in_streams_sizes_and_offsets():
    builder = NpuNet(0)
    x, other = (builder.net.input([1, 16, 12, 3], "INT8") for _ in range(2))
    x = builder.on_processor(builder.conv(builder.conv(x, 40, taps=(3, 3)), 3, taps=(3, 3)))
    y = builder.conv(builder.conv(builder.net.apply("ADD", x, other), 40, taps=(3, 3)), 2, taps=(3, 3))
    data = builder.net.build(y, x)
    own, theirs = checked(data), rewritten(data)[2].compiled
    assert len(own.npu_ops) == 2 and own.region_size(ARENA) < theirs.region_size(ARENA)
    assert abs(len(own.data) - len(theirs.data) - (own.stream_bytes - theirs.stream_bytes)) < 32
    ours, velas = unpack(own.data), unpack(theirs.data)
    plan = next(entry.buffer for entry in velas.metadata if entry.name == b"OfflineMemoryAllocation")
    velas.buffers[plan] = ours.buffers[plan]
    for op in own.npu_ops.values():
        for position, tensor in enumerate(op.inputs[:4]):
            new, old = (model.subgraphs[0].tensors[tensor.index] for model in (ours, velas))
            assert position > 1 or own.data.index(bytes(tensor.data)) % 16 == 0
            if position != 1:
                old.shape, velas.buffers[old.buffer] = new.shape, ours.buffers[new.buffer]
    assert contents(ours) == contents(velas)


def contents(value):
    if isinstance(value, list):
        return list(map(contents, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    return {key: contents(each) for key, each in vars(value).items()} if hasattr(value, "__dict__") else value
