"""An engine's lane: a block for each of its commands and stalls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from allocator.base.text import printable
from allocator.problem.plan import OpCommand
from allocator.program.lowered import touched
from allocator.report.drawn import Drawn
from allocator.report.items import Item
from allocator.report.theme import shade
from allocator.report.timeline import Bar


class CommandBox(NamedTuple):
    """A command or the stall before it, with the items that it touches and the commands that it waits for."""

    start: int
    end: int
    subject: str
    """The name of its op or copied tensor. `suffix` says which part, slice or stripe it is."""
    short: str
    """The short form of `subject`, if it has one."""
    suffix: str
    kind: str
    fill: str
    details: dict[str, str]
    reads: list[int]
    writes: list[int]
    command: int
    waits: Sequence[int]
    slot: tuple[int, int]
    """Its place among the blocks that have the same start and end, and their count."""

    @property
    def name(self) -> str:
        return self.subject + self.suffix

    @property
    def label(self) -> str:
        return (self.short or self.subject) + self.suffix


@dataclass(frozen=True)
class Lane:
    name: str
    blocks: list[CommandBox]


def lanes_of(drawn: Drawn, items: Sequence[Item]) -> list[Lane]:
    lanes = drawn.timeline.lanes()
    return [Lane(printable(engine), list(_blocks(drawn, bars, items))) for engine, bars in lanes.items()]


def _blocks(drawn: Drawn, bars: Sequence[Bar], items: Sequence[Item]) -> Iterator[CommandBox]:
    timeline, turns = drawn.timeline, dict[str, int]()
    for bar, slot in zip(bars, _slots(bars), strict=True):
        command = timeline.commands[bar.command]
        subject, suffix, waits = timeline.subject(bar.command), timeline.suffix(bar.command), command.waits
        buffers = [drawn.index[name] for name in touched(command)]
        if bar.kind == "stall":
            subject, short, suffix, fill, buffers, reads = "stall", "stall", "", shade("stall", 0), [], 0
            waits = () if bar.cause is None else (bar.cause,)
        elif isinstance(command, OpCommand):
            short, reads = drawn.short_ops[subject], len(command.inputs)
            fill = shade(_role(drawn, command, bar.command), turns.setdefault(subject, len(turns)))
        else:
            short, reads = drawn.short[subject], 1
            source, destination = (items[buffer] for buffer in buffers)
            fill = (destination if destination.tensor or not source.tensor else source).fill
        yield CommandBox(
            start=bar.start,
            end=bar.end,
            subject=printable(subject),
            short="" if short == subject else printable(short),
            suffix=suffix,
            kind=bar.kind,
            fill=fill,
            details={key: printable(value) for key, value in timeline.details(bar).items()},
            reads=buffers[:reads],
            writes=buffers[reads:],
            command=bar.command,
            waits=waits,
            slot=slot,
        )


def _role(drawn: Drawn, command: OpCommand, index: int) -> str:
    if drawn.fault and drawn.fault.op == command.op:
        return "at fault"
    if index in drawn.timeline.repeats:
        return "run again"
    return "stripe" if command.rows else "op"


def _slots(bars: Sequence[Bar]) -> Iterator[tuple[int, int]]:
    """Commands that take no time may share a cycle, and are then drawn side by side."""
    for _, run in groupby(bars, key=lambda bar: (bar.start, bar.end)):
        count = len(list(run))
        yield from ((place, count) for place in range(count))
