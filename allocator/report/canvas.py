"""Writes SVG on a card of its own, light or dark as the reader prefers, so that any page can show it."""

import re
import textwrap
from html import escape
from itertools import chain
from unicodedata import east_asian_width

from allocator.base.text import printable
from allocator.report.theme import FONT, INKS

WIDTH = 960
MARGIN = 20
BOLD = 1.17
"""How much wider bold text is."""
_NARROW, _WIDE = frozenset(" .,:;'|!iljtfrI[]()"), frozenset("mwMW%@…")


def text_width(text: str, size: float) -> float:
    """A generous estimate of a text's width, since the font is the reader's."""

    def ems(character: str) -> float:
        if character in _NARROW:
            return 0.35
        if character in _WIDE or east_asian_width(character) in "WF":
            return 1
        return 0.7 if character.isupper() else 0.59

    return size * sum(map(ems, text))


def fitted(text: str, width: float, size: float, least: int = 14) -> str:
    """The text, or at least `least` characters around an ellipsis, or its final `[2]`, or nothing."""
    most = int(width / size * 3)
    if len(text) <= most and text_width(text, size) <= width:
        return text
    if text.startswith("..."):
        return fitted(text.lstrip("."), width, size, least)
    halves = range(min(most, len(text) - 1) // 2, least // 2 - 1, -1)
    cuts = chain((f"{text[:half]}…{text[-half:]}" for half in halves), re.findall(r"\[\d+\]$", text))
    return next((cut for cut in cuts if text_width(cut, size) <= width), "")


def wrapped(text: str, width: float, size: float, most_lines: int | None = None) -> list[str]:
    """The text in lines that are no wider than `width`, however many capitals it has."""
    for columns in range(int(2 * width / size), 0, -4):
        lines = textwrap.wrap(text, columns, max_lines=most_lines, placeholder=" …", break_on_hyphens=False)
        if all(text_width(line, size) <= width for line in lines):
            break
    return lines


class Drawing:
    """An SVG picture. A `fill` or `stroke` is a colour or a key of `INKS`; `_` in a name becomes `-`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts: list[str] = []

    def add(self, tag: str, content: str = "", /, **attributes: str | float) -> None:
        """Adds an element, whose `content` is markup."""
        self._parts.append(_element(tag, content, attributes))

    def rect(
        self, x: float, y: float, width: float, height: float, tip: str = "", **style: str | float
    ) -> None:
        self.add("rect", tooltip(tip), x=x, y=y, width=width, height=height, **style)

    def line(self, x1: float, y1: float, x2: float, y2: float, stroke: str, **style: str | float) -> None:
        self.add("line", "", x1=x1, y1=y1, x2=x2, y2=y2, stroke=stroke, **style)

    def text(
        self, x: float, y: float, text: str, size: float = 11, fill: str = "faint", **style: str | float
    ) -> None:
        if text:
            self.add("text", _escaped(text), x=x, y=y, font_size=size, fill=fill, **style)

    def finished(self, height: float) -> str:
        dark = "".join(
            f".allocator .{paint}-{name}{{{paint}:{colour}}}"
            for name, (_, colour) in INKS.items()
            for paint in ("fill", "stroke")
        )
        card = {"x": 0.5, "y": 0.5, "width": WIDTH - 1, "height": height - 1, "rx": 8}
        parts = [
            tooltip(self._title),
            f"<style>@media (prefers-color-scheme:dark){{{dark}}}</style>",
            _element("rect", "", {**card, "fill": "paper", "stroke": "grid"}),
            *self._parts,
        ]
        root: dict[str, str | float] = {
            "xmlns": "http://www.w3.org/2000/svg",
            "class": "allocator",
            "role": "img",
            "viewBox": f"0 0 {WIDTH} {height:g}",
            "width": WIDTH,
            "height": height,
            "style": "max-width:100%;height:auto",
            "font_family": FONT,
        }
        return _element("svg", "\n".join(["", *parts, ""]), root) + "\n"


def tooltip(text: str) -> str:
    return f"<title>{_escaped(text)}</title>" if text else ""


def _escaped(text: str) -> str:
    return escape(printable(text), quote=False)


def _element(tag: str, content: str, attributes: dict[str, str | float]) -> str:
    # Plain attributes carry the light colours, for viewers that know no CSS.
    inks = {paint: str(attributes[paint]) for paint in ("fill", "stroke") if attributes.get(paint) in INKS}
    if inks:
        attributes |= {paint: INKS[name][0] for paint, name in inks.items()}
        attributes["class"] = " ".join(f"{paint}-{name}" for paint, name in inks.items())
    written = "".join(f' {name.replace("_", "-")}="{_value(value)}"' for name, value in attributes.items())
    return f"<{tag}{written}>{content}</{tag}>" if content else f"<{tag}{written}/>"


def _value(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{round(value, 2):g}"
