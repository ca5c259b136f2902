"""What a compiler that embeds the library relies on."""

import copy
import logging
import math
import pickle
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import allocator
from allocator import InputError, Instance, Op, Tensor
from allocator.portfolio.options import SOLVERS
from instances import generators

HARD = {
    "ranges": generators.tiered_ranges(150),
    "order": generators.randomly_wired(60),
    "transfers": generators.weight_streaming(12),
}
each_kind = pytest.mark.parametrize("instance", HARD.values(), ids=HARD)


def quickly(instance, **options):
    return allocator.solve(instance, time_limit=0.2, reproducible=True, **options)


def test_the_public_names_are_these():
    """Removing one breaks released programs, and adding one is a promise."""
    names = """AllocatorError AllocatorWarning Buffer BufferNode Command CopyCommand Engine Explanation Gap
    InnerPlan InputError Instance InvalidPlanError LoopBuffer LoopCommand LoopWait MissingExtraError
    NpuModel Op OpCommand Operand Overlap PartNode Path Pipeline Plan Pool Rewrite Row Status
    Target Tensor TflmArena TflmLoop Traffic View Weights Window
    __version__ check compare from_networkx from_torch lifetime_graph
    load load_plan load_target pareto rewritten save solve training_step unroll"""
    assert sorted(allocator.__all__) == names.split()
    assert all(hasattr(allocator, name) for name in allocator.__all__)


@each_kind
def test_with_no_time_at_all_the_quickest_plan_is_returned(instance):
    assert allocator.solve(instance, time_limit=0).found


@each_kind
def test_it_prints_nothing_and_changes_neither_its_input_nor_global_state(instance, capfd):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            signal.getsignal(signal.SIGINT),
            logging.root.handlers[:],
        )

    before, original = state(), copy.deepcopy(instance)
    allocator.solve(instance, time_limit=0.3, solver="cpsat")
    allocator.solve(instance, time_limit=0.2)
    assert (state(), instance) == (before, original)
    assert capfd.readouterr() == ("", "")


def test_calls_from_several_threads_do_not_disturb_each_other():
    instances = list(HARD.values())
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(quickly, instances * 2)) == list(map(quickly, instances)) * 2


@each_kind
def test_each_better_plan_reaches_the_callback(instance):
    seen, progress = [], []
    plan = quickly(instance, on_improvement=seen.append, on_progress=lambda *pair: progress.append(pair))
    objectives = [each.objective for each in seen]
    assert objectives == sorted(set(objectives), reverse=True)
    assert progress[-1] == (objectives[-1], plan.bound) == (plan.objective, plan.bound)
    for each in seen:
        allocator.check(instance, each)


@each_kind
def test_the_callback_can_stop_the_search(instance):
    seen = []
    plan = allocator.solve(
        instance, time_limit=math.inf, on_improvement=lambda plan: seen.append(plan) or True
    )
    assert len(seen) == 1
    assert plan.objective <= seen[0].objective


@each_kind
def test_ctrl_c_returns_the_best_plan_so_far(instance):
    sent = []

    def interrupt(objective, bound):
        if objective is not None and not sent:
            sent.append(objective)
            signal.raise_signal(signal.SIGINT)

    assert allocator.solve(instance, time_limit=3600, on_progress=interrupt).objective <= sent[0]


def test_an_error_in_a_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        allocator.solve(generators.tiled_matmul_add(1), solver="cpsat", on_improvement=lambda plan: 1 / 0)


@each_kind
def test_a_warm_start_is_never_made_worse(instance):
    good = quickly(instance)
    assert allocator.solve(instance, time_limit=0, warm_start=good).objective <= good.objective


def test_a_plan_that_is_only_mistimed_serves_as_a_warm_start():
    instance = HARD["transfers"]
    good = quickly(instance)
    mistimed = replace(good, commands=[replace(each, end=each.start) for each in good.commands], space=None)
    with pytest.raises(allocator.InvalidPlanError) as refusal:
        allocator.check(instance, mistimed)
    assert refusal.value.verdict == "mistimed"
    assert allocator.solve(instance, time_limit=0).objective > good.objective
    assert allocator.solve(instance, time_limit=0, warm_start=mistimed).objective <= good.objective


def test_a_warm_start_from_another_instance_is_only_advice():
    earlier = quickly(HARD["transfers"])
    for other in (generators.weight_streaming(9, seed=1), HARD["order"], HARD["ranges"]):
        assert quickly(other, warm_start=earlier).found


@each_kind
def test_auto_is_never_worse_than_a_baseline(instance):
    best = allocator.solve(instance, time_limit=0.7, reproducible=True).objective
    others = [quickly(instance, solver=solver) for solver in SOLVERS[2:]]
    assert best <= min(plan.objective for plan in others if plan.found)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ops", [None, []])
def test_an_empty_instance_has_an_empty_plan(solver, ops):
    plan = allocator.solve(Instance(ops=ops), solver=solver)
    assert (plan.status, plan.objective, plan.buffers) == ("optimal", 0, ())


@pytest.mark.parametrize("solver", ["auto", "cpsat"])
def test_sizes_of_2_to_the_48_do_not_overflow(solver):
    sizes = dict(zip("xabcdy", (2**48, 2**48 - 1, 2**48 - 59, 2**47 + 1, 3, 1), strict=True))
    flow = {"a": "x", "b": "x", "c": "a", "d": "b", "y": "cd"}
    instance = Instance(
        pools=[allocator.Pool("ram", read_bandwidth=3)],
        tensors=[Tensor(name, size) for name, size in sizes.items()],
        ops=[Op(name, list(inputs), [name]) for name, inputs in flow.items()],
    )
    plan = allocator.solve(instance, solver=solver, objective="peak", time_limit=60)
    assert (plan.status, plan.peak) == ("optimal", sizes["x"] + sizes["a"] + sizes["d"])


def test_a_plan_survives_saving_and_pickling(tmp_path):
    instance = HARD["transfers"]
    plan = quickly(instance)
    allocator.save(tmp_path / "instance.json", instance)
    allocator.save(tmp_path / "plan.json", instance, plan)
    assert allocator.load(tmp_path / "instance.json") == instance
    assert allocator.load_plan(tmp_path / "plan.json") == plan == pickle.loads(pickle.dumps(plan))
    assert plan._repr_svg_().startswith("<svg")
    with pytest.raises(allocator.InvalidPlanError):
        allocator.save(tmp_path / "wrong.h", instance, replace(plan, buffers=plan.buffers[1:]))


def test_what_an_executor_passes_on_survives_pickling():
    instance = HARD["transfers"]
    too_small = Instance(pools=[allocator.Pool("sram", capacity=4)], tensors=[Tensor("x", 8, live=(0, 1))])
    things = [
        instance,
        quickly(too_small).explanation,
        allocator.load_target("ethos-u55-128"),
        *allocator.lifetime_graph(instance),
    ]
    assert pickle.loads(pickle.dumps(things)) == things
    error = pickle.loads(pickle.dumps(InputError("cause", "place", "file")))
    assert (type(error), str(error)) == (InputError, "file: place: cause")


@pytest.mark.parametrize(
    "options",
    [{"time_limit": -1}, {"workers": 0}, {"solver": "greedy"}, {"objective": "size"}, {"seed": 0.5}],
)
def test_a_wrong_argument_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        allocator.solve(Instance(), **options)


def test_sizes_may_have_units_and_buffers_are_found_by_name():
    instance = Instance(
        pools=[allocator.Pool("sram", capacity="1MiB")], tensors=[Tensor("x", "16KiB")], ops=[]
    )
    assert allocator.solve(instance).buffer_named["x"].size == 16384
    assert instance.pools[0].capacity == 2**20
