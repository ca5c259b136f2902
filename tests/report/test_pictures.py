"""The scene, the still picture, the trace and the scatter plot."""

import json
import re
from dataclasses import replace
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest

import allocator
from allocator import Gap, Instance, Op, Plan, Pool, Tensor
from allocator.analysis.explain.peak import what_sets_size
from allocator.base.text import printable
from allocator.program.occupancy import Occupancy
from allocator.report import html, scatter, trace
from allocator.report import svg as still
from allocator.report.context import BaselinePlan
from allocator.report.scene import scene_of
from allocator.report.theme import FILLS
from tests.builders.drawn_plans import (
    HOSTILE_NAMES,
    bricks,
    cascaded,
    hostile,
    laid_out,
    many_pools,
    recomputed,
    streamed,
    viewed,
)
from tests.builders.random_graphs import FAMILIES, random_graph
from tests.oracles.ranges_oracle import random_ranges

SVG = "{http://www.w3.org/2000/svg}"


def parsed(svg):
    return ElementTree.fromstring(svg.encode("utf-8"))


def texts(svg, tag="text"):
    return [element.text for element in parsed(svg).iter(SVG + tag)]


def boxes(scene, panel=0):
    return sorted((scene.items[box.item].name, *box[:4]) for box in scene.panels[panel].boxes)


def meet(a, b):
    return max(a.start, b.start) < min(a.end, b.end) and max(a.low, b.low) < min(a.high, b.high)


@pytest.mark.parametrize(
    "drawn",
    [streamed(), hostile(), bricks(500), many_pools(), viewed(), cascaded(), recomputed()],
    ids=["streamed", "hostile", "bricks", "pools", "viewed", "cascaded", "recomputed"],
)
def test_the_plans_drawn_here_are_valid(drawn):
    allocator.check(*drawn)


def test_buffers_and_commands_share_an_axis_of_cycles():
    scene = scene_of(*streamed())
    assert (scene.unit, scene.start, scene.end) == ("cycles", 0, 3800)
    assert boxes(scene) == [
        ("ping", 0, 3800, 4096, 4896),
        ("pong", 800, 2800, 4896, 5696),
        ("x", 0, 3800, 0, 2048),
        ("y", 800, 3800, 2048, 4096),
    ]
    assert {lane.name: [(b.name, b.start, b.end) for b in lane.blocks] for lane in scene.lanes} == {
        "compute": [
            ("stall", 0, 800),
            ("conv[0]", 800, 1800),
            ("conv[1]", 1800, 2800),
            ("conv[2]", 2800, 3800),
        ],
        "dma": [("w[0]", 0, 800), ("w[1]", 800, 1600), ("w[2]", 1800, 2600)],
    }
    assert dict(scene.panels[0].marks) == {"peak": 5696, "bound": 5200, "capacity": 8192}


def test_halves_are_recognised_from_the_commands():
    scene = scene_of(*streamed())
    [pair] = scene.pairs
    assert [scene.items[half].name for half in pair] == ["ping", "pong"]
    assert tuple(scene.items[half].fill for half in pair) == FILLS["double buffer"][:2]
    assert len(list(parsed(still.render(*streamed())).iter(SVG + "circle"))) == 2


def test_halves_of_live_ranges_are_recognised_by_name():
    tensors = [Tensor(name, 4, live=(0, 2)) for name in ("w.half1", "w.half0", "v.half0", "behalf0")]
    assert scene_of(*laid_out(Instance(tensors=tensors), [0, 4, 8, 12])).pairs == [(1, 0)]


def test_ops_that_take_no_time_are_drawn_one_after_another():
    instance = Instance(
        tensors=[Tensor(n, 4) for n in "xyz"], ops=[Op("f", ["x"], ["y"]), Op("g", ["y"], ["z"])]
    )
    scene = scene_of(instance, allocator.solve(instance))
    assert scene.unit == "commands"
    assert [box[:3] for box in boxes(scene)] == [("x", 0, 1), ("y", 0, 2), ("z", 1, 2)]


def test_a_gap_leaves_its_bytes_to_others():
    frame = Tensor("frame", 8, live=(0, 6), gaps=[Gap((2, 4), (0, 3))])
    scene = scene_of(*laid_out(Instance(tensors=[frame, Tensor("small", 5, live=(2, 4))]), [0, 3]))
    assert boxes(scene) == [
        ("frame", 0, 2, 0, 8),
        ("frame", 2, 4, 0, 3),
        ("frame", 4, 6, 0, 8),
        ("small", 2, 4, 3, 8),
    ]


def test_a_pin_that_sets_the_size_is_among_its_causes():
    tensors = [
        Tensor("a", 8, live=(0, 1)),
        Tensor("b", 2, live=(1, 2)),
        Tensor("pin", 4, live=(2, 3), offset=32),
    ]
    [panel] = scene_of(*laid_out(Instance(tensors=tensors), [0, 0, 32]), what_sets_size).panels
    assert panel.cause.buffers == [0, 2]


def test_an_instance_that_does_not_fit_shows_where():
    tensors = [Tensor("a", 8, live=(0, 2)), Tensor("b", 4, live=(1, 3)), Tensor("c", 4, live=(2, 3))]
    instance = Instance(pools=[Pool("sram", capacity=10)], tensors=tensors)
    plan = allocator.solve(instance)
    unsolved = replace(plan, explanation=replace(plan.explanation, overflowing_plan=None))
    for scene in (scene_of(instance, plan), scene_of(instance, unsolved)):
        assert {item.name for item in scene.items if item.fill in FILLS["at fault"]} == {"a", "b"}
        assert (scene.panels[0].note, scene.panels[0].fullest) == ("2 bytes over", 1)
    assert "infeasible" in texts(plan._repr_svg_())


def test_pins_that_clash_are_drawn_on_each_other():
    instance = Instance(
        tensors=[Tensor("a", 8, live=(0, 3), offset=0), Tensor("b", 8, live=(2, 5), offset=6)]
    )
    [overlap] = scene_of(instance, allocator.solve(instance)).panels[0].overlaps
    assert overlap[:4] == (2, 3, 6, 8)


def test_a_plan_with_only_a_reason_is_drawn_as_that():
    assert "no time" in texts(still.render(Instance(), Plan(status="unknown", reason="no time")))


@pytest.mark.parametrize("family", [None, *FAMILIES])
def test_any_plan_is_drawn_truly(family):
    """Boxes meet only where an op overlaps its operands, and the load is the count of bytes held."""
    for seed in range(12 if family else 60):
        instance = random_graph(seed, family) if family else random_ranges(seed)
        plan = allocator.solve(instance, reproducible=True, time_limit=0.02)
        assert not re.search(r"\b(nan|inf)\b|=\"-\d", still.render(instance, plan))
        assert html.render(instance, plan, BaselinePlan("itself", instance, plan), explain=what_sets_size)
        if not plan.found:
            continue
        for panel in scene_of(instance, plan).panels:
            for a, b in combinations(panel.boxes, 2):
                assert not meet(a, b) or any(meet(a, o) and meet(b, o) for o in panel.overlaps)
        occupancy = Occupancy(instance, plan.buffers, plan.commands)
        for pool in instance.pool_named:
            for moment, load in zip(*occupancy.loads(pool), strict=True):
                held = [range(s.low, s.high) for s in occupancy.intervals(pool) if s.start <= moment < s.end]
                assert load == len(set().union(*held))
        assert json.loads(trace.render(instance, plan))["traceEvents"]


def test_hostile_names_stay_text():
    svg = still.render(*hostile())
    assert {element.tag.removeprefix(SVG) for element in parsed(svg).iter()} <= {
        *("svg", "title", "style", "rect", "text", "line", "path")
    }
    tips = "\n".join(texts(svg, "title"))
    assert all(printable(name) in tips for name in HOSTILE_NAMES)
    assert r"bell\x07 null\x00 \ud800" in tips
    events = json.loads(trace.render(*hostile()).encode("utf-8"))["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == list(
        map(printable, HOSTILE_NAMES[1:])
    )


def test_the_still_of_a_huge_plan_is_small_but_leaves_nothing_blank():
    svg = still.render(*bricks(20_000))
    assert len(svg) < 400_000
    merged = max((path.get("d") for path in parsed(svg).iter(SVG + "path")), key=len)
    columns = {int(x) for x in re.findall(r"M(\d+) ", merged)}
    assert max(b - a for a, b in pairwise(sorted(columns))) < 12
    assert max(columns) - min(columns) > 840


def test_the_trace_has_tracks_waits_and_loads():
    events = json.loads(trace.render(*streamed()))["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = {(tracks[e["tid"]], e["ts"]): (e["name"], e["dur"]) for e in events if e["ph"] == "X"}
    assert (len(slices), slices["compute", 0], slices["dma", 1800]) == (7, ("stall", 800), ("w[2]", 800))
    ends = [slices[tracks[e["tid"]], e["ts"]][0] for e in events if e["ph"] in "sf"]
    assert ends == ["w[0]", "conv[0]", "conv[0]", "w[2]", "w[1]", "conv[1]", "w[2]", "conv[2]"]
    loads = [(e["ts"], e["args"]["bytes"]) for e in events if e["ph"] == "C" and e["name"] == "sram"]
    assert loads == [(0, 2848), (800, 5696), (2800, 4896), (3800, 0)]


def marker_places(svg):
    markers = [path for path in parsed(svg).iter(SVG + "path") if len(path)]
    return [tuple(map(float, re.match(r"M([\d.]+) ([\d.]+)", path.get("d")).groups())) for path in markers]


def test_a_scatter_plot_spaces_decades_evenly():
    series = {"ours": [(0.01, 3), (0.1, 2), (1, 1), (float("nan"), 1)], HOSTILE_NAMES[3]: []}
    svg = scatter.render(series, title="t", x_label="seconds", y_label="size", log_x=True)
    (x0, y0), (x1, y1), (x2, y2) = marker_places(svg)
    assert x1 - x0 == pytest.approx(x2 - x1, abs=0.1)
    assert y0 < y1 < y2
    assert {"0.01", "0.1", "1", "seconds", "ours", HOSTILE_NAMES[3]} <= set(texts(svg))


@pytest.mark.parametrize("log_x", [False, True])
@pytest.mark.parametrize("points", [[], [(0, 0)], [(5, 7), (5, 7)], [(0, 2**60), (2**48, 2**60 + 1)]])
def test_a_scatter_plot_of_degenerate_points(points, log_x):
    svg = scatter.render({"front": points}, title="t", x_label="x", y_label="y", log_x=log_x, steps=True)
    assert [0 < x < 960 and 0 < y < 478 for x, y in marker_places(svg)] == [True] * len(points)
