"""JSON Schemas for instances, plans and hardware models.

They describe each value by itself. Only loading a file checks how its parts agree.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, get_args

from allocator.formats.targets.model_file import VARIANT_LISTS
from allocator.problem.fields import LARGEST
from allocator.problem.instance import FORMAT_VERSION
from allocator.problem.plan import Status
from allocator.problem.target import LAYER_KINDS
from allocator.problem.workload import Kind

Schema: TypeAlias = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_NAME: Schema = {"type": "string", "minLength": 1}
_FLAG: Schema = {"type": "boolean"}
_INTEGER: Schema = {"type": "integer"}
_COUNT: Schema = {"type": "integer", "minimum": 0}
_POSITIVE: Schema = {"type": "integer", "minimum": 1}
_REAL: Schema = {"type": "number", "minimum": 0}
_RATE: Schema = {"type": "number", "exclusiveMinimum": 0}
_VERSION: Schema = {"const": FORMAT_VERSION}
_SPELLED_SIZE = (
    r"^\s*(0[xX][0-9a-fA-F]+|\d+(\.\d+)?\s?([kKmMgGtT]([iI][bB]?)?|[bB]([yY][tT][eE][sS]?)?)?)\s*$"
)


def _bytes(least: int = 0, most: int = LARGEST) -> Schema:
    return {"type": ["integer", "string"], "minimum": least, "maximum": most, "pattern": _SPELLED_SIZE}


def _list(items: Schema, least: int = 0) -> Schema:
    return {"type": "array", "items": items, **({"minItems": least} if least else {})}


def _pair(items: Schema) -> Schema:
    return {**_list(items, 2), "maxItems": 2}


def _object(keys: Mapping[str, tuple[Schema, str]], *required: str, strict: bool = True) -> Schema:
    """Any key that is not required may be null. A strict object has `meta`, and no other keys."""
    properties = {
        key: {
            "description": meaning,
            **(schema if key in required else {"anyOf": [schema, {"type": "null"}]}),
        }
        for key, (schema, meaning) in keys.items()
    }
    if strict:
        properties["meta"] = {"description": "Anything. It is kept, and never read."}
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": not strict,
    }


def _document(title: str, schema: Schema) -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}


def _weights(*, strict: bool) -> Schema:
    keys = {"peak": (_REAL, "For each byte of peak."), "cycles": (_REAL, "For each cycle.")}
    return _object(keys, strict=strict)


def _hardware() -> dict[str, tuple[Schema, str]]:
    pool = {
        "name": (_NAME, "Unique among pools."),
        "kind": ({"enum": ["scratch", "constant"]}, "A constant pool is read-only. Default: scratch."),
        "capacity": (_bytes(0, 2**62), "The most bytes that it may take. Default: unbounded."),
        "base": (_bytes(0, 2**64 - 1), "The address of offset 0."),
        "alignment": (_bytes(1), "Every buffer's address is a multiple of this."),
        "weight": (_REAL, "What one byte adds to the peak. Default: 1, or 0 for a constant pool."),
        "read_bandwidth": (_RATE, "Bytes a cycle of its own clock. Default: unlimited."),
        "write_bandwidth": (_RATE, "Bytes a cycle of its own clock. Default: unlimited."),
        "read_latency": (_COUNT, "Cycles of its own clock."),
        "write_latency": (_COUNT, "Cycles of its own clock."),
        "burst": (_bytes(1), "Bytes move in whole bursts of this size."),
        "clock_hz": (_RATE, "Its own clock. Needs the top-level clock_hz."),
    }
    path = {
        "from": (_NAME, "The pool that is read."),
        "to": (_NAME, "The pool that is written."),
        "engine": (_NAME, "What performs the copy. Default: dma."),
        "bandwidth": (_RATE, "Bytes a cycle. Default: unlimited."),
        "latency": (_COUNT, "Cycles for each copy."),
    }
    return {
        "description": (_TEXT, "For people."),
        "clock_hz": (_RATE, "The clock that cycles count."),
        "pools": (_list(_object(pool, "name"), 1), "The memories."),
        "paths": (_list(_object(path, "from", "to")), "The ways in which data can be copied."),
    }


_HEADING = {"$schema": (_TEXT, "For editors."), "version": (_VERSION, "The format's version.")}


def _tensor() -> Schema:
    gap = {
        "live": (_pair(_INTEGER), "[start, end), inside the tensor's own."),
        "window": (_pair(_bytes()), "The bytes [low, high) that it still holds. Default: none."),
    }
    keys = {
        "name": (_NAME, "Unique among tensors."),
        "size": (_bytes(), "Bytes."),
        "alignment": (_bytes(1), "Its address is a multiple of this."),
        "pools": (_list(_NAME, 1), "Where its buffers may lie. Default: anywhere."),
        "home": (_NAME, "Pins its home buffer to this pool."),
        "offset": (_bytes(), "Pins its home buffer to this offset."),
        "kind": ({"enum": list(get_args(Kind))}, "Default: inferred from the ops."),
        "keep": (_FLAG, "Graphs: its home must still hold it at the end."),
        "live": (_pair(_INTEGER), "Live ranges: [start, end)."),
        "gaps": (_list(_object(gap, "live")), "Live ranges: times when it holds fewer bytes."),
        "conflicts": (_list(_NAME), "Live ranges: tensors that it may not share bytes with."),
        "reads": (_COUNT, "Live ranges: how often it is read whole. Default: 1."),
        "writes": (_COUNT, "Live ranges: how often it is written whole. Default: 1, or 0 for a constant."),
        "run": (_bytes(1), "Live ranges: the length of its contiguous accesses."),
        "hint": (_bytes(), "Live ranges: an offset to try first."),
    }
    return _object(keys, "name", "size")


def _op() -> Schema:
    output = {
        "tensor": (_NAME, "Its name."),
        "pools": (_list(_NAME, 1), "Where the op can reach it. Default: anywhere."),
        "passes": (_REAL, "How many times the op moves its bytes. Default: 1."),
        "run": (_bytes(1), "The length of the op's contiguous accesses."),
    }
    sliced = {**output, "slices": (_list(_bytes(), 1), "The size that each part of the op needs, in order.")}
    overlap = {
        "output": (_NAME, "What may be written over the input."),
        "input": (_NAME, "What may be overwritten, if nothing needs it afterwards."),
        "lead": (_bytes(), "How far below the input the output must start. Default: exactly at it."),
    }
    keys = {
        "name": (_NAME, "Unique among ops."),
        "inputs": (_list({"anyOf": [_NAME, _object(sliced, "tensor")]}), "What it reads."),
        "outputs": (_list({"anyOf": [_NAME, _object(output, "tensor")]}), "What it writes."),
        "cycles": (_COUNT, "Its time if memory were free."),
        "part_cycles": (_list(_COUNT, 1), "Instead of cycles, one figure for each part of a sliced op."),
        "engine": (_NAME, "What runs it. Default: compute."),
        "after": (_list(_NAME), "Ops that must end first, beyond data flow."),
        "overlaps": (_list(_object(overlap, "output", "input")), "Where it may work in place."),
    }
    return _object(keys, "name")


def instance_schema() -> Schema:
    keys = {
        **_HEADING,
        "name": (_TEXT, "For people."),
        **_hardware(),
        "tensors": (_list(_tensor()), "The data that needs memory."),
        "ops": (_list(_op()), "With this key it is a graph; without, live ranges."),
        "reorder": (_FLAG, "False keeps the ops of each engine in file order. Default: true."),
        "objective": (_weights(strict=True), "Default: 1 and 1. If it is given, a weight left out is 0."),
    }
    return _document("tensor-allocator instance", _object(keys))


def _command() -> Schema:
    timed = {
        "waits": (_list(_COUNT), "The indices of earlier commands that must end first."),
        "engine": (_NAME, "What runs it."),
        "start": (_COUNT, "A cycle."),
        "end": (_COUNT, "A cycle."),
    }
    op = {
        "op": (_NAME, "The op to run."),
        "part": (_COUNT, "Which part of a sliced op."),
        "inputs": (_list(_NAME), "One buffer for each input."),
        "outputs": (_list(_NAME), "One buffer for each output."),
    }
    copy = {
        "copy": (_NAME, "The tensor to copy."),
        "from": (_NAME, "The buffer that is read."),
        "to": (_NAME, "The buffer that is written."),
        "slice": (_pair(_COUNT), "The bytes [low, high) of the tensor. Default: all."),
    }
    as_copy = _object(copy | timed, "copy", "from", "to", strict=False)
    return {"oneOf": [_object(op | timed, "op", strict=False), as_copy]}


def plan_schema() -> Schema:
    buffer = {
        "name": (_NAME, "A tensor's home has the tensor's name."),
        "tensor": (_NAME, "What it holds."),
        "pool": (_NAME, "Where it lies."),
        "offset": (_COUNT, "Bytes from the start of the pool."),
        "size": (_COUNT, "Bytes."),
        "live": (_pair(_INTEGER), "[start, end): in a graph, indices of commands."),
    }
    placed = _object(buffer, "name", "tensor", "pool", "offset", "size", strict=False)
    keys = {
        "version": _HEADING["version"],
        "status": ({"enum": list(get_args(Status))}, "Only optimal and feasible come with buffers."),
        "reason": (_TEXT, "Why there is no plan."),
        "space": (_TEXT, "The plans that the status and the bound speak of."),
        "weights": (_weights(strict=False), "What the plan was solved for."),
        "objective": (_REAL, "The weighted sum of peak and cycles."),
        "bound": (_REAL, "No plan in the space has a lower objective."),
        "peak": (_REAL, "The weighted sum of the pools' sizes."),
        "cycles": (_COUNT, "When the last command ends."),
        "pools": ({"type": "object", "additionalProperties": _COUNT}, "Each pool's size."),
        "buffers": (_list(placed), "Where everything lies."),
        "commands": (_list(_command()), "Graphs only: what to run, listed by start."),
    }
    return _document("tensor-allocator plan", _object(keys, "status", strict=False))


def target_schema() -> Schema:
    pools = _list(_NAME, 1)
    engine = {
        "name": (_NAME, "Unique among engines."),
        "layers": (_list({"enum": list(LAYER_KINDS)}), "The kinds of layer that it runs. Default: all."),
        "input_pools": (pools, "Where it can read activations. Default: anywhere."),
        "weight_pools": (pools, "Where it can read weights. Default: anywhere."),
        "output_pools": (pools, "Where it can write. Default: anywhere."),
        "macs_per_cycle": (_RATE, "Multiply-accumulates a cycle."),
        "elements_per_cycle": (_RATE, "Its rate on elementwise layers."),
        "element_bytes": (_POSITIVE, "The widest element that it handles at those rates."),
        "depth_step": (_POSITIVE, "The input channels that it takes at once."),
        "channel_step": (_POSITIVE, "The output channels that it makes at once."),
        "tile_positions": (_POSITIVE, "The output positions that it accumulates without touching memory."),
        "tile_channels": (_POSITIVE, "The output channels that it accumulates without touching memory."),
    }
    chip = {
        "name": (_NAME, "What it is chosen by."),
        **_hardware(),
        "engines": (_list(_object(engine, "name")), "What runs an imported model's ops."),
        "capacity_pool": (_NAME, "The pool that a capacity means when it names none."),
        "constant_pool": (_NAME, "Where an imported model's constants are at home."),
        "io_pool": (_NAME, "Where an imported model's inputs and outputs are at home."),
    }
    variants = _list({"$ref": "#/$defs/variant"}), "Named variants, which add to the chip or override it."
    model = _object({**_HEADING, **chip, **dict.fromkeys(VARIANT_LISTS, variants)})
    variant = _object({**chip, **dict.fromkeys(VARIANT_LISTS[1:], variants)}, "name")
    return _document("tensor-allocator hardware model", {**model, "$defs": {"variant": variant}})


SCHEMAS: Mapping[str, Callable[[], Schema]] = {
    "instance": instance_schema,
    "plan": plan_schema,
    "target": target_schema,
}
