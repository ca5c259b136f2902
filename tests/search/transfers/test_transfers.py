"""Copies and double buffers, on instances whose best plans were worked out on paper."""

from dataclasses import replace
from fractions import Fraction

import pytest

from allocator import CopyCommand, Instance, Op, Operand, Path, Pool, Tensor, Weights, solve
from allocator.base.budget import Deadline
from allocator.graph.building import graph_tables
from allocator.search.transfers.bounds.cycles import cycles_bound, task_jobs
from allocator.search.transfers.bounds.streaming import StreamingBound
from allocator.search.transfers.encoding import Encoding
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.kernels.annealer import Annealer
from allocator.search.transfers.mutations import mutations
from instances import generators
from tests.builders.random_graphs import random_graph

both_solvers = pytest.mark.parametrize("solver", ["auto", "cpsat"])
FASTEST = Weights(cycles=1)


def streaming(capacity, slices):
    """A copy takes a cycle a byte and a part takes 100, but reading in place takes ten a byte."""
    return Instance(
        pools=[Pool("sram", capacity=capacity), Pool("flash", kind="constant", read_bandwidth=1)],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("w", sum(slices), kind="constant", home="flash")],
        ops=[Op("f", [Operand("w", passes=10, slices=slices)], cycles=100 * len(slices))],
        objective=FASTEST,
    )


@both_solvers
@pytest.mark.parametrize(
    ("capacity", "cycles", "sizes"),
    [
        (110, 20 + 400, [30, 80]),  # Two unequal halves hide all but the first copy.
        (109, 190 + 400, [80]),  # One buffer hides none.
        (79, 200 + 800 + 300 + 600, []),
    ],
)
def test_the_memory_decides_how_slices_are_read(solver, capacity, cycles, sizes):
    plan = solve(streaming(capacity, [20, 80, 30, 60]), solver=solver, time_limit=60)
    assert (plan.status, plan.cycles) == ("optimal", cycles)
    assert [buffer.size for buffer in plan.buffers if buffer.pool == "sram"] == sizes


def test_the_annealer_prefetches_a_later_tensor_in_place_of_an_earlier_one():
    """Beside `big` there is room for one of them. `far` is the larger, and is read 13 ops after `near`."""
    reads = {2: [Operand("near", passes=10)], 15: [Operand("far", passes=10)]}
    ops = [Op("op0", cycles=200), Op("op1", [], ["big"], cycles=1, after=["op0"])]
    ops += [Op(f"op{i}", reads.get(i, []), cycles=1, after=[f"op{i - 1}"]) for i in range(2, 16)]
    constants = [
        Tensor(name, size, kind="constant", home="flash") for name, size in [("near", 60), ("far", 100)]
    ]
    instance = replace(
        streaming(200, [1]), tensors=[Tensor("big", 100, kind="intermediate"), *constants], ops=ops
    )
    encoding = Encoding(graph_tables(instance))
    start = GreedyScheduler(encoding, encoding.tables.tasks).prefetching()
    annealer = Annealer(encoding.flat.arrays, mutations(encoding), 0, False)
    annealer.set_prices(1 / encoding.flat.arrays.ticks_per_cycle, [0, 0], 1000, 0)
    annealer.start_from(start.genes, start.order)
    annealer.anneal(2000, 1.0)
    assert annealer.best == pytest.approx(200 + 60 + 15)


def spilling(idle_ops=0, **big):
    """`big` needs nearly all of the SRAM while `x` has to be kept."""
    chain = [Op(f"p{i}", [f"c{i - 1}"] if i else [], [f"c{i}"], after=["f"]) for i in range(idle_ops)]
    return Instance(
        pools=[Pool("sram", capacity=100), Pool("dram", weight=0)],
        paths=[Path("sram", "dram", latency=7), Path("dram", "sram", latency=5)],
        tensors=[
            Tensor("x", 60, home="sram", keep=True),
            Tensor("big", 70, kind="intermediate", pools=["sram"], **big),
            *(Tensor(f"c{i}", 1, pools=["sram"]) for i in range(idle_ops)),
        ],
        ops=[Op("f", [], ["big"], cycles=10), *chain],
    )


@both_solvers
def test_a_kept_input_leaves_its_home_and_comes_back(solver):
    plan = solve(spilling(), solver=solver, time_limit=60)
    copies = [(c.source, c.destination) for c in plan.commands if isinstance(c, CopyCommand)]
    assert (plan.status, plan.peak, plan.cycles) == ("optimal", 70, 7 + 10 + 5)
    assert copies == [("x", "x.dram"), ("x.dram", "x")]


def test_the_topmost_buffer_is_not_rounded_past_the_capacity():
    assert solve(spilling(idle_ops=270, alignment=64), objective="fit", reproducible=True).peak <= 100


@both_solvers
def test_the_source_of_one_stream_may_die_before_another_stream_ends(solver):
    instance = Instance(
        pools=[Pool("near"), Pool("dear", weight=10)],
        paths=[Path("near", "dear"), Path("dear", "near")],
        tensors=[Tensor("a", 11, home="near"), Tensor("b", 11, home="near"), Tensor("z", 2)],
        ops=[Op("f", [Operand(t, pools=["dear"], slices=[5, 6]) for t in "ab"]), Op("g", ["z"], after=["f"])],
        objective=Weights(peak=1),
    )
    plan = solve(instance, solver=solver, time_limit=60)
    assert (plan.status, plan.peak) == ("optimal", 142)


def test_a_pool_too_slow_for_64_bits_is_merely_avoided():
    pools = [Pool("far", read_bandwidth=Fraction(1, 2**16)), Pool("near")]
    instance = Instance(pools=pools, tensors=[Tensor("x", 2**48)], ops=[Op("f", ["x"])])
    assert solve(instance, time_limit=0.2, reproducible=True).cycles == 0


def test_a_direct_path_is_taken_and_the_engines_overlap():
    kernels = [generators.tiled_matmul_add(16, direct=direct) for direct in (False, True)]
    around, direct = (solve(kernel, time_limit=0.3, reproducible=True) for kernel in kernels)
    assert direct.cycles < 0.7 * around.cycles
    assert sum(command.end - command.start for command in direct.commands) > 2 * direct.cycles


def test_a_long_network_ends_near_its_bound_and_ahead_of_greedy_prefetching():
    network = generators.weight_streaming(150)
    plan = solve(network, time_limit=2, reproducible=True)
    assert plan.gap < 0.05
    assert plan.cycles < solve(network, solver="greedy-prefetch", reproducible=True).cycles


@pytest.mark.parametrize("family", ["slices", "copies", "pools", "engines"])
def test_no_bound_on_cycles_exceeds_the_optimum_of_the_whole_model(family):
    compared, streamed = 0, 0
    for seed in range(16):
        instance = replace(random_graph(seed, family), objective=FASTEST)
        best = solve(instance, solver="cpsat", workers=1, time_limit=60)
        if best.found:
            tables = graph_tables(instance)
            bound = not tables.has_several_engines and StreamingBound.of(tables, Deadline(60))
            assert cycles_bound(tables, task_jobs(tables)) <= best.cycles, seed
            compared += 1
            if bound:
                assert bound.cycles(bound.memory.capacity) <= best.cycles, seed
                streamed += 1
    assert compared >= 6
    assert streamed >= 6 or family == "engines"


@pytest.mark.parametrize(("capacity", "cycles"), [(110, 420), (109, 590), (79, 1900)])
def test_the_streaming_bound_sees_the_capacity(capacity, cycles):
    tables = graph_tables(streaming(capacity, [20, 80, 30, 60]))
    assert StreamingBound.of(tables, Deadline(60)).cycles(capacity) == cycles
