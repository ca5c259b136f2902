"""`--solver cpsat` starts from a greedy plan and gains on it, at sizes where the whole model is of no use."""

import numpy as np
import pytest

import allocator
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.base.timings import Seconds
from allocator.cpsat import NotBuiltError, packing
from allocator.packing.best import BestPacking
from allocator.packing.layout import Layout
from instances import generators
from tests.oracles.packing_cases import packing_of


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
    with pytest.raises(NotBuiltError):  # No time is left for the whole model.
        packing.improve(best, Budget(Deadline(10 * Seconds.CPSAT_CALL, WorkClock())))
    assert 1 < len(calls) <= 11
