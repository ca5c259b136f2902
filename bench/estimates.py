"""The importer's estimate of a model's cycles on an Ethos-U, beside Vela's own estimate.

Both have no limit on SRAM. Neither is a measurement of a chip.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import allocator
from allocator import Instance
from allocator.frontends.ethos_u.vela import FASTEST
from bench.cascades import TARGET
from bench.ethos_u import has_vela
from bench.results import Results, amount
from bench.runs import Options

_SYSTEM = (
    *("--accelerator-config", TARGET, "--config", "Arm/vela.ini"),
    *("--system-config", "Ethos_U55_High_End_Embedded", "--memory-mode", "Shared_Sram"),
)
"""The target's default configuration, as Vela is told it."""


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    if not has_vela():
        return
    table = results.table(f"Estimated cycles on an {TARGET}", "Model", "Ours", "Vela's", "Ours / Vela's")
    for file in map(Path, options.models):
        instance = allocator.load(file, target=TARGET)
        plan = allocator.solve(instance, objective="cycles", reproducible=True, time_limit=options.time_limit)
        if plan.cycles and (theirs := _velas_cycles(file)):
            table.rows.append([file.stem, amount(plan.cycles), amount(theirs), f"{plan.cycles / theirs:.2f}"])


def _velas_cycles(file: Path) -> float | None:
    """The total in Vela's summary, or `None` if it cannot compile the model."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ethosu.vela", str(file), "--output-dir", folder, *_SYSTEM, *FASTEST]
        if subprocess.run(command, capture_output=True).returncode:
            return None
        (summary,) = Path(folder).glob("*_summary_*.csv")
        (row,) = csv.DictReader(summary.read_text().splitlines())
    return float(row["cycles_total"])
