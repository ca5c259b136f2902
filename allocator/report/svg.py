"""A plan as an SVG picture, of bounded size however large the plan is."""

from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from allocator.base.text import listed, number
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report.brackets import BracketRow
from allocator.report.canvas import BOLD, MARGIN, WIDTH, Drawing, fitted, text_width, tooltip, wrapped
from allocator.report.context import NO_CONTEXT, Context
from allocator.report.lanes import Lane
from allocator.report.panels import Panel
from allocator.report.scene import Scene, scene_of
from allocator.report.silhouette import silhouette
from allocator.report.theme import LABEL, OVERLAP_OPACITY, shade
from allocator.report.ticks import byte_ticks, round_ticks

_LEFT, _RIGHT = 84, WIDTH - MARGIN
_LANE_HEIGHT = 24
_BRACKET_HEIGHT = 16
_WIDEST_INSTANT = 8
"""The pixels for what takes no time, such as a view."""
_MOST_LANES = 16
_MOST_BOXES = 1500
_MOST_BLOCKS = 800
"""How many boxes and blocks are drawn one by one. The smallest of the rest merge into one shape."""
_MOST_RUNS = 4000
_MOST_REMARK_LINES = 7
_LINES: dict[str, dict[str, str | float]] = {
    "peak": {"stroke": "ink", "stroke_width": 1},
    "bound": {"stroke": "bound", "stroke_width": 2, "stroke_dasharray": "2 4"},
    "load": {"stroke": "bound", "stroke_width": 1, "stroke_dasharray": "2 3"},
    "capacity": {"stroke": "capacity", "stroke_width": 1.5, "stroke_dasharray": "8 4"},
}


class _Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str
    label: str
    tip: str
    is_instant: bool


def render(instance: Instance, plan: Plan, context: Context = NO_CONTEXT) -> str:
    return _Still(scene_of(instance, plan, context=context)).drawn()


class _Still:
    """Draws from the top down; `_y` is how far it has come."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._svg, self._y = scene, Drawing(scene.title), 0.0
        self._ticks = round_ticks(scene.start, scene.timed_end, 9, least_step=1) if scene.unit else []
        instants = sum(block.start == block.end for lane in scene.lanes for block in lane.blocks)
        self._instant = min(_WIDEST_INSTANT, (_RIGHT - _LEFT) / (4 * instants + 1))
        self._unnamed: list[str] = []
        """The brackets that had no room for their whole names."""

    def drawn(self) -> str:
        scene = self._scene
        self._heading()
        major = sum(not panel.minor for panel in scene.panels)
        for panel in scene.panels:
            self._panel(panel, 64 if panel.minor and major else max(72, 300 // max(major, 1)))
        if scene.lanes:
            self._y += 12
        for lane in scene.lanes[:_MOST_LANES]:
            self._lane(lane)
        for row in scene.bracket_rows[:_MOST_LANES]:
            self._brackets(row)
        if scene.panels or scene.lanes:
            self._axis()
            self._legend()
        self._remarks()
        return self._svg.finished(self._y + MARGIN - 4)

    def _x(self, time: float) -> float:
        return _LEFT + (time - self._scene.start) / (self._scene.end - self._scene.start) * (_RIGHT - _LEFT)

    def _span(self, start: float, end: float, slot: tuple[int, int] = (0, 1)) -> tuple[float, float]:
        """A shape's left and width. What takes no time gets a little room, around its instant."""
        if start < end:
            return self._x(start), self._x(end) - self._x(start)
        place, count = slot
        width = self._instant * min(1, 6 / count)
        left = min(max(self._x(start) - count * width / 2, _LEFT), _RIGHT - count * width)
        return left + place * width, width

    def _heading(self) -> None:
        scene, svg, x = self._scene, self._svg, float(_RIGHT)
        for name, value in reversed(scene.figures):
            svg.text(x, 25, name, 10, text_anchor="end")
            svg.text(x, 42, value, 14, "ink", text_anchor="end", font_weight=600)
            x -= max(text_width(name, 10), text_width(value, 14 * BOLD)) + 18
        colour = {"optimal": "bound", "feasible": "ink"}.get(scene.status, "capacity")
        svg.text(x, 25, "status", 10, text_anchor="end")
        svg.text(x, 42, scene.status, 14, colour, text_anchor="end", font_weight=600)
        svg.text(MARGIN, 39, fitted(scene.title, x - 120, 18 * BOLD), 18, "ink", font_weight=600)
        self._y = 50

    def _panel(self, panel: Panel, height: int) -> None:
        svg, items = self._svg, self._scene.items
        self._caption(panel)
        top, bottom = self._y, self._y + height

        def y(offset: float) -> float:
            return bottom - offset / panel.top * height

        self._ground(height)
        for offset, label in byte_ticks(panel.top, max(2, height // 36)):
            svg.line(_LEFT - 4, y(offset), _RIGHT, y(offset), "grid")
            svg.text(_LEFT - 8, y(offset) + 3.5, label, 10, text_anchor="end")
        shapes = []
        for start, end, low, high, index in panel.boxes:
            item, (left, width) = items[index], self._span(start, end)
            tip = f"{item.label[-80:]}: {item.size:,} bytes at {item.offset:,}"
            if rows := self._scene.rings.get(index):
                tip += f", for {rows[0]:,} of its {number(rows[1])} rows"
            frame = left, y(high), width, y(low) - y(high)
            shapes.append(_Rectangle(*frame, item.fill, item.label, tip, start == end))
        shown = self._shapes(shapes, _MOST_BOXES // len(self._scene.panels), height, len(self._scene.panels))
        for start, end, low, high, _ in panel.overlaps[: _MOST_BOXES // len(self._scene.panels)]:
            frame = self._x(start), y(high), self._x(end) - self._x(start), y(low) - y(high)
            svg.rect(*frame, fill=shade("shared bytes", 0), opacity=OVERLAP_OPACITY, pointer_events="none")
        self._streams({panel.boxes[index].item: shapes[index] for index in shown})
        offsets = dict(panel.marks)
        peak = max(y(offsets["peak"]), top)
        if offsets["peak"] > offsets.get("capacity", offsets["peak"]):
            over = max(0, y(offsets["capacity"]) - peak)
            svg.rect(_LEFT, peak, _RIGHT - _LEFT, over, fill="capacity", opacity=0.22, pointer_events="none")
        for kind, offset in panel.marks:
            if offset <= panel.top:
                svg.add("path", d=f"M{_LEFT} {y(offset):.2f}H{_RIGHT}", **_LINES[kind])
        self._labels([shapes[index] for index in shown])
        if panel.fullest is not None:
            svg.add("path", d=f"M{self._x(panel.fullest):.2f} {peak:.2f}l-4.5-7h9z", fill="ink")
        self._y = bottom

    def _caption(self, panel: Panel) -> None:
        svg, x, y = self._svg, float(_RIGHT), self._y + 23
        for kind, offset in reversed(panel.marks):
            label = f"{kind} {offset:,} ↑" if offset > panel.top else f"{kind} {offset:,}"
            x -= text_width(label, 11) * 1.04
            svg.text(x, y, label)
            svg.add("path", d=f"M{x - 26:.2f} {y - 4}h20", **_LINES[kind])
            x -= 40
        name = fitted(panel.name, 160, 13)
        svg.text(_LEFT, y, name, 13, "ink", font_weight=600)
        left = _LEFT + text_width(name, 13 * BOLD) + 8
        svg.text(left, y, fitted(panel.note, x - left, 11))
        self._y += 31

    def _ground(self, height: int) -> None:
        self._svg.rect(_LEFT, self._y, _RIGHT - _LEFT, height, fill="panel")
        lines = "".join(f"M{self._x(time):.2f} {self._y:g}v{height}" for time, _ in self._ticks)
        self._svg.add("path", d=lines, stroke="grid")

    def _shapes(self, shapes: Sequence[_Rectangle], most: int, height: int, peers: int) -> list[int]:
        """Draws the shapes, and returns the indices of those that it drew one by one."""

        def importance(index: int) -> float:
            return max(shapes[index].width, 1) * shapes[index].height

        shown = sorted(nlargest(most, range(len(shapes)), key=importance))
        if rest := [shapes[index] for index in sorted(set(range(len(shapes))).difference(shown))]:
            plot = _LEFT, self._y, _RIGHT - _LEFT, height
            outline = silhouette([shape[:4] for shape in rest], plot, _MOST_RUNS // peers)
            self._svg.add("path", d=outline, fill=max(rest, key=lambda shape: shape.width).fill)
        instants_last = sorted((shapes[index] for index in shown), key=lambda shape: shape.is_instant)
        for x, y, width, tall, fill, _, tip, is_instant in instants_last:
            inset = 0.4 if min(width, tall) > 3 else 0
            size = max(width - 2 * inset, 0.6), max(tall - 2 * inset, 0.4)
            edge: dict[str, str | float] = {"stroke": "ink"} if is_instant and inset else {}
            self._svg.rect(x + inset, y + inset, size[0], size[1], tip, fill=fill, rx=5 * inset, **edge)
        return shown

    def _labels(self, shapes: Sequence[_Rectangle]) -> None:
        """Labels the shapes, but for any label that would run into another, as where buffers overlap."""
        written: list[tuple[float, float, float]] = []
        for shape in shapes:
            size, x, y = min(11, shape.height - 1), shape.x + shape.width / 2, shape.y + shape.height / 2
            label = fitted(shape.label, shape.width - 5, size) if size >= 8 else ""
            reach = text_width(label, size) / 2
            if label and all(abs(y - y2) >= 9 or abs(x - x2) > reach + r2 for x2, y2, r2 in written):
                written.append((x, y, reach))
                self._svg.text(
                    x, y + size * 0.35, label, size, LABEL, text_anchor="middle", pointer_events="none"
                )

    def _streams(self, shapes: dict[int, _Rectangle]) -> None:
        """Draws a notch where each further slice arrives, and a tie between the halves of each pair."""
        for item, shape in shapes.items():
            times = self._scene.refills.get(item, ())
            if 0 < len(times) < shape.width / 8 and shape.height > 3:
                notches = "".join(f"M{self._x(t):.1f} {shape.y:.1f}v{shape.height:.1f}" for t in times)
                self._svg.add("path", d=notches, stroke="#fff", opacity=0.7)
        for pair in self._scene.pairs:
            halves = [shapes[item] for item in pair if item in shapes]
            if len(halves) == 2 and min(half.width for half in halves) > 4:
                meeting = max(half.x for half in halves) + min(5, *(half.width / 2 for half in halves))
                upper, lower = sorted(halves, key=lambda half: half.y)
                x1, x2 = (min(meeting, half.x + half.width - 2) for half in (upper, lower))
                y1 = upper.y + max(upper.height - 6, upper.height / 2)
                y2 = lower.y + min(6, lower.height / 2)
                self._svg.line(x1, y1, x2, y2, "tie", stroke_width=1.5)
                for x, y in ((x1, y1), (x2, y2)):
                    self._svg.add("circle", cx=x, cy=y, r=2.3, fill="tie")

    def _lane(self, lane: Lane) -> None:
        self._ground(_LANE_HEIGHT)
        name = fitted(lane.name, _LEFT - 10, 11, least=4)
        self._svg.text(_LEFT - 8, self._y + 16, name, fill="ink", text_anchor="end")
        shapes = []
        for block in lane.blocks:
            left, width = self._span(block.start, block.end, block.slot)
            inset = 9 if block.kind == "stall" else 2
            tip = f"{block.label[-80:]}: {number(block.start)} to {number(block.end)}"
            frame = left, self._y + inset, width, _LANE_HEIGHT - 2 * inset
            shapes.append(_Rectangle(*frame, block.fill, block.label, tip, block.start == block.end))
        peers = min(len(self._scene.lanes), _MOST_LANES)
        self._labels([shapes[i] for i in self._shapes(shapes, _MOST_BLOCKS // peers, _LANE_HEIGHT, peers)])
        self._y += _LANE_HEIGHT + 3

    def _brackets(self, row: BracketRow) -> None:
        svg, y = self._svg, self._y + _BRACKET_HEIGHT / 2
        svg.text(_LEFT - 8, y + 4, row.name, text_anchor="end")
        for bracket in row.brackets[:_MOST_BLOCKS]:
            left, width = self._span(bracket.start, bracket.end)
            label = next((each for each in bracket.labels if text_width(each, 11) <= width - 10), "")
            if label != bracket.labels[0]:
                self._unnamed.append(bracket.labels[0])
            arm = max(0, (width - text_width(label, 11)) / 2 - (4 if label else 1))
            path = f"M{left + 1:.2f} {y - 7:g}v7h{arm:.2f}M{left + width - 1:.2f} {y - 7:g}v7h-{arm:.2f}"
            svg.add("path", tooltip(bracket.labels[0]), d=path, fill="none", stroke="ink")
            svg.text(left + width / 2, y + 4, label, fill="ink", text_anchor="middle")
        self._y += _BRACKET_HEIGHT

    def _axis(self) -> None:
        if not self._scene.unit:
            return
        self._y += 14
        for time, label in self._ticks:
            x = self._x(time)
            anchor = "middle"
            if x < _LEFT + 12:
                anchor = "start"
            elif x > _RIGHT - 12:
                anchor = "end"
            self._svg.text(x, self._y, label, 10, text_anchor=anchor)
        unit, _, origin = self._scene.unit.partition(" ")
        self._svg.text(_LEFT - 8, self._y, unit, 10, text_anchor="end", font_style="italic")
        if origin:
            self._y += 13
            self._svg.text(_LEFT, self._y, origin, 10, font_style="italic")

    def _legend(self) -> None:
        self._y += 24
        x = float(_LEFT)
        for role, fills in self._scene.legend:
            for fill in fills:
                self._svg.rect(x, self._y - 9, 10, 10, fill=fill, rx=2)
                x += 11
            self._svg.text(x + 4, self._y, role)
            x += text_width(role, 11) + 14
        if any(panel.fullest is not None for panel in self._scene.panels):
            self._svg.add("path", d=f"M{x + 5:.2f} {self._y - 1:g}l-4.5-7h9z", fill="ink")
            self._svg.text(x + 14, self._y, "fullest")

    def _remarks(self) -> None:
        hidden = len(self._scene.lanes) - _MOST_LANES
        remarks = list(self._scene.remarks)
        if hidden > 0:
            remarks.append(f"{hidden:,} more engines are not drawn.")
        self._paragraph(" ".join(remarks), _MOST_REMARK_LINES)
        if self._unnamed:
            self._paragraph(f"Bracketed: {listed(self._unnamed)}.", _MOST_REMARK_LINES)
        for note in self._scene.notes:
            self._paragraph(f"Note: {note}")

    def _paragraph(self, text: str, most_lines: int | None = None) -> None:
        left = _LEFT if self._scene.panels else MARGIN
        if text:
            self._y += 6
        for line in wrapped(text, _RIGHT - left, 11.5, most_lines):
            self._y += 16
            self._svg.text(left, self._y, line, 11.5, "ink")
