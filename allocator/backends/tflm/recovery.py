"""Finds again the program that an instance stands for, and checks that its plans suit the model."""

from hashlib import sha256

from allocator.backends.tflm.inner import Recorded
from allocator.backends.tflm.loops.stages import why_no_loops
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.record import NOT_IMPORTED, Record, record_of
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.errors import InputError
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import VARIABLES
from allocator.frontends.tflite.model import Model
from allocator.problem.instance import Instance


def checked_record(data: bytes, model: Model, instance: Instance) -> Record:
    """The instance's record. Raises `InputError` if no plan of the instance could go into this model."""
    if obstacle := _obstacle(model, instance):
        raise InputError(obstacle)
    record = record_of(instance)
    if record.digest != sha256(data).hexdigest() or (record.loops is not None and why_no_loops(model)):
        raise InputError(NOT_IMPORTED)
    if record.loops is None and not record.subgraphs:  # Otherwise the sizes rest on a plan's inner plans.
        program_of(model, instance, {})
    if record.options.keep_inputs and (reason := hazards.why_no_plan_is_safe(model)):
        raise InputError(f"its inputs cannot be kept, since {reason}")
    return record


def program_of(model: Model, instance: Instance, recorded: Recorded) -> ModelProgram:
    record = record_of(instance)
    callees = Callees(model, record.options, recorded=recorded) if record.subgraphs else Callees()
    program = ModelProgram(
        model,
        record.options,
        callees,
        record.loops,
        recorded,
        time_as_rows=record.time_as_rows,
        digest=str(record.digest),
    )
    if change := _loosening(program, instance):
        raise InputError(f"{change} since the import; load the model again and solve that")
    return program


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
    if instance.has_recomputation:
        return "a .tflite runs each op once, but this instance has 'recompute'; write the plan as .json or .h"
    if instance.has_windows:
        return "TFLite Micro's kernels know nothing of stripes; leave out --target, or write .json or .h"
    return None


def _loosening(program: ModelProgram, given: Instance) -> str | None:
    """What has changed since the import so that a plan could be unsafe. Tightening is no such change."""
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
