"""What a user gets from `solve` and the library for an Ethos-U."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import allocator
from allocator.api.loading import read_source
from allocator.backends.ethos_u import planned
from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.cli import main
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import ARENA
from allocator.frontends.ethos_u.compiled import Compiled
from tests.backends.ethos_u.helpers import assert_runs_as_on_tflite_micro, stock
from tests.builders.npu_networks import NpuNet, wide_model
from tests.frontends.tflite.test_tail import compressed_network

MODEL = wide_model()
FLAGS = "model.tflite --target ethos-u55-128 --cascade"
SOLVE = f"solve {FLAGS} --time-limit 0.5 --reproducible"
INI = """
[System_Config.Mine]
core_clock=100e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_burst_length=32
OffChipFlash_clock_scale=0.25
OffChipFlash_burst_length=128
[Memory_Mode.Mine]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.tflite").write_bytes(MODEL)


@pytest.fixture
def run(capsys):
    def call(line, expect=0):
        status = main(line.split())
        printed = capsys.readouterr()
        assert status == expect, printed
        return " ".join((printed.err if expect == 2 else printed.out).split())

    return call


def written(name="out.tflite"):
    return Compiled(Path(name).read_bytes())


def plan_file():
    return json.loads(Path("plan.json").read_text())


def test_every_output_is_written_and_the_summary_says_what_was_checked(run):
    said = run(
        f"{SOLVE} --objective peak -o out.tflite -o out.cc -o out.h -o plan.json -o out.html -o out.svg"
    )
    assert "checked by interpreting" in said and "It has not run on a chip" in said
    assert_runs_as_on_tflite_micro(written(), MODEL)
    npu, arena = plan_file()["npu"], plan_file()["tflm"]["arena"]
    assert npu["sram"] == written().region_size(ARENA) < npu["vela_sram"] == stock(MODEL).region_size(ARENA)
    assert npu["rewritten"] and npu["stream_bytes"] == written().stream_bytes
    assert f"ARENA_SIZE {arena}u" in Path("out.h").read_text() and arena > npu["sram"]
    assert read_source("out.cc").data == written().data
    run(f"check {FLAGS} plan.json")


def test_vela_is_written_if_our_stream_fails_its_check(monkeypatch):
    def fail(*_):
        raise StreamFaultError("a fault")

    monkeypatch.setattr(planned, "check_equivalent", fail)
    instance = allocator.load("model.tflite", target="ethos-u55-128", cascade=True)
    plan = allocator.solve(instance, objective="peak", time_limit=0.5, reproducible=True)
    with pytest.warns(allocator.AllocatorWarning) as caught:
        saved = allocator.save("out.tflite", instance, plan, original="model.tflite")
    assert "cannot be shown to be right: a fault" in str(caught[0].message)
    assert written().data == stock(MODEL).data and saved.peak == saved.npu.vela_sram > plan.peak
    allocator.check(instance, saved)


@pytest.mark.parametrize("limited", [False, True])
def test_vela_is_written_if_our_plan_is_worse_or_does_not_fit(run, limited):
    least = stock(MODEL).region_size(ARENA)
    limit = f"--capacity {least}" if limited else ""
    said = run(
        f"{SOLVE} --solver greedy-evict --objective peak {limit} -o out.tflite -o plan.json -o out.html"
    )
    assert ("No plan of ours fits" if limited else "Nothing to gain") in said
    assert written().data == stock(MODEL).data
    assert (plan_file()["status"], plan_file()["peak"]) == ("feasible", least)
    run(f"check {FLAGS} {limit} plan.json")


def test_an_arena_size_is_kept_or_else_nothing_is_written(run):
    run(f"{SOLVE} --objective cycles --arena-size 8000 -o out.tflite -o plan.json")
    assert written().region_size(ARENA) < plan_file()["tflm"]["arena"] <= 8000
    assert main(f"{SOLVE} --arena-size 1500 -o small.tflite".split()) in (1, 3)
    assert not Path("small.tflite").exists()


def test_what_is_not_understood_gets_velas_file(run):
    builder = NpuNet(0, "INT16")
    Path("model.tflite").write_bytes(
        data := builder.net.build(builder.logistic(builder.net.input([1, 8], "INT16")))
    )
    assert "built-in tanh or sigmoid" in run(f"{SOLVE} --objective peak -o out.tflite")
    assert written().region_size(ARENA) == stock(data).region_size(ARENA)


def test_a_users_own_configuration_is_compiled_for(run):
    Path("mine.ini").write_text(INI)
    line = SOLVE.replace("ethos-u55-128", "mine.ini --accelerator ethos-u55-32")
    run(f"{line} -o out.tflite")
    assert (
        allocator.load(
            "model.tflite", target=allocator.load_target("mine.ini", accelerator="ethos-u55-32")
        ).clock_hz
        == 10**8
    )
    assert_runs_as_on_tflite_micro(written(), MODEL, "ethos-u55-32")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ethos-u55-128", "ethos-u85-256", "and not for ethos-u85-256"),
        (" --cascade", "", "only with --cascade"),
        ("--cascade", "--cascade --estimate", "--estimate is for a compiler of your own"),
        ("--cascade", "--cascade --keep-inputs", "--keep-inputs is for a compiler of your own"),
        ("--cascade", "--cascade --verify", "which has no NPU"),
    ],
)
def test_refusals(run, old, new, message):
    assert message in run(f"{SOLVE.replace(old, new)} -o out.tflite", expect=2)
    assert not Path("out.tflite").exists()


@pytest.mark.parametrize(("version", "message"), [(None, '".[ethos-u]"'), ("9.0", "ethos-u-vela==5.2.0")])
def test_without_a_tested_vela_there_is_an_estimate_but_no_model(run, monkeypatch, version, message):
    monkeypatch.setattr(vela, "installed_version", lambda: version)
    assert message in run(f"{SOLVE} -o out.tflite", expect=2)
    assert "estimated from the ops' shapes" in run(f"{SOLVE} --solver greedy-evict -o plan.json")


def test_a_compiled_model_another_model_and_a_changed_instance_are_refused(run):
    instance = allocator.load("model.tflite", target="ethos-u55-128", cascade=True)
    larger = [replace(tensor, size=2 * tensor.size) if tensor.rows else tensor for tensor in instance.tensors]
    for changed, data, message in [
        (replace(instance, tensors=larger), MODEL, "has changed"),
        (instance, wide_model("pool"), "another model"),
    ]:
        Path("model.tflite").write_bytes(data)
        with pytest.raises(allocator.InputError, match=message):
            plan = allocator.solve(changed, solver="greedy-evict")
            allocator.save("out.tflite", changed, plan, original="model.tflite")
    Path("model.tflite").write_bytes(stock(MODEL).data)
    assert "compiled it already" in run(f"{SOLVE} -o out.tflite", expect=2)


def test_compressed_weights_are_refused(run):
    Path("model.tflite").write_bytes(compressed_network())
    assert "compressed tensors" in run(f"{SOLVE} -o out.tflite", expect=2)


def test_velas_file_is_held_to_the_capacity_of_flash(run):
    assert "of flash, more than 16" in run(f"{SOLVE} --capacity flash=16 -o out.tflite", expect=3)


def test_nothing_is_proved_of_every_file_since_vela_may_lower_it_otherwise(run):
    Path("model.tflite").write_bytes(data := wide_model("bilinear"))
    line, least = f"{SOLVE} --objective peak", stock(data).region_size(ARENA)
    run(f"{line} -o plan.json")
    assert plan_file()["status"] == "feasible" and plan_file()["bound"] <= least < plan_file()["peak"]
    assert "no proof" in run(f"{line} --capacity {least} -o plan.json", expect=3)
    run(f"{line} --capacity {least} -o out.tflite -o plan.json")
    assert plan_file()["pools"]["flash"] > 0
    Path("model.tflite").write_bytes(MODEL)
    run(f"check {FLAGS} plan.json", expect=1)


def test_a_capacity_is_rounded_down_to_what_a_file_can_ask_for():
    instance = allocator.load("model.tflite", target="ethos-u55-128", cascade=True)
    least = allocator.solve(instance, objective="peak", time_limit=0.5, reproducible=True).peak
    room = least + -least % 16 + 15
    pools = [replace(pool, capacity=room) if pool.name == "sram" else pool for pool in instance.pools]
    plan = allocator.solve(
        replace(instance, pools=pools), objective="cycles", time_limit=1, reproducible=True
    )
    assert plan.peak <= room - 15


def test_an_arena_size_limits_a_dedicated_sram_too(run):
    line = SOLVE.replace("u55-128", "u65-256")
    run(f"{line} --objective cycles --arena-size 8000 -o out.tflite -o plan.json")
    assert plan_file()["npu"]["sram"] < plan_file()["tflm"]["arena"] <= 8000
