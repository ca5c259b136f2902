"""Joins the kernels into which Vela cuts a layer whose stride is too long for the NPU: one for each row.

The layer becomes one action, whose kernel has the true stride, so that it has a window like any other.
That kernel is never emitted: a plan's stripes are cut into single rows again.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from allocator.frontends.ethos_u.commands import Kernel
from allocator.frontends.ethos_u.tracing import LONGEST_STRIDE, Action, Trace


def join_rows(trace: Trace) -> None:
    joined = set[Action]()
    for rows in _layers(trace.actions):
        first, kernel = rows[0], rows[0].kernel
        if kernel and (stride := _stride(rows)):
            read, written = first.reads[0], first.writes[0]
            read.map = read.map.rows(0, (len(rows) - 1) * stride + kernel.vertical.reach)
            written.map = written.map.rows(0, len(rows))
            maps = {"IFM": read.map, "OFM": written.map}
            first.kernel = replace(kernel, maps=maps, vertical=kernel.vertical._replace(stride=stride))
            first.row_indices = [action.index for action in rows]
            joined.update(rows[1:])
    trace.actions[:] = [action for action in trace.actions if action not in joined]
    for storage in trace.storages:
        storage.uses[:] = [use for use in storage.uses if use.action not in joined]


def _layers(actions: list[Action]) -> Iterator[list[Action]]:
    """Runs of kernels between the same two storages that differ only in their addresses, from the top row."""
    for ends, run in groupby(actions, key=_ends):
        alike = defaultdict[Hashable, list[Action]](list)
        for action in run if ends else ():
            if action.kernel:
                alike[_likeness(action, action.kernel)].append(action)
        yield from (sorted(rows, key=lambda action: action.writes[0].map.bases) for rows in alike.values())


def _ends(action: Action) -> Hashable:
    """The op and the storages of an action that makes one unpadded row from another storage."""
    kernel = action.kernel
    if not kernel or kernel.operation.elementwise or kernel.upscale or len(action.reads) != 1:
        return None
    read, written = action.reads[0], action.writes[0]
    is_odd = any(use.map.tiled or use.map.is_reversed or not use.map.row_stride for use in (read, written))
    is_one_row = (read.map.shape.height, written.map.shape.height) == (kernel.vertical.reach, 1)
    if is_odd or not is_one_row or kernel.vertical.is_padded or read.storage is written.storage:
        return None
    return action.position, read.storage, written.storage


def _likeness(action: Action, kernel: Kernel) -> Hashable:
    maps = (use.map for use in (*action.reads, *action.writes))
    return (
        (kernel.operation, kernel.vertical, kernel.horizontal, kernel.weights, kernel.scales, action.table),
        tuple(sorted(kernel.settings.items())),
        tuple(replace(each, bases=(each.bases[0] % each.row_stride, 0, 0, 0)) for each in maps),
    )


def _stride(rows: list[Action]) -> int | None:
    """The rows of input from each of these to the next, if they are consecutive rows of such a layer."""
    steps = {
        tuple((b.map.bases[0] - a.map.bases[0]) // a.map.row_stride for a, b in zip(*uses, strict=True))
        for uses in pairwise((*action.reads, *action.writes) for action in rows)
    }
    stride, step = steps.pop() if len(steps) == 1 else (0, 0)
    return stride if step == 1 and stride > LONGEST_STRIDE else None
