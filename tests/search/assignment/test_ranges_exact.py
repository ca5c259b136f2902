"""The solvers of live ranges against brute force."""

from itertools import count, product
from math import inf
from random import Random

import numpy as np
import pytest

from allocator import Instance, Pool, Tensor, portfolio
from allocator.base.budget import Budget, Deadline
from allocator.cpsat import packing as packing_model
from allocator.cpsat.addresses import Addresses
from allocator.graph.ranges import LiveRanges
from allocator.packing.best import BestPacking
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, InPlacePair, Packing
from allocator.portfolio.options import BASELINES, SolveOptions
from allocator.problem.plan_fields import figure
from allocator.search.assignment.bounds import lower_bounds
from allocator.search.assignment.cliques import find_cliques
from allocator.search.assignment.filling import Filler
from allocator.search.assignment.lagrangian import relax
from tests.oracles.ranges_oracle import all_figures, huge_ranges, random_ranges, smallest_by_stacking

SEEDS = range(150)
OBJECTIVES = ("weighted", "weighted", "peak", "cycles", "fit")


def solve(instance, **settings):
    return portfolio.solve(instance, SolveOptions(time_limit=60, reproducible=True, **settings))


def least(instance, figures):
    weights = instance.objective
    return min(weights.peak * peak + weights.cycles * cycles for peak, cycles in figures)


def assert_exact(instance, figures, solver, objective):
    plan = solve(instance, solver=solver, objective=objective)
    if not figures:
        assert plan.status == "infeasible"
    elif objective == "fit":
        assert plan.found
        assert plan.bound <= figure(least(instance, figures))
    elif objective == "weighted":
        assert (plan.status, plan.objective) == ("optimal", figure(least(instance, figures)))
    else:
        peak, cycles = min(figures, key=lambda each: each if objective == "peak" else each[::-1])
        assert (plan.status, plan.peak, plan.cycles) == ("optimal", figure(peak), cycles)


@pytest.mark.parametrize("seed", SEEDS)
def test_auto_and_cpsat_agree_with_brute_force(seed):
    instance = random_ranges(seed)
    figures = all_figures(instance)
    for solver in ("auto", "cpsat"):
        assert_exact(instance, figures, solver, OBJECTIVES[seed % len(OBJECTIVES)])


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_the_model_by_pairs_agrees_with_brute_force(seed, monkeypatch):
    monkeypatch.setattr(Addresses, "areas_fit", lambda *_: False)
    instance = random_ranges(seed)
    assert_exact(instance, all_figures(instance), "cpsat", "weighted")


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_large_odd_sizes_and_alignments_and_fractional_weights_stay_exact(seed):
    instance = huge_ranges(seed, bits=(27, 32, 33, 36, 48)[seed % 5])
    figures = all_figures(instance, smallest_by_stacking)
    for solver in ("auto", "cpsat"):
        assert_exact(instance, figures, solver, OBJECTIVES[seed % 4])


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_conflicts_of_several_gb_that_presolve_gets_wrong(solver):
    rows = [
        (4112003503, "a", []),
        (2669217024, "b", []),
        (6444387468, None, []),
        (7837101092, None, ["0", "1"]),
        (2687953919, None, ["2", "3"]),
        (7532695860, None, ["2", "4"]),
    ]
    tensors = [Tensor(str(i), size, home=home, conflicts=met) for i, (size, home, met) in enumerate(rows)]
    instance = Instance(pools=[Pool("a", capacity=11027651931), Pool("b")], tensors=tensors)
    plan = solve(instance, solver=solver)
    assert (plan.status, plan.objective) == ("optimal", 16_969_442_479)


@pytest.mark.parametrize("seed", SEEDS)
def test_baselines_give_checked_plans_and_no_false_proof(seed):
    instance = random_ranges(seed)
    figures = all_figures(instance)
    unbounded = all(pool.capacity is None for pool in instance.pools)
    for solver in BASELINES[:4] if seed % 10 else BASELINES:
        plan = solve(instance, solver=solver)
        if plan.found:
            assert plan.bound <= figure(least(instance, figures)) <= plan.objective
        else:
            assert not figures or (plan.status == "unknown" and not unbounded)


def test_the_lagrangian_bound_holds_and_often_beats_the_floors():
    gains = 0
    for seed in SEEDS:
        instance = random_ranges(seed)
        figures, ranges = all_figures(instance), LiveRanges(instance.chip, instance.tensors)
        if not figures or ranges.forced.all():
            continue
        floors = lower_bounds(ranges, Deadline(inf))
        cliques = find_cliques(Filler.of(ranges).layout, ranges.always_live[ranges.sizes > 0], Deadline(inf))
        if cliques.sections:
            bound = relax(ranges, cliques, instance.objective, floors, Deadline(inf)).bound
            assert bound <= least(instance, figures)
            gains += bound > least(instance, [(floors.peak, floors.cycles)])
    assert gains >= 5


def random_packing_with_sharings(seed):
    rng = Random(seed)
    unit, starts = rng.choice((1, 2)), np.array(rng.choices(range(3), k=4))
    return Packing(
        sizes=unit * np.array(rng.choices((1, 2, 3), k=4)),
        starts=starts,
        ends=starts + rng.choices((1, 2, 3), k=4),
        alignments=np.array(rng.choices((1, 1, 2), k=4)),
        pins=np.full(4, UNPINNED),
        base=rng.choice((0, 1)),
        capacity=rng.choice((None, 5)),
        sharings=[InPlacePair(*rng.sample(range(4), 2), rng.choice((None, 0, 1, 2))) for _ in range(2)],
    )


def is_valid(packing, offsets):
    def allowed(a, b):
        if packing.ends[a] <= packing.starts[b] or offsets[a] + packing.sizes[a] <= offsets[b]:
            return True
        leads = [lead for output, input_, lead in packing.sharings if (output, input_) == (a, b)]
        return any(offsets[a] == offsets[b] if n is None else offsets[a] + n <= offsets[b] for n in leads)

    apart = all(allowed(a, b) or allowed(b, a) for a in range(len(offsets)) for b in range(a))
    return apart and not any(
        (packing.base + at) % n for at, n in zip(offsets, packing.alignments, strict=False)
    )


def smallest_size(packing):
    for size in count(1):
        partial = [[]]
        for height in packing.sizes:
            grown = ([*offsets, at] for offsets, at in product(partial, range(size - height + 1)))
            partial = [offsets for offsets in grown if is_valid(packing, offsets)]
        if partial:
            break
    return size


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_improving_a_packing_takes_sharings_and_proves_only_what_is_true(seed):
    packing = random_packing_with_sharings(seed)
    apart = 8 * np.arange(4) + packing.base
    packed, truth = BestPacking(Layout(packing), apart, 0), smallest_size(packing)
    packing_model.improve(packed, Budget(Deadline(60)))
    assert is_valid(packing, packed.offsets)
    if packing.capacity is not None and truth > packing.capacity:
        assert packing.capacity < packed.bound <= truth
    else:
        assert packed.size == packed.bound == packing.size(packed.offsets) == truth
    packing_model.improve(roomy := BestPacking(Layout(packing), apart, 0, truth + 3), Budget(Deadline(60)))
    assert roomy.bound <= truth
