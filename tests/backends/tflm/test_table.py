"""Plans of models with subgraphs, as today's runtime reads their table and as older ones do."""

import pytest

from allocator import AllocatorError
from allocator.backends.tflm import program
from allocator.backends.tflm.table import misread
from allocator.frontends.tflite.reader import read_model
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, as_old_runtimes_read, interpreter_for, pack, run
from tests.builders.tflite_calls import call, nested, once, twice
from tests.builders.tflite_plans import file_of, placed, plan_model, random_loops
from tests.builders.tflite_row_networks import row_network


def variable_in_branch():
    return networks.with_variable_in_branch(4)


MODELS = [
    networks.with_if,
    networks.with_while,
    networks.with_computed_start,
    networks.with_variable_in_while,
    variable_in_branch,
    once,
    twice,
    nested,
]


@pytest.mark.parametrize("options", [{"overlap": "tflm-reference"}, {"keep_inputs": True}], ids=str)
@pytest.mark.parametrize("build", MODELS)
def test_both_readings_give_the_same_outputs(build, options, true_head):
    data = build()
    planned = plan_model(data, **options)
    assert planned.plan.tflm.changed
    assert true_head(planned.data) == planned.plan.tflm.head
    assert run(planned.data, 8) == run(as_old_runtimes_read(planned.data), 8) == run(data, 8)


@pytest.mark.parametrize("build", MODELS)
def test_a_table_that_could_be_misread_is_not_written(build, monkeypatch):
    monkeypatch.setattr(program, "misread", lambda *_: None)
    with pytest.raises(AllocatorError, match="could be given another tensor's offset"):
        plan_model(build())


@pytest.mark.parametrize(
    "data",
    [*map(row_network, range(6)), networks.with_while(), variable_in_branch()],
    ids=[*map(str, range(6)), "while", "variable"],
)
def test_loops_fail_loudly_under_the_old_reading(data):
    looped = random_loops(data, 3)
    written = file_of(data, looped)
    assert looped.loops
    assert run(written, 2) == run(data, 2)
    with pytest.raises(RuntimeError):
        run(as_old_runtimes_read(written))


def test_a_kept_input_is_above_what_an_old_runtime_places():
    """The branch's overlaps leave it less room than the runtime needs for it."""
    net = Net()
    branch, shape = Net(within=net), [1, 8, 8, 2]
    branch.finish(branch.conv(branch.apply("TANH", branch.conv(branch.input(shape), 16)), 2))
    x = net.apply("NEG", net.input(shape))
    data = net.build(call(net, net.constant([True], "BOOL"), x, branch.index, branch.index))
    planned = plan_model(data, overlap="tflm-reference", keep_inputs=True)
    interpreter, outputs = interpreter_for(as_old_runtimes_read(planned.data)), set()
    interpreter.set_input(net.random.random(shape, "float32"), 0)
    for _ in range(2):
        interpreter.invoke()
        outputs.add(interpreter.get_output(0).tobytes())
    assert len(outputs) == 1


def test_a_note_gives_what_old_runtimes_need_beyond_the_arena(true_head):
    planned = plan_model(once(), overlap="tflm-reference")
    more = true_head(as_old_runtimes_read(planned.data)) - true_head(planned.data)
    assert any(f"need up to {more:,} bytes more" in note for note in planned.notes)


def test_no_tensor_is_renumbered_where_the_runtime_places_the_borrowed_ones_as_well():
    data = networks.with_if()
    before, after = map(read_model, (data, plan_model(data, overlap="tflm-reference").data))
    assert "OfflineMemoryAllocation" in after.metadata
    assert after.main.tensors == before.main.tensors


def test_compressed_tensors_keep_their_indices():
    net = Net()
    branch = Net(within=net)
    branch.finish(networks.expansion(branch, branch.input([1, 8, 8, 2])))
    x = call(net, net.input([1], "BOOL"), net.input([1, 8, 8, 2]), branch.index, branch.index)
    net.finish(net.conv(net.conv(net.conv(x, 16), 16), 2))
    networks.compress(net, branch)
    data = pack(net.model)
    planned = plan_model(data, overlap="tflm-reference", keep_inputs=True).data
    assert read_model(planned).main.inputs != read_model(data).main.inputs
    assert run(planned, 4) == run(as_old_runtimes_read(planned), 4) == run(data, 4)


def test_planning_again_adds_no_tensors():
    first = plan_model(once()).data
    again = plan_model(first, overlap="tflm-reference").data
    assert read_model(once()).tensor_count < read_model(first).tensor_count == read_model(again).tensor_count
    assert run(again, 4) == run(once(), 4)


@pytest.mark.parametrize(
    "data",
    [*map(row_network, range(6)), networks.with_while(), variable_in_branch()],
    ids=[*map(str, range(6)), "while", "variable"],
)
def test_loops_for_the_oldest_runtimes_are_right_under_both_readings(data):
    looped = random_loops(data, 3, sdk="arduino")
    placement = placed(looped)
    written = file_of(data, looped, placement)
    assert looped.loops
    assert run(written, 2) == run(as_old_runtimes_read(written), 2) == run(data, 2)
    assert misread(placement.model, placement.offsets, is_mirrored=True) is None
    assert "GATHER" not in {op.kind for op in placement.model.operators}
    assert misread(placement.model, placement.offsets) is not None
