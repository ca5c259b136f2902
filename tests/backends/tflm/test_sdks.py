"""Loops for runtimes that have no DYNAMIC_UPDATE_SLICE."""

import pytest

from allocator import InputError
from allocator.backends.tflm.loops import guard, substitutes
from allocator.backends.tflm.loops.protection import unprotected
from allocator.base import sdks
from allocator.frontends.tflite.reader import read_model
from tests.builders.tflite_builder import as_old_runtimes_read, pack, run
from tests.builders.tflite_plans import file_of, import_model, placed, plan_model, random_loops
from tests.builders.tflite_row_networks import bottlenecks, row_network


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
    ("sdk", "words"), [("picco", "did you mean 'pico'"), ("2021-01-01", "2023-02-13 or later"), (7, "zephyr")]
)
def test_an_unknown_sdk_is_refused(sdk, words):
    with pytest.raises(InputError, match=words):
        import_model(row_network(0), sdk=sdk)
