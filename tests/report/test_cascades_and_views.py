"""Cascades, rings and views, on the page and in the SVG."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest

from allocator import Instance, Op, Overlap, Tensor, solve
from allocator.report import svg
from allocator.report.scene import scene_of
from allocator.report.theme import FILLS
from tests.builders.drawn_plans import cascaded, viewed
from tests.builders.page_reader import ENTER

SRAM, LANE, BRACKETS = 0, 2, 3


def test_each_cascade_is_bracketed_and_named(reader):
    reader.open(*cascaded())
    for time, name, ops, cycles in (
        (40, "cascade 1: f to g", "f, g", "0 to 80 (80)"),
        (120, "cascade 2: h to k", "h, k", "80 to 160 (80)"),
    ):
        reader.hover(BRACKETS, time, 0.5)
        assert reader.card() == {"": name, "cycles": cycles, "ops": ops, "stripes": "8"}
        assert f">{name}</text>" in svg.render(*cascaded())
    assert "stripe" in reader.texts("#legend li") and ">stripe</text>" in svg.render(*cascaded())
    assert reader.colour(LANE, 0.5, 0.5) in FILLS["stripe"]


def test_stripes_that_do_not_alternate_are_no_cascade():
    instance, plan = cascaded()
    in_turn = sorted(plan.commands, key=lambda command: (command.op == "k", command.start))
    commands = [replace(each, start=10 * place, end=10 * place + 10) for place, each in enumerate(in_turn)]
    [row] = scene_of(instance, replace(plan, commands=tuple(commands))).bracket_rows
    assert [bracket.labels[0] for bracket in row.brackets] == ["cascade 1: f to g"]


def test_a_stripe_excludes_its_end_and_a_ring_gives_its_rows_and_its_two_ops(reader):
    reader.open(*cascaded())
    reader.hover(LANE, 35, 0.5)
    assert (reader.card()[""], reader.card()["in"]) == ("Op g rows 1 to 2", "cascade 1: f to g")
    reader.hover(SRAM, 125, 136)
    card = reader.card()
    assert [card[label] for label in ("", "rows", "written by", "read by")] == [
        "ring2",
        "room for 1 of 4",
        "h",
        "k",
    ]


def test_only_a_pool_with_idle_rows_blames_them(reader):
    reader.open(*cascaded())
    sram, flash = reader.texts(".cause p:first-child")
    assert "its load and 64 bytes for rows not yet made" in sram
    assert "its load and 18 bytes of padding for alignment" in flash


def test_views_have_width_and_say_what_they_share(reader):
    reader.open(*viewed())
    pixel = 300 / reader.run("return strips[0].width")
    headings = [reader.hover(1, 200 + pixels * pixel, 0.5).split("\n")[0] for pixels in (-8, 0, 8)]
    assert headings == ["Op concat", "Op reshape", "Op slice"]
    reader.hover(0, 200 + 2 * pixel, 1000)
    card = reader.card()
    assert card[""] == "joined"
    assert card["shares with"] == "a (3,072 bytes), b (1,024 bytes), flat (4,096 bytes), tail (512 bytes)"
    reader.search("x" + ENTER)
    assert "shares with" not in reader.card()  # It only leaves its bytes to y.


def test_views_have_width_in_the_svg():
    boxes = ElementTree.fromstring(svg.render(*viewed())).iterfind(".//{*}rect[{*}title]")
    spans = {box[0].text.split(":")[0]: (float(box.get("x")), float(box.get("width"))) for box in boxes}
    assert all(spans[name][1] > 6 for name in ("joined", "concat", "reshape", "slice"))
    assert sum(spans["concat"]) < spans["reshape"][0] and sum(spans["reshape"]) < spans["slice"][0]


@pytest.mark.parametrize("by_touch", [False, True])
def test_a_buffer_that_lies_wholly_under_another_can_be_pointed_at(reader, by_touch):
    ops = [Op("relu", ["x"], ["y"], overlaps=[Overlap("y", "x", required=True)])]
    instance = Instance(tensors=[Tensor("x", 64), Tensor("y", 64)], ops=ops)
    reader.open(instance, solve(instance))
    seen = []
    for _ in range(3):
        if by_touch:
            reader.touch([(0, 0.1 + 0.3 * len(seen), 32)])
        else:
            reader.click(0, 0.5, 32)
        seen.append((reader.card()[""], reader.card()["also here"][0]))
    assert seen == [("x", "y"), ("y", "x"), ("x", "y")]
