"""Models of 1-D layers cascade on the NPU, and are never the worse for having been turned."""

from dataclasses import replace

import pytest

import allocator
from allocator.backends.ethos_u.checks.equivalence import check_equivalent, check_same_outputs
from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.backends.ethos_u.unturned import unturned
from allocator.frontends.ethos_u.compiled import Compiled
from tests.backends.ethos_u.helpers import (
    U55,
    assert_runs_as_on_tflite_micro,
    kernels_of,
    rewritten,
    stock,
    system_for,
)
from tests.builders.tflite_builder import SAME, VALID, Net
from tests.builders.tflite_sequences import Sequences


def stack(seed=0):
    builder = Sequences("keras", seed)
    x = builder.conv(builder.conv(builder.input(128, 2), 32, 7, 1, 1, SAME), 32, 3, 1, 1, SAME)
    return builder.net.build(builder.conv(builder.pool(x, "MAX_POOL_2D", 4, 4, VALID), 4, 3, 1, 1, SAME))


@pytest.fixture
def model(tmp_path):
    (tmp_path / "m.tflite").write_bytes(stack())
    return tmp_path / "m.tflite"


def written(model, objective):
    instance = allocator.load(model, target=U55, cascade=True)
    allocator.save(model.with_name("i.json"), instance)
    instance = allocator.load(model.with_name("i.json"))
    plan = allocator.solve(instance, objective=objective, time_limit=2, reproducible=True)
    saved = allocator.save(model.with_name("out.tflite"), instance, plan, original=model)
    assert_runs_as_on_tflite_micro(Compiled(model.with_name("out.tflite").read_bytes()), stack())
    return instance, plan, saved


def test_a_cascade_follows_time(model):
    _, _, saved = written(model, "peak")
    assert saved.npu.rewritten
    assert saved.npu.sram < 128 * 32 < saved.npu.vela_sram


def test_the_fastest_plan_is_for_the_model_as_it_came(model):
    instance, plan, _ = written(model, "cycles")
    assert allocator.rewritten(instance, plan) == unturned(instance)
    pinned = [replace(tensor, alignment=64) for tensor in instance.tensors]
    with pytest.raises(allocator.InvalidPlanError):
        allocator.check(replace(instance, tensors=pinned), plan)


def test_other_weights_are_not_taken_for_the_same_model():
    with pytest.raises(StreamFaultError, match="differs"):
        check_same_outputs(stock(stack(1)), stock(stack()), system_for().npu)


def test_layers_that_vela_cuts_into_single_rows_cascade():
    net = Net()
    x = net.conv(net.input([1, 160, 1, 2], "INT8"), 32, (1, 1))
    x = net.pool("AVERAGE_POOL_2D", net.conv(x, 48, (9, 1), (5, 1), padding=VALID), (4, 1), (4, 1))
    own, claims, graph, plan = rewritten(data := net.build(x))
    check_equivalent(own, graph.compiled, claims, graph.system.npu)
    assert_runs_as_on_tflite_micro(own, data)
    assert plan.peak < 160 * 32
    assert max(kernel.vertical.stride for kernel in kernels_of(own)) == 1
