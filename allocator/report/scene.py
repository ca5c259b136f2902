"""All that a picture of a plan shows, in the plan's own units. The page and the SVG both draw it."""

from collections.abc import Sequence
from dataclasses import dataclass

from allocator.base.text import printable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.report import headline
from allocator.report.brackets import BracketRow, bracket_rows
from allocator.report.causes import ExplainSize
from allocator.report.context import NO_CONTEXT, Context
from allocator.report.drawn import Drawn
from allocator.report.items import Item, double_buffers, items_of, refills, ring_rows
from allocator.report.lanes import Lane, lanes_of
from allocator.report.outcome import Fact
from allocator.report.panels import Panel, panels_of
from allocator.report.theme import FILLS, shade


@dataclass(frozen=True)
class Scene:
    title: str
    status: str
    found: bool
    figures: list[Fact]
    remarks: list[str]
    notes: list[str]
    """What the summary, too, tells the user: what makes the plan safe, and what they must do."""
    unit: str
    """The unit of the time axis. It is empty if no buffer has a time."""
    start: float
    timed_end: float
    end: float
    """The end of the axis. Buffers that have no live range lie between `timed_end` and here."""
    items: list[Item]
    pairs: list[tuple[int, int]]
    rings: dict[int, tuple[int, int | None]]
    refills: dict[int, list[int]]
    panels: list[Panel]
    lanes: list[Lane]
    bracket_rows: list[BracketRow]
    legend: list[tuple[str, Sequence[str]]]


def scene_of(
    instance: Instance, plan: Plan, explain: ExplainSize | None = None, context: Context = NO_CONTEXT
) -> Scene:
    """The scene of a plan. One that was not found is drawn from its explanation."""
    drawn = Drawn(instance, plan, context)
    occupancy, timeline = drawn.occupancy, drawn.timeline
    timed = bool(drawn.plan.commands) or (
        any(occupancy.intervals(pool.name) for pool in instance.pools)
        and any(tensor.live for tensor in instance.tensors)
    )
    start, end = timeline.start, float(timeline.end)
    timed_end = end if timed else start
    if timed and any(occupancy.timeless.values()):
        end += (end - start) / 4
    pairs = double_buffers(drawn)
    items = items_of(drawn, pairs)
    panels, lanes = panels_of(drawn, (timed_end, end), explain), lanes_of(drawn, items)
    unit = f"{timeline.unit} since {timeline.origin:,}" if timeline.origin else timeline.unit
    return Scene(
        title=printable(drawn.title),
        status=plan.status,
        found=plan.found,
        figures=list(headline.figures(drawn)),
        remarks=[printable(text) for text in headline.remarks(drawn, timeless=timed_end < end)],
        notes=[printable(" ".join(note.split())) for note in context.notes],
        unit=unit if timed else "",
        start=start,
        timed_end=timed_end,
        end=end,
        items=items,
        pairs=pairs,
        rings=ring_rows(drawn),
        refills=refills(drawn),
        panels=panels,
        lanes=lanes,
        bracket_rows=bracket_rows(drawn),
        legend=_legend(items, panels, lanes),
    )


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
