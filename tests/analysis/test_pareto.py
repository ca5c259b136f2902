"""The front of peak against cycles, against brute force and on other executors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import pytest

import allocator
from allocator import InputError, Instance, Op, Operand, Path, Pool, Tensor, portfolio
from allocator.analysis.pareto import pareto
from tests.oracles.graph_brute_force import true_front
from tests.oracles.ranges_oracle import all_figures, random_ranges

AMPLE = {"time_limit": 600, "workers": 1}
"""These sweeps end as soon as all is proved."""

STREAMING = Instance(
    pools=[Pool("sram"), Pool("flash", kind="constant", read_bandwidth=1)],
    paths=[Path("flash", "sram")],
    tensors=[Tensor("w", 12, kind="constant", home="flash"), Tensor("y", 2)],
    ops=[Op("conv", [Operand("w", passes=4, slices=[4, 4, 4])], ["y"], cycles=12)],
)
CACHING = Instance(
    clock_hz=1,
    pools=[Pool("sram"), Pool("dram", weight=0, read_bandwidth=1)],
    tensors=[Tensor(f"t{size}", size, live=(0, 1), reads=reads) for size, reads in ((1, 2), (2, 5), (4, 3))],
)


def figures(plans):
    return [(plan.peak, plan.cycles) for plan in plans]


def undominated(points):
    return sorted({p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)})


def assert_honest(instance, plans, truth):
    for plan in plans:
        allocator.check(instance, plan)
        weights = plan.weights
        best = min(
            Fraction(weights.peak) * peak + Fraction(weights.cycles) * cycles for peak, cycles in truth
        )
        assert plan.bound <= best + 1e-9
    assert all(a.peak < b.peak and a.cycles > b.cycles for a, b in pairwise(plans))


def test_with_one_weighted_pool_the_front_is_exact_even_where_it_is_not_convex():
    plans, truth = pareto(CACHING, points=20, **AMPLE), undominated(all_figures(CACHING))
    assert figures(plans) == truth
    assert len(truth) == 7
    assert_honest(CACHING, plans, truth)
    assert all(plan.explanation.proved for plan in plans)
    assert [plan.status for plan in plans] == ["optimal", *["feasible"] * 5, "optimal"]


def test_a_graph_trades_buffers_for_cycles():
    truth = [(point.peak, point.cycles) for point in true_front(STREAMING, 10_000)]
    plans = pareto(STREAMING, **AMPLE)
    assert figures(plans) == truth
    assert len(truth) > 2
    assert_honest(STREAMING, plans, truth)


def test_fewer_points_keep_both_ends():
    truth = undominated(all_figures(CACHING))
    found = figures(pareto(CACHING, points=4, **AMPLE))
    assert (len(found), found[0], found[-1]) == (4, truth[0], truth[-1])
    assert set(found) < set(truth)


def test_several_weighted_pools():
    pools = [Pool("tcm", weight=3), Pool("sram", weight=0.5, read_bandwidth=2), CACHING.pools[1]]
    instance = replace(CACHING, pools=pools)
    plans, truth = pareto(instance, points=6, **AMPLE), undominated(all_figures(instance))
    assert (len(plans), figures(plans)[0], figures(plans)[-1]) == (6, truth[0], truth[-1])
    assert_honest(instance, plans, truth)


@pytest.mark.parametrize("seed", range(20))
def test_random_live_ranges(seed):
    instance = random_ranges(seed)
    plans, truth = pareto(instance, **AMPLE), undominated(all_figures(instance))
    if not truth:
        assert [(plan.status, plan.explanation.proved) for plan in plans] == [("infeasible", True)]
        return
    assert (figures(plans)[0], figures(plans)[-1]) == (truth[0], truth[-1])
    assert_honest(instance, plans, truth)


def test_points_start_from_the_plans_of_others(monkeypatch):
    solve, starts = portfolio.solve, []

    def spy(instance, settings):
        starts.append((instance.pools[0].capacity, settings.warm_start))
        return solve(instance, settings)

    monkeypatch.setattr(portfolio, "solve", spy)
    pareto(CACHING, **AMPLE)
    assert len(starts) > 4
    assert all(start and (cap is None or start.pools["sram"] <= cap) for cap, start in starts[1:])


def test_a_lean_end_that_was_cut_short_is_sought_again(monkeypatch):
    solve, asked = portfolio.solve, []

    def stalled_once(instance, options):
        asked.append(options.objective)
        if len(asked) > 1:
            return solve(instance, options)
        return replace(solve(instance, replace(options, objective="cycles")), status="feasible")

    monkeypatch.setattr(portfolio, "solve", stalled_once)
    assert figures(pareto(CACHING, points=20, **AMPLE)) == undominated(all_figures(CACHING))


def test_ctrl_c_ends_the_whole_sweep(monkeypatch):
    solve, calls = portfolio.solve, []

    def interrupted(instance, settings):
        calls.append(settings.objective)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return solve(instance, settings)

    monkeypatch.setattr(portfolio, "solve", interrupted)
    truth = undominated(all_figures(CACHING))
    assert {truth[0], truth[-1]} <= set(figures(pareto(CACHING, **AMPLE)))
    assert len(calls) == 3


def test_no_time_still_gives_a_plan():
    [plan] = pareto(CACHING, time_limit=0)
    allocator.check(CACHING, plan)


@pytest.mark.parametrize("wrong", [{"points": 1}, {"executor": "dask"}, {"time_limit": -1}])
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        pareto(CACHING, **wrong)


def test_on_threads():
    with ThreadPoolExecutor(3) as threads:
        assert figures(pareto(CACHING, executor=threads, **AMPLE)) == undominated(all_figures(CACHING))


def test_on_a_dask_cluster(dask_executor):
    assert figures(pareto(CACHING, executor=dask_executor, **AMPLE)) == undominated(all_figures(CACHING))
