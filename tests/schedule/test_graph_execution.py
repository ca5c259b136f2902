"""Plans for larger graphs: safe under any timing, with no wait to spare, and reproducible."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

import allocator
from tests.builders.random_graphs import random_graph
from tests.oracles.byte_machine import Machine, expected_results

FAMILIES = ["spills", "hops", "slices", "engines", "mixed"]


def solved(family, seed):
    instance = random_graph(seed, family, ops=8 + 3 * (seed % 6))
    solver = "greedy-prefetch" if seed % 4 == 3 else "auto"
    objective = ("cycles", "weighted", "peak")[seed % 3]
    return instance, allocator.solve(
        instance, solver=solver, objective=objective, time_limit=0.05, reproducible=True
    )


@cache
def plans(family):
    found = [(instance, plan) for instance, plan in (solved(family, seed) for seed in range(6)) if plan.found]
    assert len(found) >= 4
    return found


def always_right(instance, plan, runs):
    expected = expected_results(instance)
    return all(Machine(instance, plan).results(seed) == expected for seed in range(runs))


def redundant_waits(plan):
    ended, latest = [], {}
    for index, command in enumerate(plan.commands):
        previous = [latest[command.engine]] if command.engine in latest else []
        direct = [*command.waits, *previous]
        for position, wait in enumerate(command.waits):
            if any(wait in ended[other] for other in direct[:position] + direct[position + 1 :]):
                yield index, wait
        ended.append({index}.union(*(ended[other] for other in direct)))
        latest[command.engine] = index


@pytest.mark.parametrize("family", FAMILIES)
def test_the_data_is_right_however_long_commands_take(family):
    for instance, plan in plans(family):
        assert always_right(instance, plan, runs=12)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_data_goes_wrong_without_the_waits(family):
    hasty = [
        (instance, replace(plan, commands=tuple(replace(command, waits=()) for command in plan.commands)))
        for instance, plan in plans(family)
        if any(command.waits for command in plan.commands)
    ]
    assert sum(not always_right(instance, plan, runs=12) for instance, plan in hasty) > len(hasty) / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_no_wait_is_implied_by_the_others_and_engine_order(family):
    for _, plan in plans(family):
        assert not list(redundant_waits(plan))


def test_a_wait_that_is_implied_is_noticed():
    plan = next(plan for _, plan in plans("engines") if any(command.waits for command in plan.commands))
    doubled = tuple(replace(command, waits=command.waits * 2) for command in plan.commands)
    assert list(redundant_waits(replace(plan, commands=doubled)))


PRINT_PLANS = """
import json, allocator
from tests.builders.random_graphs import random_graph
for family in ("order", "copies", "slices", "mixed"):
    for ops, seconds in ((None, 0.9), (30, 0.05)):
        plan = allocator.solve(random_graph(4, family, ops), time_limit=seconds, reproducible=True, seed=7)
        print(json.dumps(plan.to_dict()))
"""


def test_reproducible_plans_do_not_depend_on_the_hash_seed():
    first, second = (
        subprocess.run(
            [sys.executable, "-c", PRINT_PLANS],
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            check=True,
        ).stdout
        for hash_seed in ("1", "2")
    )
    assert first.count(b'"commands"') >= 5
    assert first == second
