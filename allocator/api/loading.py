"""Reads an instance or a plan from a file, in the format that its ending names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from allocator.base.errors import InputError
from allocator.formats import c_array
from allocator.formats.csv import minimalloc_csv
from allocator.formats.files import (
    MOST_MODEL_BYTES,
    MOST_TEXT_BYTES,
    FileName,
    decode,
    ending,
    error_context,
    read_bytes,
)
from allocator.formats.json import json_instance, json_plan, json_text
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.validation import MOST_TENSORS

if TYPE_CHECKING:
    from allocator.formats.c_array.array_file import ArrayFile
    from allocator.frontends.tflite.options import RuntimeOptions
    from allocator.problem.target import Target


_MOST_BYTES = {
    ".json": MOST_TEXT_BYTES,
    ".csv": MOST_TEXT_BYTES,
    ".tflite": MOST_MODEL_BYTES,
    ".onnx": MOST_MODEL_BYTES,
}
_ARRAYS = (*c_array.SOURCES, ".h", *c_array.HEADERS)
_SAME_AS = {".tsv": ".csv"} | dict.fromkeys(_ARRAYS, ".tflite")

FORMAT_OF_OPTION = {
    "overlap": (".tflite",),
    "keep_inputs": (".tflite",),
    "kernel_scratch": (".tflite",),
    "kernels": (".tflite",),
    "arena_size": (".tflite",),
    "sdk": (".tflite",),
    "stream_input": (".tflite",),
    "estimate": (".tflite",),
    "dims": (".onnx",),
    "in_place": (".onnx",),
    "channels_last": (".onnx",),
    "views": (".tflite", ".onnx"),
    "cascade": (".tflite", ".onnx"),
}


@dataclass(frozen=True)
class Source:
    """An input file, read once, so that a plan is written into the very bytes that it was made for."""

    file: str
    format: str
    data: bytes = field(repr=False)
    array_file: "ArrayFile | None" = field(default=None, repr=False)
    """The C or C++ around a model that came as an array."""

    @cached_property
    def sheet(self) -> minimalloc_csv.Sheet:
        """The table of a `.csv` file, which is read once for the instance and for its plan."""
        return minimalloc_csv.Sheet(self.data)


def format_of(path: FileName) -> str:
    return _SAME_AS.get(ending(path), ending(path))


def read_source(path: FileName) -> Source:
    kind = format_of(path)
    if kind not in _MOST_BYTES:
        cause = (
            "it is a folder"
            if Path(path).is_dir()
            else f"its name must end in {', '.join([*_MOST_BYTES, *_ARRAYS])}"
        )
        raise InputError(cause, file=os.fspath(path))
    if ending(path) in _ARRAYS:
        from allocator.formats.c_array.reading import parse

        with error_context(path):
            is_header = ending(path) not in c_array.SOURCES
            model, array_file = parse(read_bytes(path, MOST_TEXT_BYTES), is_header=is_header)
        return Source(os.fspath(path), kind, model, array_file)
    return Source(os.fspath(path), kind, read_bytes(path, _MOST_BYTES[kind]))


def load(
    path: FileName | Source,
    *,
    target: "Target | None" = None,
    overlap: str = "none",
    keep_inputs: bool = False,
    kernel_scratch: Mapping[str, int] | None = None,
    kernels: str | None = None,
    arena_size: int | str | None = None,
    sdk: str | None = None,
    stream_input: bool = False,
    dims: Mapping[str, int] | None = None,
    in_place: bool = False,
    channels_last: bool = False,
    views: bool = False,
    cascade: bool = False,
    estimate: bool = False,
    keep_order: bool = False,
    verify: bool = False,
) -> Instance:
    """Reads an instance, as `allocator.load` does. Only the command has the last two flags."""
    source = path if isinstance(path, Source) else read_source(path)
    given = {
        "overlap": overlap != "none",
        "keep_inputs": checked("keep_inputs", fields.flag, keep_inputs),
        "kernel_scratch": checked("kernel_scratch", _mapping, kernel_scratch),
        "kernels": kernels is not None,
        "arena_size": arena_size is not None,
        "sdk": sdk is not None,
        "stream_input": checked("stream_input", fields.flag, stream_input),
        "dims": checked("dims", _mapping, dims),
        "in_place": checked("in_place", fields.flag, in_place),
        "channels_last": checked("channels_last", fields.flag, channels_last),
        "views": checked("views", fields.flag, views),
        "cascade": checked("cascade", fields.flag, cascade),
        "estimate": checked("estimate", fields.flag, estimate),
    }
    with error_context(source.file):
        for option, kinds in FORMAT_OF_OPTION.items():
            if given[option] and source.format not in kinds:
                raise InputError(f"{option!r} is only for {' and '.join(kinds)} files")
        if source.format == ".tflite":
            from allocator.backends.tflm.importing import import_model
            from allocator.frontends.tflite.options import RuntimeOptions

            options = RuntimeOptions(
                overlap=overlap,
                keep_inputs=keep_inputs,
                kernel_scratch=kernel_scratch or {},
                kernels=kernels,
                arena_size=checked("arena_size", fields.optional(fields.whole(0, units=True)), arena_size),
                sdk=sdk,
                stream_input=stream_input,
                keep_order=keep_order,
                verify=verify,
            )
            if target:
                return _for_target(source, target, options, views=views, cascade=cascade, estimate=estimate)
            return import_model(source.data, source.file, options, views=views, cascade=cascade)
        if source.format == ".onnx":
            from allocator.frontends import onnx

            return onnx.import_model(
                source.data,
                source.file,
                target=target,
                dims=dims,
                in_place=in_place,
                channels_last=channels_last,
                views=views,
                cascade=cascade,
            )
        if source.format == ".csv":
            return _on(target, minimalloc_csv.parse(source.sheet, source.file))
        return _from_json(source.data, target)


def _for_target(
    source: Source, target: "Target", options: "RuntimeOptions", *, views: bool, cascade: bool, estimate: bool
) -> Instance:
    """A TFLite model as Vela compiles it for an Ethos-U, where that is possible, and else by its shapes."""
    from allocator.backends.ethos_u import routing
    from allocator.frontends.tflite.for_target import import_for_target
    from allocator.frontends.tflite.npu import is_ethos_u

    if options.sdk or options.stream_input:
        flag = "--sdk" if options.sdk else "--stream-input"
        raise InputError(f"{flag} is for TFLite Micro's own kernels, so it takes no --target")
    if not is_ethos_u(target):
        return import_for_target(source.data, source.file, target, options, views=views, cascade=cascade)
    flags = {
        "--estimate": estimate,
        "--views": views,
        "--overlap": options.overlap != "none",
        "--keep-inputs": options.keep_inputs,
    }
    refusal = routing.why_estimated(
        target, cascade=cascade, other_compiler=next(filter(flags.get, flags), None)
    )
    if refusal is None:
        from allocator.backends.ethos_u.importing import import_model

        return import_model(source.data, source.file, target, options)
    if options.arena_size is not None:
        raise refusal
    instance = import_for_target(source.data, source.file, target, options, views=views, cascade=cascade)
    return routing.with_refusal(instance, refusal, cascade=cascade)


def _mapping(value: object) -> object:
    if not isinstance(value, Mapping | None):
        raise InputError(f"must map names to numbers, not be of type {type(value).__name__}")
    return value


def _from_json(data: bytes, target: "Target | None") -> Instance:
    text = decode(data)
    if (sizes := text.count('"size"')) > MOST_TENSORS:  # Parsing that many would take a minute.
        raise InputError(f"it gives {sizes:,} sizes, and the limit is {MOST_TENSORS:,} tensors")
    document = json_text.parse(text)
    if not (isinstance(document, dict) and document.get("pools") is document.get("paths") is None):
        return _on(target, json_instance.from_document(document))
    if target:  # Its tensors may name the target's pools, so it is not an instance until it has them.
        from allocator.problem.target import hardware_fields

        document = document | hardware_fields(target, document)
    try:
        return json_instance.from_document(document)
    except InputError as error:
        if not target and error.cause.startswith("unknown pool"):
            raise InputError(f"{error.cause}; list its 'pools', or give a --target", error.place) from None
        raise


def _on(target: "Target | None", instance: Instance) -> Instance:
    if target is None:
        return instance
    from allocator.problem.target import apply

    return apply(target, instance)


def load_plan(path: FileName | Source, instance: Instance | None = None) -> Plan:
    """Reads a plan. One in CSV names no pool, so its buffers lie in the only pool of `instance`."""
    if not isinstance(path, Source) and format_of(path) not in (".json", ".csv"):
        raise InputError("a plan's name must end in .json or .csv", file=os.fspath(path))
    source = path if isinstance(path, Source) else read_source(path)
    if source.format == ".json":
        return json_plan.parse(source.data, source.file)
    if instance is None:
        return minimalloc_csv.parse_plan(source.data, source.file)
    if len(instance.pools) > 1 or instance.ops is not None:
        raise InputError("a CSV plan is only for live ranges in one pool", file=source.file)
    return minimalloc_csv.parse_plan(source.data, source.file, instance.pools[0].name)
