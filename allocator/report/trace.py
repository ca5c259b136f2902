"""A plan as a trace in the Trace Event Format, which Perfetto opens.

A trace counts microseconds. One stands for one unit of the plan's time, so that figures stay exact.
"""

import json
from collections.abc import Iterator
from typing import TypeAlias

from allocator.base.errors import InputError
from allocator.base.text import printable
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.program.occupancy import Occupancy
from allocator.report.drawn import Drawn
from allocator.report.timeline import TimeAxis

_Event: TypeAlias = dict[str, object]
_UNITS = {"cycles": "cycle", "commands": "command", "time": "step"}


def render(instance: Instance, plan: Plan) -> str:
    """A plan's trace: a track for each engine, an arrow for each wait, and a counter of each pool's load."""
    if not plan.found:
        raise InputError("there is no plan to make a trace of")
    drawn = Drawn(instance, plan)
    occupancy, timeline = drawn.occupancy, drawn.timeline
    title = f"{drawn.title} (1 µs is 1 {_UNITS[timeline.unit]})"
    events: list[_Event] = [
        {"ph": "M", "name": "process_name", "args": {"name": printable(title)}},
        *_commands(timeline),
        *_loads(instance, occupancy, timeline),
    ]
    lines = ",\n".join(json.dumps({"pid": 1, **event}) for event in events)
    return f'{{"traceEvents": [\n{lines}\n]}}\n'


def _commands(timeline: TimeAxis) -> Iterator[_Event]:
    places: dict[int, _Event] = {}
    for track, (engine, bars) in enumerate(timeline.lanes().items(), 2):
        yield {"ph": "M", "tid": track, "name": "thread_name", "args": {"name": printable(engine)}}
        for bar in bars:
            place: _Event = {"tid": track, "ts": bar.start}
            name = "stall" if bar.kind == "stall" else printable(timeline.name(bar.command))
            details = {key: printable(value) for key, value in timeline.details(bar).items()}
            yield {
                "ph": "X",
                **place,
                "dur": bar.end - bar.start,
                "name": name,
                "cat": "repeat" if bar.kind == "op" and bar.command in timeline.repeats else bar.kind,
                "args": details,
            }
            places[bar.command] = place
    waits = ((wait, index) for index, command in enumerate(timeline.commands) for wait in command.waits)
    for number, (earlier, later) in enumerate(waits):
        arrow = {"name": "wait", "cat": "wait", "id": number}
        yield {"ph": "s", **places[earlier], **arrow}
        yield {"ph": "f", "bp": "e", **places[later], **arrow}


def _loads(instance: Instance, occupancy: Occupancy, timeline: TimeAxis) -> Iterator[_Event]:
    for pool in instance.pools:
        moments, loads = (each.tolist() for each in occupancy.loads(pool.name))
        # A trace has no negative times.
        times = (timeline.at(moment) - min(timeline.start, 0) for moment in moments)
        for time, load in dict(zip(times, loads, strict=True)).items():
            yield {"ph": "C", "ts": time, "name": printable(pool.name), "args": {"bytes": load}}
