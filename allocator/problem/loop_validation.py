"""Checks what a loop adds to a graph, and refuses by name each feature that a loop cannot have."""

from collections.abc import Collection, Mapping, Sequence
from math import lcm

from allocator.base.errors import InputError, suggestion
from allocator.problem.columns import Columns
from allocator.problem.hardware import Chip, is_contended
from allocator.problem.workload import PHASES, Op, Operand, Tensor

MOST_LOOP_OPS = 500
_PHASE_NAMES = ("before the loop", "in the loop", "after the loop")


def check_no_loop(tensors: Columns[Tensor], ops: Sequence[Op]) -> None:
    """Refuses the fields of a loop in an instance that has no `trips`."""
    if (given := tensors.given("per_trip")).any():
        raise _needs_trips("per_trip", f"tensor {tensors[int(given.argmax())].name!r}")
    for op in ops:
        if op.runs:
            raise _needs_trips("runs", f"op {op.name!r}")
        for operand in op.inputs + op.outputs:
            if operand.distance:
                raise _needs_trips("distance", f"op {op.name!r}, operand {operand.tensor!r}")


def _needs_trips(key: str, place: str) -> InputError:
    return InputError(f"{key!r} is only for a loop, which has 'trips' at the top level", place)


def _unsupported(feature: str, place: str, remedy: str = "unroll the loop instead") -> InputError:
    return InputError(f"a loop cannot have {feature}; {remedy}", place)


def check_loop(
    tensors: Mapping[str, Tensor], ops: Sequence[Op] | None, chip: Chip, varying: Collection[str]
) -> None:
    if not ops or all(op.runs for op in ops):
        raise InputError("'trips' needs at least one op that runs in the loop")
    if len(ops) > MOST_LOOP_OPS:
        raise InputError(f"there are {len(ops):,}, and the limit for a loop is {MOST_LOOP_OPS}", "ops")
    for pool in chip.pools:
        if is_contended(pool):
            raise _unsupported(
                "a 'shared' pool with a bandwidth", f"pool {pool.name!r}", "give it to the paths"
            )
    writers = {operand.tensor: op for op in ops for operand in op.outputs}
    read = {name for op in ops for each in op.inputs for name in (each.tensor, each.initial)}
    for tensor in tensors.values():
        _check_tensor(tensor, writers.get(tensor.name), chip, is_read=tensor.name in read)
    named = {op.name: op for op in ops}
    for op in ops:
        _check_features(op)
        for operand in op.inputs:
            _check_input(op, operand, tensors, varying)
        sources = [writers.get(name or "") for each in op.inputs for name in (each.tensor, each.initial)]
        for earlier in filter(None, [*sources, *map(named.get, op.after)]):
            if PHASES[earlier.runs] > PHASES[op.runs]:
                own, its = (_PHASE_NAMES[PHASES[each.runs]] for each in (op, earlier))
                raise InputError(
                    f"it runs {own}, but needs {earlier.name!r}, which runs {its}", f"op {op.name!r}"
                )


def _check_tensor(tensor: Tensor, writer: Op | None, chip: Chip, *, is_read: bool) -> None:
    place = f"tensor {tensor.name!r}"
    _check_name(tensor.name, place)
    if tensor.kind == "state":
        raise _unsupported("'state'", place, "read the last trip's value with a 'distance'")
    if tensor.per_trip and writer and writer.runs:
        raise InputError(f"it is 'per_trip', but {writer.name!r} writes it outside the loop", place)
    if not (tensor.per_trip or (writer and not writer.runs)):
        return
    if writer and (tensor.kind == "intermediate" or (is_read and not tensor.kind)):
        if tensor.keep or tensor.offset is not None:
            key = "'keep'" if tensor.keep else "an 'offset'"
            raise _unsupported(f"{key} on an intermediate of its body", place, "make its 'kind' output")
        return
    pools = [
        chip.pool_named[name] for name in ([tensor.home] if tensor.home else tensor.pools or chip.pool_named)
    ]
    if all(tensor.size % (alignment := lcm(tensor.alignment, pool.alignment)) for pool in pools):
        raise InputError(f"its trips lie in a row, so its size must be a multiple of {alignment}", place)


def _check_name(name: str, place: str) -> None:
    if "@" in name:
        raise InputError("a name in a loop cannot have '@', which marks the trip once it is unrolled", place)


def _check_features(op: Op) -> None:
    place = f"op {op.name!r}"
    _check_name(op.name, place)
    distances = {operand.tensor: operand.distance for operand in reversed(op.inputs)}
    required = [overlap for overlap in op.overlaps if overlap.required]
    present = {
        "'slices'": any(operand.slices for operand in op.inputs),
        "a 'window'": op.has_windows,
        "'views'": op.views,
        "'recompute'": op.recompute,
        "an overlap with a 'lead'": any(overlap.lead for overlap in op.overlaps),
        "a required overlap outside its body": op.runs and required,
        "a required overlap at a 'distance' above 1": any(distances[each.input] > 1 for each in required),
        "a 'distance' outside its body": op.runs and any(operand.distance for operand in op.inputs),
    }
    for feature, is_present in present.items():
        if is_present:
            raise _unsupported(feature, place)
    if any(operand.distance for operand in op.outputs):
        raise InputError("only inputs may have a 'distance'", place)


def _check_input(op: Op, operand: Operand, tensors: Mapping[str, Tensor], varying: Collection[str]) -> None:
    place, tensor = f"op {op.name!r}, operand {operand.tensor!r}", tensors[operand.tensor]
    if op.runs == "before" and tensor.per_trip:
        raise InputError("it runs before the loop, so it cannot read a tensor that is 'per_trip'", place)
    if not operand.initial:
        return
    if tensor.name not in varying:
        raise InputError("it has a 'distance', but is the same in every trip", place)
    if not (initial := tensors.get(operand.initial)):
        near = suggestion(operand.initial, sorted(tensors))
        raise InputError(f"its 'initial' is the unknown tensor {operand.initial!r}{near}", place)
    if initial.name in varying:
        raise InputError(f"its 'initial' {initial.name!r} must exist before the loop, not once a trip", place)
    if initial.size != tensor.size:
        raise InputError(
            f"it has {tensor.size} bytes, but its 'initial' {initial.name!r} has {initial.size}", place
        )
