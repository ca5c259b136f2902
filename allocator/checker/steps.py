"""What one command does: the bytes that it touches, its time, and whether it may run yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

from allocator.checker.dataflow import Dataflow
from allocator.checker.memory import Data
from allocator.checker.placement import intersect, sharing
from allocator.problem.cost import access_cycles, busy_cycles, copy_busy_cycles, copy_cycles
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, OpCommand, Plan
from allocator.problem.workload import Op, Operand

Span = tuple[int, int]


class StuckError(Exception):
    """A fault after which the replay would mean nothing."""


class Access(NamedTuple):
    """Bytes `[low, high)` of a buffer's pool, and what they must hold or come to hold."""

    way: str
    """`read`, `write`, or `share` for bytes that are there already."""
    buffer: Buffer
    low: int
    high: int
    data: Data


class Step(NamedTuple):
    engine: str
    cycles: int
    accesses: Sequence[Access]
    busy: Mapping[str, Fraction]
    """If commands contend for pools, the time for which it keeps each busy."""
    after: Sequence[tuple[int, str]] = ()
    """Commands that must have ended, whatever bytes they touch, and why."""


class _Turn(NamedTuple):
    """An op's next row and part, the end of the stripe that is under way, and whether it runs as stripes."""

    row: int = 0
    part: int = 0
    end: int | None = None
    striped: bool = False


class Steps:
    """Takes the commands in list order."""

    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._instance, self._buffers, self.flow = instance, plan.buffer_named, Dataflow(instance)
        self._chip = instance.chip
        self._turns: dict[str, _Turn] = {}
        self._ended: dict[str, int] = {}
        self._outputs: dict[str, Sequence[str]] = {}
        self._finished: dict[str, int] = {}
        """How many bytes are complete, of each tensor that an op has begun to write."""

    def require_all_ended(self) -> None:
        for name, parts in self.flow.parts.items():
            if name in self._turns and name not in self._ended:
                row, part, _, striped = self._turns[name]
                progress = (
                    f"made only {row} of its rows" if striped else f"run only {part} of its {parts} parts"
                )
                raise StuckError(f"op {name!r} has {progress}")
            require(name in self._ended, f"op {name!r} has not run")

    def _buffer(self, name: str, tensor: str) -> Buffer:
        if (buffer := self._buffers.get(name)) is None:
            raise StuckError(f"there is no buffer {name!r}")
        if buffer.tensor != tensor:
            raise StuckError(f"buffer {name!r} is for {buffer.tensor!r}, not for {tensor!r}")
        return buffer

    def accesses(self, way: str, name: str, tensor: str, span: Sequence[int] | None = None) -> list[Access]:
        """Where a buffer holds a span of a tensor's bytes, by default all: in two pieces if a ring wraps."""
        buffer, size = self._buffer(name, tensor), self._instance.tensor_named[tensor].size
        first, end = span or (0, size)
        if not 0 <= first <= end <= size or end - first > buffer.size:
            raise StuckError(f"buffer {name!r} cannot hold bytes [{first}, {end}) of {tensor!r}")
        if way == "read" and end > self._finished.get(tensor, end):
            raise StuckError(f"the op that writes {tensor!r} has parts left to run, or rows left to make")
        lap = first - first % buffer.size if buffer.ring and buffer.size else first * (buffer.size < size)
        pieces = [(lap, first, min(end, lap + buffer.size))]
        pieces += [(lap + buffer.size, lap + buffer.size, end)] * (end > lap + buffer.size)
        origins = ((buffer.offset - lap, low, high) for lap, low, high in pieces)
        return [Access(way, buffer, at + low, at + high, Data(name, at)) for at, low, high in origins]

    def copy(self, command: CopyCommand) -> Step:
        tensor = command.tensor
        reads = self.accesses("read", command.source, tensor, command.slice)
        writes = self.accesses("write", command.destination, tensor, command.slice)
        source, destination = reads[0].buffer, writes[0].buffer
        if (path := self._chip.path_between.get((source.pool, destination.pool))) is None:
            raise StuckError(f"there is no path from {source.pool!r} to {destination.pool!r}")
        if intersect(source, destination):
            raise StuckError(sharing(source, destination))
        writable = self._instance.pool_named[destination.pool].kind != "constant"
        require(writable, f"it writes the read-only pool {destination.pool!r}")
        require(tensor not in self.flow.state, f"{tensor!r} is state, which is never copied")
        size = sum(each.high - each.low for each in reads)
        busy = copy_busy_cycles(self._chip, path, size) if self._chip.has_contention else {}
        return Step(path.engine, copy_cycles(self._chip, path, size), reads + writes, busy)

    def op(self, index: int, command: OpCommand) -> Step:
        if (op := self._instance.op_named.get(command.op)) is None:
            raise StuckError("the instance has no such op")
        parts = 1 if command.rows and command.part is None else self.flow.parts[op.name]
        part, (first, end, height) = command.part or 0, self._rows(op, command)
        turn = self._turns.get(op.name, _Turn(striped=bool(command.rows)))
        require(op.name not in self._ended, "the op has already run")
        require(turn.striped == bool(command.rows) and turn.row == first, f"row {turn.row} must come next")
        require(part == turn.part and turn.end in (None, end), f"part {turn.part} must come next")
        require(parts > 1 or not turn.part, f"part {turn.part} must come next")
        if (len(command.inputs), len(command.outputs)) != (len(op.inputs), len(op.outputs)):
            raise StuckError(f"it needs {len(op.inputs)} input and {len(op.outputs)} output buffers")
        outputs = tuple(command.outputs)
        require(self._outputs.setdefault(op.name, outputs) == outputs, "its parts write different buffers")
        after = [] if op.name in self._turns else self._prerequisites(op, striped=turn.striped)
        accesses, cycles, busy = self._operands(
            op, command, part, parts, Fraction(end - first, height) if command.rows else 1
        )
        last_part = part == parts - 1
        self._turns[op.name] = (
            _Turn(end, 0, None, turn.striped) if last_part else _Turn(first, part + 1, end, turn.striped)
        )
        if last_part and end == height:
            self._ended[op.name] = index
        for name in {operand.tensor for operand in op.outputs} - self.flow.state:
            self._finished[name] = (
                self._instance.tensor_named[name].size // height * (end if last_part else first)
            )
        return Step(op.engine, cycles, accesses, busy, after)

    def _rows(self, op: Op, command: OpCommand) -> tuple[int, int, int]:
        """Those that it makes, and how many there are. An op that runs whole counts as having one."""
        if command.rows is None:
            return 0, 1, 1
        require(any(operand.window for operand in op.inputs), "it has 'rows', but the op has no window")
        (first, end), height = command.rows, self._instance.tensor_named[op.outputs[0].tensor].rows or 0
        require(0 <= first < end <= height, f"its rows [{first}, {end}) are not among the output's {height}")
        return first, end, height

    def _prerequisites(self, op: Op, *, striped: bool) -> list[tuple[int, str]]:
        """Its later commands follow its first on their engine."""
        flow, before = self.flow, dict(self.flow.before[op.name])
        for operand in op.inputs:
            if operand.tensor in flow.writer and not (striped and operand.window):
                before[flow.writer[operand.tensor]] = f"it reads {operand.tensor!r}"
        if earlier := flow.follows.get(op.name):
            begun = earlier in self._turns and (striped or self._turns[earlier].striped)
            before |= {} if begun else {earlier: f"the ops of engine {op.engine!r} keep their file order"}
        for earlier, why in before.items():
            require(earlier in self._ended, f"op {earlier!r} must end first, since {why}")
        return [(self._ended[earlier], why) for earlier, why in before.items()]

    def _operands(
        self, op: Op, command: OpCommand, part: int, parts: int, share: Fraction | int
    ) -> tuple[list[Access], int, dict[str, Fraction]]:
        """One command's accesses, reads first, its cycles, and those for which it keeps shared pools busy."""
        accesses, traffic, shared = [], defaultdict[str, int](int), self._shared(op, command)
        busy = defaultdict[str, Fraction](Fraction)
        moved: dict[tuple[str, str], list[Access]] = {}
        for position, ((way, operand), name) in enumerate(
            zip(op.operands, (*command.inputs, *command.outputs), strict=True)
        ):
            tensor, pool = operand.tensor, self._instance.pool_named[self._buffer(name, operand.tensor).pool]
            if way == "write" and name != tensor and tensor in self.flow.written_at_home:
                raise StuckError(f"it must write {tensor!r} in its home, not in {name!r}")
            require(
                operand.pools is None or pool.name in operand.pools,
                f"it cannot reach {name!r} in {pool.name!r}",
            )
            span, passes = self._span(operand, way, command.rows, share)
            if operand.slices and parts > 1:
                span = self.flow.cuts[op.name][position][part], self.flow.cuts[op.name][position][part + 1]
            elif parts > 1:
                passes = Fraction(passes) / parts
            whole = self.accesses(way, name, tensor, span)
            rest = _without(span, shared[way, name]) if (way, name) in shared else None
            own = moved[way, name] = (
                whole
                if rest is None
                else [a for each in rest for a in self.accesses(way, name, tensor, each)]
            )
            size = sum(each.high - each.low for each in own)
            traffic[pool.name] += access_cycles(self._chip, pool, way, size, operand.run, passes)
            if pool.shared:
                busy[pool.name] += busy_cycles(self._chip, pool, way, size, operand.run, passes)
            if way == "read" or part:  # What the earlier parts wrote must still be there.
                accesses += [each._replace(way="read") for each in whole] if way == "write" else whole
            if way == "write":
                accesses += own + [
                    a
                    for each in shared.get((way, name), ())
                    for a in self.accesses("share", name, tensor, each)
                ]
        if shared or command.rows:
            _check_moved_bytes(op, moved)
        else:
            self._check_whole_buffers(op, command)
        self._check_accumulators(op, command)
        if shared:
            written = sum(a.high - a.low for (way, _), each in moved.items() if way == "write" for a in each)
            share = Fraction(written, sum(self._instance.tensor_named[o.tensor].size for o in op.outputs))
        cycles = (
            op.part_cycles[part]
            if op.part_cycles and parts > 1
            else Fraction(sum(op.part_cycles or [op.cycles]), parts)
        )
        compute = ceil(share * cycles) + (op.stripe_cycles if command.rows and share < 1 else 0)
        return sorted(accesses, key=lambda each: each.way != "read"), max([compute, *traffic.values()]), busy

    def _span(
        self, operand: Operand, way: str, rows: Span | None, share: Fraction | int
    ) -> tuple[Span, float | Fraction]:
        """The bytes of the tensor that a stripe or a whole op needs, and its passes over them."""
        tensor = self._instance.tensor_named[operand.tensor]
        if rows is None:
            return (0, tensor.size), operand.passes
        if window := operand.window:
            tops = [floor(row * window.stride) - window.pad for row in (rows[0], rows[1] - 1)]
            first, end = (min(max(row, 0), tensor.rows or 0) for row in (tops[0], tops[1] + window.rows))
            return (first * tensor.row_size, end * tensor.row_size), operand.passes
        if way == "write":
            return (rows[0] * tensor.row_size, rows[1] * tensor.row_size), operand.passes
        return (0, tensor.size), max(operand.passes * share, min(operand.passes, 1))

    def _shared(self, op: Op, command: OpCommand) -> dict[tuple[str, str], list[Span]]:
        """By way and buffer, the bytes that the op's views need not move."""
        found = defaultdict[tuple[str, str], list[Span]](list)
        reads, writes = _first_buffers(op, command) if op.views else ({}, {})
        for view in op.views:
            source, target = (
                self._buffer(reads[view.input], view.input),
                self._buffer(writes[view.output], view.output),
            )
            lined_up = (source.pool, source.offset) == (target.pool, target.offset + view.offset)
            if lined_up and not (command.rows or source.ring or target.ring):
                low, high = max(view.offset, 0), min(target.size, view.offset + source.size)
                found["write", target.name].append((low, high))
                found["read", source.name].append((low - view.offset, high - view.offset))
            else:
                require(not view.required, f"{target.name!r} must share its bytes with {source.name!r}")
        return dict(found)

    def _check_accumulators(self, op: Op, command: OpCommand) -> None:
        required = [each for each in op.overlaps if each.required and each.input != each.output]
        reads, writes = _first_buffers(op, command) if required else ({}, {})
        for overlap in required:
            old, new = self._buffers[reads[overlap.input]], self._buffers[writes[overlap.output]]
            in_place = (old.pool, old.offset, old.size) == (new.pool, new.offset, new.size)
            require(in_place, f"{new.name!r} must lie on {old.name!r}, since their overlap is required")

    def _check_whole_buffers(self, op: Op, command: OpCommand) -> None:
        outputs = set(command.outputs)
        buffers = (self._buffers[name] for name in dict.fromkeys((*command.inputs, *command.outputs)))
        leads: defaultdict[tuple[str, str], list[int | None]] = defaultdict(list)
        for rule in op.overlaps:
            leads[rule.output, rule.input].append(rule.lead)
        below: list[Buffer] = []
        for buffer in sorted((b for b in buffers if b.size), key=lambda b: (b.pool, b.offset)):
            below = [other for other in below if intersect(other, buffer)]
            for other in (each for each in below if outputs & {each.name, buffer.name}):
                output, source = (buffer, other) if buffer.name in outputs else (other, buffer)
                distance = source.offset - output.offset
                allowed = any(
                    distance == 0 if n is None else n <= distance for n in leads[output.tensor, source.tensor]
                )
                if source.name in outputs or not allowed:
                    raise StuckError(f"{sharing(other, buffer)}, which the op's overlaps do not allow")
            below.append(buffer)


def _first_buffers(op: Op, command: OpCommand) -> tuple[dict[str, str], dict[str, str]]:
    """The buffer of each input and of each output. If a tensor is named twice, it is that of the first."""
    reads = {
        operand.tensor: name for operand, name in zip(op.inputs[::-1], command.inputs[::-1], strict=True)
    }
    writes = {
        operand.tensor: name for operand, name in zip(op.outputs[::-1], command.outputs[::-1], strict=True)
    }
    return reads, writes


def _check_moved_bytes(op: Op, moved: dict[tuple[str, str], list[Access]]) -> None:
    """Requires what a stripe or a view writes to be apart from all else that it moves, or exactly an overlap."""
    exact = {(each.output, each.input) for each in op.overlaps if each.lead is None}
    accesses = [access for own in moved.values() for access in own if access.low < access.high]
    below: list[Access] = []
    for access in sorted(accesses, key=lambda each: (each.buffer.pool, each.low)):
        below = [
            other for other in below if other.buffer.pool == access.buffer.pool and other.high > access.low
        ]
        for other in below:
            write, read = (access, other) if access.way == "write" else (other, access)
            if write.way != "write" or write.buffer is read.buffer:
                continue
            spans = [[each[2:4] for each in moved[one.way, one.buffer.name]] for one in (write, read)]
            allowed = read.way == "read" and (write.buffer.tensor, read.buffer.tensor) in exact
            require(
                allowed and spans[0] == spans[1],
                f"it writes bytes of {write.buffer.name!r} that it also needs for {read.buffer.name!r}",
            )
        below.append(access)


def _without(span: Span, holes: Sequence[Span]) -> list[Span]:
    starts, ends = [span[0]], []
    for low, high in sorted(holes):
        ends.append(low)
        starts.append(max(starts[-1], high))
    return [(low, high) for low, high in zip(starts, [*ends, span[1]], strict=True) if low < high]


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise StuckError(otherwise)
