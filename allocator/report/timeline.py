"""A plan's time axis, and its commands along that axis, engine by engine."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from allocator.base.text import counted
from allocator.problem.instance import Instance
from allocator.problem.plan import Command, OpCommand, Plan
from allocator.program.lowered import Program
from allocator.program.occupancy import Occupancy, cycle_spans
from allocator.program.repeats import repeats

_EXACT_IN_A_FLOAT = 2**48


class Bar(NamedTuple):
    """A command, or the stall before it, in which its engine waits for the command `cause`."""

    kind: Literal["op", "copy", "stall"]
    start: int
    end: int
    command: int
    cause: int | None = None


class TimeAxis:
    """A plan's time axis. It counts cycles, or commands if cycles would hide most ops."""

    def __init__(self, instance: Instance, plan: Plan, occupancy: Occupancy) -> None:
        self.commands = plan.commands or ()
        self._instance, self._spans = instance, occupancy.spans
        self._program = Program.of(instance, plan)
        self.repeats = repeats(instance, plan)
        """The cycles of each command that runs an op again, by its index."""
        self._starts = [start for start, _ in occupancy.spans]
        self._cycle_at = _cycle_at(self.commands, occupancy.spans)
        self.unit = "cycles" if self._cycle_at else "commands"
        if plan.commands is None:
            self.unit = "time"
        first, last = occupancy.horizon
        self.origin = first if abs(first) > _EXACT_IN_A_FLOAT else 0
        """What is taken off each time, so that timestamps keep their precision."""
        self.start = self.at(first)
        self.end = max(self.at(last), self.start + 1)

    def at(self, moment: int) -> int:
        if self._cycle_at:
            return self._cycle_at[moment]
        return bisect_left(self._starts, moment) if self.commands else moment - self.origin

    def lanes(self) -> dict[str, list[Bar]]:
        """Each engine's bars. Those that run ops come first, and only they stall: the others are idle."""
        computing: dict[str, list[Bar]] = {op.engine: [] for op in self._instance.ops or ()}
        lanes = dict(computing)
        for index, (command, span) in enumerate(zip(self.commands, self._spans, strict=True)):
            engine = self._program.engine(command)
            start, end = map(self.at, span)
            lane = lanes.setdefault(engine, [])
            free = lane[-1].end if lane else 0
            if free < start and engine in computing and self.unit == "cycles":
                cause = max(command.waits, key=lambda wait: self._spans[wait][1], default=None)
                lane.append(Bar("stall", free, start, index, cause))
            lane.append(Bar("op" if isinstance(command, OpCommand) else "copy", start, end, index))
        return {engine: bars for engine, bars in lanes.items() if bars}

    def name(self, index: int) -> str:
        return self.subject(index) + self.suffix(index)

    def subject(self, index: int) -> str:
        """The name of a command's op or copied tensor."""
        command = self.commands[index]
        return command.op if isinstance(command, OpCommand) else command.tensor

    def suffix(self, index: int) -> str:
        """Which part, slice, stripe or run a command is, as in `conv[2]`. Rows exclude their end."""
        command = self.commands[index]
        if not isinstance(command, OpCommand):
            number = self._slice_numbers.get((command.tensor, command.slice))
            return "" if number is None else f"[{number}]"
        if index in self.repeats:
            return " again"
        if command.rows:
            part = "" if command.part is None else f"[{command.part}]"
            return f" rows {command.rows[0]} to {command.rows[1]}{part}"
        return f"[{command.part or 0}]" if self._instance.op_named[command.op].parts > 1 else ""

    def details(self, bar: Bar) -> dict[str, str]:
        command = self.commands[bar.command]
        if bar.kind == "stall":
            cause = {} if bar.cause is None else {"waits for": self._described(bar.cause)}
            return {"delays": self._described(bar.command), **cause}
        if isinstance(command, OpCommand):
            found = {"reads": ", ".join(command.inputs), "writes": ", ".join(command.outputs)}
            if bar.command in self.repeats:
                found["running again costs"] = counted(self.repeats[bar.command], "cycle")
        else:
            low, high = self._program.copied(command)
            path = self._program.path(command)
            found = {
                "from": f"{command.source} in {path.source}",
                "to": f"{command.destination} in {path.destination}",
                "bytes": f"{high - low:,}"
                + (f", [{low:,}, {high:,}) of the tensor" if command.slice else ""),
            }
        found |= {"command": str(bar.command), "waits for": ", ".join(map(self._described, command.waits))}
        return {key: value for key, value in found.items() if value}

    @cached_property
    def _slice_numbers(self) -> dict[tuple[str, tuple[int, int] | None], int]:
        return {
            (operand.tensor, span): number
            for op in self._instance.ops or ()
            for operand in op.inputs
            for number, span in enumerate(pairwise(accumulate(operand.slices or (), initial=0)))
        }

    def _described(self, index: int) -> str:
        kind = "op" if isinstance(self.commands[index], OpCommand) else "copy of"
        return f"{kind} {self.name(index)} ({index})"


def _cycle_at(commands: Sequence[Command], spans: Sequence[tuple[int, int]]) -> dict[int, int]:
    """The cycle of each moment; empty if most ops take no time."""
    cycles = cycle_spans(commands)
    ops = [command for command in commands if isinstance(command, OpCommand)]
    if not cycles or 2 * sum(command.start != command.end for command in ops) < max(len(ops), 1):
        return {}
    return {
        moment: cycle
        for moments, span in zip(spans, cycles, strict=True)
        for moment, cycle in zip(moments, span, strict=True)
    }
