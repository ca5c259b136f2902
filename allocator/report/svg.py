"""A plan as an SVG picture, of bounded size however large the plan is."""

import textwrap
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocator.base.text import number
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report.canvas import BOLD, MARGIN, WIDTH, Drawing, fitted, text_width
from allocator.report.scene import Lane, Panel, Scene, scene_of
from allocator.report.theme import LABEL, OVERLAP_OPACITY, shade
from allocator.report.ticks import byte_ticks, round_ticks

_LEFT, _RIGHT = 84, WIDTH - MARGIN
_LANE_HEIGHT = 24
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


def render(instance: Instance, plan: Plan) -> str:
    return _Still(scene_of(instance, plan)).drawn()


class _Still:
    """Draws from the top down; `_y` is how far it has come."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._svg, self._y = scene, Drawing(scene.title), 0.0
        self._ticks = round_ticks(scene.start, scene.timed_end, 9, least_step=1) if scene.unit else []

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
        if scene.panels or scene.lanes:
            self._axis()
            self._legend()
        self._remarks()
        return self._svg.finished(self._y + MARGIN - 4)

    def _x(self, time: float) -> float:
        return _LEFT + (time - self._scene.start) / (self._scene.end - self._scene.start) * (_RIGHT - _LEFT)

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
            item, left = items[index], self._x(start)
            tip = f"{item.name[-80:]}: {item.size:,} bytes at {item.offset:,}"
            width = self._x(end) - left
            shapes.append(_Rectangle(left, y(high), width, y(low) - y(high), item.fill, item.name, tip))
        shown = self._shapes(shapes, _MOST_BOXES // len(self._scene.panels), height, len(self._scene.panels))
        for start, end, low, high, _ in panel.overlaps[: _MOST_BOXES // len(self._scene.panels)]:
            frame = self._x(start), y(high), self._x(end) - self._x(start), y(low) - y(high)
            svg.rect(*frame, fill=shade("shared bytes", 0), opacity=OVERLAP_OPACITY, pointer_events="none")
        self._streams({panel.boxes[index].item: shapes[index] for index in shown})
        offsets = dict(panel.marks)
        if offsets["peak"] > offsets.get("capacity", offsets["peak"]):
            over = y(offsets["capacity"]) - top
            svg.rect(_LEFT, top, _RIGHT - _LEFT, over, fill="capacity", opacity=0.22, pointer_events="none")
        for kind, offset in panel.marks:
            if offset <= panel.top:
                svg.add("path", d=f"M{_LEFT} {y(offset):.2f}H{_RIGHT}", **_LINES[kind])
        self._labels([shapes[index] for index in shown])
        if panel.fullest is not None:
            svg.add("path", d=f"M{self._x(panel.fullest):.2f} {y(offsets['peak']):.2f}l-4.5-7h9z", fill="ink")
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
            outline = _silhouette(rest, self._y, height, _MOST_RUNS // peers)
            self._svg.add("path", d=outline, fill=max(rest, key=lambda shape: shape.width).fill)
        for x, y, width, tall, fill, _, tip in (shapes[index] for index in shown):
            inset = 0.4 if min(width, tall) > 3 else 0
            size = max(width - 2 * inset, 0.6), max(tall - 2 * inset, 0.4)
            self._svg.rect(x + inset, y + inset, *size, tip, fill=fill, rx=5 * inset)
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
            left = self._x(block.start)
            inset = 9 if block.kind == "stall" else 2
            width = self._x(block.end) - left
            tip = f"{block.name[-80:]}: {number(block.start)} to {number(block.end)}"
            height = _LANE_HEIGHT - 2 * inset
            shapes.append(_Rectangle(left, self._y + inset, width, height, block.fill, block.name, tip))
        peers = min(len(self._scene.lanes), _MOST_LANES)
        self._labels([shapes[i] for i in self._shapes(shapes, _MOST_BLOCKS // peers, _LANE_HEIGHT, peers)])
        self._y += _LANE_HEIGHT + 3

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
        left = _LEFT if self._scene.panels else MARGIN
        if remarks:
            self._y += 6
        for line in textwrap.wrap(" ".join(remarks), 138, max_lines=_MOST_REMARK_LINES, placeholder=" …"):
            self._y += 16
            self._svg.text(left, self._y, line, 11.5, "ink")


def _silhouette(shapes: Sequence[_Rectangle], top: float, height: int, most_runs: int) -> str:
    """A path around the cells that the shapes touch, on the finest grid that keeps it short."""
    x, y, width, tall = np.array([shape[:4] for shape in shapes]).T
    cell = 1
    while True:
        rows, columns = -(-height // cell), -(-(_RIGHT - _LEFT) // cell)
        low, left = _cells(y - top, cell, rows - 1), _cells(x - _LEFT, cell, columns - 1)
        high = np.maximum(_cells(y + tall - top, cell, rows), low + 1)
        right = np.maximum(_cells(x + width - _LEFT, cell, columns), left + 1)
        corners = np.zeros((columns + 1, rows + 1), dtype=np.int64)
        for corner, sign in (((left, low), 1), ((left, high), -1), ((right, low), -1), ((right, high), 1)):
            np.add.at(corners, corner, sign)
        covered = corners.cumsum(axis=0).cumsum(axis=1) > 0
        edges = np.argwhere(np.diff(covered, axis=1, prepend=False)) * cell
        if len(edges) <= 2 * most_runs:
            return "".join(
                f"M{_LEFT + column} {top + start:g}h{cell}V{top + min(end, height):g}h-{cell}z"
                for column, start, _, end in edges.reshape(-1, 4).tolist()
            )
        cell += 1


def _cells(positions: NDArray[np.float64], cell: int, last: int) -> NDArray[np.int64]:
    return np.clip(np.rint(positions / cell), 0, last).astype(np.int64)
