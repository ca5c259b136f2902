"""The exact packing search, against brute force and on packings that are known to have no waste."""

import math
import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.packing.best import BestPacking
from allocator.packing.exact.build import tabulate
from allocator.packing.exact.search import ExactSearch, suits
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, InPlacePair, Packed
from allocator.problem.workload import Gap
from tests.oracles.packing_cases import faults, naive_first_fit, optimum, packing_of, random_packing

# Its largest load is 4, but it needs 5.
FRAGMENTED = [(0, 1, 2), (0, 2, 2), (1, 3, 1), (1, 4, 1), (2, 4, 1), (2, 3, 1), (3, 5, 2), (4, 5, 2)]


def work(seconds=5.0, seed=0):
    return Budget(Deadline(seconds, WorkClock()), seed=seed)


def start_from(packing, offsets, bound=0):
    offsets = np.array(offsets, dtype=np.int64)
    return Packed(offsets, packing.size(offsets), bound)


def tighten(packing, budget, start, good_enough=0):
    best = BestPacking(Layout(packing), start.offsets, start.bound, good_enough)
    ExactSearch(best).run(budget)
    return best.packed


def stacked(packing, bound=0):
    return start_from(packing, packing.sizes.cumsum() - packing.sizes, bound)


def tiling(seed, count, side=10**6):
    """Rows that fill a square, which is cut again and again in two or into a pinwheel of five."""
    rng, tiles = random.Random(seed), [(0, side, side)]
    while len(tiles) < count:
        [index] = rng.choices(range(len(tiles)), [(end - start) * size for start, end, size in tiles])
        start, end, size = tiles.pop(index)
        early, late = sorted(rng.sample(range(start + 1, end), 2))
        low, high = sorted(rng.sample(range(1, size), 2))
        wheel = [(start, late, low), (late, end, high), (early, end, size - high), (start, early, size - low)]
        cuts = [(start, early, size), (early, end, size)], [(start, end, low), (start, end, size - low)]
        tiles += rng.choice([*cuts, [*wheel, (early, late, high - low)]])
    rng.shuffle(tiles)
    return tiles


def small_cases(seeds, **shape):
    for seed in seeds:
        packing = replace(random_packing(seed, 3 + seed % 5, **shape), sharings=())
        if (least := optimum(packing)) is not None:
            order = random.Random(seed).sample(range(len(packing)), len(packing))
            yield packing, start_from(packing, naive_first_fit(packing, order)), least


def assert_agrees(packing, found, least):
    assert not faults(packing, found.offsets)
    assert found.bound <= least <= found.size == packing.size(found.offsets)
    if tabulate(Layout(packing))[0].exact:
        assert found.bound == found.size


def test_finds_and_proves_the_optimum_with_every_field():
    improved = 0
    for packing, start, least in small_cases(range(500), largest=4):
        found = tighten(packing, work(), start)
        assert_agrees(packing, found, least)
        improved += found.size < start.size
    assert improved > 100


def test_decides_whether_a_capacity_can_be_met():
    for packing, start, least in small_cases(range(500, 700), largest=4):
        if tabulate(Layout(packing))[0].exact:
            enough = tighten(replace(packing, capacity=least), work(), start, good_enough=least)
            assert enough.bound <= enough.size == least
            assert tighten(replace(packing, capacity=least - 1), work(), start).bound == least


@pytest.mark.parametrize("scale", [1, 3, 2**46])
def test_proves_that_the_largest_load_is_out_of_reach(scale):
    assert optimum(packing_of(FRAGMENTED)) == 5
    packing = packing_of([(start, end, size * scale) for start, end, size in FRAGMENTED])
    found = tighten(packing, work(), stacked(packing, 4 * scale))
    assert found.size == found.bound == 5 * scale


def test_claims_no_proof_where_windows_could_interlock():
    gaps = {0: [Gap((0, 1), (0, 2))], 1: [Gap((0, 1), (2, 4))]}
    packing = packing_of([(0, 1, 4), (0, 1, 4)], gaps=gaps)
    budget = work()
    found = tighten(packing, budget, stacked(packing))
    assert found.bound <= optimum(packing) == 4
    assert not faults(packing, found.offsets)
    assert not budget.deadline.expired


@pytest.mark.parametrize("seed", range(12))
def test_repacks_a_tiling_without_waste(seed):
    packing = packing_of(tiling(seed, 60))
    found = tighten(packing, work(seed=seed), stacked(packing, 10**6))
    assert found.size == 10**6
    assert not faults(packing, found.offsets)


@pytest.mark.parametrize("seed", range(10))
def test_never_disproves_a_plan_that_it_found_before(seed):
    """Pins, alignments and gaps that such a plan meets make for long searches, with many restarts."""
    rng = random.Random(seed)
    starts = [rng.randrange(40) for _ in range(90)]
    rows = [(start, start + rng.randint(2, 12), rng.randint(2, 40)) for start in starts]
    gaps = {each: [Gap((start + 1, start + 2), (0, 1))] for each, start in enumerate(starts[:9])}
    free = packing_of(rows, gaps=gaps, base=3)
    known = tighten(free, work(0.03), stacked(free))
    offsets = known.offsets.tolist()
    alignments = [math.gcd(free.base + offset, rng.choice([1, 4, 6])) for offset in offsets]
    pins = [offset if rng.random() < 0.1 else UNPINNED for offset in offsets]
    packing = packing_of(rows, gaps=gaps, base=3, alignments=alignments, pins=pins)
    found = tighten(packing, work(0.1, seed), start_from(packing, naive_first_fit(packing, range(len(rows)))))
    assert found.bound <= known.size
    assert not faults(packing, found.offsets)


def test_solves_a_long_stretch_of_tilings_under_one_roof():
    side = 10**6
    rows = [(a + k * side, b + k * side, size) for k in range(30) for a, b, size in tiling(k, 60)]
    packing = packing_of([*rows, *((k * side + 1, (k + 1) * side + 1, 7) for k in range(29))])
    assert tighten(packing, work(), stacked(packing)).size == side + 7


def test_leaves_alone_the_stretches_that_fit():
    packing = packing_of([(0, 1, 2), (0, 1, 3), (5, 6, 4), (5, 6, 4)])
    found = tighten(packing, work(), start_from(packing, [6, 1, 0, 9]), good_enough=8)
    assert found.size == 8
    assert found.offsets[:2].tolist() == [6, 1]


def test_threads_report_each_gain_in_order():
    packing, heard = packing_of(tiling(1, 80)), []
    best = BestPacking(Layout(packing), stacked(packing).offsets, 0)
    with best.reporting(lambda: heard.append(best.packed)):
        ExactSearch(best).run(Budget(Deadline(600), workers=3))
    assert best.size == best.bound == 10**6
    assert heard[-1].offsets is best.offsets
    assert not any(faults(packing, each.offsets) for each in heard[-3:])
    gaps = [each.size - each.bound for each in heard]
    assert gaps == sorted(set(gaps), reverse=True)


def test_the_same_work_gives_the_same_offsets():
    rng = random.Random(0)
    starts = [rng.randrange(100) for _ in range(300)]
    packing = packing_of([(start, start + rng.randint(1, 15), rng.randint(1, 999)) for start in starts])
    one, again, other = (tighten(packing, work(0.1, seed), stacked(packing)) for seed in (1, 1, 2))
    assert one.offsets.tolist() == again.offsets.tolist() != other.offsets.tolist()
    assert not faults(packing, one.offsets)


def test_refuses_sharings_and_what_is_too_large():
    assert suits(Layout(packing_of(FRAGMENTED)))
    assert not suits(Layout(packing_of(FRAGMENTED, sharings=[InPlacePair(1, 0, None)])))
    assert not suits(Layout(packing_of([(0, 1, 1)] * 5000)))
    assert not suits(Layout(packing_of([(0, 1, 2**60)] * 8)))
    assert not suits(Layout(packing_of([(0, 0, 1)] * 99, conflicts=list(combinations(range(99), 2)))))
    assert not suits(Layout(packing_of([])))
