"""All that a picture of a plan shows, in the plan's own units. The page and the SVG both draw it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, pairwise
from math import ceil
from typing import NamedTuple

from allocator.base.text import number, printable
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, Explanation, OpCommand, Plan
from allocator.program.lowered import touched
from allocator.program.occupancy import Holding, Occupancy, stream_buffers
from allocator.program.traffic import busy_shares
from allocator.report.causes import Cause, ExplainSize, cause_of
from allocator.report.columns import side_by_side
from allocator.report.summary import overloads
from allocator.report.tables import percent
from allocator.report.theme import FILLS, shade
from allocator.report.timeline import Bar, TimeAxis

_HEADROOM = 1.04
_FARTHEST_CAPACITY = 2
"""The highest capacity that is drawn, in sizes of the pool. One higher would squash the buffers."""
_ROLES = {"input": "input or output", "output": "input or output", "constant": "constant", "state": "state"}
_FIRST_HALF = re.compile(r"(?<![a-z])half0(?!\d)")


class Item(NamedTuple):
    """A buffer. `tensor` is empty for a home."""

    name: str
    tensor: str
    role: str
    fill: str
    pool: str
    offset: int
    size: int


class Box(NamedTuple):
    """Bytes that an item holds for a while."""

    start: float
    end: float
    low: int
    high: int
    item: int


class Mark(NamedTuple):
    """A line across a pool: its `peak`, `capacity`, and `bound` or else `load`. It may be out of view."""

    kind: str
    offset: int


class CommandBox(NamedTuple):
    """A command or the stall before it, with the items that it touches and the commands that it waits for."""

    start: int
    end: int
    name: str
    kind: str
    fill: str
    details: dict[str, str]
    items: list[int]
    command: int
    waits: Sequence[int]


@dataclass(frozen=True)
class Panel:
    name: str
    note: str
    base: int
    top: float
    minor: bool
    """Whether it deserves little room: nothing in it changes, or it is outside the peak."""
    marks: list[Mark]
    fullest: int | None
    """The time of its largest load."""
    boxes: list[Box]
    overlaps: list[Box]
    """Where an op writes an output over an input, or two pins clash."""
    cause: Cause | None
    """What sets its size."""


@dataclass(frozen=True)
class Lane:
    name: str
    blocks: list[CommandBox]


@dataclass(frozen=True)
class Scene:
    title: str
    status: str
    figures: list[tuple[str, str]]
    remarks: list[str]
    unit: str
    """The unit of the time axis. It is empty if no buffer has a time."""
    start: float
    timed_end: float
    end: float
    """The end of the axis. Buffers that have no live range lie between `timed_end` and here."""
    items: list[Item]
    pairs: list[tuple[int, int]]
    refills: dict[int, list[int]]
    """The times at which a further slice or stripe starts to arrive, by item."""
    panels: list[Panel]
    lanes: list[Lane]
    legend: list[tuple[str, Sequence[str]]]


def scene_of(instance: Instance, plan: Plan, explain: ExplainSize | None = None) -> Scene:
    """The scene of a plan. One that was not found is drawn from its explanation."""
    fault = None if plan.found else plan.explanation or Explanation(text=plan.reason or "")
    drawn = plan if fault is None else fault.overflowing_plan or _sketch(instance, fault)
    occupancy = Occupancy(instance, drawn.buffers, drawn.commands)
    timeline = TimeAxis(instance, drawn, occupancy)
    index = {buffer.name: i for i, buffer in enumerate(drawn.buffers)}
    pairs = [(index[first], index[second]) for first, second in _double_buffers(drawn)]
    items = _items(instance, drawn, pairs, fault)

    timed = bool(drawn.commands) or (
        any(occupancy.intervals(pool.name) for pool in instance.pools)
        and any(tensor.live for tensor in instance.tensors)
    )
    start, end = timeline.start, float(timeline.end)
    timed_end = end if timed else start
    if timed and any(occupancy.timeless.values()):
        end += (end - start) / 4
    busy = busy_shares(instance, drawn)
    panels = [
        _panel(
            instance, drawn, pool, occupancy, timeline, index, (timed_end, end), busy.get(pool.name), explain
        )
        for pool in instance.pools
        if drawn.pools.get(pool.name)
    ]
    lanes = [
        Lane(printable(engine), list(_blocks(bars, timeline, items, index, fault)))
        for engine, bars in timeline.lanes().items()
    ]
    unit = f"{timeline.unit} since {timeline.origin:,}" if timeline.origin else timeline.unit
    return Scene(
        title=printable(instance.name or "Memory plan"),
        status=plan.status,
        figures=_figures(plan),
        remarks=[printable(text) for text in _remarks(instance, plan, drawn, timeless=timed_end < end)],
        unit=unit if timed else "",
        start=start,
        timed_end=timed_end,
        end=end,
        items=items,
        pairs=pairs,
        refills=_refills(timeline, occupancy, index, {b.name for b in drawn.buffers if b.ring}),
        panels=panels,
        lanes=lanes,
        legend=_legend(items, panels, lanes),
    )


def _sketch(instance: Instance, fault: Explanation) -> Plan:
    """A stand-in for a missing plan: the tensors at fault, at their pins or else one above the other."""
    tensors = [instance.tensor_named[name] for name in fault.tensors]
    pinned = all(tensor.offset is not None for tensor in tensors)
    buffers, top = [], 0
    if fault.pool and (pinned or fault.bytes_short):
        for tensor in tensors:
            offset = (tensor.offset or 0) if pinned else top
            buffers.append(Buffer(tensor.name, tensor.name, fault.pool, offset, tensor.size))
            top = max(top, offset + tensor.size)
    return Plan(status="unknown", pools={fault.pool or "": top}, buffers=tuple(buffers))


def _double_buffers(plan: Plan) -> list[tuple[str, str]]:
    """Pairs of buffers that take turns. Live ranges have no commands, so there only names can tell."""
    if plan.commands is not None:
        streams = stream_buffers(plan).values()
        return list(dict.fromkeys((a.name, b.name) for found in streams for a, b in pairwise(found)))
    names = {buffer.name for buffer in plan.buffers if "half" in buffer.name}
    pairs = ((name, _FIRST_HALF.sub("half1", name)) for name in sorted(names))
    return [(first, second) for first, second in pairs if second != first and second in names]


def _items(
    instance: Instance, plan: Plan, pairs: Sequence[tuple[int, int]], fault: Explanation | None
) -> list[Item]:
    turns: Counter[str] = Counter()
    items = []
    for buffer in plan.buffers:
        whole = instance.tensor_named[buffer.tensor]
        if buffer.name == whole.name:
            kind = whole.kind if instance.ops is None else instance.kinds[whole.name]
            tensor, role = "", _ROLES.get(kind or "", "tensor")
        else:
            tensor = printable(whole.name)
            role = "single buffer" if buffer.size < whole.size else "copy"
        role = "ring" if buffer.ring else role
        name, fill = printable(buffer.name), shade(role, turns[role])
        items.append(Item(name, tensor, role, fill, printable(buffer.pool), buffer.offset, buffer.size))
        turns[role] += 1
    for turn, half in enumerate(dict.fromkeys(half for pair in pairs for half in pair)):
        items[half] = items[half]._replace(role="double buffer", fill=shade("double buffer", turn))
    if fault:
        tensors = set(fault.tensors)
        blamed = (i for i, b in enumerate(plan.buffers) if b.tensor in tensors and b.pool == fault.pool)
        for turn, index in enumerate(blamed):
            items[index] = items[index]._replace(fill=shade("at fault", turn))
    return items


def _panel(
    instance: Instance,
    plan: Plan,
    pool: Pool,
    occupancy: Occupancy,
    timeline: TimeAxis,
    index: dict[str, int],
    timeless: tuple[float, float],
    busy: float | None,
    explain: ExplainSize | None,
) -> Panel:
    def boxed(intervals: Sequence[Holding]) -> list[Box]:
        return [
            Box(timeline.at(start), timeline.at(end), low, high, index[buffer.name])
            for buffer, start, end, low, high in intervals
        ]

    boxes, overlaps = boxed(occupancy.intervals(pool.name)), boxed(occupancy.shared[pool.name])
    if not plan.found and len({box.item for box in boxes}) == 2:  # Perhaps two pins that clash.
        common = (_common(first, second) for first, second in combinations(boxes, 2))
        overlaps = [box for box in common if box.start < box.end and box.low < box.high]
    for buffer, *edges in side_by_side(occupancy.timeless[pool.name]):
        left, right = (timeless[0] + edge * (timeless[1] - timeless[0]) for edge in edges)
        boxes.append(Box(left, right, buffer.offset, buffer.offset + buffer.size, index[buffer.name]))
    size = plan.pools[pool.name]
    near = pool.capacity is not None and pool.capacity <= _FARTHEST_CAPACITY * size
    over = pool.capacity is not None and size > pool.capacity
    static = all(box.start == timeline.start and box.end == timeline.end for box in boxes)
    fullest = occupancy.fullest(pool.name)
    notes = ["read-only"] if pool.kind == "constant" else []
    if over:
        notes.append(f"{size - (pool.capacity or 0):,} bytes over")
    elif pool.capacity:
        notes.append(f"{100 * size // pool.capacity}% full")
    if busy is not None:
        notes.append(f"busy {busy:.0%} of the time")
    if pool.peak_weight != 1 and pool.kind == "scratch":
        notes.append(f"weight {float(pool.peak_weight):g}")
    bound = _bound(plan, pool)
    minor = not over and len(instance.pools) > 1 and (static or not pool.peak_weight)
    timed = plan.found and not static and not minor and not occupancy.timeless[pool.name]
    load = fullest.load if timed and bound is None else None
    offsets = {"peak": size, "bound": bound, "load": load, "capacity": pool.capacity}
    explanation = explain(instance, plan, occupancy, pool.name) if explain and plan.found and boxes else None
    return Panel(
        name=printable(pool.name),
        note=", ".join(notes),
        base=pool.base,
        top=max(size, (pool.capacity or 0) if near else 0) * _HEADROOM,
        minor=minor,
        marks=[Mark(kind, offset) for kind, offset in offsets.items() if offset is not None],
        fullest=timeline.at(fullest.moment) if fullest.load and not static else None,
        boxes=boxes,
        overlaps=overlaps,
        cause=cause_of(plan, explanation, fullest) if explanation else None,
    )


def _common(a: Box, b: Box) -> Box:
    return Box(max(a.start, b.start), min(a.end, b.end), max(a.low, b.low), min(a.high, b.high), a.item)


def _bound(plan: Plan, pool: Pool) -> int | None:
    """The least that the pool can be, unless the plan takes more cycles or more of another pool."""
    per_byte = Fraction(plan.weights.peak) * pool.peak_weight
    if not per_byte or plan.objective is None or not plan.bound:
        return None
    least = ceil(plan.pools[pool.name] - (Fraction(plan.objective) - Fraction(plan.bound)) / per_byte)
    return least if least > 0 else None


def _blocks(
    bars: Sequence[Bar],
    timeline: TimeAxis,
    items: Sequence[Item],
    index: dict[str, int],
    fault: Explanation | None,
) -> Iterator[CommandBox]:
    turns: dict[str, int] = {}
    for bar in bars:
        command = timeline.commands[bar.command]
        name, buffers = printable(timeline.name(bar.command)), [index[name] for name in touched(command)]
        waits = command.waits
        if bar.kind == "stall":
            name, fill, buffers = "stall", shade("stall", 0), []
            waits = () if bar.cause is None else (bar.cause,)
        elif isinstance(command, OpCommand):
            turn = turns.setdefault(command.op, len(turns))
            fill = shade("at fault", 0) if fault and fault.op == command.op else shade("op", turn)
        else:
            source, destination = (items[buffer] for buffer in buffers)
            fill = (destination if destination.tensor or not source.tensor else source).fill
        details = {key: printable(value) for key, value in timeline.details(bar).items()}
        yield CommandBox(bar.start, bar.end, name, bar.kind, fill, details, buffers, bar.command, waits)


def _refills(
    timeline: TimeAxis, occupancy: Occupancy, index: dict[str, int], rings: Collection[str]
) -> dict[int, list[int]]:
    fills: dict[int, list[int]] = {}
    for command, (start, _) in zip(timeline.commands, occupancy.spans, strict=True):
        if isinstance(command, CopyCommand) and command.slice:
            fills.setdefault(index[command.destination], []).append(timeline.at(start))
        elif (
            isinstance(command, OpCommand)
            and command.rows
            and not command.part
            and command.outputs[0] in rings
        ):
            fills.setdefault(index[command.outputs[0]], []).append(timeline.at(start))
    return {item: times[1:] for item, times in fills.items() if times[1:]}


def _figures(plan: Plan) -> list[tuple[str, str]]:
    if not plan.found:
        known = plan.explanation or Explanation(text="")
        sizes = {"bytes short": known.bytes_short, "known to work": known.smallest_capacity}
        return [(name, number(size)) for name, size in sizes.items() if size is not None]
    unweighted = not plan.peak and any(plan.pools.values())  # "0 B" over full pools would mislead.
    figures = [] if unweighted else [("peak", f"{number(plan.peak or 0)} B")]
    if plan.cycles:
        figures.append(("cycles", number(plan.cycles)))
    if plan.gap:
        figures.append(("gap", percent(plan.gap)))
    return [*figures, ("buffers", number(len(plan.buffers)))]


def _remarks(instance: Instance, plan: Plan, drawn: Plan, *, timeless: bool) -> Iterator[str]:
    if text := plan.explanation.text if plan.explanation else plan.reason:
        yield text
    if not plan.found and drawn.buffers:
        yield "Drawn: the plan that is known to work." if drawn.found else "Drawn: only the tensors at fault."
    if not drawn.found:
        return
    yield from overloads(instance, drawn)
    if timeless and any(drawn.pools.values()):
        yield "Buffers without a live range are drawn side by side wherever they share bytes."
    if unused := [pool.name for pool in instance.pools if not drawn.pools.get(pool.name)]:
        yield f"Empty: {', '.join(unused)}."


def _legend(
    items: Sequence[Item], panels: Sequence[Panel], lanes: Sequence[Lane]
) -> list[tuple[str, Sequence[str]]]:
    present = {item.fill for item in items if item.size}
    present |= {shade("shared bytes", 0) for panel in panels if panel.overlaps}
    present |= {block.fill for lane in lanes for block in lane.blocks}
    return [
        (role, fills[: 2 if role == "double buffer" else 1])
        for role, fills in FILLS.items()
        if present.intersection(fills)
    ]
