"""The solver's pipelines: on real bytes, against brute force, and as the count of trips grows."""

import json
from dataclasses import replace
from fractions import Fraction
from math import ceil

import pytest

import allocator
from allocator import BufferNode, Instance, Op, Operand, Path, Pool, Tensor, Weights
from allocator.problem.recurrence import Recurrence
from tests.builders.loops import counts_for, random_loop, solved_loop
from tests.oracles.byte_machine import Machine, expected_results
from tests.oracles.loop_brute_force import best_of, instance_of, random_chain


def test_random_loops_give_the_right_bytes_for_any_count_and_any_timing():
    plans = [(loop, plan) for loop, plan in map(solved_loop, range(80)) if plan.found]
    assert len(plans) > 60
    assert {plan.pipeline.stages for _, plan in plans} >= {1, 2, 3}
    for loop, plan in plans:
        for count in counts_for(loop, plan, (1, 2, 3, 5, 11)):
            instance, unrolled = allocator.unroll(loop, plan, count)
            assert Machine(instance, unrolled).results(count) == expected_results(instance)


def test_skipping_rounds_gives_the_cycles_of_running_them():
    for loop, plan in map(solved_loop, range(30)):
        for count in counts_for(loop, plan, (1, 4, 27, 70)) if plan.found else ():
            assert Recurrence.of(plan.pipeline).cycles(count) == allocator.unroll(loop, plan, count)[1].cycles


def test_the_interval_is_what_further_trips_cost():
    for _, plan in map(solved_loop, range(80)):
        if plan.found:
            timing = Recurrence.of(plan.pipeline)
            assert Fraction(timing.cycles(10**6 + 840) - timing.cycles(10**6), 840) == timing.interval


@pytest.mark.parametrize("seed", range(14))
def test_plans_and_proofs_agree_with_brute_force(seed):
    chain = random_chain(seed)
    fewest, least = best_of(chain)
    plan = allocator.solve(instance_of(chain), time_limit=2, reproducible=True)
    assert plan.bound <= plan.cycles == fewest
    assert plan.pipeline.steady_bound == chain.trips * ceil(least)


@pytest.mark.parametrize("seed", range(100, 108))
def test_the_model_has_a_solution_for_whatever_the_heuristics_find(seed):
    """A bound above any plan raises an error, so the two would contradict each other here."""
    loop, quick = solved_loop(seed)
    alone = allocator.solve(loop, time_limit=0.9, solver="cpsat", reproducible=True)
    assert not quick.found or (alone.status != "infeasible" and alone.bound <= quick.objective)


def test_attention_keeps_its_busiest_pipe_busy_and_beats_the_baselines(attention, attention_plan):
    assert attention_plan.pipeline.steady_bound == attention.trips * attention_plan.interval
    assert "the pipe 'vector'" in attention_plan.explanation.text
    rows = allocator.compare({"attention": attention}, time_limit=0.5, workers=1)
    assert [row.solver for row in rows] == ["auto", "no-pipelining", "ping-pong"]
    assert 1.5 * attention_plan.cycles < rows[2].cycles <= rows[1].cycles


def test_ping_pong_overlaps_a_load_with_the_work_that_no_pipelining_waits_for():
    loop = instance_of(
        random_chain(0)._replace(engines="duve", cycles=[5] * 4, places=[2] * 3, is_recurrent=False)
    )
    plans = (allocator.solve(loop, solver=name) for name in ("no-pipelining", "ping-pong"))
    assert [plan.interval for plan in plans] == [10, 5]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "the pipe"),
        ({"places": [1, 2, 2]}, "the room in 'a'"),
        ({"is_recurrent": True}, "a recurrence through 'z'"),
    ],
)
def test_the_explanation_says_what_limits_the_interval(changes, words):
    chain = random_chain(0)._replace(
        engines="duve", cycles=[5] * 4, places=[2] * 3, is_recurrent=False, trips=50
    )
    plan = allocator.solve(instance_of(chain._replace(**changes)), time_limit=0.3, reproducible=True)
    assert words in plan.explanation.text


def test_neither_the_work_nor_the_plan_grows_with_the_trips(attention, attention_plan):
    plan = allocator.solve(replace(attention, trips=10**9), time_limit=0.4, reproducible=True)
    assert len(json.dumps(plan.to_dict())) < 1.5 * len(json.dumps(attention_plan.to_dict()))
    assert plan.interval == attention_plan.interval
    assert 0 < plan.cycles - 10**9 * plan.interval < 10 * plan.interval


def test_cycles_past_a_float_stay_exact():
    chain = random_chain(0)._replace(
        engines="duve", cycles=[2**40 + 1] * 4, places=[2] * 3, is_recurrent=False
    )
    plan = allocator.solve(instance_of(chain._replace(trips=10**9)), time_limit=0.2, reproducible=True)
    assert (plan.status, plan.cycles) == ("optimal", (10**9 + 3) * (2**40 + 1))


def two_weights(capacity):
    """Two layers whose weights are the same in every trip."""
    return Instance(
        pools=[Pool("far", weight=0), Pool("near", capacity=capacity)],
        paths=[Path("far", "near", bandwidth=1)],
        tensors=[Tensor(name, 8, home="far") for name in "uw"],
        ops=[Op(f"use_{name}", [Operand(name, pools=["near"])], cycles=1) for name in "uw"],
        trips=20,
        objective=Weights(cycles=1),
    )


@pytest.mark.parametrize(("capacity", "interval"), [(16, 2), (8, 18)])
def test_weights_stay_if_they_fit_and_are_otherwise_fetched_in_each_trip(capacity, interval):
    assert allocator.solve(two_weights(capacity), time_limit=0.3, reproducible=True).interval == interval


def test_a_body_that_cannot_fit_is_told_what_it_needs():
    plan = allocator.solve(two_weights(7), time_limit=0.5, reproducible=True)
    assert (plan.status, plan.explanation.smallest_capacity) == ("infeasible", 8)
    assert plan.reason.startswith("The body cannot fit.") and "'near'" in plan.reason


def test_the_solver_takes_the_route_whose_engine_has_time():
    loop = Instance(
        pools=[Pool("far", weight=0), Pool("side"), Pool("near")],
        paths=[
            Path("far", "near", engine="direct", latency=10),
            Path("far", "side", engine="first", latency=10),
            Path("side", "near", engine="second", latency=10),
        ],
        tensors=[Tensor(name, 4, home="far", per_trip=True) for name in "xy"],
        ops=[Op("add", [Operand(name, pools=["near"]) for name in "xy"], cycles=1)],
        trips=50,
        objective=Weights(cycles=1),
    )
    assert allocator.solve(loop, time_limit=0.3, reproducible=True).interval == 10
    graph = allocator.lifetime_graph(loop)
    graph.remove_nodes_from([BufferNode(name, "side") for name in "xy"])
    plan = allocator.solve(graph, time_limit=0.3, reproducible=True)
    assert (plan.interval, plan.space) == (20, "v3-restricted")


def test_the_graph_has_the_distance_of_a_recurrence(attention):
    graph = allocator.lifetime_graph(attention)
    carried = {(a.tensor, b.op) for a, b, distance in graph.edges(data="distance") if distance}
    assert carried == {("sums", "softmax"), ("total", "update")}


@pytest.mark.parametrize("events", [1, 2, 8])
def test_a_long_body_keeps_within_few_events(events):
    loop = replace(random_loop(3, ops=30), events=events, trips=20, objective=Weights(cycles=1))
    plan = allocator.solve(loop, time_limit=0.3, reproducible=True)
    _, unrolled = allocator.unroll(loop, plan, 7)
    assert max(event for each in unrolled.commands for event in each.events) < events


def test_a_warm_start_serves_any_count_of_trips(attention, attention_plan):
    plan = allocator.solve(replace(attention, trips=77), time_limit=0, warm_start=attention_plan)
    assert plan.pipeline.commands == attention_plan.pipeline.commands


def test_a_front_trades_places_for_cycles(attention):
    front = allocator.pareto(attention, points=3, time_limit=2, workers=1)
    assert front[0].peak < front[-1].peak and front[0].cycles > front[-1].cycles


def test_a_baseline_for_another_kind_of_instance_is_refused(attention):
    with pytest.raises(allocator.InputError, match="try ping-pong or no-pipelining"):
        allocator.solve(attention, solver="first-fit")
    with pytest.raises(allocator.InputError, match="not for this kind"):
        allocator.solve(Instance(tensors=[Tensor("a", 1, live=(0, 1))]), solver="ping-pong")
