"""Any solution is a complete hint: the model is feasible with every variable fixed to it."""

from math import inf

import pytest
from ortools.sat.python import cp_model

import allocator
from allocator import Weights
from allocator.base.budget import Deadline
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.model import Values
from allocator.cpsat.ranges import RangesModel
from allocator.graph.building import graph_tables
from allocator.graph.ranges import LiveRanges
from allocator.problem.objective import Figures
from allocator.problem.plan_fields import figure
from allocator.schedule.incumbent import Best, measure
from allocator.schedule.lifting import schedule_of
from allocator.schedule.plans import to_plan
from allocator.search.assignment.bounds import lower_bounds
from instances import generators
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.oracles.ranges_oracle import random_ranges
from tests.oracles.views_oracle import random_views


def fixed(model, values):
    """The values, as CP-SAT returns them when it may change none."""
    model.set_hint(values.all())
    assert len(model.proto.solution_hint.vars) == len(model.proto.variables)
    solver = cp_model.CpSolver()
    solver.parameters.fix_variables_to_their_hinted_value, solver.parameters.num_workers = True, 1
    assert solver.solve(model) == cp_model.OPTIMAL
    return Values(model, solver.response_proto.solution)


def assert_round_trip(instance, plan, weights):
    tables = graph_tables(instance)
    schedule = schedule_of(tables, plan)
    objective = measure(instance.chip, schedule).weighted(weights)
    model = GraphModel(tables, weights, Deadline(inf), {weights: objective}, start=schedule, spare_fills=1)
    fixed(model.model, model.hint(schedule))
    model.place()
    values = fixed(model.model, model.hint(schedule))
    assert model.objective.value(values[model.objective.expression]) <= objective
    read = model.schedule(values)
    if all(slot in read.offsets or not each.size for slot, each in enumerate(read.slots)):
        read.offsets.update({slot: 0 for slot in range(len(read.slots)) if slot not in read.offsets})
        assert Figures(*measure(instance.chip, read)).weighted(weights) <= objective
        if all(tensor.offset is None for tensor in instance.tensors):
            allocator.check(instance, to_plan(instance.chip, read, weights, 0))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_schedule_that_the_heuristics_find(family):
    hinted = 0
    for seed in range(12):
        instance, plans = random_graph(seed, family, ops=None if seed % 2 else 9), []
        allocator.solve(instance, time_limit=0.1, reproducible=True, on_improvement=plans.append)
        for plan in plans[:1] + plans[1:][-1:]:
            assert_round_trip(instance, plan, instance.objective if seed % 3 else Weights(peak=1))
            hinted += 1
    assert hinted >= 5


@pytest.mark.parametrize("instance", [generators.weight_streaming(20), generators.tiled_matmul_add(6)])
def test_streamed_networks_and_kernels_with_several_engines(instance):
    assert_round_trip(
        instance, allocator.solve(instance, time_limit=0.3, reproducible=True), instance.objective
    )


def test_schedules_with_views():
    shared = 0
    for instance in map(random_views, range(30)):
        if (plan := allocator.solve(instance, time_limit=0.1, reproducible=True)).found:
            assert_round_trip(instance, plan, instance.objective)
            shared += plan.cycles < sum(op.cycles for op in instance.ops)
    assert shared >= 10


def test_every_assignment_of_live_ranges():
    hinted = 0
    for seed in range(80):
        instance = random_ranges(seed, most_tensors=8)
        if (plan := allocator.solve(instance, solver="best-fit")).found:
            ranges, pools = LiveRanges(instance.chip, instance.tensors), list(instance.pool_named)
            chosen, offsets = [pools.index(b.pool) for b in plan.buffers], [b.offset for b in plan.buffers]
            start = Best(ranges.assignment(chosen, offsets), None, 0, 0, "")
            model = RangesModel(ranges, lower_bounds(ranges, Deadline(inf)), Deadline(inf), start)
            model.place()
            total = model.sum(instance.objective)
            values = fixed(model.model, model.hint(start.solution))
            assert figure(total.value(values[total.expression])) <= plan.objective
            hinted += 1
    assert hinted >= 30
