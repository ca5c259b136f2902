"""Writes a plan to a file, in the format that its ending names."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from allocator.analysis.explain.peak import what_sets_size
from allocator.api.baseline import best_baseline
from allocator.api.loading import Source, read_source
from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats import c_array
from allocator.formats.csv import minimalloc_csv
from allocator.formats.files import FileName, check_output, ending, error_context, name_of, write_atomically
from allocator.formats.json import json_instance, json_plan
from allocator.formats.notes import why_unreliable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

TRACE, MODEL = ".trace.json", ".pbtxt"
MODELS = (".tflite", *c_array.ENDINGS)
FORMATS = (".json", ".csv", *MODELS, ".h", ".html", ".svg", TRACE)
FORMATS_WITHOUT_A_PLAN = (".json", ".html", ".svg")
"""These can say or show why there is no plan."""


class Result(NamedTuple):
    """A plan, and all else that goes into its files."""

    plan: Plan
    source: Source | None = None
    model: bytes = b""
    """The TFLite model with the plan in it."""
    notes: tuple[str, ...] = ()
    """On that model."""
    refuted: str | None = None
    """How `--verify` found it wrong."""


def result_of(instance: Instance, plan: Plan, source: Source | None) -> Result:
    """For a model that can take the plan, only the finished file tells whether the plan keeps the limits."""
    if source and source.format == ".tflite":
        from allocator import firmware

        if firmware.is_rewritable(source.data, instance):
            model = firmware.planned_model(source.data, source.file, instance, plan)
            found = model.verification
            return Result(
                model.plan,
                source,
                model.data,
                model.notes,
                found.text if found and not found.identical else None,
            )
    return Result(plan, source)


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
        elif format_of(path) in MODELS:
            if source is None or source.format != ".tflite":
                raise InputError("a planned model can only be made from the original .tflite file")
            from allocator import firmware

            firmware.check_rewritable(source.data, source.file, instance)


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
    path: FileName, instance: Instance, result: Result, baseline: tuple[str, Plan] | None = None
) -> bytes | str:
    """`path` has passed `check_output` and `check_form`. A page draws `baseline` beside the plan."""
    kind, plan, source = format_of(path), result.plan, result.source
    if not plan.found and kind not in FORMATS_WITHOUT_A_PLAN:
        cause = plan.reason if plan.tflm else f"the status is {plan.status!r}"
        raise InputError(f"there is no plan to write: {cause}", file=name_of(path))
    if kind == ".json":
        return json_plan.render(plan)
    if kind == ".csv":
        original = source.data if source and source.format == ".csv" else None
        text = minimalloc_csv.render(instance, plan, original)
        minimalloc_csv.warn_of_misreading(name_of(path), text, instance, planned=True)
        return text
    if kind == ".tflite":
        return result.model
    if kind in c_array.ENDINGS:
        names, arena = source.names if source else None, plan.tflm.arena if plan.tflm else None
        return c_array.render(result.model, names, Path(path).stem, arena, result.notes)
    if kind == ".h":
        from allocator.formats import c_header

        return c_header.render(instance, plan, prefix=Path(path).stem, notes=result.notes)
    from allocator.report import html, svg, trace

    if kind == ".html":
        title = Path(source.file).name if source else ""
        return html.render(instance, plan, baseline, title=title, explain=what_sets_size)
    return svg.render(instance, plan) if kind == ".svg" else trace.render(instance, plan)


def save(
    path: FileName,
    instance: Instance,
    plan: Plan,
    *,
    original: FileName | None = None,
    baseline: bool = False,
) -> Plan:
    """`original` is the instance's file. A model needs it, and a `.csv` keeps its columns."""
    source, kind = None if original is None else read_source(original), format_of(path)
    check_output(path, FORMATS, [source.file] if source else [])
    check_form(path, instance, source)
    if source and source.format == kind == ".csv":
        with error_context(source.file):
            minimalloc_csv.check_original(instance, source.data)
    result = result_of(instance, plan, source)
    greedy = (
        best_baseline(replace(instance, objective=plan.weights)) if baseline and kind == ".html" else None
    )
    write_atomically(path, render(path, instance, result, greedy))
    for note in result.notes if kind in MODELS else ():
        warnings.warn(note, AllocatorWarning, stacklevel=3)
    return result.plan
