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
from allocator.report.context import NO_CONTEXT, BaselinePlan, Context
from allocator.report.drawn import shown_trips
from allocator.report.scene import Scene, scene_of
from allocator.report.theme import FONT, INKS, LABEL, OVERLAP_OPACITY, shade

_SCRIPTS = ("scene", "details", "axes", "strips", "layout", "card", "search", "pointer", "touch", "keys")


def render(
    instance: Instance,
    plan: Plan,
    baseline: BaselinePlan | None = None,
    explain: ExplainSize | None = None,
    context: Context = NO_CONTEXT,
) -> str:
    """A plan's page. With `explain`, each pool says what sets its size."""
    scene = scene_of(instance, plan, explain, context)
    columns = [_column("This plan" if plan.found else "No plan", scene)]
    if baseline and baseline.plan.found:
        alike = Context(arena_size=context.arena_size, trips=shown_trips(instance, plan))
        other = scene_of(baseline.instance, _judged(baseline.plan, plan), explain, alike)
        if baseline.plan.objective is None:  # It is the runtime's layout, which no search has judged.
            other = replace(other, status="")
        columns.append(_column(f"Baseline: {printable(baseline.name)}", other))
    conflicts = [[printable(t.name), *map(printable, t.conflicts)] for t in instance.tensors if t.conflicts]
    data = json.dumps({"columns": columns, "conflicts": conflicts}, separators=(",", ":"))
    script = "\n".join(_source(f"page_{name}.js") for name in _SCRIPTS)
    light, dark = ("".join(f"--{name}:{ink[side]};" for name, ink in INKS.items()) for side in (0, 1))
    overlap = f"{shade('shared bytes', 0)}{round(255 * OVERLAP_OPACITY):02x}"
    return Template(_source("page.html")).substitute(
        title=escape(scene.title),
        light=f"{light}--label:{LABEL};--overlap:{overlap};--font:{FONT}",
        dark=dark,
        style=_source("page.css"),
        data=data.replace("<", "\\u003c"),  # No name can then end the script element.
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _judged(baseline: Plan, plan: Plan) -> Plan:
    """The baseline under the plan's proofs. Its own may hold for only one form of the model."""
    bound = plan.bound if baseline.weights == plan.weights else None
    is_best = plan.status == "optimal" and bound is not None and baseline.objective == plan.objective
    return replace(baseline, status="optimal" if is_best else "feasible", bound=bound)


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
        "labels": {index: item.label for index, item in enumerate(scene.items) if item.label != item.name},
        "panels": [{**vars(panel), "base": str(panel.base)} for panel in scene.panels],
        "lanes": [vars(lane) for lane in scene.lanes],
        "bracket_rows": [vars(row) for row in scene.bracket_rows],
    }
