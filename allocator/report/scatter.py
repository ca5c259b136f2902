"""A plot of points as SVG: the front of peak against cycles, or a benchmark's size against time."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from math import ceil, floor, isfinite, log10
from typing import TypeAlias

from allocator.report.canvas import BOLD, MARGIN, WIDTH, Drawing, fitted, text_width, tooltip
from allocator.report.theme import SERIES
from allocator.report.ticks import round_ticks

Point: TypeAlias = tuple[float, float]

_LEFT, _TOP, _BOTTOM, _HEIGHT = 104, 56, 420, 478
_MARKERS = (
    "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
    "m-4-4h8v8h-8z",
    "m0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z",
    "m0-5.5l5 9h-10z",
    "m0 5.5l5-9h-10z",
)
"""The shapes of the markers, which tell the series apart as well as colours do."""


class _Scale:
    """Maps values, with a little room around them, onto the pixels from `first` to `last`."""

    def __init__(self, values: Sequence[float], first: float, last: float, *, log: bool = False) -> None:
        self._log, self._first, self._last = log, first, last
        self._least = min((value for value in values if value > 0), default=1.0)
        spread = [self._spread(value) for value in values] or [0.0]
        low, high = min(spread), max(spread)
        room = 0.06 * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1)
        self._low, self._high = low - room, high + room
        self._whole = all(value == int(value) for value in values)

    def __call__(self, value: float) -> float:
        share = (self._spread(value) - self._low) / (self._high - self._low)
        return self._first + share * (self._last - self._first)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        if not self._log:
            return round_ticks(self._low, self._high, most, least_step=float(self._whole))
        if self._high - self._low < 1:
            return round_ticks(10**self._low, 10**self._high, most // 2)
        factors = (1, 2, 5) if self._high - self._low < 3 else (1,)
        powers = range(floor(self._low), ceil(self._high) + 1, ceil((self._high - self._low) / most))
        values = [factor * 10.0**power for power in powers for factor in factors]
        return [(value, f"{value:,g}") for value in values if self._low <= log10(value) <= self._high]

    def _spread(self, value: float) -> float:
        return log10(max(value, self._least)) if self._log else value


def render(
    series: Mapping[str, Sequence[Point]],
    *,
    title: str,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    steps: bool = False,
) -> str:
    """Plots each series of points. With `steps`, it is joined as a front: its y holds until the next x.

    Points that are not finite are left out. On a log scale, 0 is drawn at the least positive value.
    """
    finite = {name: sorted(p for p in points if all(map(isfinite, p))) for name, points in series.items()}
    points = [point for all_points in finite.values() for point in all_points]
    keyed = len(finite) > 1
    key_width = min(220, 40 + max(text_width(name, 12) for name in finite)) if keyed else 0
    right = WIDTH - MARGIN - key_width
    x = _Scale([point[0] for point in points], _LEFT, right, log=log_x)
    y = _Scale([point[1] for point in points], _BOTTOM, _TOP)

    svg = Drawing(title)
    svg.text(MARGIN, 36, fitted(title, WIDTH - 2 * MARGIN, 18 * BOLD), 18, "ink", font_weight=600)
    svg.rect(_LEFT, _TOP, right - _LEFT, _BOTTOM - _TOP, fill="panel")
    for value, label in x.ticks(9):
        svg.line(x(value), _TOP, x(value), _BOTTOM + 4, "grid")
        svg.text(x(value), _BOTTOM + 18, label, text_anchor="middle")
    for value, label in y.ticks(8):
        svg.line(_LEFT - 4, y(value), right, y(value), "grid")
        svg.text(_LEFT - 8, y(value) + 4, label, text_anchor="end")
    svg.text((_LEFT + right) / 2, _BOTTOM + 40, x_label, 12, "ink", text_anchor="middle")
    svg.text(-(_TOP + _BOTTOM) / 2, 30, y_label, 12, "ink", text_anchor="middle", transform="rotate(-90)")

    styles = list(zip(finite.items(), cycle(SERIES), cycle(_MARKERS), strict=False))
    for row, ((name, own), colour, marker) in reversed(list(enumerate(styles))):  # The first on top.
        if steps and own:
            path = f"M{x(own[0][0]):.2f} {y(own[0][1]):.2f}"
            path += "".join(f"H{x(across):.2f}V{y(up):.2f}" for across, up in own[1:])
            svg.add("path", d=f"{path}H{right:g}", fill="none", stroke=colour, stroke_width=2, opacity=0.6)
        for across, up in own:
            tip = tooltip(f"{name}: {across:,.15g}, {up:,.15g}")
            svg.add("path", tip, d=f"M{x(across):.2f} {y(up):.2f}{marker}", fill=colour, stroke="paper")
        if keyed:
            middle = _TOP + 8 + row * min(20, (_BOTTOM - _TOP) / len(styles))
            svg.add("path", d=f"M{right + 20:g} {middle:g}{marker}", fill=colour)
            svg.text(right + 32, middle + 4, fitted(name, key_width - 32, 12), 12, "ink")
    return svg.finished(_HEIGHT)
