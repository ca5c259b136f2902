"""What one command does: the bytes that it touches, its time, and the commands that it must follow."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache, partial
from itertools import repeat
from math import floor
from typing import NamedTuple

from allocator.checker import overlaps
from allocator.checker.dataflow import Demands
from allocator.checker.locations import Access, Locations, Span, StuckError
from allocator.checker.placement import intersect, sharing
from allocator.checker.progress import Portion, Progress
from allocator.problem import cost
from allocator.problem.declarations import Real
from allocator.problem.hardware import Chip
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan
from allocator.problem.workload import READ, WRITE, Op, Operand, Way


class Step(NamedTuple):
    """One command, as the replay runs it."""

    engine: str
    cycles: int
    accesses: Sequence[Access]
    """The bytes that it touches, with the reads first."""
    busy: Mapping[str, Fraction]
    """The time for which it keeps each shared pool busy."""
    after: Sequence[tuple[int, str]] = ()
    """Commands that must have ended, whatever bytes they touch, and why."""


class Steps:
    """Works out what each command does. It takes them in list order."""

    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._instance, self._chip, self.flow = instance, instance.chip, Demands(instance)
        self.locations = Locations(instance, plan)
        self.progress = Progress(instance, self.flow, self.locations)
        self._access_cost = cache(partial(_access_cost, self._chip))
        self._copy_cost = cache(partial(_copy_cost, self._chip))

    def copy(self, command: CopyCommand) -> Step:
        tensor, locations = command.tensor, self.locations
        source = locations.buffer(command.source, tensor)
        destination = locations.buffer(command.destination, tensor)
        reads = locations.accesses("read", source, command.slice)
        writes = locations.accesses("write", destination, command.slice)
        if (path := self._chip.path_between.get((source.pool, destination.pool))) is None:
            raise StuckError(f"there is no path from {source.pool!r} to {destination.pool!r}")
        if intersect(source, destination):
            raise StuckError(sharing(source, destination))
        if self._chip.pool_named[destination.pool].kind == "constant":
            raise StuckError(f"it writes the read-only pool {destination.pool!r}")
        if tensor in self.flow.state:
            raise StuckError(f"{tensor!r} is state, which is never copied")
        cycles, busy = self._copy_cost(source.pool, destination.pool, _size(reads))
        return Step(path.engine, cycles, reads + writes, busy)

    def op(self, index: int, command: OpCommand) -> Step:
        if (op := self._instance.op_named.get(command.op)) is None:
            raise StuckError("the instance has no such op")
        portion, striped = self.progress.portion(op, command), command.rows is not None
        after = self.progress.prerequisites(op, striped=striped)
        inputs = list(map(self._buffer, repeat(READ), op.inputs, command.inputs))
        outputs = list(map(self._buffer, repeat(WRITE), op.outputs, command.outputs))
        shared = overlaps.shared_bytes(op, inputs, outputs, striped=striped) if op.views else {}
        moved: dict[tuple[str, str], list[Access]] = {}
        reads: list[Access] = []
        writes: list[Access] = []
        traffic: dict[str, int] = {}
        busy: dict[str, Fraction] = {}
        operands = op.inputs + op.outputs
        for position, buffer in enumerate(inputs + outputs):
            operand = operands[position]
            way: Way = "read" if position < len(inputs) else "write"
            span, passes = self._span(op, position, operand, portion, striped=striped)
            own = whole = self.locations.accesses(way, buffer, span)
            if holes := shared and shared.get((way, buffer.name)):
                own = [
                    each
                    for rest in overlaps.without(span, holes)
                    for each in self.locations.accesses(way, buffer, rest)
                ]
            moved[way, buffer.name] = own
            cycles, busy_cycles = self._access_cost(buffer.pool, way, _size(own), operand.run, passes)
            traffic[buffer.pool] = traffic.get(buffer.pool, 0) + cycles
            if busy_cycles:
                busy[buffer.pool] = busy.get(buffer.pool, 0) + busy_cycles
            if way == "read":
                reads += whole
                continue
            if portion.part:  # What the earlier parts wrote must still be there.
                reads += [each._replace(way="read") for each in whole]
            writes += own
            for hole in holes or ():
                writes += self.locations.accesses("share", buffer, hole)
        if shared or striped:
            overlaps.check_moved_bytes(op, moved)
        else:
            overlaps.check_whole_buffers(op, inputs, outputs)
        if op.overlaps:
            overlaps.check_accumulators(op, inputs, outputs)
        self.progress.record(index, op, command, portion)
        compute = self._compute(op, portion, moved if shared else None)
        return Step(op.engine, max([compute, *traffic.values()]), reads + writes, busy, after)

    def _buffer(self, way: Way, operand: Operand, name: str) -> Buffer:
        """The buffer of that name, which must be one that the op can use for the operand."""
        tensor, buffer = operand.tensor, self.locations.buffer(name, operand.tensor)
        if way == "write" and name != tensor and tensor in self.flow.written_at_home:
            raise StuckError(f"it must write {tensor!r} in its home, not in {name!r}")
        if operand.pools is not None and buffer.pool not in operand.pools:
            raise StuckError(f"it cannot reach {name!r} in {buffer.pool!r}")
        return buffer

    def _span(
        self, op: Op, position: int, operand: Operand, portion: Portion, *, striped: bool
    ) -> tuple[Span, Real]:
        """The bytes of an operand's tensor that a command needs, and its passes over them."""
        tensor, (part, parts, first, end, height) = self._instance.tensor_named[operand.tensor], portion
        span, passes = (0, tensor.size), operand.passes
        if striped and (window := operand.window):
            tops = [floor(row * window.stride) - window.pad for row in (first, end - 1)]
            low, high = (min(max(row, 0), tensor.rows or 0) for row in (tops[0], tops[1] + window.rows))
            span = low * tensor.row_size, high * tensor.row_size
        elif striped and position >= len(op.inputs):
            span = first * tensor.row_size, end * tensor.row_size
        elif striped:
            passes = max(passes * Fraction(end - first, height), min(passes, 1))
        if parts == 1:
            return span, passes
        if operand.slices:
            cuts = self.flow.cuts[op.name][position]
            return (cuts[part], cuts[part + 1]), passes
        return span, Fraction(passes) / parts

    def _compute(self, op: Op, portion: Portion, moved: Mapping[tuple[str, str], list[Access]] | None) -> int:
        """A command's compute time. If it shares bytes, only what is still `moved` counts."""
        part, parts, first, end, height = portion
        done, whole = end - first, height
        if moved is not None:
            done = sum(_size(own) for (way, _), own in moved.items() if way == "write")
            whole = sum(self._instance.tensor_named[operand.tensor].size for operand in op.outputs)
        if op.part_cycles and parts > 1:
            cycles = op.part_cycles[part]
        else:
            cycles, whole = sum(op.part_cycles or [op.cycles]), whole * parts
        return -(-cycles * done // whole) + (op.stripe_cycles if end - first < height else 0)


def _size(accesses: Sequence[Access]) -> int:
    size = 0
    for access in accesses:  # There are one or two, and a comprehension would take longer to start.
        size += access.high - access.low
    return size


def _access_cost(
    chip: Chip, name: str, way: Way, size: int, run: int | None, passes: Real
) -> tuple[int, Fraction | None]:
    """The cycles of an access and, if its pool is shared, those for which it keeps that busy."""
    pool = chip.pool_named[name]
    busy = cost.busy_cycles(chip, pool, way, size, run, passes) if pool.shared else None
    return cost.access_cycles(chip, pool, way, size, run, passes), busy


def _copy_cost(chip: Chip, source: str, destination: str, size: int) -> tuple[int, Mapping[str, Fraction]]:
    path = chip.path_between[source, destination]
    busy = cost.copy_busy_cycles(chip, path, size)
    shared = {pool: busy[pool] for pool in busy if chip.pool_named[pool].shared}
    return cost.copy_cycles(chip, path, size), shared
