"""The front of SRAM against cycles with cascades, beside the points that Arm's Vela reaches."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import allocator
from allocator import Instance
from allocator.report import scatter
from bench.results import Results, amount
from bench.runs import Options

TARGET = "ethos-u55-128"
_POINTS = 8
_CAVEAT = "the two cycle estimates differ, so compare only the SRAM"


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    columns = ["Model", "Least SRAM", "Vela's", "Saved", "Its cycles", "Vela's", "Fewest cycles", "Vela's"]
    table = results.table(f"Cascades on {TARGET}: {_CAVEAT}", *columns)
    vela = _vela_points(options.vela) if options.vela else {}
    for name, instance in ((name, each) for name, each in instances.items() if each.has_windows):
        plans = allocator.pareto(
            instance, points=_POINTS, time_limit=_POINTS * options.time_limit, workers=options.workers
        )
        ours = [(float(plan.peak or 0), float(plan.cycles or 0)) for plan in plans if plan.found]
        if ours:
            table.rows.append([name, *_row(ours, vela.get(name, []))])
            results.pictures[f"front-{name}.svg"] = scatter.render(
                {"Ours": ours} | ({"Vela": vela[name]} if name in vela else {}),
                title=f"{name}: {_CAVEAT}",
                x_label="Bytes of SRAM",
                y_label="Cycles, by each tool's own estimate",
            )


def _row(ours: Sequence[scatter.Point], theirs: Sequence[scatter.Point]) -> list[str]:
    (size, slowest), fewest = ours[0], ours[-1][1]
    if not theirs:
        return [amount(size), "", "", amount(slowest), "", amount(fewest), ""]
    (their_size, their_slowest), their_fewest = min(theirs), min(cycles for _, cycles in theirs)
    cycles = map(amount, (slowest, their_slowest, fewest, their_fewest))
    return [amount(size), amount(their_size), f"{1 - size / their_size:.0%}", *cycles]


def _vela_points(file: str) -> dict[str, list[scatter.Point]]:
    points = defaultdict(list)
    for row in csv.DictReader(Path(file).read_text(encoding="utf-8-sig").splitlines(), delimiter="\t"):
        points[row["model"]].append((float(row["sram_bytes"]), float(row["cycles"])))
    return dict(points)
