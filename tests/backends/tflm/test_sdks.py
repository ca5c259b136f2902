"""Loops for runtimes that have no DYNAMIC_UPDATE_SLICE."""

import numpy as np
import pytest

from allocator import InputError
from allocator.backends.tflm.loops import guard, substitutes
from allocator.backends.tflm.loops.protection import unprotected
from allocator.base import sdks
from allocator.frontends.tflite.reader import read_model
from tests.builders.tflite_builder import Net, as_old_runtimes_read, interpreter_for, pack, run
from tests.builders.tflite_plans import file_of, import_model, placed, plan_model, random_loops
from tests.builders.tflite_row_networks import bottlenecks, row_network, spread


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_loops_give_the_same_feature_maps_without_that_op(seed):
    data = row_network(seed)
    program = random_loops(data, seed, sdk="pico", overlap=("none", "tflm-reference")[seed // 4 % 2])
    placement = placed(program)
    rewritten = file_of(data, program, placement)
    kinds = {op.kind for op in read_model(rewritten).operators}
    assert "BATCH_TO_SPACE_ND" in kinds and "DYNAMIC_UPDATE_SLICE" not in kinds
    assert sum(op.kind == "PAD" for op in placement.model.operators) <= sum(
        op.kind == "PAD" for op in program.original.operators
    )
    assert run(rewritten, 2) == run(data, 2)
    assert unprotected(placement.model, placement.offsets) is None
    with pytest.raises(RuntimeError):
        run(as_old_runtimes_read(rewritten))


def ignoring_crops(tensors, source, crops, output):
    return substitutes.cropped_copy(tensors, source, tensors.integers([0]), output)


def copying_one_channel(tensors, source, crops, output):
    first = tensors.constant(bytes(source.data[:1]), (1, 1, 1))
    return substitutes.cropped_copy(tensors, first, crops, output)


def copying_too_much(tensors, source, crops, output):
    longer = tensors.constant(bytes(source.data) + bytes(source.data[:1]), (1, 1, 3))
    return substitutes.cropped_copy(tensors, longer, crops, output)


@pytest.mark.parametrize("kernel", [ignoring_crops, copying_one_channel, copying_too_much])
def test_the_guard_fails_where_the_kernel_behaves_otherwise(kernel, monkeypatch):
    data = row_network(0)
    monkeypatch.setattr(guard, "cropped_copy", kernel)
    with pytest.raises(RuntimeError):
        run(file_of(data, random_loops(data, 0, sdk="pico")))


def test_the_notes_say_which_sdks_run_the_file_and_what_they_need():
    planned = plan_model(pack(bottlenecks().model), cascade=True, kernels="reference", sdk="2024-06-30")
    notes = "\n".join(planned.notes)
    assert "2023-03-29 or later" in notes and "Raspberry Pi Pico" in notes and "Zephyr 4.4" in notes
    assert "AddBatchToSpaceNd();" in notes
    assert "Arduino" not in notes and "AddDynamicUpdateSlice" not in notes


@pytest.mark.parametrize(
    ("sdk", "age"),
    [
        (None, sdks.CURRENT),
        ("2025-11-10", sdks.CURRENT),
        ("2025-11-09", sdks.OLDER),
        ("2023-03-29", sdks.OLDER),
        ("2023-03-28", sdks.OLDEST),
        ("edge-impulse", sdks.OLDEST),
    ],
)
def test_a_date_gets_the_newest_age_that_it_has(sdk, age):
    assert sdks.age_of(sdk) == age


@pytest.mark.parametrize(
    ("sdk", "words"), [("picco", "nxp, pico"), ("2021-01-01", "2023-02-13 or later"), (7, "zephyr")]
)
def test_an_unknown_sdk_is_refused(sdk, words):
    with pytest.raises(InputError, match=words):
        import_model(row_network(0), sdk=sdk)


def test_an_sdk_with_esp_nn_is_not_promised_a_file_for_other_kernels():
    data = pack(bottlenecks().model)
    assert "esp-tflite-micro" not in " ".join(plan_model(data, cascade=True, kernels="cmsis-nn-dsp").notes)
    with pytest.raises(InputError, match="runs ESP-NN"):
        import_model(data, sdk="espressif", overlap="cmsis-nn")


def test_an_older_cmsis_nn_gets_room_for_the_reference_kernels_scratch(true_head):
    net = Net()
    data = net.build(spread(net, net.conv(net.input([1, 12, 12, 4], "INT8"), 4), 4))
    planned = plan_model(data, kernels="cmsis-nn-dsp", sdk="arduino")
    assert plan_model(data, kernels="cmsis-nn-dsp").plan.tflm.head < true_head(planned.data)
    assert planned.plan.tflm.head >= true_head(planned.data)


def test_kept_inputs_are_safe_on_an_older_runtime_from_scratch_that_was_not_reserved():
    def is_kept(**options):
        planned = plan_model(data, keep_inputs=True, kernel_scratch={"TRANSPOSE_CONV": 0}, **options)
        interpreter, image = interpreter_for(planned.data), np.ones([1, 12, 12, 4], "int8")
        interpreter.set_input(image, 0)
        interpreter.invoke()
        first = interpreter.get_output(0).tobytes()
        interpreter.invoke()
        return interpreter.get_output(0).tobytes() == first

    net = Net()
    data = net.build(spread(net, net.conv(net.input([1, 12, 12, 4], "INT8"), 4), 4))
    assert is_kept(sdk="pico") and not is_kept()


@pytest.mark.parametrize(("sdk", "is_retyped"), [(None, True), ("silicon-labs", False)])
def test_a_pool_that_gets_another_type_is_named_or_avoided(sdk, is_retyped):
    net = Net()
    data = net.build(net.pool("AVERAGE_POOL_2D", net.conv(net.input([1, 48, 48, 1], "INT8"), 32), (48, 48)))
    planned = plan_model(data, cascade=True, kernels="cmsis-nn-dsp", sdk=sdk)
    pools = {op.outputs[0].type for op in read_model(planned.data).operators if op.kind == "AVERAGE_POOL_2D"}
    assert planned.plan.rewrite.loops and run(planned.data) == run(data)
    assert (
        ("INT16" in pools)
        == ("no argument:\n  resolver.AddAveragePool2D();" in "".join(planned.notes))
        == is_retyped
    )
