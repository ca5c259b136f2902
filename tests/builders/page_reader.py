"""Uses a plan's page as a person does: with a mouse, a keyboard and fingers."""

from allocator.analysis.explain.peak import what_sets_size
from allocator.report import html

ENTER, ESCAPE, SHIFT, TAB, UP = "\ue007", "\ue00c", "\ue008", "\ue004", "\ue013"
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


class Reader:
    """A point is a strip's number, a time and an offset."""

    def __init__(self, browser, folder):
        self.browser, self.file = browser, folder / "a plan.html"

    def open(self, *drawn, **options):
        self.file.write_text(html.render(*drawn, explain=what_sets_size, **options), encoding="utf-8")
        self.visit(self.file)

    def visit(self, file):
        self.browser.get(file.resolve().as_uri())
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

    def card(self):
        """The rows of the card, with its heading under the empty label."""
        heading, *cells = self.element("#tip").text.split("\n")
        return {"": heading, **dict(zip(cells[::2], cells[1::2], strict=True))}

    def click(self, *point):
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, point, button="left", clickCount=1)

    def touch(self, *frames):
        """Puts a finger on each point of the first frame, moves them through the others, and lifts them."""
        places = [[self.run(PLACE, *point) for point in frame] for frame in frames]
        kinds = ["touchStart", *["touchMove"] * (len(frames) - 1), "touchEnd"]
        for kind, frame in zip(kinds, [*places, []], strict=True):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(frame)]
            self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            self.settle()

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)", selector
        )

    def figures(self, column=1):
        within = f"section:nth-child({column}) .figures"
        return dict(zip(self.texts(f"{within} small"), self.texts(f"{within} b"), strict=True))
