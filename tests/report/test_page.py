"""The HTML page, in real headless Chromium, used with a mouse and a keyboard."""

import re
from dataclasses import replace

import pytest

import allocator
from allocator import Gap, Instance, Pool, Tensor
from allocator.analysis.explain.peak import what_sets_size
from allocator.base.text import printable
from allocator.report import html, summary, svg
from allocator.report.theme import FILLS, INKS
from tests.builders.browser import start_chromium
from tests.builders.drawn_plans import HOSTILE_NAMES, bricks, hostile, laid_out, many_pools, streamed

ENTER, ESCAPE, SHIFT, UP = "\ue007", "\ue00c", "\ue008", "\ue013"
PLACE = """
    const strip = strips[arguments[0]], frame = strip.node.getBoundingClientRect();
    return [frame.left + strip.x(arguments[1]), frame.top + strip.y(arguments[2])];
"""
COLOUR = """
    const strip = strips[arguments[0]];
    const pen = strip.canvases[arguments[3]].getContext("2d");
    const pixel = pen.getImageData(strip.x(arguments[1]), strip.y(arguments[2]), 1, 1);
    return "#" + [...pixel.data.slice(0, 3)].map((part) => part.toString(16).padStart(2, "0")).join("");
"""
WRITTEN = """
    const pen = strips[0].canvases[0].getContext("2d"), written = [];
    pen.fillText = (text, x, y, room = Infinity) => written.push([text, pen.measureText(text).width <= room]);
    strips[0].draw(null);
    return written;
"""


class Reader:
    """A point is a strip's number, a time and an offset."""

    def __init__(self, browser, folder):
        self.browser, self.file = browser, folder / "a plan.html"

    def open(self, *drawn, **options):
        self.file.write_text(html.render(*drawn, explain=what_sets_size, **options), encoding="utf-8")
        self.browser.get(self.file.as_uri())
        self.settle()

    def settle(self):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.settle()

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def element(self, selector):
        return self.browser.find_element("css selector", selector)

    def mouse(self, kind, point, **details):
        x, y = self.browser.execute_script(PLACE, *point)
        self.last_mouse_event = {"type": kind, "x": x, "y": y, **details}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", self.last_mouse_event)
        self.settle()

    def hover(self, *point):
        self.mouse("mouseMoved", point)
        return self.element("#tip").text

    def drag(self, start, end, **details):
        for kind, point in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.mouse(kind, point, button="left", clickCount=1, **details)

    def search(self, keys):
        self.element("#search").send_keys(keys)
        self.settle()
        return self.element("#matches").text

    def colour(self, *point, outlines=False):
        return self.run(COLOUR, *point, int(outlines))

    def view(self, strip=0):
        script = (
            "const {across, up} = strips[arguments[0]]; return [across.low, across.high, up.low, up.high]"
        )
        return self.browser.execute_script(script, strip)


@pytest.fixture(scope="module")
def browser():
    started = start_chromium()
    yield started
    started.quit()


@pytest.fixture
def reader(browser, tmp_path):
    yield Reader(browser, tmp_path)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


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
    reader.open(instance, plan, ("first-fit", plan))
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
    assert "Baseline" not in reader.element("main").text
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
    reader.open(instance, plan, (HOSTILE_NAMES[1], plan))
    for index, name in enumerate(HOSTILE_NAMES):
        assert reader.hover(0, max(index - 0.5, 0.5), index % 2 * 64 + 32).startswith(printable(name))
    assert reader.search("</script>") == "1 match"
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
    reader.open(instance, plan, ("greedy-by-size", plan))
    for width in (800, 390):
        reader.resize(width, 800)
        overflow, plot, below = reader.run("""
            const page = document.documentElement, top = (strip) => strip.node.getBoundingClientRect().top;
            return [page.scrollWidth - page.clientWidth, strips[0].width, top(strips[5]) > top(strips[4])];
        """)
        assert (overflow, below) == (0, True)
        assert plot > 0.7 * width


def test_a_title_takes_the_place_of_the_name(reader):
    reader.open(*streamed(), title="</title><b>net\udcff.json")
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
        x, y = reader.run(PLACE, *point)
        for kind, points in (("touchStart", [{"x": x, "y": y}]), ("touchEnd", [])):
            reader.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        reader.settle()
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
