"""Breakout local search, against brute force and on packings that are built around a known plan."""

from dataclasses import replace

import pytest

import allocator
from allocator.base.budget import Deadline, WorkClock
from allocator.packing.breakout.search import BreakoutSearch
from allocator.packing.solve import first_packing
from instances import planted
from tests.oracles.packing_cases import faults, optimum, random_packing


def test_its_offsets_are_valid_and_nearly_always_the_best():
    gained = missed = 0
    for seed in range(300):
        packing = replace(random_packing(seed, 6), sharings=(), capacity=None)
        if best := first_packing(packing, Deadline(0)):
            before = best.size
            BreakoutSearch(best, seed).run(Deadline(0.002, WorkClock()))
            assert not faults(packing, best.offsets), seed
            if best.size < before:
                gained += 1
                missed += best.size > optimum(packing)
    assert gained >= 30 and missed <= gained / 10


@pytest.mark.parametrize("seed", [1, 2])
def test_pins_that_split_a_nearly_full_pool(seed):
    instance = planted.pinned(100, seed, fill=0.9)
    assert allocator.solve(instance, objective="fit", time_limit=20, reproducible=True).found


def test_a_full_pool_ends_near_its_planted_size():
    plan = allocator.solve(planted.woven(150), time_limit=2, reproducible=True)
    assert plan.bound == 2**20 <= plan.peak < 1.07 * 2**20
