"""Finds again the program that an instance was imported as, and checks that its plans suit the model."""

from collections.abc import Mapping
from dataclasses import fields, replace
from hashlib import sha256
from typing import Any

from allocator.backends.tflm.loops.outline import LoopOps
from allocator.backends.tflm.program import Program
from allocator.backends.tflm.selection.trials import why_no_loops
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.errors import InputError
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import VARIABLES
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import Model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance

_NOT_IMPORTED = "the instance was not imported from this model; load the model and solve that"


def program_of(data: bytes, instance: Instance) -> Program:
    model = load_model(data)
    if obstacle := _obstacle(model, instance):
        raise InputError(obstacle)
    program = _as_imported(model, sha256(data).hexdigest(), instance)
    if change := _loosening(program, instance):
        raise InputError(f"{change} since the import; load the model again and solve that")
    if program.options.keep_inputs and (reason := hazards.why_no_plan_is_safe(model)):
        raise InputError(f"its inputs cannot be kept, since {reason}")
    return program


def import_record(instance: Instance) -> Mapping[str, Any]:
    """What the importer wrote down. Empty for any other instance."""
    match instance.meta:
        case {"tflite": Mapping() as record}:
            return record
    return {}


def _obstacle(model: Model, instance: Instance) -> str | None:
    if hazards.compiled_for_ethos_u(model):
        return (
            "it is compiled for Ethos-U, and its command stream has Vela's addresses built in, so it cannot "
            f"take another plan; {hazards.BEFORE_VELA}, and write .json or .h"
        )
    if model.outside_data:
        return (
            "it stores data outside the flatbuffer, which TFLite Micro cannot read; "
            "export it without buffer offsets"
        )
    if instance.paths or sum(p.kind == "scratch" and p.name != VARIABLES.name for p in instance.pools) > 1:
        return (
            "a .tflite holds one arena and no copies, but this instance has several pools or paths between "
            "them; leave out --target, or write the plan as .json or .h"
        )
    if instance.has_windows:
        return "TFLite Micro's kernels know nothing of stripes; leave out --target, or write .json or .h"
    return None


def _as_imported(model: Model, digest: str, instance: Instance) -> Program:
    record = import_record(instance)
    if record.get("sha256") != digest:
        raise InputError(_NOT_IMPORTED)
    try:
        options = RuntimeOptions(
            **{f.name: record[f.name] for f in fields(RuntimeOptions) if f.name in record}
        )
        options = replace(options, kernel_scratch={key: int(n) for key, n in options.kernel_scratch.items()})
        if "kernels" not in record:  # Releases without that key reserved only the reference kernels' scratch.
            options = replace(options, kernels="reference")
        loops = record.get("loops")
        runs = (
            None
            if loops is None
            else [LoopOps(tuple(map(str, each["ops"])), int(each["rows"])) for each in loops]
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(_NOT_IMPORTED) from None
    if runs is not None and why_no_loops(model):
        raise InputError(_NOT_IMPORTED)
    return Program(model, options, Callees(model, options) if record.get("subgraphs") else Callees(), runs)


def _loosening(program: Program, given: Instance) -> str | None:
    """The instance may have been tightened since, but not loosened: its plans must be safe for the model."""
    needed, viewed = program.graph.instance(), program.graph.instance_with_views(every_kind=True)
    if needed.op_named.keys() != given.op_named.keys():
        return "the instance's ops have changed"
    for name, op in needed.op_named.items():
        other = given.op_named[name]
        same_operands = [(w, o.tensor) for w, o in op.operands] == [(w, o.tensor) for w, o in other.operands]
        ordered = set(needed.prerequisites[name]) <= set(given.prerequisites[name]) or not needed.reorder
        sharing = {*other.overlaps, *other.views} <= {*op.overlaps, *viewed.op_named[name].views}
        if not (same_operands and ordered and sharing):
            return f"op {name!r} has changed"
    for name, tensor in viewed.tensor_named.items():
        found = given.tensor_named.get(name)
        if not found or found.size < tensor.size or found.kind != tensor.kind or tensor.keep > found.keep:
            return f"tensor {name!r} has changed"
    return None
