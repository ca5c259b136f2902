"""No command loses work or files, and what it writes suits the programs that read it next."""

import json
import sys
import time
from pathlib import Path

import pytest

import allocator
from allocator import api
from allocator.base.errors import InputError
from allocator.cli import inputs, minimalloc
from allocator.portfolio import range_methods
from tests.cli.test_command_line import folder, read, run  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def interrupt(monkeypatch):
    """Makes Ctrl-C arrive in the first search, before or after it has found a plan."""

    def arrange(*, found):
        search, calls = range_methods.solve, []

        def interrupted(*arguments):
            calls.append(search(*arguments) if found else None)
            raise KeyboardInterrupt

        monkeypatch.setattr(range_methods, "solve", interrupted)
        return calls

    return arrange


@pytest.mark.parametrize(
    ("command", "status", "key"), [("solve", 0, None), ("pareto", 0, "points"), ("compare", 130, "rows")]
)
def test_ctrl_c_keeps_the_plan_of_the_search_that_it_ends(run, interrupt, command, status, key):
    calls = interrupt(found=True)
    run(f"{command} in.csv -o out.json", status)
    results = read("out.json")[key] if key else [read("out.json")]
    assert ([result["peak"] for result in results], len(calls)) == ([12], 1)


@pytest.mark.parametrize("command", ["solve", "pareto", "compare"])
def test_ctrl_c_before_any_plan_leaves_the_old_output(run, interrupt, command):
    calls = interrupt(found=False)
    Path("out.json").write_text("old")
    run(f"{command} in.csv --capacity 12 -o out.json", 130)
    assert (Path("out.json").read_text(), len(calls)) == ("old", 1)


@pytest.mark.parametrize("command", ["solve", "convert", "pareto", "compare"])
def test_the_file_on_standard_input_is_not_overwritten(run, monkeypatch, command):
    with Path("ranges.json").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert "it is an input too" in run(f"{command} - -o ranges.json", 2).err


@pytest.mark.parametrize("output", ["p.json", "./p.json", "link.json"])
@pytest.mark.parametrize("status", [1, 3])
def test_a_run_that_finds_no_plan_leaves_its_warm_start(run, monkeypatch, output, status):
    run("solve in.csv -o p.json")
    Path("link.json").symlink_to("p.json")
    good = Path("p.json").read_bytes()
    if status == 3:
        monkeypatch.setattr(api, "solve", lambda *_, **__: allocator.Plan(status="unknown", reason="no time"))
    printed = run(f"solve in.csv --capacity 11 --warm-start p.json -q -o {output} -o other.json", status)
    assert f"{output} still has the earlier plan" in printed.err
    assert Path("p.json").read_bytes() == good
    assert read("other.json")["reason"]


def test_a_new_plan_replaces_its_warm_start_and_a_new_reason_an_old_one(run):
    run("solve in.csv --capacity 10 -o p.json", 1)
    first = read("p.json")["reason"]
    run("solve in.csv --capacity 11 --warm-start p.json -o p.json", 1)
    assert read("p.json")["reason"] != first
    run("solve in.csv --warm-start p.json -o p.json")
    assert read("p.json")["peak"] == 12


def test_only_a_plan_may_replace_the_warm_start(run):
    run("solve graph.json --objective fit -o p.json")
    Path("p.svg").symlink_to("p.json")
    Path("p.trace.json").hardlink_to("p.json")
    for output in ("p.svg", "p.trace.json"):
        assert "it is an input too" in run(f"solve graph.json --warm-start p.json -o {output}", 2).err


@pytest.mark.parametrize("command", ["solve", "convert", "pareto", "compare"])
def test_a_hardware_model_is_not_overwritten(run, command):
    assert "an input too" in run(f"{command} in.csv --target board.json -o board.json", 2).err


@pytest.mark.parametrize("solved", [False, True])
def test_the_library_does_not_overwrite_the_original(solved):
    instance = allocator.load("ranges.json")
    plan = allocator.solve(instance, time_limit=0) if solved else None
    with pytest.raises(InputError, match="it is an input too"):
        allocator.save("ranges.json", instance, plan, original="ranges.json")


@pytest.mark.parametrize(
    ("command", "second"),
    [("solve", "a.html"), ("convert", "a.csv"), ("pareto", "a.svg"), ("compare", "a.csv")],
)
def test_a_full_disk_leaves_every_old_output(run, monkeypatch, command, second):
    write, written = Path.write_bytes, []

    def write_one_only(path, data):
        if written:
            raise OSError(28, "No space left on device")
        written.append(write(path, data))

    for name in ("a.json", second):
        Path(name).write_text("old")
    before = sorted(Path().iterdir())
    monkeypatch.setattr(Path, "write_bytes", write_one_only)
    assert f"{second}: cannot write it: no space" in run(f"{command} in.csv -o a.json -o {second}", 2).err
    assert (Path("a.json").read_text(), Path(second).read_text()) == ("old", "old")
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize("command", ["solve", "pareto"])
def test_loading_that_takes_the_time_limit_is_pointed_out(run, monkeypatch, command):
    assert run(f"{command} in.csv --time-limit 600 -o -").err == ""
    read_file = inputs.read
    monkeypatch.setattr(inputs, "read", lambda file: time.sleep(0.1) or read_file(file))
    assert "left no time of the 0.1 s limit" in run(f"{command} in.csv --time-limit 0.1 -o -").err


@pytest.mark.parametrize(
    ("tensor", "warning", "commands"),
    [
        ({"name": "=1+1"}, "a spreadsheet would run these ids", ["convert", "solve"]),
        ({"name": " @sum"}, "a spreadsheet would run these ids", ["convert", "solve"]),
        ({"name": "x,y"}, "MiniMalloc cannot read quoted cells", ["convert", "solve"]),
        (
            {"live": [-4, 4], "gaps": [{"live": [-2, 0]}]},
            "gaps at negative times, as in 'b'",
            ["convert", "solve"],
        ),
        ({"offset": 8}, "MiniMalloc cannot read blank offsets", ["convert"]),
        ({"live": [-4, 4]}, "warning", []),
    ],
)
@pytest.mark.parametrize("command", ["convert", "solve"])
def test_a_csv_that_others_would_misread_is_exact_and_warned_of(run, command, tensor, warning, commands):
    tensors = [{"name": "a", "size": 4, "live": [0, 2]}, {"name": "b", "size": 4, "live": [0, 2], **tensor}]
    Path("odd.json").write_text(json.dumps({"tensors": tensors}))
    assert (warning in run(f"{command} odd.json -o odd.csv").err) == (command in commands)
    assert [each.name for each in allocator.load("odd.csv").tensors] == [each["name"] for each in tensors]


@pytest.mark.parametrize(
    ("abseil", "ours"),
    [
        ("--preordering_heuristics WAT,TAW -preordering_heuristics=WAT a.csv", "a.csv"),
        ("--noprint_solution -nocanonical_only --hatless_pruning=F --output=", ""),
        ("-print_solution=YES --validate --novalidate", "--print_solution"),
        ("-capacity 12 --input -a.csv -timeout=1s -o -", "--capacity=12 --input=-a.csv --timeout=1s -o -"),
        ("--flagfile flags --validate=0", "--capacity=12 --minimize_capacity"),
        ("--fromenv=timeout --tryfromenv capacity", "--timeout=2s"),
        ("--nolog --log=1 --other --undefok=log,", "--other"),
        ("-validate -- -validate", "--validate -- -validate"),
        ("-helpfull", "--help"),
    ],
)
def test_abseil_s_spellings(monkeypatch, abseil, ours):
    Path("flags").write_text("# Usual flags\n  --capacity=12\r\n\n-validate\n--minimize_capacity\n")
    monkeypatch.setenv("FLAGS_timeout", "2s")
    assert minimalloc.respelled(abseil.split()) == ours.split()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--validate=maybe", "must be true or false"),
        ("--preordering_heuristics", "needs a value"),
        ("--flagfile=loop", "includes itself"),
        ("--flagfile=missing", "missing: cannot read it"),
        ("--fromenv=unset", "FLAGS_unset is not set"),
    ],
)
def test_what_abseil_refuses(word, message):
    Path("loop").write_text("--flagfile=loop")
    with pytest.raises(InputError, match=message):
        minimalloc.respelled([word])
