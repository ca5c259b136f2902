"""What the benchmark writes: tables in Markdown, every run as JSON, and a plot of size against time."""

import json
import os
import platform
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from allocator.formats.files import write_atomically
from allocator.report import scatter
from bench.runs import OURS, Options, Run


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: list[Sequence[str]] = field(default_factory=list)

    def markdown(self) -> str:
        rule = ["---", *["---:"] * (len(self.columns) - 1)]
        cells = ([cell.replace("|", "\\|") for cell in row] for row in (self.columns, rule, *self.rows))
        return "\n".join([f"## {self.title}\n", *(f"| {' | '.join(row)} |" for row in cells)])


class Results:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._tables: list[Table] = []
        self.runs: defaultdict[str, list[Run]] = defaultdict(list)
        """By mode."""
        self.pictures: dict[str, str] = {}

    def table(self, title: str, *columns: str) -> Table:
        self._tables.append(Table(title, columns))
        return self._tables[-1]

    def markdown(self) -> str:
        options = self._options
        setting = ", ".join(f"{key} {value}" for key, value in _machine().items())
        limits = f"Time limit {options.time_limit:g} s; {options.peer_limit:g} s for peers and baselines."
        tables = [table.markdown() for table in self._tables if table.rows]
        return "\n\n".join(["# Benchmark", f"{setting}. {limits}", *tables]) + "\n"

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        document = {
            "machine": _machine(),
            "options": asdict(self._options),
            "tables": [asdict(table) for table in self._tables if table.rows],
            "runs": {mode: [asdict(run) for run in runs] for mode, runs in self.runs.items()},
        }
        write_atomically(folder / "results.json", json.dumps(document, indent=1) + "\n")
        write_atomically(folder / "results.md", self.markdown())
        for name, picture in self.pictures.items():
            write_atomically(folder / name, picture)
        if runs := self.runs.get("minimise"):
            write_atomically(folder / "size-against-time.svg", _plot(runs))


def _plot(runs: Sequence[Run]) -> str:
    """Leaves out the points that are more than half above the bound, which would flatten the rest."""
    bounds = {run.instance: run.bound for run in runs if run.solver == OURS}
    series = defaultdict(list)
    for run in runs:
        if run.objective is not None and (bound := bounds[run.instance]) and run.objective <= 1.5 * bound:
            series[run.solver].append((run.seconds, 100 * (run.objective / bound - 1)))
    labels = "Seconds", "Per cent above the lower bound (up to 50)"
    return scatter.render(series, title="Size against time", x_label=labels[0], y_label=labels[1], log_x=True)


def _machine() -> dict[str, object]:
    found: dict[str, object] = {"processor": platform.machine(), "cores": os.cpu_count()}
    found["Python"] = platform.python_version()
    for package in ("tensor-allocator", "ortools", "omnimalloc", "ethos-u-vela"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def amount(value: float | None) -> str:
    return "none" if value is None else f"{value:,.0f}"
