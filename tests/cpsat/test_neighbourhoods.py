"""`--solver cpsat` starts from a greedy plan and gains on it, at sizes where the whole model is of no use."""

import pytest

import allocator
from instances import generators


@pytest.mark.parametrize(
    ("instance", "greedy"),
    [
        (generators.weight_streaming(60), "greedy-prefetch"),
        (generators.randomly_wired(64), "first-fit"),
        (generators.live_ranges(600), "first-fit"),
    ],
)
def test_neighbourhoods_improve_a_greedy_plan(instance, greedy):
    start = allocator.solve(instance, solver=greedy, reproducible=True)
    assert allocator.solve(instance, solver="cpsat", time_limit=0).objective >= start.objective
    plan = allocator.solve(instance, solver="cpsat", time_limit=1.5, reproducible=True)
    assert plan.objective < start.objective
    assert plan.found_by == "CP-SAT on neighbourhoods"
    assert plan.bound <= allocator.solve(instance, time_limit=0.5, reproducible=True).objective
