"""Completes a list of steps as a stream: it loads the look-up tables, and adds waits and BLOCKDEP."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from allocator.backends.ethos_u.lowering import NpuStep
from allocator.frontends.ethos_u.accelerators import KERNELS_IN_FLIGHT, MOST_BLOCKDEP, Accelerator
from allocator.frontends.ethos_u.commands import INTERNAL, Command, Copy, FeatureMap, Kernel, Span, Wait


class Synchronised(NamedTuple):
    """A stream's commands, and the step of each kernel by its index among them."""

    commands: list[Command]
    steps: dict[int, NpuStep]


def synchronised(steps: Sequence[NpuStep], npu: Accelerator) -> Synchronised:
    stream = Synchronised([], {})
    kernels, copies, recent = list[Kernel](), list[Copy](), list[Kernel]()
    for step in _with_copies_late(_with_tables(steps, npu), npu):
        command = step.command
        if isinstance(command, Copy):
            clashes = [_clash(kernel, command, npu) for kernel in kernels]
            copies = [*copies, command][-npu.copies_in_flight :]
        else:
            clashes = [_clash(command, copy, npu) for copy in copies]
            command = replace(command, blockdep=_blockdep(recent, command, npu))
            kernels, recent = [*kernels, command][-KERNELS_IN_FLIGHT:], [*recent, command][-MOST_BLOCKDEP:]
        if any(clashes):
            others, allowed = kernels if isinstance(command, Copy) else copies, clashes[::-1].index(True)
            stream.commands.append(Wait(others is kernels, allowed))
            del others[: len(others) - allowed]
        if isinstance(command, Kernel):
            stream.steps[len(stream.commands)] = step
        stream.commands.append(command)
    return stream


def _with_tables(steps: Sequence[NpuStep], npu: Accelerator) -> list[NpuStep]:
    """The steps with a load of each table that is not still there, ahead of any copies of weights."""
    result, loaded = list[NpuStep](), list[Copy]()
    for step in steps:
        if isinstance(step.command, Kernel):
            table, source = step.command.table(npu), step.action.table if step.action else None
            if table and source and (load := Copy(source, table)) not in loaded:
                loaded = [load, *(other for other in loaded if not other.destination.meets(table))]
                at = len(result)
                while at and isinstance(result[at - 1].command, Copy):
                    at -= 1
                result.insert(at, NpuStep(load))
            elif not (table or npu.keeps_tables):
                loaded = []
        result.append(step)
    return result


def _with_copies_late(steps: list[NpuStep], npu: Accelerator) -> list[NpuStep]:
    """The steps with each copy that waits for the last kernel moved after the next, if it can be."""
    for at in range(1, len(steps) - 1):
        last, copy, following = (step.command for step in steps[at - 1 : at + 2])
        if not (isinstance(last, Kernel) and isinstance(copy, Copy) and isinstance(following, Kernel)):
            continue
        if _clash(last, copy, npu) and not _clash(following, copy, npu):
            steps[at], steps[at + 1] = steps[at + 1], steps[at]
    return steps


def _clash(kernel: Kernel, copy: Copy, npu: Accelerator) -> bool:
    if copy.destination.region == INTERNAL:
        table = kernel.table(npu)
        if table is None:
            return not npu.keeps_tables
        return table.meets(copy.destination)
    written = kernel.maps["OFM"].spans()
    read = [*kernel.weights, *kernel.scales, *(span for each in kernel.inputs for span in each.spans())]
    return _any_meet(written, copy) or _any_meet(read, [copy.destination])


def _any_meet(first: Iterable[Span], second: Sequence[Span]) -> bool:
    return any(a.meets(b) for a in first for b in second)


def _blockdep(recent: Sequence[Kernel], kernel: Kernel, npu: Accelerator) -> int:
    """The most blocks that may be in the pipeline when the kernel starts, judged by whole rows.

    Unlike Vela it looks past a previous kernel of few blocks, since thin stripes often are.
    """
    if not recent or (recent[-1].uses_table and not (kernel.uses_table or npu.keeps_tables)):
        return 0
    unwritten = [spans for each in reversed(recent) for spans in _last_rows(each)][:MOST_BLOCKDEP]
    allowed = MOST_BLOCKDEP
    for job, read in enumerate(_first_rows(kernel)):
        for later, written in enumerate(unwritten):
            if _any_meet(read, written):
                allowed = min(allowed, job + later)
    return allowed


def _last_rows(kernel: Kernel) -> list[list[Span]]:
    """The rows that each of its last blocks writes, from the very last."""
    output, step = kernel.maps["OFM"], kernel.block.height
    counts = output.shape.in_blocks(kernel.block)
    rows = [
        number // (counts.width * counts.depth) for number in range(counts.elements)[::-1][:MOST_BLOCKDEP]
    ]
    return [_rows(output, row * step, (row + 1) * step) for row in rows]


def _first_rows(kernel: Kernel) -> list[list[Span]]:
    """The rows that each of its first jobs may read. A block takes at least one job."""
    counts, jobs = kernel.maps["OFM"].shape.in_blocks(kernel.block), []
    for number in range(MOST_BLOCKDEP):
        outputs = (number // (counts.width * counts.depth) + 1) * kernel.block.height
        # Vela leaves the padding out here, and so counts on more rows than are needed.
        end = (outputs - 1) * kernel.vertical.stride + kernel.vertical.reach
        jobs.append([span for each in kernel.inputs for span in _rows(each, 0, end)])
    return jobs


def _rows(each: FeatureMap, first: int, end: int) -> list[Span]:
    """Spans that cover those rows of a map, or all of a map that has several tiles."""
    return (each if each.tiled else each.rows(first, min(end, each.shape.height))).spans()
