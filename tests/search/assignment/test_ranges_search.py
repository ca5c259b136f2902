"""`auto` on live ranges that are too many for brute force."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator import Gap, InputError, Instance, Pool, Tensor, Weights
from allocator.graph.ranges import LiveRanges
from allocator.portfolio.options import BASELINES
from allocator.problem.cost import residence_cycles
from instances import generators


def solve(instance, time_limit=0.4, **settings):
    return allocator.solve(instance, time_limit=time_limit, reproducible=True, **settings)


def test_an_instance_that_meets_its_bound_never_loads_or_tools():
    program = (
        "import sys, allocator; from instances.generators import layer_chain;"
        "print(allocator.solve(layer_chain(100), reproducible=True).status, 'ortools' in sys.modules)"
    )
    root = Path(__file__).parents[3]
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=root, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["optimal", "False"]


@pytest.mark.parametrize(
    "instance",
    [
        generators.tiered_ranges(200),
        replace(generators.conflict_lists(150), pools=generators.tiered_ranges(0).pools),
    ],
    ids=["live", "conflicts"],
)
def test_several_pools_beat_every_baseline_and_come_near_the_bound(instance):
    plan = solve(instance)
    assert plan.objective < min(solve(instance, 0.1, solver=solver).objective for solver in BASELINES)
    assert plan.gap < 0.15


def test_a_reproducible_search_of_pools_repeats_itself():
    instance = generators.tiered_ranges(80)
    assert solve(instance, 0.2) == solve(instance, 0.2)


def test_threads_share_the_search_of_pools():
    instance = generators.tiered_ranges(200)
    plan = allocator.solve(instance, time_limit=0.5, workers=2)
    assert plan.objective <= solve(instance, 0).objective


def test_pools_that_only_just_hold_the_load_are_filled():
    instance = generators.live_ranges(150)
    size = solve(instance).peak
    split = replace(instance, pools=[Pool(name, capacity=size * 51 // 100) for name in "ab"])
    assert not solve(split, solver="best-fit").found
    assert solve(split, objective="fit").found


def test_pools_that_together_are_too_small_are_proved_so_without_a_search():
    instance = generators.live_ranges(2000)
    load = solve(instance, 0).bound
    split = replace(instance, pools=[Pool(name, capacity=(load - 1) // 2) for name in "ab"])
    assert solve(split, 0.1, solver="first-fit").status == "infeasible"


@pytest.mark.parametrize("instance", [generators.conflict_lists(20, seed=2), generators.tiered_ranges(120)])
def test_with_no_time_there_is_a_plan_and_a_warm_start_is_kept(instance):
    good = solve(instance, 0.2)
    assert solve(instance, 0).objective > good.objective
    assert solve(instance, 0, warm_start=good).objective <= good.objective


@pytest.mark.parametrize("instance", [generators.conflict_lists(20, seed=2), generators.tiered_ranges(120)])
def test_a_baseline_is_no_worse_than_a_safe_warm_start_and_ignores_an_unsafe_one(instance):
    good, alone = solve(instance, 0.2), solve(instance, solver="first-fit")
    assert solve(instance, solver="first-fit", warm_start=good).objective == good.objective < alone.objective
    clashing = replace(good, buffers=[replace(buffer, offset=0) for buffer in good.buffers])
    assert solve(instance, solver="first-fit", warm_start=clashing).objective == alone.objective


def test_hints_are_a_warm_start():
    instance = generators.conflict_lists(20, seed=2)
    good = solve(instance, 0.2)
    hinted = [
        replace(t, hint=buffer.offset) for t, buffer in zip(instance.tensors, good.buffers, strict=True)
    ]
    assert solve(replace(instance, tensors=hinted), 0).peak <= good.peak < solve(instance, 0).peak


@pytest.mark.parametrize("solver", ["auto", "cpsat", "first-fit"])
def test_a_warm_start_from_another_instance_does_no_harm(solver):
    other = solve(generators.tiered_ranges(12, seed=1), 0)
    instance = generators.tiered_ranges(8)
    assert (
        solve(instance, 60, solver=solver, warm_start=other).objective
        == solve(instance, 60, solver=solver).objective
    )


@pytest.mark.parametrize("solver", ["auto", "cpsat", *BASELINES])
def test_a_constant_shares_no_bytes_even_with_what_is_never_live(solver):
    tensors = [
        Tensor("weights", 4, kind="constant", live=(7, 8)),
        Tensor("listed", 8, conflicts=[]),
        Tensor("instant", 8, live=(1, 1)),
        Tensor("hollow", 8, live=(0, 2), gaps=[Gap((0, 2))]),
    ]
    for never_live in tensors[1:]:
        assert solve(Instance(tensors=[tensors[0], never_live]), 60, solver=solver).peak == 12
    assert solve(Instance(tensors=tensors), 60, solver=solver).peak == 12


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_cycles_beyond_64_bits_stay_exact(solver):
    pools = [Pool("fast", capacity=2**48, read_bandwidth=2), Pool("slow", read_bandwidth=1)]
    tensors = [Tensor(name, 2**48, live=(0, 1), reads=reads) for name, reads in (("a", 2**40), ("b", 2**41))]
    plan = solve(Instance(pools=pools, tensors=tensors, objective=Weights(cycles=1)), 60, solver=solver)
    assert (plan.status, plan.cycles) == ("optimal", 2**88 + 2**88)


def test_a_base_that_cannot_be_reduced_is_refused():
    tensors = [Tensor(name, 1, live=(0, 1), alignment=2**40 + odd) for name, odd in (("a", 1), ("b", 3))]
    with pytest.raises(InputError, match="pool 'high'"):
        solve(Instance(pools=[Pool("high", base=2**64 - 1)], tensors=tensors))


def test_an_assignment_has_the_sizes_and_cycles_of_the_cost_model():
    instance = generators.tiered_ranges(30)
    ranges = LiveRanges(instance.chip, instance.tensors)
    assignment = ranges.assignment(ranges.sizes // 64 % 3, ranges.sizes.cumsum())
    sizes, cycles = dict.fromkeys(instance.pool_named, 0), 0
    for tensor, index, offset in zip(instance.tensors, assignment.pools, assignment.offsets, strict=True):
        pool = instance.pools[index]
        sizes[pool.name] = max(sizes[pool.name], offset + tensor.size)
        cycles += residence_cycles(instance, tensor, pool)
    assert (assignment.sizes, assignment.cycles) == (sizes, cycles)
