"""How the time and memory for a first plan grow, and what a small instance costs.

Each size is loaded from a generated CSV file and solved to a first checked plan, in a fresh process.
"""

import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import allocator
from allocator.formats.csv import minimalloc_csv
from bench.isolation import isolated
from bench.results import Results, amount, duration
from bench.runs import OURS, Options, Run
from instances import generators

_PATIENCE_SECONDS = 600


def run(_: Mapping[str, allocator.Instance], options: Options, results: Results) -> None:
    if not options.generated:
        return
    with tempfile.TemporaryDirectory() as folder:
        _growth(Path(folder, "large.csv"), options, results)
        _latency(Path(folder, "small.csv"), results)


def _growth(file: Path, options: Options, results: Results) -> None:
    columns = ("Buffers", "Loading", "Solving", "Together", "Times the row above", "Memory", "Gap")
    table, previous = results.table("Scale: the first checked plan", *columns), None
    for count in options.counts:
        isolated(partial(_write_generated, file, count), _PATIENCE_SECONDS)
        measured = isolated(partial(_first_plan, file, count, options.workers), _PATIENCE_SECONDS)
        if measured is None:
            table.rows.append([amount(count), "", "", f"over {_PATIENCE_SECONDS} s", "", "", ""])
            break
        loading, solved, memory = measured
        results.runs["scale"].append(solved.logged())
        total = loading + solved.seconds
        times = [duration(seconds) for seconds in (loading, solved.seconds, total)]
        growth = f"{total / previous:.1f}" if previous else ""
        gap = f"{1 - (solved.bound or 0) / solved.objective:.2%}" if solved.objective else solved.status
        table.rows.append([amount(count), *times, growth, memory, gap])
        previous = total


def _write_generated(file: Path, count: int) -> None:
    file.write_text(minimalloc_csv.render(generators.live_ranges(count)))


def _first_plan(file: Path, count: int, workers: int | None) -> tuple[float, Run, str]:
    # Imports that happen on first use would make the smallest count slow, and so flatter the growth.
    _write_generated(file.with_stem("warm_up"), 10)
    allocator.solve(allocator.load(file.with_stem("warm_up")))
    started = time.perf_counter()
    instance = allocator.load(file)
    loaded = time.perf_counter()
    plan = allocator.solve(instance, objective="fit", time_limit=_PATIENCE_SECONDS, workers=workers)
    solved = Run(
        f"live_ranges_{count}", OURS, plan.status, time.perf_counter() - loaded, plan.objective, plan.bound
    )
    return loaded - started, solved, _peak_memory()


def _peak_memory() -> str:
    """From Linux, since `getrusage` would include the parent process's."""
    status = Path("/proc/self/status")
    found = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return f"{int(found[1]) // 1024:,} MiB" if found else "not measured"


def _latency(file: Path, results: Results) -> None:
    instance = generators.layer_chain(100)
    file.write_text(minimalloc_csv.render(instance))
    command = [sys.executable, "-m", "allocator", "solve", str(file)]
    status = allocator.solve(instance).status
    table = results.table("Latency on 100 buffers", "Call", "Status", "Runs", "Median")
    calls: list[tuple[str, int, Callable[[], object]]] = [
        ("library", 101, partial(allocator.solve, instance)),
        ("command", 7, partial(subprocess.run, command, capture_output=True, check=True)),
    ]
    for name, count, call in calls:
        seconds = median(timeit.repeat(call, "gc.enable()", repeat=count, number=1))
        results.runs["scale"].append(Run(f"layer_chain_100, {name}", OURS, status, seconds).logged())
        table.rows.append([name, status, str(count), duration(seconds)])
