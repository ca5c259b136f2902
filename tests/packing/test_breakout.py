"""Breakout local search, against brute force and on packings that are built around a known plan."""

from dataclasses import replace

import numpy as np
import pytest

import allocator
from allocator.base.budget import Deadline, WorkClock
from allocator.native.arrays import ints, to_array
from allocator.packing.breakout.search import BreakoutSearch
from allocator.packing.breakout.slack import Slack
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


def test_buffers_that_slide_to_either_end_of_their_slack_stay_valid():
    slid = 0
    for seed in range(200):
        packing = replace(random_packing(seed, 8), sharings=(), capacity=None)
        if best := first_packing(packing, Deadline(0)):
            absent, target = seed % len(packing), best.size + seed % 7
            others = np.delete(np.arange(len(packing)), absent)
            slack, rest = Slack(packing, best.layout.separations), packing.select(others)
            slack.measure(ints(best.offsets), target, absent)
            lowest, highest = to_array(slack.lowest)[others], to_array(slack.highest)[others]
            assert (lowest <= best.offsets[others]).all() and (best.offsets[others] <= highest).all(), seed
            assert not faults(rest, lowest) and not faults(rest, highest), seed
            assert rest.size(highest) <= target, seed
            slid += (lowest < best.offsets[others]).any() and (best.offsets[others] < highest).any()
    assert slid >= 30


@pytest.mark.parametrize("seed", [1, 2])
def test_pins_that_split_a_nearly_full_pool(seed):
    instance = planted.pinned(100, seed, fill=0.9)
    assert allocator.solve(instance, objective="fit", time_limit=20, reproducible=True).found


def test_a_full_pool_ends_near_its_planted_size():
    plan = allocator.solve(planted.woven(150), time_limit=2, reproducible=True)
    assert plan.bound == 2**20 <= plan.peak < 1.07 * 2**20
