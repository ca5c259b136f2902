"""A plan's buffers as a picture knows them: their roles and colours, and which ones take turns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from allocator.base.text import printable
from allocator.problem.plan import CopyCommand, OpCommand
from allocator.program.occupancy import stream_buffers
from allocator.report.drawn import Drawn
from allocator.report.theme import shade

_ROLES = {"input": "input or output", "output": "input or output", "constant": "constant", "state": "state"}
_FIRST_HALF = re.compile(r"(?<![a-z])half0(?!\d)")


class Item(NamedTuple):
    """A buffer. `label` is its short name, and `tensor` is empty for a home."""

    name: str
    label: str
    tensor: str
    role: str
    fill: str
    pool: str
    offset: int
    size: int


def double_buffers(drawn: Drawn) -> list[tuple[int, int]]:
    """Pairs of buffers that take turns. Live ranges have no commands, so there only names can tell."""
    index = drawn.index
    if drawn.plan.commands is not None:
        streams = stream_buffers(drawn.plan).values()
        pairs = ((index[a.name], index[b.name]) for found in streams for a, b in pairwise(found))
        return list(dict.fromkeys(pairs))
    named = ((name, _FIRST_HALF.sub("half1", name)) for name in sorted(n for n in index if "half" in n))
    return [(index[first], index[second]) for first, second in named if second != first and second in index]


def items_of(drawn: Drawn, pairs: Sequence[tuple[int, int]]) -> list[Item]:
    instance, short, turns = drawn.instance, drawn.short, Counter[str]()
    items = []
    repeats = (drawn.timeline.commands[index] for index in drawn.timeline.repeats)
    remade = {name for each in repeats if isinstance(each, OpCommand) for name in each.outputs}
    for buffer in drawn.plan.buffers:
        whole = instance.tensor_named[buffer.tensor]
        if buffer.name == whole.name:
            kind = whole.kind if instance.ops is None else instance.kinds[whole.name]
            tensor, role = "", _ROLES.get(kind or "", "tensor")
        else:
            tensor = printable(whole.name)
            role = "single buffer" if buffer.size < whole.size else "copy"
            role = "run again" if buffer.name in remade else role
        role = "ring" if buffer.ring else role
        name, label, fill = printable(buffer.name), printable(short[buffer.name]), shade(role, turns[role])
        items.append(
            Item(name, label, tensor, role, fill, printable(buffer.pool), buffer.offset, buffer.size)
        )
        turns[role] += 1
    for turn, half in enumerate(dict.fromkeys(half for pair in pairs for half in pair)):
        items[half] = items[half]._replace(role="double buffer", fill=shade("double buffer", turn))
    for turn, buffer in enumerate(drawn.blamed):
        place = drawn.index[buffer.name]
        items[place] = items[place]._replace(fill=shade("at fault", turn))
    return items


def ring_rows(drawn: Drawn) -> dict[int, tuple[int, int | None]]:
    """For each ring, by item, the rows that it has room for and those of its tensor."""
    if not drawn.instance.has_windows:
        return {}
    return {
        place: (buffer.ring, drawn.instance.tensor_named[buffer.tensor].rows)
        for place, buffer in enumerate(drawn.plan.buffers)
        if buffer.ring
    }


def refills(drawn: Drawn) -> dict[int, list[int]]:
    """The times at which a further slice or stripe starts to arrive, by item."""
    fills: dict[str, list[int]] = {}
    for command, (start, _) in zip(drawn.timeline.commands, drawn.occupancy.spans, strict=True):
        if isinstance(command, CopyCommand) and command.slice:
            fills.setdefault(command.destination, []).append(start)
        elif isinstance(command, OpCommand) and command.rows and not command.part:
            written = command.outputs[0]
            if drawn.plan.buffer_named[written].ring:
                fills.setdefault(written, []).append(start)
    at = drawn.timeline.at
    return {drawn.index[name]: list(map(at, moments[1:])) for name, moments in fills.items() if moments[1:]}
