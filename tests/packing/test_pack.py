from dataclasses import replace

import numpy as np
import pytest

from allocator import Gap, Pool
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.packing import layout
from allocator.packing.best import BestPacking
from allocator.packing.exact.windows import TimeWindowSearch
from allocator.packing.first_fit import fitter as first_fit_module
from allocator.packing.first_fit.fitter import Fitter, by_size
from allocator.packing.fusing import fuse
from allocator.packing.intervals.recognition import as_live_ranges
from allocator.packing.problem import InPlacePair
from allocator.packing.solve import first_packing, improve, pack, quick_pack
from allocator.problem.objective import ANY_SIZE, DEFAULT_WEIGHTS, Objective
from tests.oracles.packing_cases import as_conflicts, faults, network, optimum, packing_of, random_packing


def work(seconds, seed=0):
    return Budget(Deadline(seconds, WorkClock()), seed=seed)


def scattered(count, span, seed=0):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, count, count)
    return packing_of(
        np.column_stack([starts, starts + rng.integers(1, span, count), rng.integers(1, 999, count)])
    )


def test_small_packings_agree_with_brute_force():
    cases = [random_packing(seed, 6, horizon=4, largest=4, pinned=0.3) for seed in range(200)]
    missed = impossible = 0
    for seed, packing in enumerate(cases):
        best, packed = optimum(packing), pack(packing, work(0.05))
        assert (packed.offsets is None) == (best is None), seed
        if best is None:
            impossible += 1
            continue
        assert not faults(packing, packed.offsets), seed
        assert packed.bound <= best <= packed.size == packing.size(packed.offsets), seed
        missed += packed.size > best
    assert impossible > 5
    assert missed <= 5  # A window, or a tie between unlike alignments, can be out of a first fit's reach.


def test_small_networks_reach_the_optimum():
    for seed in range(50):
        packing = network(seed, 6, sizes=(3, 4, 6, 8), skips=0.4)
        packed = pack(packing, work(1))
        assert not faults(packing, packed.offsets)
        assert packed.size == optimum(packing), seed


def test_a_long_chain_takes_only_the_overlaps_that_pay():
    # A stair of all 300 leads is 1000 high. Some op must do without its overlap, which takes 200.
    rows = [(op - 1, op + 1, 100) for op in range(301)]
    packed = pack(packing_of(rows, sharings=[InPlacePair(op + 1, op, 3) for op in range(300)]), work(1))
    assert packed.size == packed.bound == 200


@pytest.mark.parametrize("listed", [True, False])
def test_larger_packings_with_every_field_are_valid(listed, monkeypatch):
    if not listed:
        monkeypatch.setattr(layout, "MOST_PAIRS", 0)
    cases = [random_packing(seed, 60, horizon=20, largest=40, pinned=0.03) for seed in range(25)]
    for packing in [*cases, *(network(seed, 80, alignment=4) for seed in range(8))]:
        quick, packed = quick_pack(packing), pack(packing, work(0.02))
        if quick.offsets is not None:
            assert not faults(packing, quick.offsets)
            assert not faults(packing, packed.offsets)
            apart = Fitter(layout.Layout(replace(packing, sharings=())))
            plain = packing.size(apart.fit(by_size(packing.sizes)))
            assert packed.bound <= packed.size <= quick.size <= plain


def test_sharings_are_taken_where_pairs_are_too_many_to_list(monkeypatch):
    packing = network(0, 80)
    best = pack(packing, work(1))
    monkeypatch.setattr(layout, "MOST_PAIRS", 0)
    assert (
        first_packing(packing, work(0).deadline, hint=best.offsets).size
        == best.size
        < quick_pack(packing).size
    )
    assert pack(packing, work(0.1)).size < quick_pack(replace(packing, sharings=())).bound


def test_a_skyline_stands_in_for_a_first_fit_that_is_too_slow(monkeypatch):
    monkeypatch.setattr(first_fit_module, "_LINEAR_STEPS", -(10**9))
    for seed in range(40):
        packing = random_packing(seed, 40, horizon=20, pinned=0.03)
        packed = quick_pack(packing)
        assert packed.offsets is None or not faults(packing, packed.offsets)


def test_a_valid_hint_is_never_made_worse_and_a_bad_one_does_no_harm():
    for seed in range(16):
        packing, rng = (
            random_packing(seed, 30, horizon=12, largest=40, pinned=0),
            np.random.default_rng(seed),
        )
        best = pack(packing, work(0.02))
        assert first_packing(packing, work(0).deadline, hint=best.offsets).size <= best.size
        for hint in (
            rng.integers(-1, 9, 30),
            np.where(rng.random(30) < 0.5, -1, best.offsets),
            np.full(30, 2**63 - 1),
        ):
            packed = first_packing(packing, work(0.002).deadline, hint=hint)
            assert not faults(packing, packed.offsets)
            assert packed.size <= quick_pack(packing).size


def test_it_stops_when_good_enough_hopeless_or_out_of_time():
    packing = scattered(1500, 200)
    quick, budget = quick_pack(packing), work(100)
    assert quick.size > quick.bound
    assert pack(packing, work(0)).size == quick.size
    assert pack(packing, budget, good_enough=quick.size - 1).size < quick.size
    assert pack(replace(packing, capacity=quick.bound - 1), budget).size == quick.size
    assert budget.deadline.now() < 1


def test_each_gain_is_reported_and_a_seed_gives_the_same_offsets():
    packing, heard = scattered(1500, 200), []
    budget = work(0.2)
    packed = first_packing(packing, budget.deadline)
    with packed.reporting(lambda: heard.append(packed.packed)):
        improve(packed, budget)
    assert len(heard) > 1
    assert [each.size for each in heard] == sorted((each.size for each in heard), reverse=True)
    assert heard[-1].offsets.tolist() == packed.offsets.tolist() == pack(packing, work(0.2)).offsets.tolist()


def test_threads_share_one_valid_result():
    packing = network(5, 300, skips=0.6)
    packed = pack(packing, Budget(Deadline(0.3), workers=2))
    assert not faults(packing, packed.offsets)


def test_conflicts_from_intervals_are_packed_as_tightly_as_the_intervals():
    ranges = scattered(600, 40)
    packed = pack(as_conflicts(ranges), work(2))
    assert not faults(ranges, packed.offsets)
    assert packed.size == packed.bound < quick_pack(ranges).size


def test_live_ranges_are_recovered_from_just_the_conflicts_that_have_some():
    for seed in range(60):
        listed = as_conflicts(scattered(10 + seed, 3 + seed % 20, seed))
        recovered = as_live_ranges(layout.Layout(listed), Deadline(1, WorkClock())).packing
        assert as_conflicts(recovered).conflicts.tolist() == listed.conflicts.tolist()
    ring, claw = [(0, 1), (1, 2), (2, 3), (3, 0)], [(0, 1), (1, 2), (0, 3), (3, 4), (0, 5), (5, 6)]
    for pairs in (ring, claw):
        listed = packing_of([(0, 0, 1)] * 7, conflicts=pairs)
        assert as_live_ranges(layout.Layout(listed), Deadline(1, WorkClock())) is None


def test_random_conflicts_are_packed_well_below_first_fit():
    rng = np.random.default_rng(0)
    pairs = np.argwhere(np.triu(rng.random((300, 300)) < 0.04, 1))
    packing = packing_of([(0, 0, size) for size in rng.integers(1, 999, 300)], conflicts=pairs)
    packed = pack(packing, work(0.3))
    assert not faults(packing, packed.offsets)
    assert packed.size < 0.9 * quick_pack(packing).size


def test_windows_lower_a_long_pool_and_keep_its_pins_and_alignment():
    packing = replace(scattered(900, 20), alignments=np.tile([2, 4], 450), base=3)
    packing.pins[::100] = 5
    quick = quick_pack(packing)
    best = BestPacking(layout.Layout(packing), quick.offsets, quick.bound)
    TimeWindowSearch(best).run(work(0.3))
    assert not faults(packing, best.offsets)
    assert best.size < quick.size


def test_any_offsets_of_a_fused_packing_are_valid_unfused():
    cases = [random_packing(seed, 7, horizon=3, pinned=0) for seed in range(400)]
    cases += [network(seed, 30, alignment=1 + seed % 4) for seed in range(30)]
    fused_away = 0
    for packing in (replace(case, conflicts=case.conflicts[:0]) for case in cases if case.sharings):
        fused = fuse(layout.Layout(packing), quick_pack(packing).offsets, 0)
        assert not faults(packing, fused.unfused(quick_pack(fused.packing).offsets))
        fused_away += len(packing) - len(fused.packing)
    assert fused_away > 300


def test_sharings_do_not_cost_a_wide_graph_the_exact_search():
    plain = scattered(400, 120)
    handovers = np.argwhere(plain.starts[:, None] == plain.ends - 1).tolist()
    packing = replace(plain, sharings=[InPlacePair(y, x, None) for y, x in handovers[::8] if y != x])
    packed = pack(packing, work(2))
    assert not faults(packing, packed.offsets)
    assert packed.size <= pack(plain, work(2)).size


def test_selected_buffers_keep_their_gaps_and_their_conflicts_with_each_other():
    gaps = {0: [Gap((1, 2))], 3: [Gap((2, 3))]}
    packing = packing_of([(0, 5, size) for size in (1, 2, 3, 4)], gaps=gaps, conflicts=[(0, 1), (1, 3)])
    chosen = packing.select(np.array([3, 1]))
    assert (chosen.sizes.tolist(), chosen.conflicts.tolist(), chosen.gaps) == ([4, 2], [[1, 0]], {0: gaps[3]})


@pytest.mark.parametrize(
    ("name", "pool", "size"),
    [
        ("peak", Pool("p"), 40),
        ("cycles", Pool("p", capacity=64), 40),  # The peak breaks ties.
        ("peak", Pool("p", capacity=32), 32),
        ("peak", Pool("p", capacity=64, weight=0), 64),
        ("fit", Pool("p", capacity=64), 64),
        ("fit", Pool("p"), ANY_SIZE),
    ],
)
def test_a_pool_is_packed_to_its_bound_only_if_its_size_counts(name, pool, size):
    assert Objective.of(DEFAULT_WEIGHTS, name).good_enough(pool, 40) == size


def test_nothing_to_pack_and_huge_sizes():
    assert pack(packing_of([]), work(1)).size == 0
    rows = [(-(2**62), 2**62, 2**56), (0, 2**62, 2**56 - 1), (-(2**62), 0, 2**55)]
    packed = pack(packing_of(rows), work(1))
    assert packed.size == packed.bound == 2**57 - 1
