"""A plan's commands, resolved to engines and ranges of bytes. Every back end and picture reads them here."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from allocator.problem import cost
from allocator.problem.accesses import Place, Range, Stripe, Work, located, shared_views, work_of
from allocator.problem.declarations import Real
from allocator.problem.hardware import Path
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand, Plan
from allocator.problem.workload import Way


class Access(NamedTuple):
    """A command's use of the bytes `span` of a buffer's tensor."""

    way: Way
    buffer: Buffer
    span: Range
    addresses: Sequence[Range]
    """The offsets of those bytes in the pool: two ranges if a ring wraps, and else one."""
    shared: int = 0
    """How many of them a view shares, so that they are not moved."""


class Event(NamedTuple):
    """One use of an event: the command `setter` sets it when it ends, and the command `waiter` clears it."""

    setter: int
    waiter: int
    engines: tuple[str, str]
    id: int


class Program:
    """The commands of a valid plan. Each is resolved on request, since few readers need them all."""

    def __init__(
        self, instance: Instance, buffers: Mapping[str, Buffer], commands: Sequence[Command] | None
    ) -> None:
        self.instance, self.commands = instance, commands or ()
        self.buffers = buffers
        self._plain: dict[tuple[int, int], Work] = {}

    @staticmethod
    def of(instance: Instance, plan: Plan) -> "Program":
        return Program(instance, plan.buffer_named if plan.commands else {}, plan.commands)

    def path(self, copy: CopyCommand) -> Path:
        return self.instance.chip.path_between[
            self.buffers[copy.source].pool, self.buffers[copy.destination].pool
        ]

    def engine(self, command: Command) -> str:
        if isinstance(command, CopyCommand):
            return self.path(command).engine
        return self.instance.op_named[command.op].engine

    def copied(self, copy: CopyCommand) -> Range:
        """The bytes of its tensor that a copy moves."""
        return copy.slice or (0, self.instance.tensor_named[copy.tensor].size)

    def work(self, command: OpCommand) -> Work:
        """A command's compute and transfers. Those of like commands are the same object."""
        spec, part = self.instance.op_specs[command.op], command.part or 0
        if command.rows:
            return work_of(spec, part, Stripe(*command.rows, command.part is not None))
        if spec.views:
            buffers = [self.buffers[name] for name in touched(command)]
            places = [Place(buffer.pool, buffer.offset, bool(buffer.ring)) for buffer in buffers]
            return work_of(spec, shared=shared_views(spec.views, places), buffers=touched(command))
        if (work := self._plain.get((id(spec), part))) is None:
            work = self._plain[id(spec), part] = work_of(spec, part)
        return work

    def accesses(self, command: Command) -> list[Access]:
        """A command's reads and then its writes, one for each operand."""
        if isinstance(command, CopyCommand):
            span = self.copied(command)
            return [
                self._access("read", command.source, span),
                self._access("write", command.destination, span),
            ]
        return [
            self._access(each.operand.way, name, each.span, each.span[1] - each.span[0] - each.size)
            for name, each in zip(touched(command), self.work(command).transfers, strict=True)
        ]

    def _access(self, way: Way, name: str, span: Range, shared: int = 0) -> Access:
        buffer = self.buffers[name]
        pieces = located(buffer.size, self.instance.tensor_named[buffer.tensor].size, bool(buffer.ring), span)
        return Access(
            way, buffer, span, [(buffer.offset + low, buffer.offset + high) for low, high in pieces], shared
        )

    def events(self) -> list[Event]:
        """Every use of an event, by setter."""
        engines = list(map(self.engine, self.commands))
        return sorted(
            Event(setter, waiter, (engines[setter], engines[waiter]), event)
            for waiter, command in enumerate(self.commands)
            for setter, event in zip(command.waits, command.events or (), strict=False)
            if event is not None and engines[setter] != engines[waiter]
        )

    def busy_cycles(self) -> dict[str, Fraction]:
        """For each pool that has a bandwidth and is used, the cycles in which it moves bytes."""
        chip, moves = self.instance.chip, Counter[tuple[str, Way, int, int | None, Real]]()
        if not any(pool.read_bandwidth or pool.write_bandwidth for pool in chip.pools):
            return {}
        for command in self.commands:
            if isinstance(command, CopyCommand):
                low, high = self.copied(command)
                moves[self.buffers[command.source].pool, "read", high - low, None, 1] += 1
                moves[self.buffers[command.destination].pool, "write", high - low, None, 1] += 1
                continue
            for name, each in zip(touched(command), self.work(command).transfers, strict=True):
                pool = self.buffers[name].pool
                moves[pool, each.operand.way, each.size, each.operand.run, each.passes] += 1
        totals = defaultdict[str, Fraction](Fraction)
        for (pool, way, size, run, passes), count in moves.items():
            totals[pool] += count * cost.busy_cycles(chip, chip.pool_named[pool], way, size, run, passes)
        return {pool: cycles for pool, cycles in totals.items() if cycles}


def touched(command: Command) -> tuple[str, ...]:
    """The names of the buffers that a command reads, and then of those that it writes."""
    if isinstance(command, CopyCommand):
        return command.source, command.destination
    return (*command.inputs, *command.outputs)
