"""Estimates the whole arena that TFLite Micro needs: the head, the tail, and the room to start.

The estimate is an upper bound for every order of the ops. It assumes one interpreter in one arena that is
aligned to 16 bytes, variable tensors that are left to the runtime, and resource variables that share the
interpreter's allocator. With an allocator of their own they need a little less.
"""

from collections.abc import Iterable

from allocator.base.rounding import rounded_up
from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.model import (
    COMPRESSION_NAME,
    REDUCTIONS,
    Model,
    ModelTensor,
    Operator,
    aligned,
)
from allocator.frontends.tflite.op_memory import is_known, kernel_bytes
from allocator.frontends.tflite.options import Build
from allocator.frontends.tflite.scratch import Scratch

# In bytes, by the size of a pointer.
_ALLOCATORS = {4: 124, 8: 232}
_FULL_TENSOR = {4: 40, 8: 64}
_SCRATCH_REQUEST = {4: 12, 8: 16}
_LIFETIME = {4: 24, 8: 32}

_RECORDING_ALLOCATORS = 464
_PLANNER_ENTRY = 40
_SECOND_ALLOCATOR = 12
"""In pointers."""
_SPARE_REQUESTS = 12
"""The spare room in the list of scratch requests, which always holds those of one more op."""
_PREPARED_IN_TWO_STEPS = {
    *("AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "TANH", "TRANSPOSE_CONV"),
    *REDUCTIONS,
}
"""The kernels that look at their operands twice, and do not reuse the room for the first look."""


def tensor_tail(build: Build) -> int:
    """The bytes for each tensor of a subgraph."""
    return 3 * build.pointer


def op_tail(op: Operator, build: Build) -> int:
    """The bytes that an op adds, without its tensors and its scratch."""
    return 8 * build.pointer + kernel_bytes(op, build)


def least_arena(model: Model, head: int, scratch: Scratch, build: Build) -> int:
    """The arena that the runtime needs at its fullest stage."""
    return aligned(max(map(sum, _stages(model, head, scratch, build))))


def two_arenas(model: Model, head: int, scratch: Scratch, build: Build) -> tuple[int, int]:
    """The persistent arena and the other one, for an allocator that is given two."""
    tails, fronts = zip(*_stages(model, head, scratch, build), strict=True)
    return aligned(max(tails) + _SECOND_ALLOCATOR * build.pointer), aligned(max(fronts))


def _stages(model: Model, head: int, scratch: Scratch, build: Build) -> list[tuple[int, int]]:
    """The tail, and the bytes at the arena's front, while the runtime prepares, plans and runs."""
    if COMPRESSION_NAME in model.metadata:
        build = build._replace(compression=True)
    requests = _request_count(model, scratch, build)
    request_list = (requests + _SPARE_REQUESTS) * _SCRATCH_REQUEST[build.pointer]

    tail = _prepared_tail(model, build)
    preparing = tail, request_list + max((_temporaries(op, build) for op in model.operators), default=0)

    tail += requests * build.pointer
    for variable in (tensor for each in model.subgraphs for tensor in each.tensors if tensor.variable):
        tail = aligned(tail + variable.size)
    planning = aligned(tail), _planner_room(model, requests, request_list, build)

    for tensors in (model.main.inputs, model.main.outputs):
        tail = aligned(tail + len(tensors) * build.pointer) + _full_tensors(tensors, build)
    return [preparing, planning, (tail, head)]


def _prepared_tail(model: Model, build: Build) -> int:
    """The tail once every kernel is prepared."""
    size = _RECORDING_ALLOCATORS if build.recording else _ALLOCATORS[build.pointer]
    size += len(model.subgraphs) * build.pointer * (3 if build.compression else 2)
    size += model.tensor_count * tensor_tail(build) + _resource_variables(model, build)
    size += _compression_tables(model, build)
    return aligned(size + sum(op_tail(op, build) for op in model.operators))


def _compression_tables(model: Model, build: Build) -> int:
    """The records of the compressed tensors, and a pointer for every tensor of a subgraph that has any."""
    counts = [(len(each.tensors), sum(t.compressed for t in each.tensors)) for each in model.subgraphs]
    return build.pointer * sum(tensors + 4 * compressed for tensors, compressed in counts if compressed)


def _resource_variables(model: Model, build: Build) -> int:
    sizes: dict[object, int] = {}
    for index, subgraph in enumerate(model.subgraphs):
        variable_of: dict[int, object] = {}
        for op in subgraph.operators:
            if op.kind == "VAR_HANDLE" and op.outputs:
                handle = op.outputs[0].index
                variable_of[handle] = op.options.get("Variable", (index, handle))
                sizes.setdefault(variable_of[handle], 0)
            elif op.kind == "ASSIGN_VARIABLE" and len(op.given_inputs) == 2:
                target, value = op.given_inputs
                if (variable := variable_of.get(target.index)) is not None:
                    sizes[variable] = max(sizes[variable], aligned(value.size))
    # The table has a header, and is aligned after the allocators.
    return 32 + aligned(5 * build.pointer * len(sizes)) + sum(sizes.values()) if sizes else 0


def _request_count(model: Model, scratch: Scratch, build: Build) -> int:
    """The number of requests, with those that `scratch` lacks: for no bytes, and of the Ethos-U's kernel."""
    at_least_two = {"ethos-u", *REDUCTIONS}
    if build.kernels in cmsis_nn.VARIANTS:
        at_least_two.add("TRANSPOSE_CONV")
    return sum(
        max(len(sizes), 2 if op.label in at_least_two else 0)
        for subgraph, of_subgraph in zip(model.subgraphs, scratch, strict=True)
        for op, sizes in zip(subgraph.operators, of_subgraph, strict=True)
    )


def _temporaries(op: Operator, build: Build) -> int:
    """What a kernel takes from the head while it is prepared."""
    operands = [*op.inputs, *op.outputs]
    if not is_known(op):
        operands *= 2
    elif op.kind in _PREPARED_IN_TWO_STEPS:
        operands += [*op.inputs[: 3 if op.kind == "TRANSPOSE_CONV" else 2], *op.outputs]
    return _full_tensors(filter(None, operands), build)


def _full_tensors(tensors: Iterable[ModelTensor], build: Build) -> int:
    """A `TfLiteTensor` for each, with a copy of its zero points."""
    size = 0
    for tensor in tensors:
        size += _FULL_TENSOR[build.pointer]
        if tensor.scales:
            zero_points = 4 * (1 + tensor.scales)
            size += 3 * build.pointer + rounded_up(zero_points, build.pointer)
    return size


def _planner_room(model: Model, requests: int, request_list: int, build: Build) -> int:
    lifetimes = (model.tensor_count + requests) * _LIFETIME[build.pointer]
    buffers = sum(len(subgraph.arena_tensors) for subgraph in model.subgraphs) + requests
    return aligned(request_list + len(model.subgraphs) * build.pointer + lifetimes) + buffers * _PLANNER_ENTRY
