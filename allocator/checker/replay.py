"""The graph form: runs the commands in list order on a model of every byte."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from allocator.checker.dataflow import Dataflow
from allocator.checker.memory import Data, Memory
from allocator.checker.ordering import Ordering
from allocator.checker.placement import intersect, sharing
from allocator.problem.cost import access_cycles, copy_cycles
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand, Plan
from allocator.problem.workload import Op, Operand, Way


class _StuckError(Exception):
    """A fault after which the replay would mean nothing."""


class _Access(NamedTuple):
    """Bytes `[low, high)` of a buffer's pool, and what they must hold or come to hold."""

    way: Way
    buffer: Buffer
    low: int
    high: int
    data: Data


class _Step(NamedTuple):
    engine: str
    cycles: int
    accesses: Sequence[_Access]
    after: Sequence[tuple[int, str]] = ()
    """Commands that must have ended, whatever bytes they touch, and why."""


class Replay:
    def __init__(self, instance: Instance, plan: Plan) -> None:
        self._instance, self._flow = instance, Dataflow(instance)
        self._commands = plan.commands or ()
        self.has_contention = instance.has_contention and plan.space != "v1"
        """Space v1 has none, even if the hardware model has since marked a pool as shared."""
        self._buffers = plan.buffer_named
        self._memories = {pool.name: Memory() for pool in instance.pools}
        self.order = Ordering([p.engine for p in instance.paths] + [op.engine for op in instance.ops or ()])
        self._runs: defaultdict[str, list[int]] = defaultdict(list)
        self._outputs: dict[str, Sequence[str]] = {}
        self._half_written: set[str] = set()
        self._live: dict[str, list[int]] = {}
        self._largest_write: Counter[str] = Counter()

    @property
    def cycles(self) -> int:
        return max(self.order.ends, default=0)

    def problems(self) -> Iterator[str]:
        moment: int | str = "at the start"
        try:
            self._start()
            for moment, command in enumerate(self._commands):
                yield from self._run(moment, command)
            moment = "at the end"
            self._end()
        except _StuckError as error:
            yield f"{self._label(moment) if isinstance(moment, int) else moment}: {error}"
            return
        yield from self._buffer_problems()
        yield from self._timing_problems()

    def _label(self, index: int) -> str:
        command = self._commands[index]
        if isinstance(command, CopyCommand):
            return f"command {index} (copy to {command.destination!r})"
        return (
            f"command {index} (op {command.op!r}{'' if command.part is None else f', part {command.part}'})"
        )

    def _start(self) -> None:
        homes = [self._access("write", name, name) for name in self._flow.at_start]
        for home in homes:
            self._memories[home.buffer.pool].write(home.low, home.high, home.data, None)
            self._live[home.buffer.name] = [0, 0]
        for home in homes:
            self._expect(home)

    def _end(self) -> None:
        for name, parts in self._flow.parts.items():
            if ran := len(self._runs[name]):
                _require(ran == parts, f"op {name!r} has run only {ran} of its {parts} parts")
            _require(ran > 0, f"op {name!r} has not run")
        for name in self._flow.at_end:
            self._expect(self._access("read", name, name))
            self._live.setdefault(name, [len(self._commands), 0])[1] = len(self._commands)

    def _run(self, index: int, command: Command) -> Iterator[str]:
        for waited in command.waits:
            _require(0 <= waited < index, f"it waits for {waited}, which is not an earlier command")
        step = self._copy(command) if isinstance(command, CopyCommand) else self._op(index, command)
        self.order.append(step.engine, command.waits, step.cycles)
        races = {earlier: why for earlier, why in step.after if not self.order.follows(index, earlier)}
        for access in step.accesses:
            for earlier, address in self._perform(access, index, step.engine):
                if not self.order.follows(index, earlier):
                    where = f"byte {address} of {access.buffer.pool!r}"
                    races[earlier] = f"it {access.way}s {access.buffer.name!r}, and both touch {where}"
        for earlier, why in races.items():
            yield f"{self._label(index)} does not wait for {self._label(earlier)}, but {why}"

    def _perform(self, access: _Access, index: int, engine: str) -> list[tuple[int, int]]:
        name, memory = access.buffer.name, self._memories[access.buffer.pool]
        self._live.setdefault(name, [index, 0])[1] = index + 1
        if access.way == "read":
            self._expect(access)
            return memory.read(access.low, access.high, index, engine)
        self._largest_write[name] = max(self._largest_write[name], access.high - access.low)
        return memory.write(access.low, access.high, access.data, index)

    def _expect(self, access: _Access) -> None:
        buffer = access.buffer
        if not (wrong := self._memories[buffer.pool].first_wrong(access.low, access.high, access.data)):
            return
        address, cell = wrong
        if cell is None:
            found = "has not been written"
        else:
            held = "another slice" if cell.data.buffer == buffer.name else repr(cell.data.buffer)
            since = "the start" if cell.writer is None else self._label(cell.writer)
            found = f"has held {held} since {since}"
        raise _StuckError(f"buffer {buffer.name!r} is needed, but byte {address} of {buffer.pool!r} {found}")

    def _access(self, way: Way, name: str, tensor: str, span: Sequence[int] | None = None) -> _Access:
        """Where a buffer holds a span of a tensor's bytes; by default, all of them."""
        if (buffer := self._buffers.get(name)) is None:
            raise _StuckError(f"there is no buffer {name!r}")
        if buffer.tensor != tensor:
            raise _StuckError(f"buffer {name!r} is for {buffer.tensor!r}, not for {tensor!r}")
        size = self._instance.tensor_named[tensor].size
        first, end = span or (0, size)
        if not 0 <= first <= end <= size or end - first > buffer.size:
            raise _StuckError(f"buffer {name!r} cannot hold bytes [{first}, {end}) of {tensor!r}")
        origin = buffer.offset - (first if buffer.size < size else 0)
        return _Access(way, buffer, origin + first, origin + end, Data(name, origin))

    def _copy(self, command: CopyCommand) -> _Step:
        tensor = command.tensor
        read = self._access("read", command.source, tensor, command.slice)
        write = self._access("write", command.destination, tensor, command.slice)
        source, destination = read.buffer, write.buffer
        if (path := self._instance.path_between.get((source.pool, destination.pool))) is None:
            raise _StuckError(f"there is no path from {source.pool!r} to {destination.pool!r}")
        if intersect(source, destination):
            raise _StuckError(sharing(source, destination))
        writable = self._instance.pool_named[destination.pool].kind != "constant"
        _require(writable, f"it writes the read-only pool {destination.pool!r}")
        _require(tensor not in self._flow.state, f"{tensor!r} is state, which is never copied")
        _require(tensor not in self._half_written, f"the op that writes {tensor!r} has parts left to run")
        return _Step(path.engine, copy_cycles(self._instance, path, read.high - read.low), (read, write))

    def _op(self, index: int, command: OpCommand) -> _Step:
        if (op := self._instance.op_named.get(command.op)) is None:
            raise _StuckError("the instance has no such op")
        runs, parts, part = self._runs[op.name], self._flow.parts[op.name], command.part or 0
        _require(len(runs) < parts, "the op has already run")
        _require(part == len(runs), f"part {len(runs)} must come next")
        if (len(command.inputs), len(command.outputs)) != (len(op.inputs), len(op.outputs)):
            raise _StuckError(f"it needs {len(op.inputs)} input and {len(op.outputs)} output buffers")
        outputs = tuple(command.outputs)
        _require(self._outputs.setdefault(op.name, outputs) == outputs, "its parts write different buffers")
        after = []
        for earlier, why in () if part else self._flow.before[op.name].items():  # Parts follow part 0.
            if len(self._runs[earlier]) < self._flow.parts[earlier]:
                raise _StuckError(f"op {earlier!r} must end first, since {why}")
            after.append((self._runs[earlier][-1], why))
        runs.append(index)
        written = {operand.tensor for operand in op.outputs}
        if len(runs) < parts:
            self._half_written |= written
        else:
            self._half_written -= written
        accesses, traffic = self._operands(op, command, part, parts)
        self._check_overlaps(op, command)
        compute = op.part_cycles[part] if op.part_cycles else -(-op.cycles // parts)
        return _Step(op.engine, max(compute, traffic), accesses, after)

    def _operands(self, op: Op, command: OpCommand, part: int, parts: int) -> tuple[list[_Access], int]:
        """One part's accesses, reads first, and the cycles that they take in the busiest pool."""
        used: list[tuple[Operand, _Access]] = []
        for operand, name, cuts in zip(op.inputs, command.inputs, self._flow.cuts[op.name], strict=True):
            span = cuts[part : part + 2] if operand.slices else None
            used.append((operand, self._access("read", name, operand.tensor, span)))
        for operand, name in zip(op.outputs, command.outputs, strict=True):
            if name != operand.tensor and operand.tensor in self._flow.written_at_home:
                raise _StuckError(f"it must write {operand.tensor!r} in its home, not in {name!r}")
            used.append((operand, self._access("write", name, operand.tensor)))
        accesses, traffic = [], defaultdict[str, int](int)
        for operand, access in used:
            pool = self._instance.pool_named[access.buffer.pool]
            if operand.pools is not None and pool.name not in operand.pools:
                raise _StuckError(f"it cannot reach {access.buffer.name!r} in {pool.name!r}")
            passes = operand.passes if operand.slices or parts == 1 else Fraction(operand.passes) / parts
            size = access.high - access.low
            traffic[pool.name] += access_cycles(self._instance, pool, access.way, size, operand.run, passes)
            if part and access.way == "write":  # What the earlier parts wrote must still be there.
                accesses.append(access._replace(way="read"))
            accesses.append(access)
        return accesses, max(traffic.values(), default=0)

    def _check_overlaps(self, op: Op, command: OpCommand) -> None:
        outputs = set(command.outputs)
        buffers = (self._buffers[name] for name in dict.fromkeys((*command.inputs, *command.outputs)))
        leads: defaultdict[tuple[str, str], list[int | None]] = defaultdict(list)
        for rule in op.overlaps:
            leads[rule.output, rule.input].append(rule.lead)
        for positions in op.accumulators.items() if op.overlaps else ():
            old, new = (self._buffers[(*command.inputs, *command.outputs)[at]] for at in positions)
            in_place = (old.pool, old.offset) == (new.pool, new.offset)
            _require(in_place, f"{new.name!r} must lie on {old.name!r}, since their overlap is required")
        below: list[Buffer] = []
        for buffer in sorted((b for b in buffers if b.size), key=lambda b: (b.pool, b.offset)):
            below = [other for other in below if intersect(other, buffer)]
            for other in below:
                output, source = (buffer, other) if buffer.name in outputs else (other, buffer)
                allowed = _allowed(leads[output.tensor, source.tensor], source.offset - output.offset)
                if output.name not in outputs or source.name in outputs or not allowed:
                    raise _StuckError(f"{sharing(other, buffer)}, which the op's overlaps do not allow")
            below.append(buffer)

    def _buffer_problems(self) -> Iterator[str]:
        for name, buffer in self._buffers.items():
            whole, largest = self._instance.tensor_named[buffer.tensor].size, self._largest_write[name]
            if name not in self._live:
                yield f"buffer {name!r} is never used"
            elif buffer.size not in (whole, largest):
                yield f"buffer {name!r} has {buffer.size} bytes, but the most that it holds is {largest}"
            elif buffer.live is not None and list(buffer.live) != self._live[name]:
                yield f"buffer {name!r} is live over {self._live[name]}, not {list(buffer.live)}"

    def _timing_problems(self) -> Iterator[str]:
        order = self.order
        starts = [command.start or 0 for command in self._commands] if self.has_contention else order.starts
        for index, command in enumerate(self._commands):
            times = [("start", command.start, order.starts[index]), ("end", command.end, order.ends[index])]
            for key, stated, true in [
                ("engine", command.engine, order.engines[index]),
                *times * (not self.has_contention),
            ]:
                if stated is not None and stated != true:
                    yield f"{self._label(index)}: its {key!r} is {true!r}, not {stated!r}"
            if index and command.start is not None and starts[index] < starts[index - 1]:
                yield f"{self._label(index)} starts before the command above it; list them by start"


def _allowed(leads: Sequence[int | None], below: int) -> bool:
    """Whether an output may start this far below an input that it overlaps."""
    return any(below == 0 if lead is None else lead <= below for lead in leads)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _StuckError(otherwise)
