"""Files of version 1 must open whole for ever. Add to `tests/data`; never edit what is there."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

from allocator import InvalidPlanError
from allocator.api.loading import load, load_plan
from allocator.checker import check, check_safety
from allocator.formats.json import json_instance
from allocator.formats.targets import Engine, load_target
from allocator.problem.hardware import Pool
from tests.builders import onnx_models

SAVED = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("plan", sorted(SAVED.glob("*.plan.*")), ids=lambda path: path.name)
def test_each_saved_plan_is_valid_for_its_instance(plan):
    instance, loaded = load(SAVED / plan.name.replace(".plan", "")), load_plan(plan)
    check(instance, loaded)
    if plan.suffix == ".json":
        assert loaded.to_dict() == json.loads(plan.read_text())


@pytest.mark.parametrize("name", ["graph.json", "ranges.json"])
def test_no_field_of_a_saved_instance_is_dropped(name):
    expected = json.loads((SAVED / name).read_text().replace('"1KiB"', "1024"), parse_float=Fraction)
    assert json_instance.to_document(load(SAVED / name)) == expected


@pytest.mark.parametrize("name", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
def test_a_plan_saved_for_a_built_in_target_is_valid_for_it(name):
    instance = load(SAVED / "on_targets/layers.json", target=load_target(name))
    check(instance, load_plan(SAVED / f"on_targets/{name}.json"))


def test_no_field_of_a_saved_hardware_model_is_dropped():
    target = load_target(SAVED / "board.json", accelerator="large", system_config="fast", memory_mode="half")
    engine = json.loads((SAVED / "board.json").read_text())["engines"][0]
    assert target.engines == (Engine(**{**engine, "macs_per_cycle": 64, "meta": None}),)
    assert target.pools == (
        Pool("sram", capacity=131072, alignment=16, read_bandwidth=8, write_bandwidth=4),
        Pool("flash", kind="constant", read_bandwidth=0.5, read_latency=80, burst=64),
    )
    assert [(p.source, p.destination, p.engine) for p in target.paths] == [("flash", "sram", "mover")]
    assert (target.name, target.clock_hz) == ("large", 400_000_000)
    assert (target.capacity_pool, target.constant_pool, target.io_pool) == ("sram", "flash", "sram")


@pytest.mark.parametrize("name", ["ascend-a5", "ethos-u55-128"])
def test_a_plan_saved_before_a_targets_figure_was_corrected_is_safe_but_mistimed(name, tmp_path):
    (tmp_path / "model.onnx").write_bytes(onnx_models.example_model())
    source = SAVED / "on_targets/kernel.json" if name == "ascend-a5" else tmp_path / "model.onnx"
    instance, file = load(source, target=load_target(name)), SAVED / f"on_targets/{name}.earlier.json"
    instance, plan = replace(instance, events=None), load_plan(file)
    assert plan.to_dict() == json.loads(file.read_text())
    check_safety(instance, plan)
    with pytest.raises(InvalidPlanError, match="safe to run, but mistimed"):
        check(instance, plan)


def test_a_record_of_earlier_figures_opens_and_has_no_effect(tmp_path):
    board = json.loads((SAVED / "board.json").read_text())
    board["engines"][0]["meta"] = {"v1": {"elements_per_cycle": 2}}
    (tmp_path / "board.json").write_text(json.dumps(board))
    recorded, plain = (load_target(each / "board.json", accelerator="large") for each in (tmp_path, SAVED))
    assert recorded == plain

    graph = json.loads((SAVED / "graph.json").read_text())
    relu = graph["ops"][-1]
    relu.update(cycles=1000, meta={"v1": {"cycles": relu.get("cycles", 0)}})
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    instance = load(tmp_path / "graph.json")
    assert instance.ops[-1].meta == relu["meta"]
    with pytest.raises(InvalidPlanError, match="mistimed"):
        check(instance, load_plan(SAVED / "graph.plan.json"))
