"""Streams through more than two buffers, and through buffers in different pools."""

from dataclasses import replace

import pytest

import allocator
from allocator import InputError, Instance, InvalidPlanError, Op, Operand, Path, Pool, Tensor, Weights


def uneven_parts(buffers):
    operand = Operand("w", pools=["sram"], slices=[1000] * 12, buffers=buffers)
    return Instance(
        pools=[Pool("flash", kind="constant"), Pool("sram", capacity=3000)],
        paths=[Path("flash", "sram", bandwidth=1)],
        tensors=[Tensor("w", 12_000, kind="constant", home="flash")],
        ops=[Op("f", [operand], part_cycles=[1900, 100] * 6)],
        objective=Weights(cycles=1),
    )


def banks(buffers):
    names = [f"bank{number}" for number in range(3)]
    return Instance(
        pools=[
            Pool("far", weight=0),
            *(Pool(name, capacity=8192, shared=True, read_bandwidth=4, write_bandwidth=4) for name in names),
        ],
        paths=[Path("far", name) for name in names],
        tensors=[Tensor("w", 32_768, kind="constant", home="far")],
        ops=[Op("f", [Operand("w", pools=names, slices=[4096] * 8, buffers=buffers)], cycles=8192)],
        objective=Weights(cycles=1),
    )


@pytest.mark.parametrize(
    ("instance", "cycles"),
    [
        (uneven_parts(1), 12 * 1000 + 12_000),
        (uneven_parts(None), 17_500),
        (uneven_parts(3), 1000 + 12_000),
        (uneven_parts(8), 1000 + 12_000),
        (banks(None), 2 * 8192),
        (banks(2), 1024 + 8192),
    ],
)
def test_the_best_plan_is_found_and_proved(instance, cycles):
    plan = allocator.solve(instance, time_limit=20, reproducible=True)
    assert (plan.status, plan.cycles) == ("optimal", cycles)
    assert allocator.solve(instance, time_limit=0, warm_start=plan).cycles == cycles


def test_a_plan_with_more_buffers_than_the_kernel_has_is_unsafe():
    plan = allocator.solve(uneven_parts(3))
    assert plan.space == "v3"
    with pytest.raises(InvalidPlanError, match="it reads 'w' from more than 2 'buffers'"):
        allocator.check(uneven_parts(2), plan)


@pytest.mark.parametrize(("change", "cause"), [({"slices": None}, "needs 'slices'"), ({"buffers": 9}, "8")])
def test_a_count_that_means_nothing_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(uneven_parts(3).ops[0].inputs[0], **change)
