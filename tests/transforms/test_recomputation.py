"""Any valid sequence of runs becomes a safe plan, whatever other features the graph has."""

from fractions import Fraction
from functools import partial
from random import Random

import allocator
from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.building import graph_tables
from allocator.portfolio import graph_methods
from allocator.portfolio.graph_state import GraphState
from allocator.portfolio.transforming import Variant
from allocator.problem.objective import Objective
from allocator.program.repeats import repeats
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.plans import to_plan
from allocator.transforms.recomputation import Unrolled
from tests.builders.mixed_graphs import mixed_graph
from tests.oracles.byte_machine import Machine, expected_results

VIEWS_READ_ON_ANOTHER_ENGINE = [103, 157]


def with_random_repeats(tasks, rng):
    runs = []
    for task in tasks:
        runs.append(task)
        earlier = [each for each in runs if each.repeatable]
        runs += rng.choices(earlier, k=rng.choice([0, 1, 2])) if earlier else []
    return runs


def plan_with_random_repeats(instance, seed):
    """The plan and its number of repeats, or `None` if that sequence has none."""
    tables, deadline = graph_tables(instance), Deadline(0.05, WorkClock())
    if not tables.is_reachable:
        return None
    incumbent = Incumbent(instance.chip, Objective(instance.objective), deadline)
    state = GraphState(tables, incumbent, partial(graph_methods.solve, "auto"))
    runs = with_random_repeats(tables.tasks, Random(seed))
    Variant(state, Unrolled(tables, runs)).solve(Budget(deadline))
    if not incumbent.best:
        return None
    plan = to_plan(instance.chip, incumbent.best.solution, instance.objective, Fraction(0))
    return plan, len(runs) - len(tables.tasks)


def test_any_sequence_gives_a_safe_plan_that_beats_no_bound():
    repeated = 0
    for seed in [*range(40), *VIEWS_READ_ON_ANOTHER_ENGINE]:
        instance = mixed_graph(seed, most_ops=6, recompute=0.8)
        if not (found := plan_with_random_repeats(instance, seed)):
            continue
        plan, count = found
        allocator.check(instance, plan)
        assert len(repeats(instance, plan)) == count, seed
        repeated += count > 0
        if not (instance.has_views or instance.has_windows):
            assert Machine(instance, plan).results(seed) == expected_results(instance), seed
        warm = allocator.solve(instance, time_limit=0.02, reproducible=True, warm_start=plan)
        assert warm.bound <= warm.objective <= plan.objective, seed
    assert repeated >= 10
