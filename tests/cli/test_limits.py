"""At a limit the answer is right, and past it the refusal is quick and clear."""

import errno
import json
import random
import subprocess
import sys

import pytest

import allocator
from allocator import InputError, Instance, Op, Operand, Path, Pool, Tensor, Weights, api
from allocator.api.baseline import best_baseline
from allocator.cli import main, searching
from allocator.problem import hardware, validation


@pytest.mark.parametrize("key", ["read_bandwidth", "write_bandwidth", "clock_hz", "weight"])
def test_a_number_too_small_to_reckon_with_is_bad_input(tmp_path, capsys, key):
    (tmp_path / "in.json").write_text(json.dumps({"clock_hz": 1, "pools": [{"name": "s", key: 1e-320}]}))
    assert main(["solve", str(tmp_path / "in.json")]) == 2
    assert "at least 1e-60, not 1e-320" in capsys.readouterr().err


def test_the_slowest_pool_that_is_allowed_is_planned_drawn_and_read_back(tmp_path):
    most = 2**56
    instance = Instance(
        clock_hz=most,
        objective=Weights(peak=0.5, cycles=most),
        pools=[Pool("s", read_bandwidth=1e-60, clock_hz=1e-60, burst=most)],
        tensors=[Tensor("x", most - 1)],
        ops=[Op("f", [Operand("x", passes=most, run=1)])],
    )
    plan = allocator.solve(instance, time_limit=0.2)
    assert plan.cycles == (most - 1) * most**3 * 10**120
    for name in ("plan.json", "plan.html", "plan.svg", "plan.h", "plan.trace.json"):
        allocator.save(tmp_path / name, instance, plan)
    allocator.check(instance, allocator.load_plan(tmp_path / "plan.json"))


@pytest.mark.parametrize("weight", [0.1, 1e-30])
def test_a_front_keeps_its_proofs_whatever_the_weights(weight):
    pools = [Pool("a", weight=weight), Pool("b", weight=weight / 2, read_bandwidth=1)]
    instance = Instance(pools=pools, tensors=[Tensor("x", 8, live=(0, 2)), Tensor("y", 4, live=(1, 3))])
    front = allocator.pareto(instance)
    assert [plan.cycles for plan in front] == [12, 8, 4, 0]
    assert front[0].status == front[-1].status == "optimal"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_too_many_tensors_are_refused_before_the_text_is_parsed(tmp_path, encoding):
    (tmp_path / "in.json").write_text('"size"' * 4_000_001, encoding)
    with pytest.raises(InputError, match="the limit is 4,000,000 tensors"):
        allocator.load(tmp_path / "in.json")


@pytest.mark.parametrize(("key", "most"), [("ops", validation.MOST_OPS), ("paths", 4096)])
def test_too_long_a_list_is_refused_before_any_item_is_read(tmp_path, key, most):
    (tmp_path / "in.json").write_text(json.dumps({"pools": [0], "tensors": [0], key: [0] * (most + 1)}))
    with pytest.raises(InputError, match=f"{key}: there are {most + 1:,}, and the limit is {most:,}"):
        allocator.load(tmp_path / "in.json")


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_running_out_of_memory_is_neither_a_fault_nor_a_proof(monkeypatch, capsys, error):
    def solve(*_, **__):
        raise error

    monkeypatch.setattr(api, "solve", solve)
    assert main(["solve", __file__.replace("cli/test_limits.py", "data/graph.json")]) == 3
    assert capsys.readouterr().err.startswith("allocator solve: error: out of memory")


@pytest.mark.parametrize("module", ["allocator.base.errors", "numpy", "allocator.cli.solve"])
@pytest.mark.parametrize(
    ("start", "words"),
    [
        ("from allocator.cli import solve_main; sys.exit(solve_main())", ["in.json"]),
        ("from allocator.cli import main; sys.exit(main())", ["solve", "in.json"]),
        ("import runpy; runpy.run_module('allocator', run_name='__main__')", ["solve", "in.json"]),
    ],
    ids=["solve", "allocator", "python -m allocator"],
)
def test_ctrl_c_during_imports_prints_one_line(module, start, words):
    script = (
        "import signal, sys\n"
        "class Finder:\n"
        "    def find_spec(name, *_):\n"
        f"        if name == {module!r}: signal.raise_signal(signal.SIGINT)\n"
        f"sys.meta_path.insert(0, Finder)\n{start}"
    )
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(": ")[2]) == (130, "interrupted\n")


def test_each_public_name_is_the_object_that_its_own_module_defines():
    names = set(allocator.__all__) - {"__version__"}
    assert names <= set(dir(allocator))
    aliases = {"Command", "Status"}
    assert all(getattr(allocator, name).__module__.startswith("allocator") for name in names - aliases)
    assert (allocator.check, allocator.load, allocator.solve) == (api.check, api.load, api.solve)
    assert (Path, allocator.load_plan) == (hardware.Path, api.load_plan)


def test_with_no_time_to_search_the_plan_is_no_worse_than_the_baseline_on_its_page(tmp_path, monkeypatch):
    rng = random.Random(0)
    tensors = [Tensor(f"t{i}", rng.randint(1, 999), live=(i, i + rng.randint(1, 30))) for i in range(200)]
    instance = Instance(tensors=tensors)
    allocator.save(tmp_path / "in.json", instance)
    baseline = best_baseline(instance)[1]
    assert allocator.solve(instance, time_limit=0).peak > baseline.peak
    monkeypatch.setattr(searching, "seconds_left", lambda *_, **__: 0)
    outputs = ["-o", str(tmp_path / "plan.html"), "-o", str(tmp_path / "plan.json")]
    assert main(["solve", str(tmp_path / "in.json"), *outputs]) == 0
    plan = allocator.load_plan(tmp_path / "plan.json")
    allocator.check(instance, plan)
    assert plan.bound <= plan.peak <= baseline.peak
