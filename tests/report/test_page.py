"""The HTML page, in real headless Chromium, used with a mouse and a keyboard."""

import re
from dataclasses import replace

import pytest

import allocator
from allocator import Gap, Instance, Pool, Tensor
from allocator.base.text import printable
from allocator.report import html, summary, svg
from allocator.report.context import BaselinePlan, Context
from allocator.report.theme import FILLS, INKS
from tests.builders.drawn_plans import HOSTILE_NAMES, bricks, hostile, laid_out, many_pools, streamed
from tests.builders.page_reader import ENTER, ESCAPE, SHIFT, TAB, UP

WRITTEN = """
    const pen = strips[0].canvases[0].getContext("2d"), written = [];
    pen.fillText = (text, x, y, room = Infinity) => written.push([text, pen.measureText(text).width <= room]);
    strips[0].draw(null);
    return written;
"""


def test_it_refers_to_nothing_outside_itself():
    text = html.render(*streamed())
    assert "default-src 'none'" in text
    assert not re.search(r"https?:|\bsrc=|\bhref=|url\(|@import", text)


def test_buffers_ops_and_stalls_are_drawn_and_described(reader):
    reader.open(*streamed())
    assert (reader.colour(0, 300, 4400), reader.colour(0, 2500, 5500)) == FILLS["double buffer"][:2]
    assert reader.colour(2, 300, 0.5) == FILLS["stall"][0]
    assert re.search(r"peak 5,696\s+bound 5,200\s+capacity 8,192", reader.element(".caption").text)
    tip = reader.hover(0, 2500, 5300)
    assert all(words in tip for words in ("pong", "other half\nping", "0x20001320", "800 to 2,800"))
    assert "waits for\ncopy of w[0]" in reader.hover(2, 300, 0.5)
    assert "reads\nx, pong" in reader.hover(2, 2000, 0.5)
    assert reader.hover(0, 300, 3000) == ""


def test_zooming_moves_every_strip_and_the_baseline(reader):
    instance, plan = streamed()
    reader.open(instance, plan, BaselinePlan("first-fit", instance, plan))
    whole = reader.view()
    reader.drag((0, 1000, 6000), (0, 2000, 2000))
    assert reader.view() == pytest.approx([1000, 2000, 2000, 6000], rel=0.03)
    assert (reader.view(3)[:2], reader.view(5)) == (reader.view()[:2], reader.view())
    reader.drag((0, 1800, 4000), (0, 1300, 4000), modifiers=8)  # With Shift.
    assert reader.view()[:2] == pytest.approx([1500, 2500], rel=0.03)
    reader.element("#reset").click()
    assert reader.view() == whole
    reader.mouse("mouseWheel", (0, 1900, 4000), deltaX=0, deltaY=-100, modifiers=2)  # With Ctrl.
    assert 0 < reader.view()[0] < 1900 < reader.view()[1] < 3800

    assert "Baseline: first-fit" in reader.element("main").text
    width = reader.element(".strip").size["width"]
    reader.element("#baseline").click()
    assert "BaselinePlan" not in reader.element("main").text
    assert reader.element(".strip").size["width"] > 1.9 * width


def test_one_of_60_000_buffers_can_be_found_and_read(reader):
    reader.open(*bricks(60_000))
    assert reader.search("T4321") == "11 matches"
    assert reader.search(ENTER) == "1 of 11"
    assert reader.element("#tip b").text == "t4321"
    assert reader.colour(0, 212.1, 121 * 64 + 10) == FILLS["tensor"][4321 % 4]
    assert reader.hover(0, 213.5, 122 * 64 + 32).startswith("t4322\n")


def test_hostile_names_stay_text(reader):
    instance, plan = hostile()
    reader.open(instance, plan, BaselinePlan(HOSTILE_NAMES[1], instance, plan))
    for index, name in enumerate(HOSTILE_NAMES):
        assert reader.hover(0, max(index - 0.5, 0.5), index % 2 * 64 + 32).startswith(printable(name))
    assert reader.search("</script>") == "2 matches, 1 in the baseline"
    assert reader.browser.title == reader.element("h1").text == instance.name
    assert reader.browser.execute_script("return [document.scripts.length, document.images.length]") == [2, 0]


def test_conflicts_are_listed(reader):
    tensors = [Tensor("a", 8, conflicts=["b"]), Tensor("b", 8, conflicts=[]), Tensor("c", 4, conflicts=["b"])]
    reader.open(*laid_out(Instance(tensors=tensors), [0, 8, 0]))
    assert reader.hover(0, 0.75, 2).startswith("c\n")
    assert "conflicts\na, c" in reader.hover(0, 0.75, 12)


def test_an_instance_that_does_not_fit(reader):
    instance = Instance(pools=[Pool("sram", capacity=6)], tensors=[Tensor("a", 8, live=(0, 2))])
    plan = allocator.solve(instance)
    reader.open(instance, plan)
    assert plan.reason in reader.element(".fault").text
    assert reader.colour(0, 0.3, 2.5) == FILLS["at fault"][0] != reader.colour(0, 0.3, 7.5)


def test_an_empty_plan(reader):
    reader.open(Instance(), allocator.solve(Instance()))
    assert "Nothing needs any memory" in reader.element("main").text
    assert reader.search("x" + ENTER) == "0 matches"


def test_the_pictures_round_the_gap_as_the_summary_does(reader):
    instance, plan = streamed()
    plan = replace(plan, bound=9001)  # A gap of 5.2127%.
    reader.open(instance, plan)
    for text in reader.element(".figures").text, svg.render(instance, plan), summary.render(instance, plan):
        assert "5.22%" in text


def test_a_narrow_window_puts_the_baseline_under_the_plan(reader):
    instance, plan = streamed()
    reader.open(instance, plan, BaselinePlan("greedy-by-size", instance, plan))
    for width in (800, 390):
        reader.resize(width, 800)
        overflow, plot, below = reader.run("""
            const page = document.documentElement, top = (strip) => strip.node.getBoundingClientRect().top;
            return [page.scrollWidth - page.clientWidth, strips[0].width, top(strips[5]) > top(strips[4])];
        """)
        assert (overflow, below) == (0, True)
        assert plot > 0.7 * width


def test_a_title_takes_the_place_of_the_name(reader):
    reader.open(*streamed(), context=Context(title="</title><b>net\udcff.json"))
    assert reader.browser.title == reader.element("h1").text == r"</title><b>net\udcff.json"


def test_the_card_of_a_search_outlasts_a_resting_mouse_and_follows_its_buffer(reader):
    reader.resize(1200, 600)
    reader.open(*many_pools())
    assert reader.hover(1, 1.5, 4).startswith("p1.t0\n")
    reader.search("p5.t3" + ENTER)
    reader.browser.execute_cdp_cmd("Input.dispatchMouseEvent", reader.last_mouse_event)
    assert reader.element("#tip").text.startswith("p5.t3\n")

    def card_after_scrolling(pixels):
        reader.run("scrollBy(0, arguments[0])", pixels)
        reader.settle()
        return reader.run("const tip = byId('tip'); return tip.hidden ? null : tip.offsetTop")

    top = card_after_scrolling(0)
    assert card_after_scrolling(30) == top - 30
    assert card_after_scrolling(-500) is None


def test_the_card_of_a_search_outlasts_a_mouse_that_rests_between_charts(reader):
    reader.resize(1200, 600)
    reader.open(*many_pools())
    rest = {"type": "mouseMoved", "x": 600, "y": 300}
    reader.run("scrollBy(0, document.querySelectorAll('.cause')[2].getBoundingClientRect().top - 295)")
    over_a_chart = "return !!document.elementFromPoint(600, 300).closest('.strip')"
    assert not reader.run(over_a_chart)
    reader.browser.execute_cdp_cmd("Input.dispatchMouseEvent", rest)
    reader.search("p5.t3" + ENTER)
    reader.run("scrollBy(0, strips[5].node.getBoundingClientRect().top - 280)")
    assert reader.run(over_a_chart)
    reader.browser.execute_cdp_cmd("Input.dispatchMouseEvent", rest)
    reader.settle()
    assert reader.element("#tip").text.startswith("p5.t3\n")


def test_zooming_out_brings_back_the_offsets_and_a_sideways_drag_leaves_them(reader):
    reader.open(*bricks(1000))
    whole = reader.view()
    reader.search("t321" + ENTER)
    assert reader.view()[3] - reader.view()[2] < 1000
    reader.run("for (const _ of [1, 2, 3]) byId('zoom-out').click()")
    assert reader.view() == pytest.approx(whole)
    drift = 12 * whole[3] / reader.run("return strips[0].height")
    reader.drag((0, 10, 6000), (0, 30, 6000 + drift))
    assert reader.view() == pytest.approx([10, 30, *whole[2:]], rel=0.01)


def test_offsets_deep_in_a_large_pool_are_exact_and_not_squeezed(reader):
    tensors = [Tensor("large", 2**33, live=(0, 4)), Tensor("small", 64, live=(1, 2))]
    reader.open(*laid_out(Instance(tensors=tensors), [0, 2**33]))
    reader.search("small" + ENTER)
    written = dict(reader.run(WRITTEN))
    assert all(written.values())
    origin = int(re.search(r"\+0 is offset ([\d,]+)", " ".join(written))[1].replace(",", ""))
    assert f"+{2**33 - origin} B" in written


def test_a_buffer_with_gaps_is_shown_for_its_whole_life(reader):
    table = Tensor("table", 8, live=(0, 60), gaps=[Gap((2, 4)), Gap((50, 55), (0, 3))])
    reader.open(*laid_out(Instance(tensors=[table]), [0]))
    reader.search("table" + ENTER)
    life = "time\n0 to 60 (60)\nholds nothing\n2 to 4\nholds a part\n50 to 55"
    assert reader.element("#tip").text.endswith(life)
    assert reader.view()[:2] == [0, 60]
    assert reader.hover(0, 52, 1).endswith(f"{life}\nthis box\noffsets 0 to 3, from 50 to 55")


def test_a_search_takes_a_pasted_name_and_finds_a_buffer_of_size_0(reader):
    tensors = [Tensor("bias2", 8, live=(0, 2)), Tensor("bias", 0, live=(0, 2))]
    reader.open(*laid_out(Instance(tensors=tensors), [0, 0]))
    assert reader.search("bias2 ") == "1 match"
    reader.element("#search").clear()
    assert reader.search(f' "bias",{ENTER}') == "1 of 2"
    assert reader.element("#tip").text.startswith("bias\nrole\ntensor\npool\nscratch\nsize\n0 bytes")


def test_the_keyboard_reaches_stalls_and_the_offsets(reader):
    reader.open(*streamed())
    whole = reader.view()
    assert reader.search("stall" + ENTER) == "1 of 1"
    assert reader.search(ESCAPE) == ""
    assert reader.element("#tip b").text == "A stall"
    focused = reader.browser.switch_to.active_element
    assert focused.tag_name == "body"
    focused.send_keys("0", SHIFT, UP, SHIFT, UP)  # The second SHIFT lets go of it.
    assert reader.view() == pytest.approx([*whole[:2], 0.35 * whole[3], 0.85 * whole[3]])


def test_a_tap_shows_details_until_the_next(reader):
    reader.open(*streamed())

    def tap(*point):
        reader.touch([point])
        return reader.element("#tip").text

    assert tap(0, 2500, 5300).startswith("pong\n")
    assert tap(0, 300, 3000) == ""


def test_the_command_that_is_waited_for_is_outlined(reader):
    reader.open(*streamed())

    def outlined_copies():
        return [reader.colour(3, time, 0.94, outlines=True) in INKS["bound"] for time in (400, 1200)]

    assert reader.hover(2, 300, 0.5).startswith("A stall")
    assert outlined_copies() == [True, False]
    assert reader.hover(2, 2000, 0.5).startswith("Op conv[1]")
    assert outlined_copies() == [False, True]


def test_each_pool_of_weight_0_names_and_highlights_what_sets_its_size(reader):
    reader.open(*many_pools())
    assert "peak" not in reader.element(".figures").text
    assert reader.element("main").text.count("is set at time 1, with all its 64 bytes") == 8
    button = reader.element(".cause button")

    def bright_after_a_click():
        button.click()
        reader.settle()
        points = [(0, 1.2, 4), (0, 1.2, 60), (0, 3.2, 4), (1, 1.2, 4)]
        return [reader.colour(*point) in FILLS["tensor"] for point in points]

    assert bright_after_a_click() == [True, True, False, False]
    assert reader.element(".cause .all").text == ", ".join(f"p0.t{number}" for number in range(8))
    assert all(bright_after_a_click())


def test_the_op_that_sets_a_size_is_highlighted(reader):
    reader.open(*streamed())
    assert "at op 'conv'" in reader.element(".cause").text
    reader.element(".cause button").click()
    reader.settle()
    assert reader.colour(2, 900, 0.5) == FILLS["op"][0]
    assert reader.colour(3, 100, 0.5) not in FILLS["double buffer"]


def test_hiding_the_baseline_gives_the_plan_the_whole_of_both_axes(reader):
    instance, plan = streamed()
    roomy = replace(instance, pools=[replace(instance.pools[0], capacity=20_000), instance.pools[1]])
    slow = [replace(each, start=2 * each.start, end=2 * each.end) for each in plan.commands]
    large = (*plan.buffers[:4], replace(plan.buffers[4], offset=29_200))
    worse = replace(plan, pools={**plan.pools, "sram": 30_000}, buffers=large, commands=tuple(slow))
    reader.open(roomy, plan, BaselinePlan("worse", roomy, worse))
    assert reader.view() == pytest.approx([0, 7600, 0, 1.04 * 30_000])
    assert reader.element(".mark.capacity").text == "capacity 20,000"
    reader.element("#baseline").click()
    assert reader.view() == pytest.approx([0, 3800, 0, 1.04 * 5696])
    assert reader.element(".mark.capacity").text == "capacity 20,000 ↑"
    reader.settle()
    reader.drag((0, 1000, 5000), (0, 2000, 2000))
    zoomed = reader.view()
    reader.element("#baseline").click()
    assert reader.view() == pytest.approx(zoomed)


def test_a_search_counts_and_visits_what_it_marks_in_the_baseline(reader):
    ours, other = (laid_out(Instance(tensors=[Tensor(name, 8, live=(0, 2))]), [0]) for name in ("a", "spare"))
    reader.open(*ours, BaselinePlan("other", *other))
    assert reader.search("spare") == "1 match, 1 in the baseline"
    assert reader.search(ENTER) == "1 of 1, in the baseline"
    assert reader.card()[""] == "spare"
    reader.element("#baseline").click()
    assert reader.element("#matches").text == "0 matches"


def test_focus_and_highlights_keep_clear_of_the_fixed_bars(reader):
    reader.resize(1200, 600)
    reader.open(*many_pools())
    is_clear = """
        const {top, bottom} = arguments[0].getBoundingClientRect();
        const bar = (selector) => document.querySelector(selector).getBoundingClientRect();
        return top >= bar("header").bottom && bottom <= bar(".engines").top;
    """
    buttons = reader.browser.find_elements("css selector", ".cause button")
    reader.run(
        "arguments[0].focus(); scrollBy(0, arguments[1].getBoundingClientRect().top - 5)", *buttons[2:0:-1]
    )
    reader.browser.switch_to.active_element.send_keys(SHIFT, TAB)
    assert reader.browser.switch_to.active_element == buttons[1]
    assert reader.run(is_clear, buttons[1])

    reader.run("scrollBy(0, arguments[0].getBoundingClientRect().top - 530)", buttons[5])
    strip = reader.run("return strips[5].node")
    assert not reader.run(is_clear, strip)
    buttons[5].click()
    assert reader.run(is_clear, strip)


def test_fingers_pinch_outwards_to_zoom_in_and_inwards_to_zoom_out_and_one_pans(reader):
    reader.open(*streamed())

    def fingers(*frames):
        reader.touch(*([(0, time, 4000) for time in frame] for frame in frames))
        return reader.view()[:2]

    assert fingers((1700, 2100), (1500, 2300), (1100, 2700)) == pytest.approx([1425, 2375], rel=0.01)
    assert fingers([2100], [2000], [1800]) == pytest.approx([1725, 2675], rel=0.01)
    assert fingers((1900, 2500), (2000, 2400), (2050, 2350)) == pytest.approx([1250, 3150], rel=0.01)
    assert reader.element("#tip").text == ""

    reader.touch(*([(0, 2000, offset) for offset in frame] for frame in ((3000, 5000), (2000, 6000))))
    low, high = reader.view()[2:]
    assert (low, high - low) == pytest.approx((2000, 1.04 * 8192 / 2), rel=0.02)
    reader.touch([(0, 2000, 5000)], [(0, 2000, 4500)], [(0, 2000, 4000)])
    assert reader.view()[2] == pytest.approx(low + 1000, rel=0.02)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_dimmed_label_can_be_read(reader, scheme):
    reader.prefer(scheme)
    reader.open(
        *laid_out(Instance(tensors=[Tensor(name, 8, live=(0, 2)) for name in ("█████", "b")]), [0, 8])
    )
    reader.search("b")

    def luminance(colour):
        parts = [(int(colour[at : at + 2], 16) / 255 + 0.055) / 1.055 for at in (1, 3, 5)]
        return sum(weight * part**2.4 for weight, part in zip((0.2126, 0.7152, 0.0722), parts, strict=True))

    darker, lighter = sorted(luminance(reader.colour(0, time, 4)) for time in (0.3, 1))
    assert (lighter + 0.05) / (darker + 0.05) >= 4.5  # The contrast that WCAG asks of text.
