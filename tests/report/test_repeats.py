"""What runs again, and what that costs, on the page, in the SVG and in the trace."""

import json

from allocator.report import svg, trace
from allocator.report.theme import FILLS
from tests.builders.drawn_plans import recomputed
from tests.builders.page_reader import ENTER


def test_the_page_marks_each_repeat_and_gives_its_cost(reader):
    reader.open(*recomputed())
    assert reader.figures()["cycles of 1 repeat"] == "30"
    assert reader.colour(1, 2, 0.2) in FILLS["op"] and reader.colour(1, 332, 0.2) in FILLS["run again"]
    assert reader.search("again" + ENTER) == "1 of 1"
    assert (reader.card()[""], reader.card()["running again costs"]) == ("Op spread again", "30 cycles")
    reader.element("#reset").click()
    reader.settle()
    reader.hover(0, 400, 40)
    assert (reader.card()[""], reader.card()["holds nothing"]) == ("mask", "130 to 330")


def test_the_svg_names_the_repeats_and_their_cost():
    picture = svg.render(*recomputed())
    for words in (
        ">cycles of 1 repeat<",
        ">30<",
        ">run again<",
        "Run again: 'spread'.",
        "spread again: 330 to 360",
    ):
        assert words in picture


def test_the_trace_has_a_category_for_repeats():
    events = json.loads(trace.render(*recomputed()))["traceEvents"]
    [repeat] = (event for event in events if event.get("cat") == "repeat")
    assert (repeat["name"], repeat["ts"], repeat["dur"]) == ("spread again", 330, 30)
    assert repeat["args"]["running again costs"] == "30 cycles"
