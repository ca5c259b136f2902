"""A limit on events: no flag is set twice whatever the timing, and three events cost no time."""

import random
from dataclasses import replace
from functools import cache

import pytest

import allocator
from allocator import InputError, Instance, InvalidPlanError, Op, Tensor
from allocator.cli import main
from instances import generators
from tests.builders.random_graphs import random_graph, with_shared_pools
from tests.oracles.byte_machine import Machine, expected_results


def sets_a_flag_twice(plan, seed):
    """Runs the commands with random durations. A flag is set at its setter's end, until its waiter starts."""
    rng, times, free, spans = random.Random(seed), [], {}, {}
    pace = {command.engine: rng.choice([1, 1, 100]) for command in plan.commands}
    for command in plan.commands:
        start = max([free.get(command.engine, 0), *(times[wait][1] for wait in command.waits)])
        free[command.engine] = start + pace[command.engine] * rng.expovariate(1)
        times.append((start, free[command.engine]))
        for wait, event in zip(command.waits, command.events, strict=True):
            flag = plan.commands[wait].engine, command.engine, event
            spans.setdefault(flag, []).append((times[wait][1], start))
    return any(
        own[at + 1][0] < own[at][1] for own in map(sorted, spans.values()) for at in range(len(own) - 1)
    )


def producer_far_ahead(count=12):
    tensors = [Tensor(f"t{i}", 8, offset=8 * i) for i in range(count)]
    ops = [Op(f"make{i}", [], [f"t{i}"], cycles=9, engine="producer") for i in range(count)]
    ops += [Op(f"use{i}", [f"t{i}"], cycles=10 + 20 * (i % 3), engine="consumer") for i in range(count)]
    return Instance(tensors=tensors, ops=ops, reorder=False)


def solve(instance, **options):
    return allocator.solve(instance, time_limit=0.02, reproducible=True, objective="cycles", **options)


@cache
def unlimited_plans():
    graphs = [
        random_graph(seed, family, ops=25) for family in ("engines", "slices", "hops") for seed in range(8)
    ]
    graphs += [*map(with_shared_pools, graphs[:6]), producer_far_ahead(), generators.split_k_matmul(3)]
    solved = [(replace(each, events=None), solve(replace(each, events=None))) for each in graphs]
    return [(instance, plan) for instance, plan in solved if plan.found]


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_no_flag_is_set_twice_and_three_events_cost_no_time(count):
    assert len(unlimited_plans()) > 20
    for instance, free in unlimited_plans():
        limited = replace(instance, events=count)
        plan = allocator.solve(limited, time_limit=0, reproducible=True, objective="cycles", warm_start=free)
        assert plan.space == "v3"
        assert all(event < count for command in plan.commands for event in command.events)
        assert not any(sets_a_flag_twice(plan, seed) for seed in range(10))
        assert Machine(limited, plan).results(0) == expected_results(limited)
        assert count < 3 or plan.cycles <= free.cycles


def test_the_checker_refuses_every_numbering_that_a_run_shows_to_be_wrong():
    rng, wrong = random.Random(0), 0
    for instance, free in unlimited_plans() * 3:
        commands = [
            replace(each, events=tuple(rng.randrange(4) for _ in each.waits)) for each in free.commands
        ]
        plan = replace(free, commands=commands)
        if any(sets_a_flag_twice(plan, seed) for seed in range(10)):
            wrong += 1
            with pytest.raises(InvalidPlanError, match=r"may set event \d from"):
                allocator.check(replace(instance, events=4), plan)
    assert wrong >= 10


@pytest.mark.parametrize(
    ("events", "problem"),
    [
        (None, "its waits have no 'events'"),
        ((), "needs one of its 'events'"),
        ((2,), "the events are 0 to 1"),
        ((None,), "waits on event None"),
    ],
)
def test_each_wait_between_engines_needs_an_event(events, problem):
    instance = replace(producer_far_ahead(1), events=2)
    plan = solve(instance)
    with pytest.raises(InvalidPlanError, match=problem):
        allocator.check(
            instance,
            replace(
                plan,
                commands=[
                    replace(each, events=events) if each.waits else replace(each, events=None)
                    for each in plan.commands
                ],
            ),
        )


def test_the_flag_reaches_the_summary_the_plan_and_the_header(tmp_path, capsys):
    allocator.save(tmp_path / "in.json", producer_far_ahead())
    outputs = ["-o", str(tmp_path / "plan.json"), "-o", str(tmp_path / "plan.h")]
    assert (
        main(["solve", str(tmp_path / "in.json"), "--events", "2", "--time-limit", "0", "-v", *outputs]) == 0
    )
    assert "at most 2 of 2, from " in capsys.readouterr().out
    plan = allocator.load_plan(tmp_path / "plan.json")
    allocator.check(replace(producer_far_ahead(), events=2), plan)
    waits = sum(len(command.waits) for command in plan.commands)
    assert f"#define PLAN_EVENT_COUNT {waits}\n" in (tmp_path / "plan.h").read_text()


def test_a_target_gives_its_events_to_a_graph_that_has_none(tmp_path):
    ranges = Instance(tensors=[Tensor("t", 8, live=(0, 1))])
    for instance, events in (
        (producer_far_ahead(), 8),
        (replace(producer_far_ahead(), events=2), 2),
        (ranges, None),
    ):
        tensors = [replace(tensor, offset=None) for tensor in instance.tensors]
        allocator.save(tmp_path / "in.json", replace(instance, tensors=tensors))
        assert allocator.load(tmp_path / "in.json", target="ascend-a2").events == events
    with pytest.raises(InputError, match="'events' is only for instances with 'ops'"):
        replace(ranges, events=2)
