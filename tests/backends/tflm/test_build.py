"""The command as a firmware build calls it: C arrays, limits, and the size of the arena."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator.cli import main
from allocator.frontends.tflite.options import KERNEL_SETS
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import VALID, Net, example_model, run, starts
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


def test_verify_reports_the_least_arena_that_starts(solve):
    net = Net()
    Path("model.tflite").write_bytes(net.build(net.dense(net.dense(net.input([1, 4]), 4), 4)))
    printed = solve("model.tflite --kernels reference --verify -o plan.json -o plan.h -o out.tflite").out
    arena, data = figures()["arena"], Path("out.tflite").read_bytes()
    assert figures()["measured"] and not figures()["changed"]
    assert starts(data, arena) and not starts(data, arena - 16)
    assert printed.startswith(f"Arena  {arena:,} bytes, the same as it came; measured on the host")
    assert f"#define PLAN_ARENA_SIZE {arena}u" in Path("plan.h").read_text()


@pytest.mark.parametrize("flags", ["", "--kernels reference", "--kernels esp-nn-s3"])
def test_verify_never_lowers_the_arena(solve, flags):
    Path("model.tflite").write_bytes(example_model())
    solve(f"model.tflite {flags} --reproducible -o plan.json")
    estimated = figures()
    solve(f"model.tflite {flags} --reproducible --verify -o plan.json")
    assert all(figures()["arenas"][name] >= size for name, size in estimated["arenas"].items())
    assert figures()["arena"] == max(figures()["arenas"].values())
    assert figures()["measured"] == (figures()["arena"] > estimated["arena"]) == ("reference" in flags)


def test_with_no_kernels_named_each_set_has_its_arena_and_the_header_the_largest(solve):
    Path("model.tflite").write_bytes(example_model())
    printed = " ".join(solve("model.tflite -v -o plan.json -o plan.h").out.split())
    arenas = allocator.load_plan("plan.json").tflm.arenas
    assert list(arenas) == [*KERNEL_SETS, "host"]
    assert all(f"{name}={size:,}" in printed for name, size in arenas.items())
    assert arenas["esp-nn-s3"] > arenas["host"]
    assert f"#define PLAN_ARENA_SIZE {arenas['esp-nn-s3']}u" in Path("plan.h").read_text()


def test_a_missing_kernel_is_named_even_in_a_quiet_build(solve):
    net = Net()
    Path("model.tflite").write_bytes(net.build(net.apply("POW", net.input([4]), net.input([4]))))
    assert "no kernel for POW (op 'POW#0')" in solve("model.tflite -q -o plan.h").err
    assert "no kernel for POW" in Path("plan.h").read_text()
    assert solve("model.tflite -q --kernel-scratch POW=0").err == ""


def test_a_shape_that_the_named_kernels_get_wrong_gets_a_warning(solve):
    net = Net()
    Path("model.tflite").write_bytes(
        net.build(net.depthwise(net.input([1, 40, 40, 32], "INT8"), stride=(2, 2)))
    )
    assert (
        "overruns its scratch in op 'DEPTHWISE_CONV_2D#0'" in solve("model.tflite -q --kernels esp-nn-s3").err
    )
    assert "overruns" in solve("model.tflite").out
    assert "overruns" not in solve("model.tflite --kernels esp-nn").out


def test_the_estimate_is_called_one_and_is_enough(solve):
    assert "; an estimate" in solve("model.tflite -o plan.json -o out.tflite").out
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


def test_no_default_plan_needs_more_than_none_on_an_esp32_s3():
    """The S3's scratch is as large as a feature map, and a tight plan leaves no gap for it."""
    net = Net()
    x = net.conv(net.input([1, 33, 24, 3], "INT8"), 16, (3, 1), (1, 2))
    x = net.conv(net.pool("MAX_POOL_2D", x, (3, 5), (1, 1)), 5, (7, 3), (1, 2))
    y = net.conv(net.depthwise(net.conv(x, 24, (1, 1)), taps=(2, 2)), 5, (1, 1))
    x = net.depthwise(net.apply("ADD", x, y), 8, (1, 2), (1, 2), padding=VALID)
    data = net.build(net.conv(x, 4, (1, 1)))
    planned = plan_model(data)
    assert planned.data == data != plan_model(data, kernels="reference").data
    assert "more than TFLite Micro's own with the kernels esp-nn-s3" in planned.notes[0]
    assert 21344 <= planned.plan.tflm.arena <= 21344 + 48  # The least in which the S3's kernels started.


@pytest.mark.parametrize("kernels", ["esp-nn", "esp-nn-s3"])
@pytest.mark.parametrize("overlap", ["tflm-reference", "cmsis-nn"])
def test_overlaps_are_refused_with_esp_nn(solve, kernels, overlap):
    assert "not safe with ESP-NN" in solve(f"model.tflite --overlap {overlap} --kernels {kernels}", 2).err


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
    assert "with esp-nn-s3" in solve(f"model.tflite -q --capacity {figures()['head']}").err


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
    assert "feasible: " in solve("model.tflite -v").out
    assert "proved" not in solve("model.tflite --capacity 1024", 3).out


def test_a_plan_with_loops_checks_with_the_same_flags(solve, capsys):
    Path("model.tflite").write_bytes(example_model())
    solve("model.tflite --cascade --time-limit 10 --reproducible -o plan.json")
    arena = figures()["arena"]
    solve(f"model.tflite --cascade --time-limit 10 --reproducible --arena-size {arena} -o plan.json")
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
