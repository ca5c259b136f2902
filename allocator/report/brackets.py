"""The brackets that say which ops run together: as a cascade of stripes, or in one of a model's loops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allocator.base.text import printable
from allocator.problem.plan import OpCommand
from allocator.report.drawn import Drawn


class Bracket(NamedTuple):
    start: int
    end: int
    labels: list[str]
    """Its name, and then ever shorter ones."""
    details: dict[str, str]
    inside: list[str]
    """The names that only it has, by which a search must find it."""
    commands: list[int]


@dataclass(frozen=True)
class BracketRow:
    """Brackets of one kind, of which no two meet."""

    name: str
    brackets: list[Bracket]


def bracket_rows(drawn: Drawn) -> list[BracketRow]:
    if not (drawn.loops or drawn.instance.has_windows):
        return []
    runs: dict[str, list[int]] = {}
    for index, command in enumerate(drawn.timeline.commands):
        if isinstance(command, OpCommand):
            runs.setdefault(command.op, []).append(index)
    return [*_rows("cascades", list(_cascades(drawn, runs))), *_rows("loops", list(_loops(drawn, runs)))]


def _cascades(drawn: Drawn, runs: dict[str, list[int]]) -> Iterator[Bracket]:
    """Two ops are in one cascade if one starts to read a tensor before the other has made all its rows."""
    import networkx as nx

    commands = drawn.timeline.commands
    ops = [drawn.instance.op_named[name] for name in runs]
    striped = {
        op.name for op in ops if isinstance(first := commands[runs[op.name][0]], OpCommand) and first.rows
    }
    makers = {each.tensor: op.name for op in ops if op.name in striped for each in op.outputs}
    links: nx.Graph[str] = nx.Graph()
    for op in ops:
        for each in op.inputs:
            if (maker := makers.get(each.tensor)) and runs[op.name][0] < runs[maker][-1]:
                links.add_edge(maker, op.name)
    groups = [sorted(group, key=runs.__getitem__) for group in nx.connected_components(links)]
    for number, group in enumerate(sorted(groups, key=lambda group: runs[group[0]]), 1):
        own = sorted(index for name in group for index in runs[name])
        stripes = sum(isinstance(run := commands[index], OpCommand) and not run.part for index in own)
        details = {"ops": ", ".join(group), "stripes": f"{stripes:,}"}
        yield _bracket(drawn, "cascade", number, [drawn.short_ops[name] for name in group], details, [], own)


def _loops(drawn: Drawn, runs: dict[str, list[int]]) -> Iterator[Bracket]:
    running = sorted((loop for loop in drawn.loops if loop.op in runs), key=lambda loop: runs[loop.op])
    for number, loop in enumerate(running, 1):
        details = {
            "op": loop.op,
            "layers": ", ".join(loop.layers),
            "rows in a pass": f"{loop.rows:,}",
            "never whole": ", ".join(drawn.short[name] for name in loop.tensors),
        }
        inside = [*loop.layers, *loop.tensors]
        yield _bracket(drawn, "loop", number, loop.layers, details, inside, runs[loop.op])


def _bracket(
    drawn: Drawn,
    kind: str,
    number: int,
    ops: Sequence[str],
    details: dict[str, str],
    inside: Sequence[str],
    commands: list[int],
) -> Bracket:
    spans = [drawn.occupancy.spans[index] for index in commands]
    ends = " to ".join(dict.fromkeys((ops[0], ops[-1])))
    return Bracket(
        start=drawn.timeline.at(min(start for start, _ in spans)),
        end=drawn.timeline.at(max(end for _, end in spans)),
        labels=[printable(f"{kind} {number}: {ends}"), f"{kind} {number}", str(number)],
        details={key: printable(value) for key, value in details.items()},
        inside=list(map(printable, inside)),
        commands=commands,
    )


def _rows(name: str, brackets: Sequence[Bracket]) -> list[BracketRow]:
    """Puts each bracket, in the order of their starts, in the first row that is free by then."""
    rows: list[list[Bracket]] = []
    for bracket in brackets:
        free = next((row for row in rows if row[-1].end <= bracket.start), None)
        if free is None:
            rows.append([bracket])
        else:
            free.append(bracket)
    return [BracketRow(name, row) for row in rows]
