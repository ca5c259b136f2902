"""The benchmark's command, and that it trusts no peer."""

import json
from dataclasses import replace

import pytest

import allocator
from allocator import Pool
from allocator.formats.csv import minimalloc_csv
from bench import peers, runs
from bench.__main__ import main
from bench.transfers import double_buffers
from instances import generators
from tests.builders.npu_networks import wide_model
from tests.builders.tflite_builder import example_model
from tests.project.test_example_instances import FOLDER

INSTANCE = generators.layer_chain(12)
OPTIONS = runs.Options(
    rivals=[],
    only="",
    generated=False,
    time_limit=60,
    peer_limit=60,
    capacity=None,
    seeds=1,
    counts=[],
    workers=1,
)


def test_the_command_writes_a_table_the_runs_and_a_plot(tmp_path):
    (tmp_path / "chain.csv").write_text(minimalloc_csv.render(INSTANCE))
    flags = [
        "--modes",
        "fit",
        "minimise",
        "--against",
        "first-fit",
        "--no-generated",
        "--capacity",
        "9999999",
        "--seeds",
        "3",
    ]
    assert main([str(tmp_path), *flags, "--output", str(tmp_path / "out")]) == 0
    written = json.loads((tmp_path / "out/results.json").read_text())["runs"]
    peak = allocator.solve(INSTANCE).peak
    assert len(written["fit"]) == 3
    assert [run["solver"] for run in written["minimise"]] == ["auto", "first-fit"]
    assert f"| chain | 12 | {peak:,} | {peak:,} | optimal |" in (tmp_path / "out/results.md").read_text()
    assert f"| {tmp_path.name} | 1 of 1 |" in (tmp_path / "out/results.md").read_text()
    assert "first-fit" in (tmp_path / "out/size-against-time.svg").read_text()


def test_recomputation_is_set_beside_checkpoints(tmp_path):
    flags = ["--modes", "recomputation", "--only", "resnet", "--time-limit", "0.1", "--output", str(tmp_path)]
    assert main(flags) == 0
    written = json.loads((tmp_path / "results.json").read_text())["runs"]["recomputation"]
    assert [run["solver"] for run in written] == ["auto", "checkpoints"] * 3


def test_cascades_give_both_ends_of_the_front(tmp_path):
    flags = ["--modes", "cascades", "--time-limit", "2", "--output", str(tmp_path)]
    assert main([str(FOLDER / "cascade.json"), *flags]) == 0
    assert "| cascade | 10,752 | 17,280 | 14,080 |" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "front-cascade.svg").exists()


def test_models_for_an_npu_are_set_beside_velas(tmp_path):
    pytest.importorskip("ethosu", reason="needs the 'ethos-u' extra")
    (tmp_path / "net.tflite").write_bytes(wide_model())
    flags = ["--time-limit", "0.5", "--workers", "1", "--output", str(tmp_path)]
    assert main([str(tmp_path), "--modes", "ethos-u", "ethos-u-front", "estimates", *flags]) == 0
    table, estimates = json.loads((tmp_path / "results.json").read_text())["tables"]
    assert 0.2 < float(estimates["rows"][0][-1]) < 5
    ((name, ours, velas, *_),) = table["rows"]
    assert name == "net" and int(ours.replace(",", "")) < int(velas.replace(",", ""))
    assert "Vela" in (tmp_path / "npu-front-net.svg").read_text()


def test_firmware_sets_arenas_beside_the_runtimes_own(tmp_path):
    (tmp_path / "net.tflite").write_bytes(example_model())
    assert main([str(tmp_path), "--modes", "firmware", "--time-limit", "9", "--output", str(tmp_path)]) == 0
    (table,) = json.loads((tmp_path / "results.json").read_text())["tables"]
    ((name, stock, _, both, streamed),) = table["rows"]
    assert name == "net"
    assert int(streamed.replace(",", "")) < int(both.replace(",", "")) < int(stock.replace(",", ""))


def test_a_missing_folder_is_bad_usage(tmp_path):
    assert main([str(tmp_path / "absent"), "--output", str(tmp_path)]) == 2


@pytest.mark.parametrize(
    ("stride", "capacity", "status"),
    [(0, None, "invalid"), (2**20, None, "feasible"), (2**20, 2**21, "unknown")],
)
def test_a_peers_offsets_count_only_if_they_check_and_fit(monkeypatch, stride, capacity, status):
    answer = peers.Answer([stride * index for index in range(12)], 1.0)
    monkeypatch.setitem(peers.PEERS, "mock", peers.Peer(lambda: True, lambda task: answer, True))
    instance = replace(INSTANCE, pools=[Pool("sram", capacity=capacity)])
    assert runs.run_peer("chain", instance, "mock", OPTIONS).status == status


@pytest.mark.parametrize("name", peers.PEERS)
def test_each_installed_peer_gives_a_plan_that_checks(name):
    if not peers.PEERS[name].installed():
        pytest.skip(f"{name} is not installed")
    run = runs.run_peer("chain", INSTANCE, name, OPTIONS)
    assert run.status == "feasible"
    assert run.objective >= allocator.solve(INSTANCE).bound


def test_halves_are_found_by_what_reads_them():
    plan = allocator.solve(generators.weight_streaming(6), solver="greedy-prefetch")
    halves = {buffer.name for buffer in plan.buffers if "half" in buffer.name}
    assert halves
    assert {name for pair in double_buffers(plan, "sram") for name in pair} == halves
