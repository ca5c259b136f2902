"""The command as a firmware build calls it: C arrays, limits, and the size of the arena."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator.cli import main
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import Net, example_model, run, runtime
from tests.builders.tflite_plans import import_model, plan_model, planned_model, solved

MODEL = networks.branches()


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(MODEL)

    def call(line, expect=0):
        status = main(["solve", "--time-limit", "2", *line.split()])
        printed = capsys.readouterr()
        assert status == expect, printed
        return printed

    return call


def figures():
    return json.loads(Path("plan.json").read_text())["tflm"]


def starts(data, size):
    program = f"import sys, {runtime.__name__} as runtime; "
    program += f"runtime.Interpreter.from_bytes(sys.stdin.buffer.read(), arena_size={size})"
    return subprocess.run([sys.executable, "-c", program], input=data, capture_output=True).returncode == 0


def test_verify_reports_the_least_arena_that_starts(solve):
    net = Net()
    Path("model.tflite").write_bytes(net.build(net.dense(net.dense(net.input([1, 4]), 4), 4)))
    printed = solve("model.tflite --verify -o plan.json -o plan.h -o out.tflite").out
    arena, data = figures()["arena"], Path("out.tflite").read_bytes()
    assert figures()["measured"] and not figures()["changed"]
    assert starts(data, arena) and not starts(data, arena - 16)
    assert f"{arena:,} bytes for the interpreter (measured)" in printed
    assert f"#define PLAN_ARENA_SIZE {arena}u" in Path("plan.h").read_text()


def test_the_estimate_is_called_one_and_is_enough(solve):
    assert "(an estimate)" in solve("model.tflite -o plan.json -o out.tflite").out
    assert figures()["changed"] and not figures()["measured"]
    assert starts(Path("out.tflite").read_bytes(), figures()["arena"])


def test_an_arena_size_limits_the_whole_arena(solve):
    solve("model.tflite --kernels cmsis-nn-dsp -o plan.json")
    arena = figures()["arena"]
    solve(f"model.tflite --kernels cmsis-nn-dsp --arena-size {arena} --objective fit")
    printed = solve(
        f"model.tflite --kernels cmsis-nn-dsp --arena-size {arena - 1} -o plan.json -o out.tflite", 3
    )
    assert "--cascade" in printed.out
    assert json.loads(Path("plan.json").read_text())["status"] == "unknown"
    assert not Path("out.tflite").exists()


def test_the_library_refuses_to_write_a_model_that_exceeds_its_arena(solve):
    instance = allocator.load("model.tflite", arena_size="1K")
    plan = allocator.solve(instance)
    with pytest.raises(allocator.InputError, match="more than 1,024"):
        allocator.save("out.tflite", instance, plan, original="model.tflite")
    assert allocator.save("plan.json", instance, plan, original="model.tflite").tflm.arena > 1024
    assert allocator.load_plan("plan.json").tflm.arena > 1024


def test_a_capacity_counts_what_the_runtime_places(solve):
    """A subgraph that nothing calls is another signature's."""
    net = Net()
    other = Net(within=net)
    other.finish(other.apply("NEG", other.input([1024])))
    Path("model.tflite").write_bytes(net.build(net.apply("NEG", net.input([16]))))
    assert "head is 8,192 bytes" in " ".join(solve("model.tflite --capacity 4096", 3).out.split())
    solve("model.tflite --capacity 8192")


def test_a_plan_that_other_kernels_would_make_larger_needs_them_named():
    data = networks.random_network(42)
    planned = plan_model(data)
    assert planned.data == data
    assert "more than TFLite Micro's own with the kernels cmsis-nn" in planned.notes[0]
    assert plan_model(data, kernels="reference").data != data


def test_named_kernels_have_their_scratch_in_the_instance():
    sizes = {t.name: t.size for t in import_model(example_model(), kernels="cmsis-nn-mve").tensors}
    assert (sizes["CONV_2D#0.scratch"], sizes["DEPTHWISE_CONV_2D#1.scratch"]) == (128, 4464)


def test_overlaps_for_the_reference_kernels_are_refused_with_others(solve):
    assert (
        "use --overlap cmsis-nn" in solve("model.tflite --overlap tflm-reference --kernels cmsis-nn", 2).err
    )


def test_quiet_prints_only_a_failure(solve):
    assert tuple(solve("model.tflite --quiet -o out.tflite")) == ("", "")
    printed = solve("model.tflite --quiet --capacity 16", 1)
    assert (printed.out, printed.err[:11]) == ("", "infeasible:")


@pytest.mark.parametrize(("compiler", "ending"), [("cc", "c"), ("c++", "cc")])
def test_a_written_array_compiles_and_links(solve, compiler, ending):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    solve(f"model.tflite -o my-net.{ending} -o plan.json -o plan.h -o out.tflite")
    Path(f"main.{ending}").write_text(
        '#include <stdio.h>\n#include "plan.h"\nextern const unsigned char my_net_tflite[];\n'
        "extern const unsigned int my_net_tflite_len, my_net_tflite_arena_size;\n"
        "int main(void) { fwrite(my_net_tflite, 1, my_net_tflite_len, stdout);\n"
        "return (uintptr_t)my_net_tflite % 16 || my_net_tflite_arena_size != PLAN_ARENA_SIZE; }\n"
    )
    subprocess.run(
        [
            compiler,
            "-Wall",
            "-Wextra",
            "-Werror",
            "-pedantic",
            f"main.{ending}",
            f"my-net.{ending}",
            "-o",
            "main",
        ],
        check=True,
    )
    assert (
        subprocess.run(["./main"], capture_output=True, check=True).stdout == Path("out.tflite").read_bytes()
    )


def test_a_limit_that_holds_only_for_the_reference_kernels_gets_a_warning(solve):
    Path("model.tflite").write_bytes(example_model())
    solve("model.tflite -o plan.json")
    assert "with cmsis-nn-mve" in solve(f"model.tflite -q --capacity {figures()['head']}").err
    assert "With the kernels cmsis-nn-mve" in solve("model.tflite -q --verify").err


def test_nothing_is_proved_that_the_runtimes_own_planner_beats(solve):
    """The runtime frees an input that nothing reads before the first op, and the instance after it."""
    net = Net()
    net.input([1024])
    Path("model.tflite").write_bytes(net.build(net.apply("NEG", net.input([256]))))
    solve("model.tflite -o plan.json")
    assert json.loads(Path("plan.json").read_text())["status"] == "feasible"
    assert "the model does as it is" in solve(f"model.tflite --capacity {figures()['stock_head']}", 3).out


def test_no_proof_covers_other_plans_of_subgraphs(solve):
    Path("model.tflite").write_bytes(networks.with_if())
    assert "Status     feasible" in solve("model.tflite").out
    assert "proved" not in solve("model.tflite --capacity 1024", 3).out


def test_a_plan_with_loops_checks_with_the_same_flags(solve, capsys):
    Path("model.tflite").write_bytes(example_model())
    solve("model.tflite --cascade -o plan.json")
    arena = figures()["arena"]
    solve(f"model.tflite --cascade --arena-size {arena} -o plan.json")
    line = f"check model.tflite plan.json --time-limit 2 --cascade --arena-size {arena}"
    assert main(line.split()) == 0
    solve("model.tflite -o plan.json")
    assert main(["check", "model.tflite", "plan.json", "--arena-size", "1K"]) == 1


def test_an_instance_from_before_there_were_kernels_can_be_written(solve):
    data = example_model()
    instance = import_model(data, keep_inputs=True, kernels="reference")
    record = {
        key: instance.meta["tflite"][key] for key in ("sha256", "overlap", "keep_inputs", "kernel_scratch")
    }
    earlier = replace(instance, meta={"tflite": record})
    assert run(planned_model(data, earlier, solved(earlier)).data) == run(data)
