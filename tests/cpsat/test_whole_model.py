"""The model of a graph, with no plan to start from and no other search to hide its faults."""

from math import inf

import pytest

from allocator import Instance, Op, Operand, Path, Pool, Tensor
from allocator.base.budget import Budget, Deadline
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.solver import Search
from allocator.graph.building import graph_tables
from tests.builders.random_graphs import random_graph
from tests.oracles.graph_brute_force import true_front


def proved_optimum(instance):
    model = GraphModel(graph_tables(instance), instance.objective, Deadline(inf))
    model.place()
    outcome = Search(model.model, model.objective).run(Budget(Deadline(300)))
    assert outcome.optimal
    return outcome.bound


@pytest.mark.parametrize(
    ("family", "seed"),
    [("pools", 23), ("pools", 428), ("accumulators", 123), ("hops", 322), ("order", 567)],
)
def test_presolve_keeps_the_optima_that_dual_reductions_cut_off(family, seed):
    instance = random_graph(seed, family)
    weights, front = instance.objective, true_front(instance, 100_000)
    best = min(weights.peak * point.peak + weights.cycles * point.cycles for point in front)
    assert proved_optimum(instance) == best


def test_a_spill_through_three_levels_fills_the_middle_one_on_the_way_out_and_on_the_way_back():
    def near(name):
        return [Operand(name, pools=["near"])]

    hops = [("near", "middle"), ("middle", "far"), ("far", "middle"), ("middle", "near")]
    workspaces = [Tensor(pool, 8, kind="intermediate", pools=[pool]) for pool in ("near", "middle")]
    instance = Instance(
        pools=[Pool("near", capacity=8), Pool("middle", capacity=8), Pool("far", weight=0)],
        paths=[Path(*hop, latency=1) for hop in hops],
        tensors=[Tensor("x", 8), *workspaces],
        ops=[
            Op("make", [], near("x")),
            Op("crowd", [], ["near", "middle"], after=["make"]),
            Op("use", near("x"), after=["crowd"]),
        ],
    )
    assert proved_optimum(instance) == 8 + 8 + len(hops)
