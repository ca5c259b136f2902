"""Graphs with views, against every order and offset."""

from functools import cache

import pytest

import allocator
from allocator.portfolio.options import BASELINES
from tests.oracles.views_oracle import least_objective, random_views


@cache
def cases():
    return [(instance, least_objective(instance)) for instance in map(random_views, range(60))]


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_the_optimum_and_infeasibility_are_exact(solver):
    for seed, (instance, least) in enumerate(cases()):
        plan = allocator.solve(instance, solver=solver, time_limit=300, workers=2)
        assert (plan.status, plan.objective) == ("infeasible" if least is None else "optimal", least), seed
    assert 3 <= sum(least is None for _, least in cases()) <= 30


@pytest.mark.parametrize("solver", BASELINES)
def test_a_baseline_claims_nothing_false(solver):
    for instance, least in cases()[:20]:
        plan = allocator.solve(instance, solver=solver, time_limit=0.05, reproducible=True)
        if least is None:
            assert not plan.found
        else:
            assert plan.bound <= least <= (plan.objective if plan.found else least)
