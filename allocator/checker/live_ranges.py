"""The live-range form: no two tensors hold the same byte at the same time."""

from collections.abc import Iterator

import numpy as np

from allocator.checker.placement import Placement, sharing
from allocator.checker.sweep import Sweep
from allocator.problem.columns import IntArray
from allocator.problem.cost import access_cycles
from allocator.problem.holdings import gap_table
from allocator.problem.plan import Buffer, Plan
from allocator.problem.workload import Tensor

_BATCH = 50_000
"""How many rectangles the sweep opens before it comes back to Python, where Ctrl-C can end it."""


def problems(placed: Placement, plan: Plan) -> Iterator[str]:
    """What is wrong with a plan whose names are sound, so that each tensor has exactly one buffer."""
    if plan.commands:
        yield "the plan has commands, but the instance has no ops"
    tensors, buffers = placed.instance.columns, placed.buffers
    differs = ~tensors.given("live")[placed.tensors]
    for stated, true in zip(buffers.spans("live"), tensors.spans("live"), strict=True):
        differs |= stated != true[placed.tensors]
    yield from placed.faults((buffers.given("live") & differs, _wrong_range))
    buffer_of = np.empty_like(placed.tensors)
    buffer_of[placed.tensors] = np.arange(len(buffers))
    yield from _clashes(placed, buffer_of)
    yield from _conflicts(placed, buffer_of)


def _wrong_range(buffer: Buffer, tensor: Tensor) -> str:
    true = f"gives {list(tensor.live)}" if tensor.live else "gives no range"
    return f"buffer {buffer.name!r} is live over {list(buffer.live or ())}, but the instance {true}"


def _rectangles(placed: Placement, buffer_of: IntArray) -> list[IntArray]:
    """Arrays of a buffer, a start, an end, and the addresses from a low to a high that it then holds."""
    tensors, offsets, tops = placed.instance.columns, placed.offsets, placed.offsets + placed.sizes
    owners = np.arange(len(offsets))
    starts, ends = (each[placed.tensors] for each in tensors.spans("live"))
    if not (gaps := tensors.sparse("gaps")):
        return [owners, starts, ends, offsets, tops]
    # A buffer is whole from its start, or the end of a gap, until the next gap or its end.
    gapped, begins, finishes, lows, highs = gap_table(gaps)
    gapped = buffer_of[gapped]
    owners, starts, ends = np.append(owners, gapped), np.append(starts, finishes), np.append(ends, begins)
    by_start, by_end = np.lexsort((starts, owners)), np.lexsort((ends, owners))
    owners = owners[by_start]
    whole = owners, starts[by_start], ends[by_end], offsets[owners], tops[owners]
    windows = gapped, begins, finishes, offsets[gapped] + lows, offsets[gapped] + highs
    return list(map(np.append, whole, windows))


def _clashes(placed: Placement, buffer_of: IntArray) -> Iterator[str]:
    """The overlaps in time and addresses. `Placement` has looked at the buffers that stay throughout."""
    owners, starts, ends, lows, highs = _rectangles(placed, buffer_of)
    pools = np.where((starts < ends) & (lows < highs) & ~placed.permanent[owners], placed.pools[owners], -1)
    for number, pool in enumerate(placed.instance.pools):
        sweep = Sweep(np.flatnonzero(pools == number), starts, ends, lows, highs)
        while sweep.opened < sweep.count:
            if sweep.run(_BATCH):
                pair = [sweep.occupant, sweep.intruder]
                first, second = placed.buffers.take(owners[pair])
                shared = (
                    f"[{lows[pair].max()}, {highs[pair].min()}) of {pool.name!r} at time {starts[pair[1]]}"
                )
                yield f"buffers {first.name!r} and {second.name!r} share bytes {shared}"


def _conflicts(placed: Placement, buffer_of: IntArray) -> Iterator[str]:
    ones, others = (buffer_of[rows] for rows in placed.instance.columns.references("conflicts"))
    offsets, sizes = placed.offsets, placed.sizes
    low = np.maximum(offsets[ones], offsets[others])
    high = np.minimum(offsets[ones] + sizes[ones], offsets[others] + sizes[others])
    meet = (low < high) & (placed.pools[ones] == placed.pools[others]) & (ones != others)
    reported = set()
    for one, other in zip(ones[meet].tolist(), others[meet].tolist(), strict=True):
        if (other, one) not in reported:
            yield f"{sharing(placed.buffers[one], placed.buffers[other])}, but they conflict"
        reported.add((one, other))


def cycles(placed: Placement) -> int:
    """The time of every tensor's reads and writes in its pool."""
    instance, total = placed.instance, 0
    for number, pool in enumerate(instance.pools):
        if not (pool.read_bandwidth or pool.write_bandwidth or pool.read_latency or pool.write_latency):
            continue
        samples, group = instance.columns.groups("size", "reads", "writes", "run", "kind")
        counts = np.bincount(group[placed.tensors[placed.pools == number]], minlength=len(samples))
        for tensor, count in zip(samples, counts.tolist(), strict=True):
            if count:
                reads = 1 if tensor.reads is None else tensor.reads
                writes = int(tensor.kind != "constant") if tensor.writes is None else tensor.writes
                total += count * reads * access_cycles(instance.chip, pool, "read", tensor.size, tensor.run)
                total += count * writes * access_cycles(instance.chip, pool, "write", tensor.size, tensor.run)
    return total
