"""A pool's panel: the boxes of its buffers, the lines across it, and its caption."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from math import ceil
from typing import NamedTuple

from allocator.base.text import printable
from allocator.formats.notes import is_head_of_arena
from allocator.problem.hardware import Pool
from allocator.problem.plan import Plan
from allocator.program.occupancy import Holding
from allocator.program.traffic import busy_shares
from allocator.report.causes import Cause, ExplainSize, cause_of
from allocator.report.columns import side_by_side
from allocator.report.drawn import Drawn

_HEADROOM = 1.04
_FARTHEST_CAPACITY = 2
"""The highest capacity that is drawn, in sizes of the pool. One higher would squash the buffers."""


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
    """Where an op writes an output over an input, views share bytes, or two pins clash."""
    cause: Cause | None
    """What sets its size."""


def panels_of(drawn: Drawn, timeless: tuple[float, float], explain: ExplainSize | None) -> list[Panel]:
    """A panel for each pool that is used. Buffers that have no time lie between the two `timeless` ends."""
    busy = busy_shares(drawn.instance, drawn.plan)
    used = (pool for pool in drawn.instance.pools if drawn.plan.pools.get(pool.name))
    return [_panel(drawn, pool, timeless, busy.get(pool.name), explain) for pool in used]


def _panel(
    drawn: Drawn, pool: Pool, timeless: tuple[float, float], busy: float | None, explain: ExplainSize | None
) -> Panel:
    instance, plan, occupancy, timeline = drawn.instance, drawn.plan, drawn.occupancy, drawn.timeline
    boxes, overlaps = _boxes(drawn, pool.name, timeless)
    height = plan.pools[pool.name]
    size = max(height, drawn.stated_sizes.get(pool.name, 0))
    near = pool.capacity is not None and pool.capacity <= _FARTHEST_CAPACITY * height
    over = pool.capacity is not None and size > pool.capacity
    static = all(box.start == timeline.start and box.end == timeline.end for box in boxes)
    minor = not over and len(instance.pools) > 1 and (static or not pool.peak_weight)
    fullest, bound, is_whole = occupancy.fullest(pool.name), _bound(drawn.answer, pool), size == height
    timed = plan.found and is_whole and not static and not minor and not occupancy.timeless[pool.name]
    load = fullest.load if timed and bound is None else None
    offsets = {"peak": size, "bound": bound, "load": load, "capacity": pool.capacity}
    cause = None
    if explain and plan.found and is_whole and boxes:
        cause = cause_of(plan, explain(instance, plan, occupancy, pool.name), fullest)
    return Panel(
        name="head of the arena" if is_head_of_arena(instance, pool.name) else printable(pool.name),
        note=", ".join(_notes(drawn, pool, size, busy)),
        base=pool.base,
        top=max(height, (pool.capacity or 0) if near else 0) * _HEADROOM,
        minor=minor,
        marks=[Mark(kind, offset) for kind, offset in offsets.items() if offset is not None],
        fullest=timeline.at(fullest.moment) if fullest.load and not static else None,
        boxes=boxes,
        overlaps=overlaps,
        cause=cause,
    )


def _boxes(drawn: Drawn, pool: str, timeless: tuple[float, float]) -> tuple[list[Box], list[Box]]:
    """The boxes of a pool's buffers, and those of the bytes that they share."""
    occupancy, at, index = drawn.occupancy, drawn.timeline.at, drawn.index

    def boxed(intervals: Sequence[Holding]) -> list[Box]:
        return [Box(at(start), at(end), low, high, index[b.name]) for b, start, end, low, high in intervals]

    boxes, overlaps = boxed(occupancy.intervals(pool)), boxed(occupancy.shared[pool])
    if not drawn.plan.found and len({box.item for box in boxes}) == 2:  # Perhaps two pins that clash.
        common = (_common(first, second) for first, second in combinations(boxes, 2))
        overlaps = [box for box in common if box.start < box.end and box.low < box.high]
    for buffer, *edges in side_by_side(occupancy.timeless[pool]):
        left, right = (timeless[0] + edge * (timeless[1] - timeless[0]) for edge in edges)
        boxes.append(Box(left, right, buffer.offset, buffer.offset + buffer.size, index[buffer.name]))
    return boxes, overlaps


def _common(a: Box, b: Box) -> Box:
    return Box(max(a.start, b.start), min(a.end, b.end), max(a.low, b.low), min(a.high, b.high), a.item)


def _notes(drawn: Drawn, pool: Pool, size: int, busy: float | None) -> Iterator[str]:
    if pool.kind == "constant":
        yield "read-only"
    height, stated = drawn.plan.pools[pool.name], drawn.stated_sizes.get(pool.name, 0)
    if height < stated:
        yield f"{height:,} bytes for these trips"
    elif height > stated:
        yield f"{stated:,} bytes in the plan and {height - stated:,} of the loops' weights"
    if pool.capacity is not None and size > pool.capacity:
        yield f"{size - pool.capacity:,} bytes over"
    elif pool.capacity:
        yield f"{100 * size // pool.capacity}% full"
    if busy is not None:
        yield f"busy {busy:.0%} of the time"
    if pool.peak_weight != 1 and pool.kind == "scratch":
        yield f"weight {float(pool.peak_weight):g}"


def _bound(plan: Plan, pool: Pool) -> int | None:
    """The least that the pool can be, unless the plan takes more cycles or more of another pool."""
    per_byte = Fraction(plan.weights.peak) * pool.peak_weight
    if not per_byte or plan.objective is None or not plan.bound:
        return None
    least = ceil(plan.pools[pool.name] - (Fraction(plan.objective) - Fraction(plan.bound)) / per_byte)
    return least if least > 0 else None
