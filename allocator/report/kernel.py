"""A loop's plan for people: its interval, and its kernel as its author would write it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil

from allocator.base.text import counted, number, printable
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures
from allocator.problem.pipeline import Pipeline
from allocator.problem.plan import Plan
from allocator.problem.recurrence import Recurrence
from allocator.problem.workload import AFTER, BEFORE, BODY
from allocator.program.kernel import Address, Signal, Statement, Turns, statements
from allocator.report.tables import percent


def facts(loop: Instance, plan: Plan, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """The summary's lines about a loop."""
    trips, interval = loop.trips or 1, Recurrence.of(pipeline).interval
    yield "Interval", f"{number(interval)} cycles a trip, in {counted(pipeline.stages, 'stage')}"
    if pipeline.steady_bound is not None and plan.weights.cycles:
        yield "Proof", _proof(loop, plan, interval, Fraction(pipeline.steady_bound))
    yield "Cycles", f"{plan.cycles or 0:,} for {counted(trips, 'trip')}"
    if loop.events:
        used = {
            (pipeline.commands[wait.command].engine, command.engine, event)
            for command in pipeline.commands
            for wait in command.waits
            for event in wait.events or ()
        }
        pairs = Counter(each[:2] for each in sorted(used)).most_common(1)
        most = (f"at most {count} of {loop.events}, from {a} to {b}" for (a, b), count in pairs)
        yield "Events", next(most, f"none of {loop.events}")


def _proof(loop: Instance, plan: Plan, interval: Fraction, bound: Fraction) -> str:
    trips = loop.trips or 1
    own = Figures(loop.chip.peak(plan.pools), trips * ceil(interval)).weighted(plan.weights)
    what = "objective, if a trip counts as one interval" if plan.weights.peak else "interval, in whole cycles"
    if own - bound <= own / 10**12:
        return f"no pipeline in space {plan.space} has a lower {what}"
    return f"a better pipeline could save at most {percent(float((own - bound) / own))} of the {what}"


def listing(loop: Instance, pipeline: Pipeline) -> str:
    """The kernel's start, its steady state and its end."""
    all_statements, last = statements(loop, pipeline), pipeline.stages - 1
    width = max(len(command.engine) for command in pipeline.commands)
    rounds = f"trips + {last}" if last else "trips"
    headings = {
        BEFORE: "Start:",
        BODY: f"Steady state, for k in [0, {rounds}). A command runs only if its trip i is in [0, trips):",
        AFTER: "End:",
    }
    lines = []
    for phase, heading in headings.items():
        if own := [each for each in all_statements if each.command.phase == phase]:
            lines += [heading, *(line for each in own for line in _lines(each, width))]
    lines.append("[a|b] is a in even trips and b in odd ones, and so on for more.")
    return "\n".join(map(printable, lines))


def _lines(statement: Statement, width: int) -> Iterator[str]:
    command = statement.command
    inputs, outputs = (", ".join(map(_operand, side)) for side in (statement.inputs, statement.outputs))
    work = f"{command.op}({inputs})" if command.op else f"copy({inputs})"
    trip = f"i = k - {command.stage}" if command.stage else "i = k"
    label = (
        f"  {trip:<11}{command.engine:<{width}}  "
        if command.phase == BODY
        else f"  {command.engine:<{width}}  "
    )
    parts = [_signals("wait", "from", statement.waits), work, _signals("set", "to", statement.sets)]
    if outputs:
        parts.insert(2, f"  -> {outputs}")
    for part in filter(None, parts):
        yield label + part
        label = " " * len(label)


def _signals(verb: str, way: str, signals: Sequence[Signal]) -> str:
    phrases = []
    for signal in signals:
        event = _turns(signal.event) if signal.event else f"#{signal.wait}"
        condition = f" if {signal.condition}" if signal.condition else ""
        phrases.append(f"{verb} {event} {way} {signal.engine}{condition}")
    return "; ".join(phrases)


def _turns(turns: Turns) -> str:
    if len(turns.values) == 1:
        return str(turns.values[0])
    return f"[{'|'.join(map(str, turns.values))}]" + ("" if turns.trip == "i" else " of the last trip")


def _operand(address: Address) -> str:
    text = (
        f"{address.buffer.tensor} {address.buffer.pool}+{' + '.join([_turns(address.offset), *address.more])}"
    )
    if address.initial:
        return f"{text} or {_operand(address.initial[1])} if {address.initial[0]}"
    return text
