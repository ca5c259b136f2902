"""An op's execution modes: where its operands lie and how they get there, with the least that each costs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from allocator.graph.nodes import stream_sizes
from allocator.graph.records import Link, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.search.transfers.bounds.cycles import least_part_cycles

_MOST_CHOICES_PER_OP = 4
"""How many of an op's largest operands get a choice. The rest count at best speed and no memory."""


Read: TypeAlias = tuple[Use, int | None]
"""An input of a task, and how many buffers it streams through: 0 if whole, `None` if in place."""


class Mode(NamedTuple):
    """One way to run a task, with the least time and memory that it takes."""

    span: int
    """The time from the start of the first part to the end of the last."""
    copying: int = 0
    """The work of the engine that streams constants."""
    before_first: int = 0
    """The copying that must end before the first part starts."""
    last_part: int = 0
    size: int = 0
    """The fast memory that is in use as it ends."""
    most: int = 0
    """The fast memory that is in use at some point."""
    reads: tuple[Read, ...] = ()


class _Option(NamedTuple):
    """One way to provide one operand."""

    pools: Sequence[int]
    size: int = 0
    buffers: int | None = None
    """How many buffers a streamed constant passes through, or 0 if it is copied whole."""
    own_copying: int = 0
    """What the op's own engine spends on copying it."""


class TaskModes:
    """Lists the modes of each task, for graphs in which one engine runs them all.

    Only the copies of constants with one reader are counted: those over the commonest link if another
    engine makes them, or else all that the tasks' engine must make itself.
    """

    def __init__(self, tables: Tables, engine: int) -> None:
        self._tables = tables
        exits = {
            value: [link for link in value.candidates.copies if link.source in value.candidates.origins]
            for value in tables.values
            if value.kind == "constant" and len(value.uses) == len(value.candidates.origins) == 1
        }
        streamed = {
            value: links[0]
            for value, links in exits.items()
            if len(value.candidates.copies) == 1 and links[0].engine != engine
        }
        self._link: Link | None = Counter(streamed.values()).most_common(1)[0][0] if streamed else None
        self._streamed = {value for value, link in streamed.items() if link == self._link}
        self._own_exits = {
            value: links
            for value, links in exits.items()
            if not streamed and {link.engine for link in links} == {engine}
        }
        tightness = [
            (p.kind != "scratch", not p.peak_weight, p.capacity is None, p.capacity or 0)
            for p in tables.pools
        ]
        self.pool = self._link.destination if self._link else tightness.index(min(tightness))
        """The small, fast pool whose size limits how far ahead copies can run."""
        self.pieces: dict[tuple[Value, int | None], tuple[int, int]] = {}
        """The size and cycles of each copy that could be made before its task starts."""

    def of(self, task: Task, resident: int) -> list[Mode]:
        """A task's modes. `resident` counts bytes that can never leave the fast pool, and are there then."""
        confined = {
            use.value
            for use in task.uses
            if use.pools == (self.pool,) and use.value not in self._streamed and not use.spec.cuts
        }
        resident = max(resident, sum(value.size for value in confined))
        resident -= sum(value.size for value in {task.uses[overlap.input].value for overlap in task.overlaps})
        # Two operands of one value may share a buffer, so only one of them is given a choice.
        free = {use.value: use for use in task.uses if use.value not in confined}
        options = {use: list(self._options(use)) for use in free.values()}
        chosen = sorted((use for use in options if options[use]), key=lambda use: -use.value.size)
        del chosen[_MOST_CHOICES_PER_OP:]
        modes = []
        for choice in product(*(options[use] for use in chosen)):
            taken = dict(zip(chosen, choice, strict=True))
            parts = least_part_cycles(task, [taken.get(use, use).pools for use in task.uses])
            copied = [
                self._copied(use, each.buffers, parts)
                for use, each in taken.items()
                if each.buffers is not None
            ]
            held = resident + sum(option.size for option in choice)
            own_copying = sum(option.own_copying for option in choice)
            modes.append(
                Mode(
                    span=max([sum(parts), *(mode.span for mode in copied)]) + own_copying,
                    copying=sum(mode.copying for mode in copied),
                    before_first=sum(mode.before_first for mode in copied),
                    last_part=parts[-1],
                    size=max(0, held + sum(mode.size for mode in copied)),
                    most=held + sum(mode.most for mode in copied),
                    reads=tuple(
                        (use, each.buffers) for use, each in taken.items() if use.value in self._streamed
                    ),
                )
            )
        return modes

    def _options(self, use: Use) -> Iterator[_Option]:
        """The ways to provide an operand. There are none if no choice matters here."""
        fast, value = self.pool, use.value
        least = min(use.spec.slices or [value.size])
        if value in self._streamed:
            yield from (_Option([pool]) for pool in use.pools if pool != fast)
            counts = [0] if fast in use.pools and value.candidates.fills[fast] else []
            counts += [1, 2] if use.streams else []  # One buffer also stands for two halves that take turns.
            yield from (_Option([fast], buffers=count) for count in counts)
        elif links := self._own_exits.get(value):
            copying = min(self._tables.copy_cycles(link, value.size) for link in links)
            for pool in use.pools:
                if pool == links[0].source:
                    yield _Option([pool])
                else:
                    yield _Option([pool], least if pool == fast else 0, own_copying=copying)
        elif fast in use.pools and len(use.pools) > 1:
            yield _Option([fast], least)
            yield _Option([pool for pool in use.pools if pool != fast])

    def _copied(self, use: Use, buffers: int, parts: Sequence[int]) -> Mode:
        """What copying one constant adds, whole or through that many buffers."""
        sizes = use.spec.slices if buffers else [use.value.size]
        copies = [self._tables.copy_cycles(self._link, size) if self._link else 0 for size in sizes]
        for index in range(buffers or 1):
            self.pieces[use.value, index if buffers else None] = sizes[index], copies[index]
        if not buffers:
            return Mode(sum(parts), copies[0], copies[0], size=sizes[0], most=sizes[0])
        ends: list[int] = []
        copied = 0
        for index, part in enumerate(parts):
            if index >= buffers:
                copied = max(copied, ends[index - buffers]) + copies[index]
            ends.append(max([copied, *ends[-1:]]) + part)
        held = stream_sizes(sizes, buffers)
        size, most = held[(len(sizes) - 1) % buffers], sum(held)
        if len(sizes) == 2 and buffers == 1:  # This also stands for two halves that are never live together.
            most, size = sizes
        return Mode(ends[-1], sum(copies), copies[0], size=size, most=most)
