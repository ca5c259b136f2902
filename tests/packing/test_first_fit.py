from dataclasses import replace

import numpy as np
import pytest

from allocator.base.budget import Deadline
from allocator.native.rng import COMPILED
from allocator.packing.first_fit.fitter import Fitter, by_size
from allocator.packing.layout import Layout
from allocator.packing.skyline.search import skyline
from tests.oracles.packing_cases import as_conflicts, faults, naive_first_fit, packing_of, random_packing


def first_fit(packing, order, deadline=None):
    return Fitter(Layout(packing)).fit(order, deadline)


@pytest.mark.parametrize(("count", "horizon", "seeds"), [(8, 6, 200), (130, 90, 8), (120, 3, 4)])
def test_each_buffer_gets_its_lowest_free_offset(count, horizon, seeds):
    for seed in range(seeds):
        packing = random_packing(seed, count, horizon=horizon, pinned=1 / count)
        order, fitter = np.random.default_rng(seed).permutation(count), Fitter(Layout(packing))
        expected = naive_first_fit(packing, order)
        assert fitter.pins_hold() == (not faults(packing, expected)), seed
        assert fitter.fit(order).tolist() == expected, seed


def test_the_tree_agrees_with_listed_pairs_on_thousands_of_buffers():
    rng = np.random.default_rng(0)
    starts, spans = rng.integers(0, 4000, 6000), np.where(rng.random(6000) < 0.05, 3000, 20)
    packing = packing_of(
        np.column_stack([starts, starts + rng.integers(1, spans), rng.integers(1, 999, 6000)])
    )
    listed = as_conflicts(packing)
    for order in (by_size(packing.sizes), rng.permutation(6000)):
        assert first_fit(packing, order).tolist() == first_fit(listed, order).tolist()


def test_ties_in_size_go_to_the_higher_index():
    packing = packing_of([(0, 2, 4), (1, 3, 4), (0, 3, 8)])
    assert first_fit(packing, by_size(packing.sizes)).tolist() == [12, 8, 0]


def test_no_offsets_after_the_deadline_or_with_clashing_pins():
    rows = [(0, 2, 4), (1, 3, 4)]
    assert first_fit(packing_of(rows), np.arange(2), Deadline(0)) is None
    assert not Fitter(Layout(packing_of(rows, pins=[0, 3]))).pins_hold()


def test_a_skyline_is_valid_for_live_ranges_and_alignment():
    for seed in range(30):
        packing = random_packing(seed, 80, horizon=40, pinned=0)
        packing = replace(
            packing, conflicts=packing.conflicts[:0], ends=np.maximum(packing.ends, packing.starts + 1)
        )
        packing = replace(packing, gaps={})
        assert not faults(packing, skyline(Layout(packing), np.random.default_rng(seed).permutation(80)))


@pytest.mark.skipif(not COMPILED, reason="takes minutes without the compiled kernels")
def test_a_pool_too_large_for_the_cache_has_no_overlap():
    rng, count, longest = np.random.default_rng(0), 150_000, 40
    starts, sizes = np.arange(count), rng.integers(1, 999, count)
    ends = starts + rng.integers(1, longest, count)
    lows = first_fit(packing_of(np.column_stack([starts, ends, sizes])), by_size(sizes))
    highs = lows + sizes
    for lag in range(1, longest):
        assert not (
            (starts[lag:] < ends[:-lag]) & (lows[lag:] < highs[:-lag]) & (lows[:-lag] < highs[lag:])
        ).any()
