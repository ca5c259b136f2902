"""A caller removes buffers from the lifetime graph, and every solver does without them."""

from dataclasses import replace
from random import Random

import networkx as nx
import pytest

import allocator
from allocator import BufferNode, InputError, Instance, Op, Operand, PartNode, Path, Pool, Tensor, Weights
from tests.builders.mixed_graphs import mixed_graph
from tests.builders.random_graphs import random_graph
from tests.oracles.views_oracle import random_views

SOLVERS = ["auto", "cpsat", "greedy-prefetch", "greedy-evict", "first-fit"]
STREAMED = Instance(
    pools=[Pool("sram", capacity=130), Pool("flash", kind="constant", read_bandwidth=1)],
    paths=[Path("flash", "sram")],
    tensors=[Tensor("w", 120, kind="constant", home="flash")],
    ops=[Op("conv", [Operand("w", passes=9, slices=[30] * 4)], cycles=200)],
    objective=Weights(cycles=1),
)


def solved_without(instance, is_removed, **options):
    graph = allocator.lifetime_graph(instance)
    graph.remove_nodes_from([node for node in graph if isinstance(node, BufferNode) and is_removed(node)])
    return allocator.solve(graph, **{"time_limit": 1, "reproducible": True} | options)


def buffers_in_sram(plan):
    return [buffer.name for buffer in plan.buffers if buffer.pool == "sram"]


@pytest.mark.parametrize("solver", ["auto", "cpsat", "greedy-prefetch"])
@pytest.mark.parametrize(
    ("removed", "left", "cycles"),
    [
        ([], ["w.half0", "w.half1"], 30 + 200),
        ([None, "stream"], ["w.half0", "w.half1"], 30 + 200),
        ([None, "half1"], ["w.stream"], 120 + 200),
        (["half0", "stream"], ["w.sram"], 120 + 200),
        ([None, "half0", "stream"], [], 9 * 120),
    ],
)
def test_a_weight_is_read_through_the_best_buffers_that_are_left(solver, removed, left, cycles):
    plan = solved_without(
        STREAMED, lambda node: node.pool == "sram" and node.stream in removed, solver=solver
    )
    assert (buffers_in_sram(plan), plan.cycles) == (left, cycles)
    assert plan.space == ("v1-restricted" if removed else "v1")
    assert plan.status == "optimal" or solver == "greedy-prefetch"


def test_without_a_ring_its_tensor_is_whole_and_without_the_whole_it_is_a_ring():
    instance = allocator.load("instances/cascade.json")
    rings = [
        buffer.tensor
        for buffer in allocator.solve(instance, time_limit=1, reproducible=True).buffers
        if buffer.ring
    ]
    for name in rings:
        plan = solved_without(instance, lambda node, name=name: node.tensor == name and node.stream == "ring")
        assert plan.buffer_named[name].ring is None
        plan = solved_without(
            instance, lambda node, name=name: node.tensor == name and not node.stream, objective="cycles"
        )
        assert plan.buffer_named[name].ring
    assert len(rings) >= 2


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
@pytest.mark.parametrize("family", ["copies", "slices", "hops", "pools"])
def test_removing_a_pool_gives_the_optimum_of_the_instance_that_forbids_it(family, solver):
    """Only a pool that no tensor needs is removed, so that the graph had left nothing out for its sake."""
    compared = 0
    for seed in range(12):
        instance, rng = random_graph(seed, family), Random(seed)
        tensor, pool = (
            rng.choice(instance.tensors),
            rng.choice([p for p in instance.pools if p.weight != 0]).name,
        )
        others = [name for name in tensor.pools or instance.pool_named if name != pool]
        if not others or tensor.home == pool or tensor.offset is not None:
            continue
        tensors = [replace(each, pools=others) if each is tensor else each for each in instance.tensors]
        true = allocator.solve(replace(instance, tensors=tensors), time_limit=30, workers=1)
        gone = (tensor.name, pool)
        plan = solved_without(
            instance, lambda node, gone=gone: node[:2] == gone, solver=solver, time_limit=30
        )
        assert (plan.status, plan.objective) == (true.status, true.objective), seed
        compared += plan.found
    assert compared >= 2


def test_removing_the_views_gives_the_optimum_of_the_instance_without_them():
    lost = 0
    for instance in map(random_views, range(25)):
        if any(view.required or op.overlaps for op in instance.ops for view in op.views):
            continue
        graph = allocator.lifetime_graph(instance)
        graph.remove_edges_from([edge for edge in graph.edges if graph.edges[edge]["kind"] == "views"])
        plan, true, full = (
            allocator.solve(each, time_limit=30, workers=1)
            for each in (
                graph,
                replace(instance, ops=[replace(op, views=()) for op in instance.ops]),
                instance,
            )
        )
        assert (plan.status, plan.objective) == (true.status, true.objective)
        lost += plan.objective != full.objective
    assert lost >= 3


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_whatever_is_removed_is_in_no_plan_and_no_proof_is_beaten(first):
    found = 0
    for seed in range(first, first + 30):
        instance, rng = mixed_graph(seed), Random(seed)
        graph = allocator.lifetime_graph(instance)
        gone = {node for node in graph if isinstance(node, BufferNode) and rng.random() < 0.15}
        solvers = ["auto", rng.choice(SOLVERS[1:])]
        plans = [
            solved_without(instance, gone.__contains__, solver=solver, time_limit=0.1) for solver in solvers
        ]
        for plan in (each for each in plans if each.found):
            found += 1
            assert all(other.status != "infeasible" and other.bound <= plan.objective for other in plans), (
                seed
            )
            for buffer in plan.buffers:
                role = "ring" if buffer.ring else buffer.name.rpartition(".")[2]
                kind = role if role in ("ring", "stream", "half0", "half1") else None
                assert any(
                    node[:2] == (buffer.tensor, buffer.pool) and node[4] == kind
                    for node in graph.nodes - gone
                ), seed
    assert found >= 8


def test_a_tensor_that_is_left_no_way_is_named():
    plan = solved_without(STREAMED, lambda node: node.pool == "flash")
    assert plan.status == "infeasible" and "left in the graph cannot get 'w'" in plan.reason


@pytest.mark.parametrize("solver", ["auto", "cpsat", "first-fit"])
def test_a_live_range_lies_in_a_pool_that_is_left_to_it(solver):
    graph = allocator.lifetime_graph(
        Instance(pools=[Pool("a"), Pool("b", weight=2)], tensors=[Tensor("t", 4, live=(0, 1))])
    )
    graph.nodes[BufferNode("t")]["pools"] = ["b"]
    assert allocator.solve(graph, solver=solver).pools == {"a": 0, "b": 4}
    graph.remove_node(BufferNode("t"))
    assert allocator.solve(graph, solver=solver).status == "infeasible"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: nx.set_node_attributes(graph, 10**9, "size"), "'size' of .* has changed"),
        (lambda graph: graph.remove_node(PartNode("conv", 1)), "lacks PartNode"),
        (
            lambda graph: graph.remove_edge(PartNode("conv", 0), PartNode("conv", 1)),
            "lacks the 'precedes' edge",
        ),
        (lambda graph: graph.add_node("x"), "new node"),
        (lambda graph: graph.add_edge(PartNode("conv", 3), PartNode("conv", 0)), "new edge"),
        (lambda graph: graph.graph.clear(), "from_networkx"),
    ],
)
def test_any_other_change_is_refused(change, message):
    change(graph := allocator.lifetime_graph(STREAMED))
    with pytest.raises(InputError, match=message):
        allocator.solve(graph)


def test_the_graph_is_left_as_it_was():
    graph = allocator.lifetime_graph(STREAMED)
    before = graph.copy()
    assert allocator.solve(graph).cycles == allocator.solve(STREAMED).cycles
    assert nx.utils.graphs_equal(graph, before)
