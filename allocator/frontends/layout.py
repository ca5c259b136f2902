"""What follows from a row-major layout, for every importer: which pieces of a tensor are contiguous."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod

from allocator.formats.notes import with_notes
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, View, Window

VIEWS_NOTE = (
    "Reshapes, slices, splits and concatenations may share bytes with their inputs. Their kernels must then "
    "leave alone what is in place already."
)


def piece_offsets(shape: Sequence[int], axis: int, sizes: Sequence[int]) -> list[int]:
    """Where each piece along an axis starts in the whole. There are none if the pieces interleave."""
    contiguous = -len(shape) <= axis < len(shape) and prod(shape[:axis]) == 1
    return [0, *accumulate(sizes)][:-1] if contiguous else []


def slice_offset(shape: Sequence[int], begin: Sequence[int], counts: Sequence[int]) -> int | None:
    """The element at which a slice with unit strides starts. `None` unless the slice is contiguous."""
    if not len(shape) == len(begin) == len(counts):
        return None
    first = next((axis for axis, count in enumerate(counts) if count > 1), len(shape))
    inside = all(
        0 <= start <= length - count for length, start, count in zip(shape, begin, counts, strict=True)
    )
    if not inside or list(counts[first + 1 :]) != list(shape[first + 1 :]):
        return None
    return sum(start * prod(shape[axis + 1 :]) for axis, start in enumerate(begin))


def with_views(instance: Instance, views: Mapping[str, Sequence[View]], *, noted: bool = True) -> Instance:
    """The instance with these views, by op, but for those of constants, states and empty tensors."""

    def usable(name: str) -> bool:
        tensor = instance.tensor_named.get(name)
        return tensor is not None and tensor.size > 0 and tensor.kind not in ("constant", "state")

    def viewed(op: Op) -> Op:
        own = [view for view in views.get(op.name, ()) if usable(view.input) and usable(view.output)]
        return replace(op, views=own, overlaps=()) if own else op

    ops = list(map(viewed, instance.ops or ()))
    instance = replace(instance, ops=ops)
    return with_notes(instance, VIEWS_NOTE) if noted and instance.has_views else instance


def with_windows(
    instance: Instance, rows: Mapping[str, int], windows: Mapping[str, Mapping[str, Window]]
) -> Instance:
    """The instance with these windows, by op and input. A tensor gets `rows` only if a window needs them."""
    ops, needed = [], set[str]()
    for op in instance.ops or ():
        own = windows.get(op.name, {}) if len(op.outputs) == 1 and op.outputs[0].tensor in rows else {}
        own = {
            name: each
            for name, each in own.items()
            if name in rows and instance.kinds[name] not in ("constant", "state")
        }
        if own:
            needed.update([*own, op.outputs[0].tensor])
        ops.append(replace(op, inputs=[replace(o, window=own.get(o.tensor)) for o in op.inputs]))
    tensors = [replace(t, rows=rows[t.name]) if t.name in needed else t for t in instance.tensors]
    return replace(instance, tensors=tensors, ops=ops)
