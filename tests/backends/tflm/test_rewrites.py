"""Only `solve` chooses loops and plans subgraphs. The plan records them, and the clock changes nothing."""

import json
import pickle
import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

import allocator
from allocator import InputError, InvalidPlanError, TflmLoop, portfolio
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.rewriter import Rewriter
from allocator.backends.tflm.selection import trials
from allocator.backends.tflm.selection.goal import TIME_WEIGHT, Goal
from allocator.backends.tflm.selection.loop_costs import LoopCosts
from allocator.backends.tflm.selection.prices import LoopPrices
from allocator.backends.tflm.subgraphs import Callees
from allocator.base import budget
from allocator.cli import main
from allocator.transforms.stripes.selection import Selection
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, pack, run
from tests.builders.tflite_plans import import_model, planned_model, solved
from tests.builders.tflite_row_networks import bottlenecks, row_network

SAVED = Path(__file__).parents[2] / "data" / "tflite"
MODELS = {"loops": pack(bottlenecks().model), "while": networks.with_while()}
LOOPS = MODELS["loops"]
OPTIONS = {"kernels": "cmsis-nn-dsp", "overlap": "cmsis-nn", "cascade": True}


@pytest.fixture(scope="module")
def instance():
    return import_model(LOOPS, **OPTIONS)


@pytest.fixture(scope="module")
def plan(instance):
    return solved(instance)


def written(folder, data, instance, plan):
    (folder / "model.tflite").write_bytes(data)
    with warnings.catch_warnings(action="ignore"):
        allocator.save(folder / "out.tflite", instance, plan, original=folder / "model.tflite")
    return (folder / "out.tflite").read_bytes()


@pytest.mark.parametrize("name", MODELS)
def test_only_solve_searches(name, tmp_path, monkeypatch):
    plan = solved(import_model(MODELS[name], **OPTIONS))
    assert plan.rewrite.inner and plan.status == "feasible"
    monkeypatch.setattr(portfolio, "solve", None)
    instance = import_model(MODELS[name], **OPTIONS)
    allocator.save(tmp_path / "instance.json", instance)
    allocator.save(tmp_path / "plan.json", instance, plan)
    instance, loaded = allocator.load(tmp_path / "instance.json"), allocator.load_plan(tmp_path / "plan.json")
    assert loaded == plan == pickle.loads(pickle.dumps(replace(loaded)))
    allocator.check(instance, loaded)
    planned = written(tmp_path, MODELS[name], instance, loaded)
    assert planned != MODELS[name] and run(planned, 2) == run(MODELS[name], 2)


def test_a_converted_instance_gets_the_same_loops(instance, plan, tmp_path):
    allocator.save(tmp_path / "instance.json", instance)
    assert (tmp_path / "instance.json").stat().st_size < 3 * len(LOOPS)
    assert solved(allocator.load(tmp_path / "instance.json")) == plan


def test_the_file_is_the_same_at_any_speed_and_time_limit(instance, plan, monkeypatch):
    expected = planned_model(LOOPS, instance, plan).data
    for step, limit, workers in ((1e-6, 10, 1), (1e-3, 60, 2), (0, 5, 4)):
        ticks = iter(range(10**9))
        monkeypatch.setattr(budget.Clock, "now", lambda _, ticks=ticks, step=step: step * next(ticks))
        other = allocator.solve(instance, time_limit=limit, workers=workers)
        assert other.rewrite.finished and planned_model(LOOPS, instance, other).data == expected


def test_a_choice_that_is_cut_short_says_so_even_in_a_quiet_build(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(LOOPS)
    assert main(["solve", "model.tflite", "--cascade", "--time-limit", "0", "-q", "-o", "plan.json"]) == 0
    assert "cut the choice of loops short" in capsys.readouterr().err
    assert json.loads(Path("plan.json").read_text())["rewrite"]["finished"] is False


def test_a_warm_start_keeps_its_loops_with_no_time_to_choose(instance, plan):
    again = allocator.solve(instance, time_limit=0, warm_start=plan)
    assert (again.rewrite.loops, again.peak) == (plan.rewrite.loops, plan.peak)


def test_ctrl_c_during_the_choice_gives_the_best_plan_so_far(instance, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(trials, "Selection", interrupt)
    plan = allocator.solve(instance)
    assert plan.found and not plan.rewrite.finished


def test_callbacks_get_plans_that_check_and_bounds_that_hold(instance):
    plans, bounds = [], []
    last = allocator.solve(instance, on_improvement=plans.append, on_progress=lambda _, b: bounds.append(b))
    assert plans and max(bounds) <= last.bound == 32 * 32 * 4
    for each in plans:
        allocator.check(instance, each)


def test_baselines_do_without_loops_and_claim_nothing_against_them(instance, plan):
    auto, *others = allocator.compare({"model": instance}, workers=1)
    assert auto.peak == plan.peak < min(row.peak for row in others)
    assert {(row.status, row.bound) for row in (auto, *others)} == {("feasible", plan.bound)}


def test_the_points_of_a_front_record_their_loops(instance, plan):
    (point,) = allocator.pareto(instance, workers=1)
    allocator.check(instance, point)
    assert point.peak == plan.peak


def with_capacity(instance, capacity):
    return replace(instance, pools=[replace(instance.pools[0], capacity=capacity), *instance.pools[1:]])


def test_the_least_head_that_is_advised_can_be_asked_for(instance, plan):
    failed = solved(with_capacity(instance, 5000))
    least = failed.explanation.smallest_capacity
    assert failed.status == "unknown" and f"{least:,}" in failed.reason
    assert solved(with_capacity(instance, least)).peak <= least <= plan.peak


def test_changes_to_the_instance_outlast_the_rewrite(instance, plan):
    inside = instance.op_named["ADD#3"]
    changes = {"image": {"offset": 64}, inside.outputs[0].tensor: {"alignment": 256}}
    changed = replace(instance, tensors=[replace(t, **changes.get(t.name, {})) for t in instance.tensors])
    other = solved(changed)
    assert other.rewrite.loops and all(inside.name not in loop.ops for loop in other.rewrite.loops)
    assert other.buffer_named["image"].offset == 64
    assert other.buffer_named[inside.outputs[0].tensor].offset % 256 == 0
    with pytest.raises(InvalidPlanError, match="is pinned to 64"):
        allocator.check(changed, plan)


def piled(inner):
    return replace(inner, offsets=dict.fromkeys(inner.offsets, 0))


@pytest.mark.parametrize(
    "change",
    [
        lambda each: {"loops": (TflmLoop(("ADD#3", "CONV_2D#0"), 1), TflmLoop(("ADD#3",), 1))},
        lambda each: {"loops": tuple(replace(loop, rows=2 * loop.rows) for loop in each.loops)},
        lambda each: {"loops": (TflmLoop(("NEG#0",), 1),)},
        lambda each: {"loops": (TflmLoop((), 0),)},
        lambda each: {"loops": None},
        lambda each: {"inner": tuple(map(piled, each.inner))},
        lambda each: {"inner": tuple(replace(inner, offsets={}) for inner in each.inner)},
    ],
)
def test_an_edited_record_is_refused(instance, plan, change):
    with pytest.raises(InvalidPlanError):
        allocator.check(instance, replace(plan, rewrite=replace(plan.rewrite, **change(plan.rewrite))))


@pytest.mark.parametrize("change", [piled, lambda inner: replace(inner, order=inner.order[::-1])])
def test_an_edited_plan_of_a_subgraph_is_refused(change):
    instance = import_model(MODELS["while"])
    plan = solved(instance)
    edited = replace(plan.rewrite, inner=tuple(map(change, plan.rewrite.inner)))
    with pytest.raises(InvalidPlanError, match="in subgraph"):
        allocator.check(instance, replace(plan, rewrite=edited))


def test_a_plan_with_loops_needs_the_flag(plan):
    with pytest.raises(InvalidPlanError, match="--cascade"):
        allocator.check(import_model(LOOPS, kernels="cmsis-nn-dsp"), plan)


@pytest.mark.parametrize("skeleton", ["", "AAAA", "é", 7, None])
def test_a_damaged_skeleton_is_refused(instance, skeleton):
    damaged = replace(instance, meta={"tflite": {**instance.meta["tflite"], "model": skeleton}})
    with pytest.raises(InputError, match="convert the model again"):
        allocator.solve(damaged)


def test_convert_shows_the_instance_that_a_plan_is_for(instance, plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    allocator.save("instance.json", instance)
    allocator.save("plan.json", instance, plan)
    assert main(["convert", "instance.json", "--plan", "plan.json", "-o", "loops.json"]) == 0
    assert set(allocator.load("loops.json").op_named) == {command.op for command in plan.commands}
    assert main(["check", "loops.json", "plan.json"]) == 0


@pytest.mark.parametrize(("name", "is_saved"), list(product(MODELS, (False, True))))
def test_a_plan_from_before_plans_recorded_their_rewrite_still_makes_its_model(name, is_saved, tmp_path):
    data, plan = MODELS[name], allocator.load_plan(SAVED / f"{name}.plan.json")
    instance = allocator.load(SAVED / f"{name}.json") if is_saved else import_model(data, **OPTIONS)
    planned = written(tmp_path, data, instance, plan)
    assert planned != data and run(planned, 2) == run(data, 2)


def test_such_a_plan_is_refused_if_its_loop_no_longer_fits(instance):
    plan = allocator.load_plan(SAVED / "loops.plan.json")
    smaller = [replace(each, size=16) if ".scratch" in each.name else each for each in plan.buffers]
    with pytest.raises(InvalidPlanError, match="solve again"):
        allocator.check(instance, replace(plan, buffers=smaller))


@pytest.mark.parametrize("seed", range(12))
def test_rough_prices_lose_little_against_pricing_every_loop_exactly(seed):
    rewriter = Rewriter(import_model(row_network(seed), kernels="reference", cascade=True))
    program, forever = ModelProgram(rewriter.model, rewriter.options, Callees(), ()), budget.Deadline(1e9)
    order = tuple(op.name for op in program.graph.operators)
    lazy, exact = LoopPrices(program, order, ()), LoopPrices(program, order, ())
    heights = (1, *LoopCosts(exact, 2000, Goal(), TIME_WEIGHT).taller)
    for end, height in product(range(len(order)), heights):
        for start, _ in list(exact.ending_at(end, height, forever)):
            exact.exact(start, end, height, forever)
    found, best = (Selection(LoopCosts(each, 2000, Goal(), TIME_WEIGHT), forever) for each in (lazy, exact))
    assert found.estimate[1] == pytest.approx(best.estimate[1], rel=0.01)


def test_a_rough_price_counts_the_kernels_scratch():
    """The ESP32-S3's kernels copy their filter, which here is larger than all the rows of a loop."""
    net = Net()
    x = net.conv(net.conv(net.input([1, 32, 4, 64], "INT8"), 128), 16)
    rewriter = Rewriter(import_model(net.build(x), kernels="esp-nn-s3", cascade=True))
    program, forever = ModelProgram(rewriter.model, rewriter.options, Callees(), ()), budget.Deadline(1e9)
    prices = LoopPrices(program, tuple(op.name for op in program.graph.operators), ())
    rough = dict(prices.ending_at(1, 1, forever))[0]
    exact = prices.exact(0, 1, 1, forever)
    assert rough.placements[0][0] == pytest.approx(exact.placements[0][0], rel=0.1)
