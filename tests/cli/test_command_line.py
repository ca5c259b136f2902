"""Every command, called as a user would call it."""

import csv
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import allocator
from allocator import api
from allocator.cli import main, solve_main, values
from allocator.search import baselines
from tests.builders import onnx_models, tflite_builder

ROOT = Path(__file__).parents[2]
ROWS = "id,lower,upper,size\nb1,0,3,4\nb2,3,9,4\nb3,0,9,4\nb4,9,21,4\nb5,0,21,4\n"
MODULE = [sys.executable, "-m", "allocator"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/data", tmp_path, dirs_exist_ok=True)
    (tmp_path / "in.csv").write_text(ROWS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def call(line, expect=0):
        status = main(line.split() if isinstance(line, str) else line)
        printed = capsys.readouterr()
        assert status == expect, printed
        return printed

    return call


@pytest.fixture
def settings(monkeypatch):
    """What each call of the solver was given."""
    calls, solve = [], api.solve
    monkeypatch.setattr(
        api, "solve", lambda instance, **given: calls.append(given) or solve(instance, **given)
    )
    return calls


def read(name):
    return json.loads(Path(name).read_text())


def test_a_graph_is_solved_written_in_every_form_and_checked(run):
    outputs = ["plan.json", "plan.h", "plan.html", "plan.svg", "plan.trace.json"]
    printed = run(f"solve graph.json --objective fit -o {' -o '.join(outputs)}")
    assert printed.out.startswith("Peak") and "exposed transfer" not in printed.out
    assert f"Wrote {', '.join(outputs)}" in printed.out
    assert "traceEvents" in read("plan.trace.json")
    assert "#define" in Path("plan.h").read_text()
    assert ElementTree.parse("plan.svg").getroot().tag.endswith("svg")
    assert "is valid" in run("check graph.json plan.json").out
    assert "past the 100 bytes of pool 'sram'" in run("check graph.json plan.json --capacity 100", 1).out


def test_check_says_whether_a_plan_is_unsafe_or_only_mistimed(run):
    kernel, flags = "on_targets/kernel.json", "--target ascend-a5"
    allocator.save("any_events.json", replace(allocator.load(kernel, target="ascend-a5"), events=None))
    line = "check any_events.json on_targets/ascend-a5.earlier.json"
    assert "It is safe to run, but mistimed" in run(line, 1).out
    assert "It is unsafe" in run(f"{line} --capacity ub=1K", 1).out
    assert "no 'events'" in run(f"check {kernel} on_targets/ascend-a5.earlier.json {flags}", 1).out
    run(f"solve {kernel} {flags} --warm-start on_targets/ascend-a5.earlier.json --time-limit 0 -o new.json")
    run(f"check {kernel} new.json {flags}")


def test_a_page_has_a_baseline_beside_our_plan(run):
    run("solve in.csv -o plan.html")
    assert "first-fit" in Path("plan.html").read_text(encoding="utf-8")


def test_standard_input_and_output_carry_only_json(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("graph.json").read_bytes())))
    printed = run("solve - --objective fit -o - -o plan.json")
    assert json.loads(printed.out) == read("plan.json")
    assert printed.err == "note: Made for the tests.\n"


def test_upper_case_endings_and_spaces(run):
    Path("my buffers.CSV").write_text(ROWS)
    run(["solve", "my buffers.CSV", "-o", "my plan.JSON"])
    assert read("my plan.JSON")["peak"] == 12


def test_minimalloc_s_own_command_line(settings, capsys):
    words = "--capacity=12 --input=in.csv --output=out.csv --timeout=60s --validate --nohatless_pruning"
    assert solve_main(words.split()) == 0
    assert "Validation PASS" in capsys.readouterr().out
    rows = Path("out.csv").read_text().splitlines()
    assert [row.rpartition(",")[0] for row in rows] == ROWS.splitlines()
    assert main(["check", "in.csv", "out.csv", "--capacity", "12"]) == 0
    assert solve_main([*words.split(), "-minimize_capacity=true"]) == 0
    assert [call["objective"] for call in settings] == ["fit", "weighted"]


@pytest.mark.skipif(not shutil.which("minimalloc"), reason="MiniMalloc is not on PATH")
def test_minimalloc_validates_our_plan(run):
    run("solve --capacity=16 --input=buffers.csv --output=out.csv")
    words = ["minimalloc", "--capacity=16", "--input=out.csv", "--output=again.csv", "--validate"]
    assert "PASS" in subprocess.run(words, capture_output=True, text=True, check=True).stderr


def test_with_no_plan_only_json_and_pictures_are_written(run):
    printed = run("solve in.csv --capacity 11 -o plan.json -o plan.csv -o plan.h -o plan.svg", 1)
    assert sorted(path.name for path in Path().glob("plan.*")) == ["plan.json", "plan.svg"]
    assert read("plan.json")["status"] == "infeasible"
    assert "12 bytes" in read("plan.json")["reason"]
    assert "plan.csv was not written" in printed.out


def test_running_out_of_time_is_status_3(run, monkeypatch):
    monkeypatch.setattr(
        api, "solve", lambda *_, **__: allocator.Plan(status="unknown", reason="time ran out")
    )
    assert json.loads(run("solve in.csv -o -", 3).out)["reason"] == "time ran out"


def test_a_fault_of_ours_is_not_taken_for_a_proof(run, monkeypatch):
    monkeypatch.setattr(api, "solve", lambda *_, **__: 1 / 0)
    assert "please report it" in run("solve in.csv", 70).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve", "give a FILE"),
        ("sovle in.csv", "invalid choice"),
        ("solve missing.json", "missing.json: cannot read it: no such file"),
        ("solve notes.txt", "its name must end in .json, .csv, .tflite, .onnx"),
        ("solve in.csv --input in.csv", "not both"),
        ("solve in.csv -o plan.json -o nowhere/plan.json", "the folder 'nowhere' does not exist"),
        ("solve in.csv -o plan.json -o plan.txt", "an output's name must end in"),
        ("solve in.csv -o ./in.csv", "it is an input too"),
        ("solve in.csv -o plan.tflite", "can only be made from the original .tflite"),
        ("solve in.csv -o plan.trace.json", "live ranges have none"),
        ("solve graph.json -o plan.csv", "a CSV file cannot hold a graph"),
        ("solve in.csv --capacity 1KB", "ambiguous"),
        ("solve in.csv --capacity scrach=1K", "did you mean 'scratch'"),
        ("solve in.csv --time-limit nan", "must be a time"),
        ("solve in.csv --workers 0", "must be a whole number from 1"),
        ("solve in.csv --keep-order", "--keep-order is only for graphs"),
        ("solve in.csv --overlap tflm-reference", "--overlap is only for .tflite"),
        ("solve in.csv --verify", "--verify is only for .tflite"),
        ("solve graph.json --dim n=1", "--dim is only for .onnx"),
        ("solve in.csv --memory-mode Sram_Only", "--memory-mode needs --target"),
        ("solve graph.json --target ethos-u55-128", "it has pools of its own"),
        (["solve", str(ROOT / "instances/matmul_add.json")], "'gm'; list its 'pools', or give a --target"),
        (["solve", str(ROOT / "models/cortex-m7.json")], "this is a hardware model"),
        ("solve in.csv --warm-start graph.json", "this is not a plan"),
        ("check in.csv in.csv", "'b1' has no 'offset'"),
        ("convert graph.json -o graph.json", "it is an input too"),
        ("pareto graph.json --save-plans nowhere", "does not exist"),
        ("compare missing.csv", "cannot read it"),
    ],
)
def test_bad_usage_is_refused_before_any_solving(run, settings, line, message):
    before = sorted(Path().iterdir())
    printed = run(line, 2)
    assert message in printed.err
    assert (printed.out, settings, sorted(Path().iterdir())) == ("", [], before)


def test_a_bare_capacity_goes_to_the_one_pool_that_counts(run):
    def capacities(line):
        return {
            pool["name"]: pool.get("capacity") for pool in json.loads(run(f"convert {line}").out)["pools"]
        }

    assert capacities("ranges.json --capacity 2K") == {"tcm": 2048, "dram": None}
    assert capacities("ranges.json --capacity dram=1MiB --capacity 64") == {"tcm": 64, "dram": 2**20}
    assert capacities("in.csv --target ethos-u55-128 --capacity 128K") == {"sram": 2**17, "flash": None}
    Path("two.json").write_text('{"pools": [{"name": "a"}, {"name": "b"}]}')
    assert "as in a=64" in run("convert two.json --capacity 64", 2).err


def test_an_instance_may_name_the_pools_of_its_target(run):
    Path("bare.json").write_text('{"tensors": [{"name": "t", "size": 4, "live": [0, 1], "home": "sram"}]}')
    assert json.loads(run("solve bare.json --target ethos-u55-128 -o -").out)["pools"]["sram"] == 4


def test_the_limit_leaves_time_for_the_rest_of_the_command(run, settings):
    run("solve in.csv --time-limit 5 -o plan.json --warm-start buffers.plan.csv")
    assert settings[0]["time_limit"] < 4.9
    assert len(settings[0]["warm_start"].buffers) == 3
    for _ in range(2):
        run("solve in.csv --time-limit 5 --reproducible")
    assert settings[1] == settings[2]


@pytest.mark.parametrize(("text", "seconds"), [("2.5", 2.5), ("60s", 60), ("1m30s", 90), ("250ms", 0.25)])
def test_times(text, seconds):
    assert values.seconds(text) == seconds


def test_convert_goes_both_ways(run):
    run("convert buffers.csv -o instance.json")
    run("convert instance.json -o again.csv")
    assert allocator.load("again.csv") == allocator.load("buffers.csv")


def test_model_files_take_their_own_flags(run):
    Path("model.tflite").write_bytes(tflite_builder.example_model())
    Path("model.onnx").write_bytes(onnx_models.classifier("batch"))
    printed = run("solve model.tflite --overlap tflm-reference --verify --time-limit 1 -o planned.tflite")
    assert "CMSIS-NN" in printed.out
    assert b"OfflineMemoryAllocation" in Path("planned.tflite").read_bytes()
    assert '"keep": true' in run("convert model.tflite --keep-inputs").out
    assert "batch" in run("convert model.onnx", 2).err
    assert '"overlaps"' in run("convert model.onnx --dim batch=2 --in-place").out


def test_compare_goes_on_past_a_file_that_it_cannot_read(run):
    Path("=cmd().csv").write_text(ROWS)
    printed = run("compare =cmd().csv missing.csv -o rows.json -o rows.csv", 2)
    assert "missing.csv: cannot read it" in printed.err
    assert "greedy-by-size" in printed.out
    assert {row["peak"] for row in read("rows.json")["rows"] if row["solver"] == "auto"} == {12}
    assert {row["instance"] for row in csv.DictReader(Path("rows.csv").read_text().splitlines())} == {
        "'=cmd().csv"
    }


def test_pareto_saves_a_valid_plan_for_each_point(run):
    Path("plans").mkdir()
    pools = [{"name": "fast"}, {"name": "slow", "weight": 0, "read_bandwidth": 1}]
    tensors = [{"name": name, "size": size, "live": [0, 1]} for name, size in (("a", 4), ("b", 8))]
    Path("two.json").write_text(json.dumps({"pools": pools, "tensors": tensors}))
    run("pareto two.json -o front.json -o front.svg --save-plans plans")
    points = read("front.json")["points"]
    assert [(point["peak"], point["cycles"]) for point in points] == [(0, 12), (4, 8), (8, 4), (12, 0)]
    for number, point in enumerate(points, 1):
        assert read(f"plans/point-{number}.json") == point
        run(f"check two.json plans/point-{number}.json")
    assert ElementTree.parse("front.svg").getroot().tag.endswith("svg")
    Path("plans/point-notes.json").touch()
    assert "left from an earlier run" in run("pareto in.csv --capacity 4 --save-plans plans", 1).out
    assert "uses that name" in run("pareto in.csv --save-plans plans -o ./plans/point-9.json", 2).err
    Path("plans/point-12.json").write_bytes(Path("two.json").read_bytes())
    assert "an input too" in run("pareto plans/point-12.json --save-plans plans", 2).err
    run("pareto in.csv --points 2 --save-plans plans")
    assert sorted(path.name for path in Path("plans").iterdir()) == ["point-1.json", "point-notes.json"]
    assert json.loads(run("pareto in.csv --capacity 4 -o -", 1).out)["status"] == "infeasible"


def test_help_version_targets_and_schema(run):
    assert run("--version").out == f"tensor-allocator {allocator.__version__}\n"
    for command in ("", "solve", "check", "convert", "compare", "pareto", "targets", "schema"):
        assert "examples:" in run(f"{command} --help").out
    assert "ethos-u85-256" in run("targets").out
    assert "limits sram" in " ".join(run("targets ethos-u55-128").out.split())
    assert "buffers" in json.loads(run("schema plan").out)["properties"]


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("instance", 'engine (string) What runs it. Default: "compute".'),
        ("plan", "commands (list of OpCommand or CopyCommand)"),
        ("target", "memory_modes (list of Variant)"),
    ],
)
def test_the_fields_are_listed_for_people(run, kind, line):
    assert line in " ".join(run(f"schema {kind} --text").out.split())


@pytest.mark.parametrize(("capacity", "status", "verdict"), [(12, 0, "optimal"), (11, 1, "infeasible")])
def test_a_process_ends_without_tearing_anything_down(capacity, status, verdict):
    script = (
        "import sys, weakref\n"
        "from allocator import api, cli\n"
        "solve, watched = api.solve, []\n"
        "def watching(instance, **settings):\n"
        "    watched.append(weakref.ref(instance, lambda _: print('freed', file=sys.stderr)))\n"
        "    return solve(instance, **settings)\n"
        "api.solve = watching\n"
        "status = cli.solve_main()\n"
        "print('buffered', end='')\n"
        "sys.exit(status)"
    )
    words = [sys.executable, "-c", script, "in.csv", "--capacity", str(capacity), "-o", "plan.json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, read("plan.json")["status"]) == (status, verdict)
    assert "freed" not in done.stderr
    assert done.stdout.endswith("Wrote plan.json\nbuffered")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_help_that_cannot_be_written_is_no_traceback():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*MODULE, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode in (0, 2)  # Unbuffered, `argparse` itself ignores the failure.
    assert "Traceback" not in done.stderr


def test_a_name_that_the_console_cannot_show_is_spelt_out():
    Path("重み.csv").write_text(ROWS)
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [*MODULE, "solve", "重み.csv", "-v"], capture_output=True, env=environment, check=True
    )
    assert rb"\u91cd\u307f.csv" in done.stdout


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*MODULE, "solve", "in.csv", "-o", "plan.json"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr, read("plan.json")["peak"]) == (0, b"", 12)


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_writes_the_best_plan():
    screen, terminal = os.openpty()
    rng, names = random.Random(0), [f"t{index}" for index in range(200)]  # Far too hard to prove.
    tensors = [{"name": n, "size": rng.randint(50, 99), "conflicts": rng.sample(names, 50)} for n in names]
    Path("hard.json").write_text(json.dumps({"tensors": tensors}))
    words = [*MODULE, "solve", "hard.json", "--time-limit", "300", "-o", "plan.json"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"gap" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    os.close(screen)
    assert b"best" in shown
    assert main(["check", "hard.json", "plan.json"]) == 0


def test_the_default_objective_with_a_capacity_points_to_cycles(run):
    line = ["solve", "model.tflite", "--target", "ethos-u55-128", "--capacity", "1MiB", "--time-limit", "0.3"]
    Path("model.tflite").write_bytes(tflite_builder.example_model())
    assert "--objective cycles" in run(line).out
    assert "--objective cycles" not in run([*line, "--objective", "weighted"]).out
    assert "--objective cycles" not in run("solve in.csv --capacity 64").out


def test_a_page_has_its_inputs_name_and_what_sets_each_pool(run):
    run("solve in.csv -o plan.html")
    page = Path("plan.html").read_text()
    assert "<title>in.csv" in page
    assert "Highlight" in page


def test_the_library_draws_the_baseline_on_request():
    instance = allocator.load("in.csv")
    plan = allocator.solve(instance)
    for baseline in (False, True):
        allocator.save("plan.html", instance, plan, baseline=baseline)
        assert any(name in Path("plan.html").read_text() for name in baselines.METHODS) == baseline
