from itertools import combinations

import numpy as np

from allocator.packing.bounds.load import size_bound
from allocator.packing.problem import InPlacePair
from tests.oracles.packing_cases import as_conflicts, network, optimum, packing_of, random_packing


def test_the_bound_never_exceeds_the_optimum_and_mostly_meets_it():
    cases = [random_packing(seed, 5, horizon=4, largest=4) for seed in range(400)]
    cases += [network(seed, 6, sizes=(3, 4, 6, 7), alignment=1 + seed % 2) for seed in range(100)]
    figures = [(size_bound(case), best) for case in cases if (best := optimum(case)) is not None]
    assert all(bound <= best for bound, best in figures)
    assert sum(bound == best for bound, best in figures) > 0.6 * len(figures)


def test_all_but_the_topmost_buffer_round_up_to_the_alignment():
    assert size_bound(packing_of([(0, 1, 17), (0, 1, 30)], alignments=[16, 16], base=12)) == 4 + 32 + 17


def test_leads_add_up_along_a_chain_beside_what_is_live_throughout():
    rows = [(op - 1, op + 1, 100) for op in range(5)] + [(-1, 5, 7)]
    assert size_bound(packing_of(rows, sharings=[InPlacePair(op + 1, op, 10) for op in range(4)])) == 147


def test_conflicts_from_intervals_give_the_largest_load():
    rng = np.random.default_rng(1)
    starts, sizes = rng.integers(0, 300, 400), rng.integers(1, 1000, 400)
    ends = starts + rng.integers(1, 80, 400)
    load = max(sizes[(starts <= time) & (time < ends)].sum() for time in range(400))
    assert size_bound(as_conflicts(packing_of(np.column_stack([starts, ends, sizes])))) == load


def test_the_heaviest_clique_of_a_small_graph_is_found():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        sizes, pairs = (
            rng.integers(1, 50, 10),
            [p for p in combinations(range(10), 2) if rng.random() < 0.6],
        )
        groups = (group for count in range(1, 11) for group in combinations(range(10), count))
        heaviest = max(
            sizes[list(group)].sum() for group in groups if set(combinations(group, 2)) <= set(pairs)
        )
        assert size_bound(packing_of([(0, 0, size) for size in sizes], conflicts=pairs * 2)) == heaviest
