"""Finds the axis along which time runs in each tensor, from the 1-D layers outwards.

A wrong guess costs only memory, since each op is turned exactly whichever axis is taken for time.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from allocator.frontends.tflite.model import RESHAPES, ModelTensor, Operator
from allocator.frontends.tflite.rows import CONVOLUTIONS, POOLS, ROW_WISE
from allocator.frontends.tflite.windows import slides, window_size

Axes: TypeAlias = Mapping[int, int]
"""The axis of time, by the tensor's index. It counts from the end, as broadcasting does."""

HEIGHT, WIDTH = -3, -2
PADS, SLICES = ("PAD", "PADV2"), ("SLICE", "STRIDED_SLICE")
_KEEP_AXES = ROW_WISE | {"CONCATENATION", *PADS, *SLICES}


def time_axes(operators: Sequence[Operator]) -> Axes:
    axes, touching = dict[int, int](), defaultdict[int, list[Operator]](list)
    pending: list[tuple[ModelTensor, int]] = []
    for op in filter(is_plain, operators):
        for tensor in op.operands:
            touching[tensor.index].append(op)
        if axis := sliding_axis(op):
            pending += [(op.given_inputs[0], axis), (op.outputs[0], axis)]
    for tensor, axis in pending:
        long = long_axes(tensor)
        if tensor.index not in axes and not tensor.constant and axis in long and len(long) <= 2:
            axes[tensor.index] = axis
            for op in touching[tensor.index]:
                pending += _neighbours(op, tensor, axis)
    return axes


def is_plain(op: Operator) -> bool:
    """Whether an op makes one tensor from others, with no state and no scales along an activation's axis."""
    if len(op.outputs) != 1 or not op.input(0) or op.intermediates:
        return False
    return all(t.size and not t.variable and (t.constant or t.scales <= 1) for t in op.operands)


def long_axes(tensor: ModelTensor) -> list[int]:
    return [axis for axis in range(-len(tensor.shape), 0) if tensor.shape[axis] > 1]


def sliding_axis(op: Operator) -> int | None:
    """The only axis along which a convolution or a pool slides, if it is a 1-D layer of one sequence."""
    if op.kind not in (*CONVOLUTIONS, *POOLS) or not ((found := slides(op)) and (taps := window_size(op))):
        return None
    source, output = op.given_inputs[0].shape, op.outputs[0].shape
    if source[0] != 1 or output[:-1] != (1, *(slide.outputs for slide in found)):
        return None
    for time, other in ((HEIGHT, WIDTH), (WIDTH, HEIGHT)):
        if source[time] > 1 and source[other] == taps[other - HEIGHT] == 1:
            return time
    return None


def only_moves(op: Operator, axes: Axes) -> bool:
    """Whether an op is a reshape or a transposition of a sequence, which may be dropped."""
    if op.kind not in (*RESHAPES, "TRANSPOSE") or not is_plain(op):
        return False
    if "Stretches" in op.options:  # The file leaves the output's shape for this very op to work out.
        return False
    source, output = op.given_inputs[0], op.outputs[0]
    same = len({(t.type, t.elements, t.scale, t.zero_point, t.constant) for t in (source, output)}) == 1
    if op.kind == "TRANSPOSE":
        return same and source.index in axes and bool(permutation(op))
    return same and (source.index in axes or output.index in axes)


def permutation(op: Operator) -> list[int]:
    """For each axis of a TRANSPOSE's output, that of its input. It is empty if the op is malformed."""
    source, table = op.given_inputs[0].shape, op.input(1)
    order = [axis - len(source) for axis in (table and table.values) or ()]
    is_sound = sorted(order) == list(range(-len(source), 0))
    return order if is_sound and op.outputs[0].shape == tuple(source[axis] for axis in order) else []


def _neighbours(op: Operator, tensor: ModelTensor, axis: int) -> Iterator[tuple[ModelTensor, int]]:
    """The operands that share a tensor's time, each with its axis."""
    source, output = op.given_inputs[0], op.outputs[0]
    if op.kind in _KEEP_AXES:
        yield from ((other, axis) for other in (*op.given_inputs, output))
    elif tensor not in (source, output):
        return
    elif op.kind == "TRANSPOSE" and (order := permutation(op)):
        yield (output, order.index(axis) - len(order)) if tensor == source else (source, order[axis])
    elif op.kind in RESHAPES:
        other = output if tensor == source else source
        own, others = long_axes(tensor), long_axes(other)
        if [tensor.shape[each] for each in own] == [other.shape[each] for each in others]:
            yield other, others[own.index(axis)]
