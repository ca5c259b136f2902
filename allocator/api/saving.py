"""Writes a plan to a file, in the format that its ending names."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from allocator.analysis.explain.peak import what_sets_size
from allocator.api.baseline import best_baseline, runtime_baseline
from allocator.api.loading import Source, read_source
from allocator.backends.rewrites import rewritten
from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats import c_array
from allocator.formats.c_text import prefix_from
from allocator.formats.csv import minimalloc_csv
from allocator.formats.files import FileName, check_output, ending, error_context, name_of, write_atomically
from allocator.formats.json import json_instance, json_plan
from allocator.formats.notes import notes_of, why_unreliable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report.context import BaselinePlan, Context

if TYPE_CHECKING:
    from allocator.backends.ethos_u.planned import NpuWriter
    from allocator.backends.tflm.planned import ModelWriter, PlannedModel

TRACE, MODEL = ".trace.json", ".pbtxt"
ARRAYS = (*c_array.SOURCES, *c_array.HEADERS)
MODELS = (".tflite", *ARRAYS)
FORMATS = (".json", ".csv", *MODELS, ".h", ".html", ".svg", TRACE)
FORMATS_WITHOUT_A_PLAN = (".json", ".html", ".svg")
"""The formats that can say or show why there is no plan."""
_CUT_SHORT = (
    "The time limit cut the choice of loops short, so another machine may write another file. A larger "
    "--time-limit lets it finish."
)


class Result(NamedTuple):
    """A plan, and all else that goes into its files."""

    instance: Instance
    """The instance that the plan is for, which the plan may have rewritten."""
    plan: Plan
    source: Source | None = None
    model: "PlannedModel | None" = None
    given: Instance | None = None
    """The instance as it was given, before any rewrite."""

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.warnings, *(self.model.notes if self.model else ()))

    @property
    def remarks(self) -> tuple[str, ...]:
        """All that there is to say, for a file's comments."""
        model = self.model
        cost = [f"The model takes {model.cost}."] if model and model.cost else []
        return (*self.notes, *cost, *(model.details if model else ()))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The notes that even a quiet build must show."""
        found = self.model.warnings if self.model else ()
        if self.plan.rewrite and not self.plan.rewrite.finished:
            return (*found, _CUT_SHORT)
        return found


class Finisher:
    """Refuses at once a file that could hold no plan of the instance, and later completes the plan."""

    def __init__(
        self,
        paths: Sequence[FileName],
        instance: Instance,
        source: Source | None,
        *,
        needs_model: bool = False,
    ) -> None:
        self._instance, self._source = instance, source
        self._writer: ModelWriter | NpuWriter | None = None
        for path in paths:
            _check_form(path, instance, source)
        if source and source.format == ".tflite":
            self._writer = _writer_for(source, instance, paths, needs_model=needs_model)

    def result(self, plan: Plan) -> Result:
        """The plan with its model, if any. Only the finished file tells whether it keeps the limits."""
        instance = rewritten(self._instance, plan)
        model = self._writer.planned(instance, plan) if self._writer else None
        if model and model.plan.npu:  # Vela's own file may have taken the plan's place.
            instance = rewritten(self._instance, model.plan)
        return Result(instance, model.plan if model else plan, self._source, model, self._instance)


def _writer_for(
    source: Source, instance: Instance, paths: Sequence[FileName], *, needs_model: bool
) -> "ModelWriter | NpuWriter | None":
    from allocator.backends.ethos_u import routing
    from allocator.backends.tflm import planned

    kinds = set(map(format_of, paths))
    needs_model |= not kinds.isdisjoint(MODELS)
    if routing.is_compiled(instance):
        from allocator.backends.ethos_u.planned import NpuWriter

        # Checking such a model takes seconds, so it is not made where only a plan or a picture is asked for.
        is_wanted = needs_model or ".h" in kinds or not kinds
        return NpuWriter(source.data, source.file, instance) if is_wanted else None
    if needs_model:
        with error_context(source.file):
            routing.refuse_if_estimated(instance)
    prefixes = (prefix_from(Path(path).stem).lower() for path in paths if format_of(path) == ".h")
    try:
        return planned.ModelWriter(source.data, source.file, instance, next(prefixes, None))
    except InputError:
        if needs_model:
            raise
    return None


def format_of(path: FileName) -> str:
    return TRACE if name_of(path).lower().endswith(TRACE) else ending(path)


def _check_form(path: FileName, instance: Instance, source: Source | None) -> None:
    with error_context(path):
        if format_of(path) == ".csv":
            minimalloc_csv.check_expressible(instance, planned=True)
        elif format_of(path) == ".h" and (reason := why_unreliable(instance)):
            raise InputError(f"a header would not be safe, since {reason}")
        elif format_of(path) == TRACE and instance.ops is None:
            raise InputError("a trace shows commands, and live ranges have none; write .html instead")
        elif format_of(path) in MODELS and not (source and source.format == ".tflite"):
            raise InputError("a planned model can only be made from the original .tflite file")
        elif format_of(path) in c_array.HEADERS and not (source and source.array_file):
            raise InputError("only a model that came as an array is written as a header; write .cc or .c")


def array_warnings(paths: Sequence[FileName], result: Result) -> list[str]:
    """Says where an output is not the drop-in replacement for a C array that its user may take it for."""
    source, model = result.source, result.model
    if not (source and source.array_file and model and result.plan.found):
        return []
    from allocator.formats.c_array.leftovers import warnings_about

    kinds, found = set(map(format_of, paths)), []
    if ".h" in kinds and kinds.isdisjoint(MODELS):
        found.append(
            "A .h output has the plan and the arena's size, but not the model; for that, write .cc or .hpp."
        )
    for path in paths:
        if format_of(path) in ARRAYS:
            found += warnings_about(path, model.data, source.array_file)
    return list(dict.fromkeys(found))


def render_instance(path: FileName, instance: Instance) -> str:
    """An instance's text: live ranges in CSV, a CP-SAT model, or else JSON."""
    with error_context(path):
        if ending(path) == MODEL:
            from allocator.cpsat.export import model_text
            from allocator.graph.building import graph_tables
            from allocator.graph.ranges import LiveRanges

            if instance.ops is None:
                return model_text(LiveRanges(instance.chip, instance.tensors), instance.objective)
            return model_text(graph_tables(instance), instance.objective)
        if ending(path) != ".csv":
            return json_instance.render(instance)
        text = minimalloc_csv.render(instance)
    minimalloc_csv.warn_of_misreading(name_of(path), text, instance, planned=False)
    return text


def render(path: FileName, result: Result, baseline: BaselinePlan | None = None) -> bytes | str:
    """A result's file, for a path that has passed `check_output` and a `Finisher`.

    A page draws `baseline` beside the plan.
    """
    kind, instance, plan, source = format_of(path), result.instance, result.plan, result.source
    if not plan.found and kind not in FORMATS_WITHOUT_A_PLAN:
        cause = plan.reason if plan.tflm else f"the status is {plan.status!r}"
        raise InputError(f"there is no plan to write: {cause}", file=name_of(path))
    if kind == ".json":
        return json_plan.render(plan)
    if kind == ".csv":
        original = source.sheet if source and source.format == ".csv" else None
        text = minimalloc_csv.render(instance, plan, original)
        minimalloc_csv.warn_of_misreading(name_of(path), text, instance, planned=True)
        return text
    if kind in MODELS and result.model and source:
        if kind == ".tflite":
            return result.model.data
        from allocator.formats.c_array import writing

        arena = plan.tflm.arena if plan.tflm else None
        return writing.render(path, result.model.data, source.array_file, arena, result.remarks)
    if kind == ".h":
        from allocator.backends.c import header

        return header.render(instance, plan, prefix=Path(path).stem, notes=result.remarks)
    from allocator.report import html, svg, trace

    if kind == TRACE:
        return trace.render(instance, plan)
    if kind == ".svg":
        return svg.render(instance, plan, _context(result))
    title = Path(source.file).name if source else ""
    return html.render(instance, plan, baseline, what_sets_size, _context(result)._replace(title=title))


def _context(result: Result) -> Context:
    notes = list(dict.fromkeys([*notes_of(result.instance), *result.remarks]))
    arena_size = None
    if result.model and result.plan.tflm and not result.plan.npu:
        from allocator.backends.tflm.record import record_of

        arena_size = record_of(result.instance).options.arena_size
    return Context(notes=notes, given=result.given, arena_size=arena_size)


def baseline_of(result: Result, greedy: tuple[str, Plan] | None) -> BaselinePlan | None:
    """What a page draws beside a result: TFLite Micro's own layout, or else the greedy plan."""
    if result.source and result.model and result.plan.tflm and not result.plan.npu:
        return runtime_baseline(result.source.data, result.instance, result.plan.tflm)
    if not greedy or (result.plan.npu and not result.plan.npu.rewritten):  # Vela's file is one op.
        return None
    return BaselinePlan(greedy[0], result.given or result.instance, greedy[1])


def save(
    path: FileName,
    instance: Instance,
    plan: Plan,
    *,
    original: FileName | None = None,
    baseline: bool = False,
) -> Plan:
    """Writes a plan. A model needs the `original` file, and a `.csv` keeps that file's columns."""
    source, kind = None if original is None else read_source(original), format_of(path)
    check_output(path, FORMATS, [source.file] if source else [])
    finisher = Finisher([path], instance, source)
    if source and source.format == kind == ".csv":
        with error_context(source.file):
            minimalloc_csv.check_original(instance, source.sheet)
    result = finisher.result(plan)
    beside = None
    if baseline and kind == ".html":
        beside = baseline_of(result, best_baseline(replace(instance, objective=plan.weights)))
    write_atomically(path, render(path, result, beside))
    notes = result.notes if kind in MODELS else ()
    for note in (*array_warnings([path], result), *notes):
        warnings.warn(note, AllocatorWarning, stacklevel=3)
    return result.plan
