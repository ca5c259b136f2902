"""Reproducible searches reach what they have reached before. Lower a figure when a search improves."""

import pytest

import allocator
from instances import generators

KNOWN = [
    ("live_ranges", 400, 423_744),
    ("layer_chain", 300, 384_960),
    ("tiered_ranges", 80, 389_912),
    ("conflict_lists", 120, 224_960),
    ("randomly_wired", 64, 865_536),
    ("parallel_branches", 40, 69_808),
    ("weight_streaming", 12, 85_120),
    ("tiled_matmul_add", 6, 15_505),
]


@pytest.mark.parametrize(("generator", "count", "objective"), KNOWN)
def test_the_objective_is_no_worse_than_it_was(generator, count, objective):
    plan = allocator.solve(getattr(generators, generator)(count), time_limit=0.5, reproducible=True)
    assert plan.objective <= objective
