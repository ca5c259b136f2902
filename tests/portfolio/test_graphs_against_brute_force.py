"""The solvers for graphs, against an exhaustive search of plan space v1."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import count, islice, permutations

import pytest

import allocator
from allocator import Op, Operand, Overlap, Path, Pool, Tensor
from allocator.base.budget import Deadline
from allocator.formats.json import json_plan
from allocator.graph.building import graph_tables
from allocator.portfolio.options import BASELINES
from allocator.problem.plan_fields import figure
from allocator.search.ordering.bounds import peak_bound
from tests.builders.random_graphs import FAMILIES, enlarged, random_graph
from tests.oracles.graph_brute_force import TooLargeError, true_front

OBJECTIVES = ("weighted", "peak", "cycles")
NO_HURRY = 300
"""Seconds. Every search here ends with a proof long before."""


def solved_by_brute_force(family, seeds, most_branches=1000):
    for seed in seeds:
        instance = random_graph(seed, family)
        try:
            yield seed, instance, true_front(instance, most_branches)
        except TooLargeError:
            continue


@cache
def cases(family):
    return list(islice(solved_by_brute_force(family, count()), 12))


def rank(instance, objective, peak, cycles):
    """The objective, then the tie-break."""
    if objective == "weighted":
        return (instance.objective.peak * Fraction(peak) + instance.objective.cycles * cycles,)
    return (peak, cycles) if objective == "peak" else (cycles, peak)


def assert_agrees(instance, front, solver, objective):
    plan = allocator.solve(instance, solver=solver, objective=objective, time_limit=NO_HURRY, workers=2)
    if not front:
        assert plan.status == "infeasible"
        return
    assert plan.found
    if objective != "fit":
        best = min(rank(instance, objective, point.peak, point.cycles) for point in front)
        assert rank(instance, objective, plan.peak, plan.cycles) == best
        assert (plan.status, plan.objective, plan.bound) == ("optimal", best[0], best[0])


def assert_is_honest(instance, front, solver, time_limit=0.05):
    """A solver that need not find the best plan, or any, must still claim nothing false."""
    plan = allocator.solve(instance, solver=solver, time_limit=time_limit, reproducible=True)
    if not front:
        assert not plan.found
        return plan
    [best] = min(rank(instance, "weighted", point.peak, point.cycles) for point in front)
    assert plan.status != "infeasible"
    assert plan.bound <= figure(best)
    if plan.found:
        allocator.check(instance, plan)
        assert any(point.peak <= plan.peak and point.cycles <= plan.cycles for point in front)
    return plan


def assert_floors_hold(instance):
    """With one byte less than its floor in any pool, the instance has no plan."""
    floor = peak_bound(graph_tables(instance), Deadline(NO_HURRY))
    for pool, size in zip(instance.pools, floor.sizes, strict=True):
        if size:
            short = replace(pool, capacity=min(size - 1, size if pool.capacity is None else pool.capacity))
            pools = [short if each is pool else each for each in instance.pools]
            assert not true_front(replace(instance, pools=pools), 20_000)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_brute_forces_own_plans_are_valid(family):
    plans = [(instance, point.plan) for _, instance, front in cases(family) for point in front]
    assert len(plans) >= 6
    for instance, plan in plans:
        allocator.check(instance, json_plan.from_document(plan))


def figures(instance):
    return [(point.peak, point.cycles) for point in true_front(instance, 100_000)]


def test_the_brute_force_finds_each_way_to_read_slices():
    instance = allocator.Instance(
        pools=[Pool("sram"), Pool("flash", kind="constant", read_bandwidth=1)],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("w", 12, kind="constant", home="flash")],
        ops=[Op("f", [Operand("w", passes=4, slices=[4, 4, 4])], cycles=15)],
    )
    in_place, one_buffer, two_halves = (0, 48), (4, 12 + 15), (8, 4 + 15)
    assert figures(instance) == [in_place, one_buffer, two_halves]


def test_the_brute_force_finds_a_spill():
    def near(*names):
        return [Operand(name, pools=["sram"]) for name in names]

    instance = allocator.Instance(
        pools=[Pool("sram"), Pool("dram", weight=0)],
        paths=[Path("sram", "dram", latency=2), Path("dram", "sram", latency=3)],
        tensors=[
            Tensor("idle", 4, home="sram", keep=True),
            Tensor("work", 6, kind="intermediate", pools=["sram"]),
        ],
        ops=[Op("f", [], near("work"), cycles=10)],
    )
    assert figures(instance) == [(6, 2 + 10 + 3), (10, 10)]


def test_the_brute_force_finds_an_overlap_with_its_lead():
    tensors = [Tensor("x", 8), Tensor("y", 6)]
    instance = allocator.Instance(
        tensors=tensors, ops=[Op("f", ["x"], ["y"], overlaps=[Overlap("y", "x", 2)])]
    )
    assert figures(instance) == [(10, 0)]


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_optimum_its_tie_break_and_infeasibility_are_exact(family, solver):
    for seed, instance, front in cases(family):
        assert_agrees(instance, front, solver, (*OBJECTIVES, "fit")[seed % 4])


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_false_is_proved_of_large_odd_sizes_alignments_and_cycles(family):
    proofs = 0
    for seed, instance, _ in cases(family)[:5]:
        large = enlarged(instance, seed, bits=(27, 32, 33, 36, 44)[seed % 5])
        with suppress(TooLargeError):
            plan = assert_is_honest(large, true_front(large, 1000), "cpsat", time_limit=1)
            proofs += plan.status in ("optimal", "infeasible")
    assert proofs >= 2


@pytest.mark.parametrize("family", FAMILIES)
def test_baselines_and_hurried_searches_claim_nothing_false(family):
    for _, instance, front in cases(family)[:3]:
        for solver in ("auto", *BASELINES):
            assert_is_honest(instance, front, solver)


@pytest.mark.parametrize("family", FAMILIES)
def test_floors_are_below_every_plan(family):
    for _, instance, front in cases(family):
        floor = peak_bound(graph_tables(instance), Deadline(NO_HURRY))
        assert all(floor.peak <= point.peak for point in front)
        assert_floors_hold(instance)


def relaxations(instance):
    """The instance with more capacity, and with one more path."""
    for pool in instance.pools:
        if pool.capacity is not None:
            roomier = replace(pool, capacity=pool.capacity + 3)
            yield replace(instance, pools=[roomier if each is pool else each for each in instance.pools])
    for source, destination in permutations(instance.pools, 2):
        if (
            destination.kind == "scratch"
            and (source.name, destination.name) not in instance.chip.path_between
        ):
            yield replace(instance, paths=[*instance.paths, Path(source.name, destination.name)])
            return


@pytest.mark.parametrize("family", ["pools", "copies", "slices", "mixed"])
def test_more_capacity_or_one_more_path_is_never_worse(family):
    compared = 0
    for _, instance, _ in cases(family)[:6]:
        plan = allocator.solve(instance, time_limit=NO_HURRY, workers=2)
        for relaxed in relaxations(instance) if plan.found else ():
            other = allocator.solve(relaxed, time_limit=NO_HURRY, workers=2)
            assert plan.status == other.status == "optimal"
            assert other.objective <= plan.objective
            compared += 1
    assert compared >= 3
