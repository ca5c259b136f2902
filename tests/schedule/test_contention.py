"""Shared pools: our cycles against an exact replay, and our proofs against the brute force's plans."""

from dataclasses import replace
from itertools import count, islice

import pytest

import allocator
from allocator import Instance, InvalidPlanError, Op, Path, Pool, Tensor, Weights
from allocator.formats.json import json_plan
from allocator.graph.building import graph_tables
from allocator.report import html, summary
from allocator.schedule.lifting import schedule_of
from allocator.search.transfers.encoding import Encoding
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.kernels.annealer import Annealer, Mutations
from instances import generators
from tests.builders.random_graphs import random_graph, with_shared_pools
from tests.oracles.exact_replay import replayed_cycles
from tests.portfolio.test_graphs_against_brute_force import solved_by_brute_force

FAMILIES = ["copies", "slices", "hops", "engines", "mixed"]


def replayed(instance, plan):
    timing = schedule_of(graph_tables(instance), plan).timing
    return replayed_cycles(instance, plan, timing.engines, timing.durations)


def two_layers(shared):
    """Both weights come from one flash at a byte a cycle."""
    return Instance(
        pools=[Pool("sram", capacity=1000), Pool("flash", kind="constant", read_bandwidth=1, shared=shared)],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("h", 8), *(Tensor(name, 900, kind="constant", home="flash") for name in "vw")],
        ops=[Op("f", ["v"], ["h"], cycles=50), Op("g", ["h", "w"], cycles=50)],
        objective=Weights(cycles=1),
    )


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_one_port_cannot_serve_an_op_and_a_copy_at_full_speed(solver):
    plan = allocator.solve(two_layers(shared=True), solver=solver)
    assert (plan.status, plan.space, plan.cycles) == ("optimal", "v2", 1800)


def test_an_unshared_pool_keeps_its_meaning_but_the_summary_and_page_warn():
    plan = allocator.solve(instance := two_layers(shared=False))
    assert (plan.space, plan.cycles) == ("v1", 950)
    assert '"shared": true' in " ".join(summary.render(instance, plan).split())
    assert "busy 189% of the time" in html.render(instance, plan)


@pytest.mark.parametrize("space", ["v1", "v2"])
def test_the_checker_counts_contention_whatever_the_space(space):
    shared, plan = two_layers(shared=True), allocator.solve(two_layers(shared=False))
    with pytest.raises(InvalidPlanError, match="busy for 1800 cycles"):
        allocator.check(shared, replace(plan, space=space))
    for cycles, valid in [(1850, True), (1900, True), (2000, False)]:
        stated = replace(plan, space=space, status="feasible", cycles=cycles, objective=cycles)
        if valid:
            allocator.check(shared, stated)
        else:
            with pytest.raises(InvalidPlanError, match="takes 1850 cycles"):
                allocator.check(shared, stated)


@pytest.mark.parametrize("family", FAMILIES)
def test_cycles_are_those_of_an_exact_replay(family):
    slowed = 0
    for seed in range(30):
        instance = replace(with_shared_pools(random_graph(seed, family, ops=10)), objective=Weights(cycles=1))
        if (plan := allocator.solve(instance, time_limit=0.05, reproducible=True)).found:
            assert plan.cycles == replayed(instance, plan), seed
            alone = schedule_of(graph_tables(instance), plan).timing.durations
            slowed += any(c.end - c.start > cycles for c, cycles in zip(plan.commands, alone, strict=True))
    assert slowed


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_no_proof_is_beaten_by_a_plan_of_the_brute_force(family, solver):
    for seed, instance, front in islice(solved_by_brute_force(family, count()), 10):
        shared = with_shared_pools(instance)
        plan = allocator.solve(shared, solver=solver, objective="cycles", time_limit=1, reproducible=True)
        assert plan.found == bool(front), seed
        for point in front:
            assert plan.bound <= replayed(shared, json_plan.from_document(point.plan)), seed
        assert not front or plan.cycles >= min(point.cycles for point in front)


def test_the_annealers_estimate_is_near_the_replay():
    instance = with_shared_pools(generators.weight_streaming(20))
    encoding = Encoding(tables := graph_tables(instance))
    plan = allocator.solve(instance, objective="cycles", time_limit=0.5, reproducible=True)
    genome = encoding.encode(schedule_of(tables, plan), GreedyScheduler(encoding, tables.tasks).genome)
    annealer = Annealer(encoding.flat.arrays, Mutations([], 0), 0, False)
    assert annealer.start_from(genome.genes, genome.order)
    assert annealer.ticks > annealer.timer.makespan
    assert annealer.ticks / encoding.flat.arrays.ticks_per_cycle == pytest.approx(plan.cycles, rel=0.03)
