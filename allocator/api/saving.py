"""Writes a plan to a file, in the format that its ending names."""

import warnings
from pathlib import Path
from typing import NamedTuple

from allocator.api.loading import Source, read_source
from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats.csv import minimalloc_csv
from allocator.formats.files import FileName, check_output, ending, error_context, name_of, write_atomically
from allocator.formats.json import json_instance, json_plan
from allocator.formats.notes import why_unreliable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

TRACE, MODEL = ".trace.json", ".pbtxt"
FORMATS = (".json", ".csv", ".tflite", ".h", ".html", ".svg", TRACE)
FORMATS_WITHOUT_A_PLAN = (".json", ".html", ".svg")
"""These can say or show why there is no plan."""


class Rendered(NamedTuple):
    content: bytes | str
    notes: tuple[str, ...] = ()


def format_of(path: FileName) -> str:
    return TRACE if name_of(path).lower().endswith(TRACE) else ending(path)


def check_form(path: FileName, instance: Instance, source: Source | None) -> None:
    """Refuses now a file that could hold no plan of this instance."""
    with error_context(path):
        if format_of(path) == ".csv":
            minimalloc_csv.check_expressible(instance, planned=True)
        elif format_of(path) == ".h" and (reason := why_unreliable(instance)):
            raise InputError(f"a header would not be safe, since {reason}")
        elif format_of(path) == TRACE and instance.ops is None:
            raise InputError("a trace shows commands, and live ranges have none; write .html instead")
        elif format_of(path) == ".tflite":
            if source is None or source.format != ".tflite":
                raise InputError("a planned model can only be made from the original .tflite file")
            from allocator.frontends import tflite

            tflite.check_rewritable(source.data, source.file, instance)


def render_instance(path: FileName, instance: Instance) -> str:
    """As live ranges in CSV, as a CP-SAT model, or else as JSON."""
    with error_context(path):
        if ending(path) == MODEL:
            from allocator.cpsat.export import model_text

            return model_text(instance)
        if ending(path) != ".csv":
            return json_instance.render(instance)
        text = minimalloc_csv.render(instance)
    minimalloc_csv.warn_of_misreading(name_of(path), text, instance, planned=False)
    return text


def render(
    path: FileName,
    instance: Instance,
    plan: Plan,
    source: Source | None = None,
    baseline: tuple[str, Plan] | None = None,
) -> Rendered:
    """`path` has passed `check_output` and `check_form`. A page draws `baseline` beside the plan."""
    kind = format_of(path)
    if not plan.found and kind not in FORMATS_WITHOUT_A_PLAN:
        raise InputError(f"there is no plan to write: the status is {plan.status!r}", file=name_of(path))
    if kind == ".json":
        return Rendered(json_plan.render(plan))
    if kind == ".csv":
        original = source.data if source and source.format == ".csv" else None
        text = minimalloc_csv.render(instance, plan, original)
        minimalloc_csv.warn_of_misreading(name_of(path), text, instance, planned=True)
        return Rendered(text)
    if kind == ".tflite" and source:
        from allocator.frontends import tflite

        model = tflite.planned_model(source.data, source.file, instance, plan)
        return Rendered(model.data, model.notes)
    if kind == ".h":
        from allocator.formats import c_header

        return Rendered(c_header.render(instance, plan, prefix=Path(path).stem))
    from allocator.report import html, svg, trace

    if kind == ".html":
        return Rendered(html.render(instance, plan, baseline))
    return Rendered(svg.render(instance, plan) if kind == ".svg" else trace.render(instance, plan))


def save(path: FileName, instance: Instance, plan: Plan, *, original: FileName | None = None) -> None:
    """`original` is the file that the instance came from.

    A `.tflite` needs it, and a `.csv` keeps its columns.
    """
    source = None if original is None else read_source(original)
    check_output(path, FORMATS, [source.file] if source else [])
    check_form(path, instance, source)
    if source and source.format == format_of(path) == ".csv":
        with error_context(source.file):
            minimalloc_csv.check_original(instance, source.data)
    rendered = render(path, instance, plan, source)
    write_atomically(path, rendered.content)
    for note in rendered.notes:
        warnings.warn(note, AllocatorWarning, stacklevel=2)
