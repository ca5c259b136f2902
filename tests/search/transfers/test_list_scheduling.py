"""Plans by construction, tiled and pipelined orders, accumulators, and what a plan says of its spills."""

import random
import re
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import pytest

import allocator
from allocator import (
    InputError,
    Instance,
    InvalidPlanError,
    Op,
    Operand,
    Overlap,
    Path,
    Pool,
    Tensor,
    Traffic,
    Weights,
)
from allocator.graph.building import graph_tables
from allocator.packing.solve import quick_pack
from allocator.schedule.addresses import lay_out
from allocator.schedule.plans import to_plan
from allocator.search.transfers.bounds.capacities import capacity_bound
from allocator.search.transfers.bounds.cycles import cycles_bound, task_jobs
from allocator.search.transfers.decoding import decode
from allocator.search.transfers.encoding import POLICY, Encoding
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.kernels.steps import GENES_PER_USE
from allocator.search.transfers.mutations import sites
from instances import generators
from tests.builders.mixed_graphs import mixed_graph
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.oracles.byte_machine import Machine, expected_results


def near(*names):
    return [Operand(name, pools=["sram"]) for name in names]


def two_levels(capacity, tensors, ops, alignment=1):
    return Instance(
        pools=[Pool("sram", capacity=capacity, alignment=alignment), Pool("dram", weight=0)],
        paths=[Path("sram", "dram", bandwidth=1), Path("dram", "sram", bandwidth=1)],
        tensors=tensors,
        ops=ops,
        objective=Weights(cycles=1),
    )


def shuffled(instance):
    rng = random.Random(0)
    return replace(instance, ops=rng.sample(instance.ops, len(instance.ops)))


@pytest.mark.parametrize("seed", range(30))
def test_there_is_a_plan_at_once_if_each_ops_operands_just_fit(seed):
    rng, alignment = random.Random(seed), [1, 16][seed % 2]
    sizes = {f"t{i}": rng.randint(1, 99) for i in range(60)}
    names = list(sizes)
    operands = [(rng.sample(names[:i], rng.randint(1, 3)), names[i]) for i in range(3, 60)]
    need = max(sum(sizes[n] + -sizes[n] % alignment for n in [*reads, made]) for reads, made in operands)
    ops = [Op(f"make_{made}", near(*reads), near(made), cycles=9) for reads, made in operands]
    instance = two_levels(need, [Tensor(name, size) for name, size in sizes.items()], ops, alignment)
    for solver, time_limit in (("auto", 0), ("greedy-evict", 1)):
        plan = allocator.solve(instance, time_limit=time_limit, solver=solver, reproducible=True)
        assert plan.found and Machine(instance, plan).results(seed) == expected_results(instance)


def graph_of(family, seed):
    if family == "every feature":
        return mixed_graph(seed, most_ops=9)
    return random_graph(seed, family, ops=None if seed % 2 else 12)


@pytest.mark.parametrize("family", [*FAMILIES, "every feature"])
def test_whatever_the_genes_its_schedules_are_valid(family):
    valid = 0
    for seed in range(40 if family in FAMILIES else 300):
        instance, rng = graph_of(family, seed), random.Random(seed)
        tables = graph_tables(instance)
        if not tables.is_reachable:
            continue
        encoding = Encoding(tables)
        genome = GreedyScheduler(encoding, tables.tasks).genome
        for _ in range(6):
            schedule = decode(encoding, genome, at_addresses=True)
            if placed := schedule and lay_out(schedule, lambda _, packing: quick_pack(packing).offsets):
                allocator.check(instance, to_plan(instance.chip, placed, instance.objective, Fraction(0)))
                valid += 1
            policy = [
                (gene, [[v] for v in values]) for gene, (_, values) in enumerate(POLICY, encoding.policy_at)
            ]
            for gene, options in [*sites(encoding), *policy]:
                for index, value in enumerate(rng.choice(options) if rng.random() < 0.3 else ()):
                    genome.genes[gene + index] = value
    assert valid >= 30


@pytest.mark.parametrize("prepare", [lambda instance: instance, shuffled])
def test_a_matrix_product_is_tiled_whatever_the_files_order(prepare):
    instance = generators.split_k_matmul(6)
    in_file_order = allocator.solve(instance, solver="greedy-evict")
    plan = allocator.solve(prepare(instance), time_limit=1, reproducible=True)
    assert plan.cycles < 0.8 * in_file_order.cycles
    for command in plan.commands:
        if getattr(command, "op", "").startswith("mac") and len(command.inputs) == 3:
            old, new = (plan.buffer_named[name] for name in (command.inputs[2], command.outputs[0]))
            assert (old.pool, old.offset) == (new.pool, new.offset)


@pytest.mark.parametrize("prepare", [lambda instance: instance, shuffled])
def test_attention_is_pipelined_through_a_few_fixed_places(prepare):
    plan = allocator.solve(prepare(generators.flash_attention(32)), time_limit=2, gap=0.05, reproducible=True)
    offsets = defaultdict(set)
    for buffer in (each for each in plan.buffers if each.pool != "gm"):
        offsets[buffer.pool, re.sub(r"\d", "", buffer.tensor)].add(buffer.offset)
    assert plan.gap <= 0.05 and max(map(len, offsets.values())) <= 5


def accumulation(**changes):
    tensors = [
        Tensor(name, 100, home="dram" if name in ("other", "c1") else None) for name in ("c0", "other", "c1")
    ]
    ops = [
        Op("first", [], near("c0"), cycles=10),
        Op("between", [], near("other"), cycles=10),
        Op("second", near("c0"), near("c1"), cycles=10, overlaps=[Overlap("c1", "c0", required=True)]),
    ]
    return replace(two_levels(100, tensors, ops), reorder=False, **changes)


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_an_accumulator_is_spilled_between_its_steps_and_the_plan_says_so(solver):
    plan = allocator.solve(accumulation(), solver=solver)
    assert (plan.status, plan.space, plan.cycles) == ("optimal", "v2", 430)
    assert plan.traffic == (Traffic("sram", "dram", 3, 300, 100), Traffic("dram", "sram", 1, 100, 100))


def test_the_checker_refuses_an_accumulator_that_moves():
    instance = accumulation(pools=[Pool("sram"), Pool("dram")])
    free = replace(instance, ops=[replace(op, overlaps=()) for op in instance.ops])
    with pytest.raises(InvalidPlanError, match="must lie on"):
        allocator.check(instance, allocator.solve(free))


def test_an_accumulator_that_is_needed_afterwards_is_explained():
    ops = [Op("add", ["x"], ["y"], overlaps=[Overlap("y", "x", required=True)]), Op("use", ["x", "y"])]
    plan = allocator.solve(Instance(tensors=[Tensor("x", 4), Tensor("y", 4)], ops=ops))
    assert plan.status == "infeasible" and "must write 'y' on 'x'" in plan.reason


@pytest.mark.parametrize(
    ("y", "overlap", "message"),
    [
        ({"size": 5}, {}, "one size"),
        ({}, {"lead": 0}, "cannot have a 'lead'"),
        ({"kind": "state"}, {}, "'state'"),
    ],
)
def test_a_required_overlap_that_makes_no_sense_is_refused(y, overlap, message):
    with pytest.raises(InputError, match=message):
        op = Op("add", ["x"], ["y"], overlaps=[Overlap("y", "x", required=True, **overlap)])
        Instance(tensors=[Tensor("x", 4), Tensor(**{"name": "y", "size": 4, **y})], ops=[op])


def test_the_bound_that_sees_capacities_never_exceeds_the_optimum():
    stronger = 0
    for seed in range(25):
        rng = random.Random(seed)
        sizes = {f"x{op}{k}": rng.randint(3, 6) for op in range(3) for k in range(2)}
        tensors = [Tensor(name, size, home="dram") for name, size in sizes.items()]
        ops = [
            Op(f"op{op}", near(f"x{op}0", f"x{op}1"), cycles=rng.randint(1, 20), engine=rng.choice("aaab"))
            for op in range(3)
        ]
        instance = two_levels(rng.randint(12, 18), tensors, ops)
        instance = replace(instance, paths=instance.paths[1:])
        tables = graph_tables(instance)
        best = allocator.solve(instance, solver="cpsat", workers=1, time_limit=60)
        bound = capacity_bound(tables, task_jobs(tables))
        assert best.status == "optimal" and bound <= best.cycles, seed
        stronger += bound > cycles_bound(tables, task_jobs(tables))
    assert stronger >= 5


def test_a_copy_may_be_asked_for_any_number_of_ops_ahead():
    """Another search's schedule can prefetch much further ahead than the annealer's own moves do."""
    tensors = [Tensor(name, 10, home="dram") for name in "wxy"]
    instance = two_levels(20, tensors, [Op(name, near(name), cycles=50) for name in "wxy"])
    encoding = Encoding(tables := graph_tables(instance))
    genome = GreedyScheduler(encoding, tables.tasks).genome
    for lead_time in (0, 5):
        genome.genes[-1] = lead_time
        for ahead in range(130):
            for use in range(3):
                genome.genes[GENES_PER_USE * use + 3] = ahead
            assert decode(encoding, genome, at_addresses=True).order == tables.tasks
