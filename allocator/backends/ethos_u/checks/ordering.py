"""Checks that waits and BLOCKDEP order every two commands that touch the same bytes, whatever the timing.

The NPU is taken to be what Vela assumes. Copies run in order, and so do kernels. Two kernels may be
unfinished at once, and one or two copies. A kernel works in jobs, each of which loads one block of input; its
job `i` may start while the last `BLOCKDEP - i` output blocks of the kernel before are still unwritten. Blocks
pass through the pipeline in order, so a kernel never writes before the one ahead of it has read or written.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.base.rounding import divided_up
from allocator.frontends.ethos_u.accelerators import BANK_BYTES, KERNELS_IN_FLIGHT, MOST_BLOCKDEP, Accelerator
from allocator.frontends.ethos_u.blocks import input_block, usable_banks
from allocator.frontends.ethos_u.commands import INTERNAL, Axis, Command, FeatureMap, Kernel, Span, Wait


class _Footprint(NamedTuple):
    command: int
    reads: list[Span]
    writes: list[Span]


def check_ordering(commands: Sequence[Command], npu: Accelerator) -> None:
    """Raises `StreamFaultError` for the first pair that could race."""
    kernels, copies = list[_Footprint](), list[_Footprint]()
    previous: Kernel | None = None
    for index, command in enumerate(commands):
        if isinstance(command, Wait):
            unfinished = kernels if command.for_kernels else copies
            del unfinished[: max(0, len(unfinished) - command.allowed)]
        elif isinstance(command, Kernel):
            footprint = _footprint(index, command, npu)
            _check_apart(footprint, copies)
            if previous and kernels and (fault := _blockdep_fault(previous, command, npu)):
                raise StreamFaultError(f"command {index} has a BLOCKDEP of {command.blockdep}, and {fault}")
            kernels, previous = [*kernels, footprint][-KERNELS_IN_FLIGHT:], command
        else:
            footprint = _Footprint(index, [command.source], [command.destination])
            _check_apart(footprint, kernels)
            copies = [*copies, footprint][-npu.copies_in_flight :]


def _footprint(index: int, kernel: Kernel, npu: Accelerator) -> _Footprint:
    # As in Vela, the channels that pad a brick hold nothing, and need no wait.
    reads = [span for each in kernel.inputs for span in each.spans(padded=False)]
    reads += [*kernel.weights, *kernel.scales]
    if table := kernel.table(npu):
        reads.append(table)
    banks = Span(INTERNAL, 0, usable_banks(kernel, npu) * BANK_BYTES)
    return _Footprint(index, reads, [*kernel.maps["OFM"].spans(padded=False), banks])


def _check_apart(later: _Footprint, unfinished: Sequence[_Footprint]) -> None:
    for earlier in unfinished:
        if _meet(later.writes, earlier.reads + earlier.writes) or _meet(later.reads, earlier.writes):
            raise StreamFaultError(f"no wait orders the commands {earlier.command} and {later.command}")


def _meet(first: Sequence[Span], second: Sequence[Span]) -> bool:
    return any(a.meets(b) for a in first for b in second)


def _blockdep_fault(previous: Kernel, kernel: Kernel, npu: Accelerator) -> str | None:
    if not kernel.blockdep:
        return None
    if kernel.blockdep > MOST_BLOCKDEP:
        return "the NPU allows less"
    if previous.uses_table and not (kernel.uses_table or npu.keeps_tables):
        return "may overwrite the table of the kernel before"
    written = previous.maps["OFM"].spans()
    if _meet(written, [*kernel.weights, *kernel.scales]):
        return "may read its weights before they are written"
    for role, source in kernel.maps.items():
        if role == "OFM" or not _meet(written, source.spans()):
            continue
        late = list(islice(_last_blocks(previous), kernel.blockdep))
        for job, read in enumerate(islice(_jobs(kernel, role, npu), kernel.blockdep)):
            if np.isin(read, np.concatenate(late[: kernel.blockdep - job])).any():
                return f"its job {job} may read what the kernel before has not yet written"
    return None


def _blocks(kernel: Kernel) -> list[list[slice]]:
    """The cuts of the output along each axis. Blocks run by channel first, then by column, then by row."""
    return [
        [slice(first, min(first + step, extent)) for first in range(0, extent, step)]
        for extent, step in zip(kernel.maps["OFM"].shape, kernel.block, strict=True)
    ]


def _last_blocks(kernel: Kernel) -> Iterator[NDArray[np.int64]]:
    for box in product(*map(reversed, _blocks(kernel))):
        yield _bytes(kernel.maps["OFM"], *box)


def _jobs(kernel: Kernel, role: str, npu: Accelerator) -> Iterator[NDArray[np.int64]]:
    """The bytes of an input that each job reads. A kernel that sums channels has several jobs a block."""
    source, factor = kernel.maps[role], 2 if kernel.upscale else 1

    def needed(axis: Axis, outputs: slice) -> slice:
        low, high = axis.needed(outputs.start, outputs.stop)
        return slice(max(low, 0) // factor, divided_up(max(high, 0), factor))

    step = input_block(kernel, kernel.block, npu).depth
    for rows, columns, channels in product(*_blocks(kernel)):
        depths = [channels]
        if kernel.operation.sums_channels:
            depths = [slice(first, first + step) for first in range(0, source.shape.depth, step)]
        for depth in depths:
            box = [needed(kernel.vertical, rows), needed(kernel.horizontal, columns), depth]
            if role == "IFM2":
                box = [part if n > 1 else slice(1) for part, n in zip(box, source.shape, strict=True)]
            yield _bytes(source, *box)


def _bytes(each: FeatureMap, *box: slice) -> NDArray[np.int64]:
    return (each.addresses(*box)[..., None] + np.arange(each.element)).ravel()
