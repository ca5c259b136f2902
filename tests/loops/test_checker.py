"""The checker's argument for every count of trips, held against checking each count by itself."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

import allocator
from allocator import InvalidPlanError, LoopWait, Plan, checker
from allocator.problem.unrolling import unrolled
from tests.builders.loops import counts_for, solved_loop


def changed(items, at, **fields):
    return (*items[:at], replace(items[at], **fields), *items[at + 1 :])


def mutated(pipeline, random):
    """The pipeline with one wait, event, stage, place or position changed."""
    commands, buffers = pipeline.commands, pipeline.buffers
    at, its = random.randrange(len(commands)), random.randrange(len(buffers))
    waits, offsets = commands[at].waits, buffers[its].offsets
    which = random.randrange(len(waits) or 1)
    match random.randrange(8):
        case 0 if waits:
            return replace(pipeline, commands=changed(commands, at, waits=waits[:which] + waits[which + 1 :]))
        case 1 if waits:
            moved = changed(waits, which, distance=waits[which].distance + random.choice((-1, 1)))
            return replace(pipeline, commands=changed(commands, at, waits=moved))
        case 2 if waits and waits[which].events:
            ids = tuple(random.choices(range(2), k=random.randint(1, 3)))
            return replace(pipeline, commands=changed(commands, at, waits=changed(waits, which, events=ids)))
        case 3:
            return replace(
                pipeline, commands=changed(commands, at, stage=commands[at].stage + random.choice((-1, 1)))
            )
        case 4 if len(offsets) > 1:
            return replace(pipeline, buffers=changed(buffers, its, offsets=offsets[1:]))
        case 5:
            return replace(pipeline, buffers=changed(buffers, its, growth=random.choice(buffers).growth))
        case _:
            taken = [offset for each in buffers if each.pool == buffers[its].pool for offset in each.offsets]
            places = [random.choice((offset, *taken)) for offset in (*offsets, offsets[0])]
            return replace(
                pipeline, buffers=changed(buffers, its, offsets=tuple(places[: len(offsets) + which % 2]))
            )


def is_safe(instance, plan):
    try:
        checker.check_safety(instance, plan)
    except InvalidPlanError:
        return False
    return True


def test_whatever_the_checker_passes_is_safe_for_each_count():
    verdicts = Counter()
    for seed in range(80):
        (loop, plan), random = solved_loop(seed), Random(seed)
        for _ in range(12 if plan.found else 0):
            other = Plan(status="feasible", pipeline=mutated(plan.pipeline, random))
            if other.pipeline != plan.pipeline:
                verdicts[is_passed := is_safe(loop, other)] += 1
                for count in counts_for(loop, other, (*range(1, 9), 14)) if is_passed else ():
                    checker.check_safety(*unrolled(loop, other, count))
    assert verdicts[True] > 20 and verdicts[False] > 200


def test_a_wait_that_only_long_runs_need_is_missed_by_short_ones_and_not_by_the_checker(
    attention, attention_plan
):
    pipeline, hidden = attention_plan.pipeline, 0
    for at, command in enumerate(pipeline.commands):
        for which, wait in enumerate(command.waits):
            waits = command.waits[:which] + command.waits[which + 1 :]
            other = Plan(
                status="feasible",
                pipeline=replace(pipeline, commands=changed(pipeline.commands, at, waits=waits)),
            )
            assert not is_safe(attention, other)
            hidden += wait.distance > 1 and is_safe(*unrolled(attention, other, 2))
    assert hidden


@pytest.mark.parametrize(
    ("field", "verdict"), [("cycles", "mistimed"), ("interval", "mistimed"), ("peak", "misreported")]
)
def test_a_wrong_figure_is_found(attention, attention_plan, field, verdict):
    with pytest.raises(InvalidPlanError, match=field) as caught:
        allocator.check(attention, replace(attention_plan, **{field: getattr(attention_plan, field) - 1}))
    assert caught.value.verdict == verdict


@pytest.mark.parametrize(
    "fields",
    [
        {"cycles": 1},
        {"engine": "other"},
        {"inputs": ("nothing",)},
        {"outputs": ()},
        {"op": "qk", "copy": "k"},
        {"stage": 10**9},
        {"stage": "1"},
        {"runs": "after"},
        {"initials": ("q", "q", "q", "q")},
        {"waits": (LoopWait(10**6),)},
        {"waits": (LoopWait(0, 10**9),)},
        {"waits": [3]},
    ],
)
def test_a_malformed_command_is_refused(attention, attention_plan, fields):
    pipeline = attention_plan.pipeline
    for at in (at for at, command in enumerate(pipeline.commands) if not command.runs):
        edited = replace(pipeline, commands=changed(pipeline.commands, at, **fields))
        with pytest.raises(InvalidPlanError):
            allocator.check(attention, replace(attention_plan, pipeline=edited))


def test_rows_that_meet_only_in_a_longer_loop_are_refused(attention, attention_plan):
    pipeline = attention_plan.pipeline
    at, row = next((at, each) for at, each in enumerate(pipeline.buffers) if each.row and each.growth)
    fixed = changed(pipeline.buffers, at, offsets=(row.offset(0, attention.trips),), growth=0)
    with pytest.raises(InvalidPlanError, match="for some count of trips"):
        allocator.check(attention, replace(attention_plan, pipeline=replace(pipeline, buffers=fixed)))


def test_a_loop_and_an_unrolled_plan_do_not_go_together(attention, attention_plan):
    instance, plan = allocator.unroll(attention, attention_plan, 2)
    with pytest.raises(InvalidPlanError, match="no 'pipeline'"):
        allocator.check(attention, plan)
    with pytest.raises(InvalidPlanError, match="unroll it first"):
        allocator.check(instance, attention_plan)
