"""The figures of the page and of the SVG are those of the plan's JSON, for every kind of input."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import allocator
from allocator.cli import main
from allocator.report.theme import FILLS
from tests.builders import npu_networks, tflite_networks
from tests.builders.page_reader import ENTER
from tests.builders.tflite_builder import pack
from tests.builders.tflite_row_networks import bottlenecks

INSTANCES = Path(__file__).parents[2] / "instances"
FIRMWARE = ("--kernels", "cmsis-nn-dsp", "--overlap", "cmsis-nn")
LOOPS = (*FIRMWARE, "--cascade", "--time-limit", "10")


@pytest.fixture
def solved(reader, tmp_path, monkeypatch):
    """Runs the command on a file or a model, opens its page, and returns the plan's JSON."""
    monkeypatch.chdir(tmp_path)

    def solve(given, *flags, status=0):
        if isinstance(given, bytes):
            Path("model.tflite").write_bytes(given)
            given = "model.tflite"
        outputs = ["-oplan.json", "-oplan.html", "-oplan.svg"]
        assert (
            main(["solve", str(given), "--reproducible", "--time-limit", "0.3", *flags, *outputs]) == status
        )
        reader.visit(Path("plan.html"))
        return json.loads(Path("plan.json").read_text())

    return solve


def svg_texts():
    return [element.text for element in ElementTree.parse("plan.svg").iterfind(".//{*}text")]


def numbers(figures):
    return {name: float(re.sub(r"[, B]", "", value)) for name, value in figures.items() if name != "status"}


def assert_shown(reader, plan, figures, sizes=None):
    """Both pictures have the status, these figures and no others but a gap, and each pool's size."""
    shown, texts = reader.figures(), svg_texts()
    in_heading = texts[: 2 * len(shown)]
    assert dict(zip(in_heading[::2], in_heading[1::2], strict=True)) == shown
    assert shown["status"] == plan["status"]
    if gap := shown.pop("gap", None):
        assert float(gap[:-1]) == pytest.approx(100 * (1 - plan["bound"] / plan["objective"]), abs=0.01)
    assert numbers(shown) == pytest.approx(figures, abs=0.005)
    wanted = sorted(f"peak {size:,}" for size in sizes or plan["pools"].values() if size)
    for marks in reader.texts("section:first-child .mark"), texts:
        assert sorted(mark.removesuffix(" ↑") for mark in marks if mark.startswith("peak ")) == wanted


def of_arena(plan):
    return {
        "est. arena": plan["tflm"]["arena"],
        "was": plan["tflm"]["stock_arena"],
        "head": plan["tflm"]["head"],
    }


def test_live_ranges(reader, solved):
    plan = solved(INSTANCES / "live_ranges.json")
    assert_shown(reader, plan, {"peak": plan["peak"], "buffers": len(plan["buffers"])})


def test_a_graph(reader, solved):
    plan = solved(INSTANCES / "double_buffer.json")
    assert_shown(
        reader, plan, {"peak": plan["peak"], "cycles": plan["cycles"], "buffers": len(plan["buffers"])}
    )


def test_a_loop_has_the_figures_of_all_its_trips(reader, solved):
    plan = solved(INSTANCES / "attention_loop.json", "--target", "ascend-a5")
    figures = {"interval": plan["interval"], "peak": plan["peak"], "cycles for 32 trips": plan["cycles"]}
    assert_shown(reader, plan, figures)
    assert numbers({"interval": reader.figures(2)["interval"]})["interval"] >= plan["interval"]


def test_a_model_for_tflite_micro_is_drawn_beside_the_runtimes_own_layout(reader, solved):
    plan = solved(tflite_networks.branches(), *FIRMWARE)
    assert_shown(reader, plan, of_arena(plan))
    stock = plan["tflm"]["stock_arena"], plan["tflm"]["stock_head"]
    assert numbers(reader.figures(2)) == {"est. arena": stock[0], "head": stock[1]}
    assert reader.texts("section + section .mark.peak")[0] == f"peak {stock[1]:,}"
    assert reader.texts("h3") == ["head of the arena", "constants"] * 2


def test_a_model_with_loops_shows_their_layers_their_weights_and_the_notes(reader, solved):
    plan = solved(pack(bottlenecks(blocks=1).model), *LOOPS)
    original = allocator.load("model.tflite")
    weights = sum(tensor.size for tensor in original.tensors if tensor.kind == "constant")
    assert plan["pools"].get("constants", 0) < weights
    assert_shown(reader, plan, of_arena(plan), [plan["pools"]["arena"], weights])
    assert reader.texts("section + section .mark.peak")[0] == f"peak {plan['tflm']['stock_head']:,}"
    for words in ("UNSAFE with other kernels", "It runs on TFLite Micro of", "resolver.AddWhile();"):
        assert words in reader.element(".notes").text and words in " ".join(svg_texts())

    layers = plan["rewrite"]["loops"][0]["ops"]
    between = original.op_named[layers[0]].outputs[0].tensor
    for name, label in ((layers[1], "layers"), (between, "never whole")):
        reader.element("#search").clear()
        reader.search(name + ENTER)
        assert reader.card()[""].startswith("loop 1: ") and name in reader.card()[label].split(", ")


def test_a_model_that_misses_its_arena_shows_the_smallest_plan_and_its_fault(reader, solved):
    model = tflite_networks.branches()
    fitting = solved(model, *FIRMWARE)
    limit = fitting["tflm"]["arena"] - 160
    plan = solved(model, *FIRMWARE, "--arena-size", str(limit), status=3)
    assert_shown(
        reader, plan, {"bytes short": 160, "limit": limit, **of_arena(fitting)}, fitting["pools"].values()
    )
    assert reader.element(".caption .note").text == "160 bytes over"
    assert "status" not in reader.figures(2)
    assert reader.figures(2)["bytes short"] == f"{plan['tflm']['stock_arena'] - limit:,}"

    red = reader.run(
        "return scenes[0].items.filter((i) => arguments[0].includes(i.fill)).map((i) => i.name)",
        FILLS["at fault"],
    )
    instance = allocator.load("model.tflite", kernels="cmsis-nn-dsp", overlap="cmsis-nn")
    assert set(red) == set(allocator.solve(instance, reproducible=True, time_limit=0.3).explanation.tensors)
    assert all(repr(name) in reader.element(".fault").text for name in red)
    assert FILLS["at fault"][0] in Path("plan.svg").read_text()


def test_a_loop_that_does_not_fit_shows_the_smallest_pipeline(reader, solved):
    solved(INSTANCES / "attention_loop.json", "--target", "ascend-a5", "--capacity", "l0b=1K", status=1)
    short = reader.figures()["bytes short"]
    assert any(note.startswith(f"{short} bytes over") for note in reader.texts(".caption .note"))
    assert reader.run("return scenes[0].commands.length") > 0


@pytest.mark.parametrize("solver", ["auto", "greedy-evict"], ids=["ours", "Vela's own"])
def test_a_model_for_an_ethos_u(reader, solved, solver):
    pytest.importorskip("ethosu")
    flags = ("--target", "ethos-u55-128", "--cascade", "--objective", "peak", "--solver", solver)
    plan = solved(npu_networks.wide_model(), *flags, "-oout.tflite")
    npu = plan["npu"]
    assert npu["rewritten"] == (solver == "auto")
    figures = {"SRAM": npu["sram"], "Vela's SRAM": npu["vela_sram"], "arena": plan["tflm"]["arena"]}
    assert_shown(reader, plan, {**figures, "est. cycles": npu["cycles"], "Vela's cycles": npu["vela_cycles"]})
