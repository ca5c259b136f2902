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


def test_neighbourhoods_that_presolve_settles_still_count_as_work(monkeypatch):
    """Otherwise a reproducible search could try them for minutes."""
    layout = Layout(packing_of([(at, at + 1, 64 if at == 200 else 1) for at in range(450)]))
    best, calls, solve = BestPacking(layout, np.zeros(450, np.int64), 0, 0), [], packing._solve
    monkeypatch.setattr(packing, "_solve", lambda *arguments: calls.append(solve(*arguments)))
    packing.improve(best, Budget(Deadline(10 * Seconds.CPSAT_CALL, WorkClock())))
    assert 1 < len(calls) <= 11
