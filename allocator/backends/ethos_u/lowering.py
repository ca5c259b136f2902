"""Turns a plan's commands into kernels and copies, at the plan's addresses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from allocator.base.rounding import divided_up
from allocator.frontends.ethos_u.commands import CONSTANTS, Copy, FeatureMap, Kernel, Span
from allocator.frontends.ethos_u.graph import StreamGraph, weights_name
from allocator.frontends.ethos_u.rows import can_wrap, first_row, row_step
from allocator.frontends.ethos_u.stripes import as_one_row, rows_needed, stripe_of
from allocator.frontends.ethos_u.tasks import CompiledTask
from allocator.frontends.ethos_u.tracing import Action, StorageUse
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan
from allocator.program.lowered import Access, Program


class NpuStep(NamedTuple):
    """A kernel or a copy. A kernel does the work of one of Vela's, from some element of its output on."""

    command: Kernel | Copy
    action: Action | None = None
    first_element: int = 0
    layer: int = 0
    """The index of that kernel in Vela's stream."""


def lowered(graph: StreamGraph, instance: Instance, plan: Plan) -> dict[int, list[NpuStep]]:
    """The steps of each NPU op, by its position. Weights are copied by the op that reads them."""
    lowering = _Lowering(graph, Program.of(instance, plan))
    steps: dict[int, list[NpuStep]] = {position: [] for position in graph.compiled.npu_ops}
    owners = {weights_name(name): task for name, task in graph.tasks.items()}
    for command in plan.commands or ():
        if isinstance(command, CopyCommand):
            task = owners[command.tensor]
            steps[task.position] += map(NpuStep, lowering.copies(task, command))
        elif (task := graph.tasks[command.op]).position in steps:
            steps[task.position] += lowering.steps(task, command)
    return steps


class _Lowering:
    def __init__(self, graph: StreamGraph, program: Program) -> None:
        self._graph, self._program = graph, program

    def copies(self, task: CompiledTask, command: CopyCommand) -> list[Copy]:
        """A command's copies: one for each run of its bytes that is contiguous among Vela's constants."""
        _, written = self._program.accesses(command)
        (low, high), address, offset = written.span, written.addresses[0][0], 0
        runs: list[Span] = []
        for span in task.constants:
            start, end = span.start + max(low - offset, 0), span.start + min(high - offset, span.size)
            offset += span.size
            if start < end and runs and runs[-1].end == start:
                runs[-1] = runs[-1]._replace(end=end)
            elif start < end:
                runs.append(Span(CONSTANTS, start, end))
        copies = []
        for run in runs:
            copies.append(Copy(run, Span(self._region(written.buffer), address, address + run.size)))
            address += run.size
        return copies

    def steps(self, task: CompiledTask, command: OpCommand) -> Iterator[NpuStep]:
        accesses = {access.buffer.tensor: access for access in self._program.accesses(command)}
        names = self._graph.names
        buffers = {
            version.storage: accesses[names[version]].buffer for version in (*task.reads, *task.writes)
        }
        for action in task.actions if command.part is None else task.parts[command.part]:
            uses = {use: buffers[use.storage] for use in (*action.reads, *action.writes)}
            assert action.kernel
            kernel = replace(
                action.kernel, maps={**action.kernel.maps, **{use.role: use.map for use in uses}}
            )
            if kernel.weights:
                kernel = self._with_weights(kernel, task, accesses[weights_name(command.op)])
            height, width, depth = kernel.maps["OFM"].shape
            first, end = command.rows or (0, height)
            cuts = range(first, end + 1) if action.row_indices else _cuts(kernel, uses, first, end)
            for rows in pairwise(cuts):
                stripe = stripe_of(kernel, *rows)
                layer, element = action.index, rows[0] * width * depth
                if action.row_indices:
                    stripe, layer, element = as_one_row(stripe), action.row_indices[rows[0]], 0
                maps = {use.role: self._placed(use, stripe.maps[use.role], at) for use, at in uses.items()}
                stripe = self._graph.blocks.fitted(replace(stripe, maps={**stripe.maps, **maps}))
                yield NpuStep(stripe, action, element, layer)

    def _region(self, buffer: Buffer) -> int:
        return self._graph.system.region_of(buffer.pool)

    def _with_weights(self, kernel: Kernel, task: CompiledTask, read: Access) -> Kernel:
        region, address, places = self._region(read.buffer), read.addresses[0][0] - read.span[0], {}
        if region == CONSTANTS:
            return kernel
        offset = 0
        for span in task.constants:
            if read.span[0] <= offset < read.span[1]:
                places[span] = Span(region, address + offset, address + offset + span.size)
            offset += span.size
        weights, scales = (
            tuple(places[span] if span.size else Span(region, 0, 0) for span in spans)
            for spans in (kernel.weights, kernel.scales)
        )
        return replace(kernel, weights=weights, scales=scales)

    def _placed(self, use: StorageUse, each: FeatureMap, buffer: Buffer) -> FeatureMap:
        """A map at its buffer's address. Rows past the end of a ring go on at its start, as a lower tile."""
        if not buffer.ring or buffer.ring >= use.storage.rows:
            return each.moved(self._region(buffer), buffer.offset)
        row, within = divmod(each.bases[0], use.storage.row_size)
        place, start = row % buffer.ring, buffer.offset + within
        upper = min(each.shape.height, divided_up(buffer.ring - place, row_step(use)))
        wrapped = start + (place + upper * row_step(use) - buffer.ring) * use.storage.row_size
        return replace(
            each,
            region=self._region(buffer),
            bases=(start + place * use.storage.row_size, 0, wrapped if upper < each.shape.height else 0, 0),
            left_height=upper,
            right_height=upper,
        )


def _cuts(kernel: Kernel, uses: Mapping[StorageUse, Buffer], first: int, end: int) -> list[int]:
    """The rows at which a stripe must be cut, with its ends, so that no map wraps where Vela's never do."""
    cuts = {first, end}
    for use, buffer in uses.items():
        if buffer.ring and buffer.ring < use.storage.rows and not _may_wrap(kernel, use):
            for row in range(first + 1, end):
                read = (rows_needed(kernel, use.role, y, y + 1)[0] for y in (row - 1, row))
                laps = {((first_row(use) or 0) + each * row_step(use)) // buffer.ring for each in read}
                if len(laps) > 1:
                    cuts.add(row)
    if kernel.upscale:  # An odd row is the second copy of an input row, so it is made alone.
        cuts |= {row + 1 for row in cuts if row % 2 and row < end}
    return sorted(cuts)


def _may_wrap(kernel: Kernel, use: StorageUse) -> bool:
    """Whether a map may wrap in a ring, as a window's input and an output in bricks do in Vela's."""
    if kernel.operation.elementwise or kernel.upscale or not can_wrap(use):
        return False
    return use.role == "IFM" or use.map.bricks
