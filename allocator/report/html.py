"""A plan as one HTML page that needs no network. Its style and scripts are the files beside this one."""

import json
from base64 import b64encode
from dataclasses import replace
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from allocator.base.text import printable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report.causes import ExplainSize
from allocator.report.scene import Scene, scene_of
from allocator.report.theme import FONT, INKS, LABEL, OVERLAP_OPACITY, shade

_SCRIPTS = ("page_scene.js", "page_strips.js", "page_layout.js", "page_card.js", "page_search.js", "page.js")


def render(
    instance: Instance,
    plan: Plan,
    baseline: tuple[str, Plan] | None = None,
    title: str | None = None,
    explain: ExplainSize | None = None,
) -> str:
    """A plan's page. `baseline` is a solver's name and its plan, to draw beside this one.

    `title` takes the place of the instance's name. With `explain`, each pool says what sets its size.
    """
    scene = scene_of(instance, plan, explain)
    columns = [_column("This plan" if plan.found else "No plan", scene)]
    if baseline and baseline[1].found:
        name, other = baseline
        if plan.bound is not None and other.weights == plan.weights:
            other = replace(other, bound=max(plan.bound, other.bound or 0))  # A bound holds for every plan.
        columns.append(_column(f"Baseline: {printable(name)}", scene_of(instance, other, explain)))
    conflicts = [[printable(t.name), *map(printable, t.conflicts)] for t in instance.tensors if t.conflicts]
    data = json.dumps({"columns": columns, "conflicts": conflicts}, separators=(",", ":"))
    script = "\n".join(map(_source, _SCRIPTS))
    light, dark = ("".join(f"--{name}:{ink[side]};" for name, ink in INKS.items()) for side in (0, 1))
    overlap = f"{shade('shared bytes', 0)}{round(255 * OVERLAP_OPACITY):02x}"
    return Template(_source("page.html")).substitute(
        title=escape(printable(title) if title else scene.title),
        light=f"{light}--label:{LABEL};--overlap:{overlap};--font:{FONT}",
        dark=dark,
        style=_source("page.css"),
        data=data.replace("<", "\\u003c"),  # No name can then end the script element.
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _source(name: str) -> str:
    return files("allocator.report").joinpath(name).read_text(encoding="utf-8")


def _column(heading: str, scene: Scene) -> dict[str, object]:
    """A scene as data for the script. Roles, fills and pools are listed once, since many items share them."""
    distinct = dict.fromkeys((i.role, i.fill, i.pool) for i in scene.items)
    looks = {look: index for index, look in enumerate(distinct)}
    return {
        **vars(scene),
        "heading": heading,
        "looks": list(looks),
        "items": [(i.name, i.tensor, looks[i.role, i.fill, i.pool], i.offset, i.size) for i in scene.items],
        "panels": [{**vars(panel), "base": str(panel.base)} for panel in scene.panels],
        "lanes": [vars(lane) for lane in scene.lanes],
    }
