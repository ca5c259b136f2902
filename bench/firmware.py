"""The whole arena of `.tflite` models on TFLite Micro, beside what its own planner needs."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import allocator
from allocator import Instance, TflmArena
from bench.results import Results, amount
from bench.runs import Options

_SETTINGS: dict[str, tuple[Literal["none", "cmsis-nn"], bool]] = {
    "Order and offsets": ("none", False),
    "Overlaps": ("cmsis-nn", False),
    "Loops": ("none", True),
    "Both": ("cmsis-nn", True),
}


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    may_overlap = not options.kernels.startswith("esp-nn")
    settings = {name: each for name, each in _SETTINGS.items() if may_overlap or each[0] == "none"}
    title = f"Estimated bytes of arena with the kernels {options.kernels}"
    table = results.table(title, "Model", "Runtime's planner", *settings, "Saved")
    for file in map(Path, options.models):
        found = [figures for setting in settings.values() if (figures := _figures(file, options, *setting))]
        if len(found) == len(settings):
            stock, least = found[0].stock_arena, min(each.arena for each in found)
            sizes = (amount(each.arena) if each.changed else "-" for each in found)
            table.rows.append([file.stem, amount(stock), *sizes, f"{1 - least / stock:.0%}"])


def _figures(
    file: Path, options: Options, overlap: Literal["none", "cmsis-nn"], cascade: bool
) -> TflmArena | None:
    """`None` for a model that can take no plan."""
    instance = allocator.load(file, kernels=options.kernels, overlap=overlap, cascade=cascade)
    plan = allocator.solve(instance, time_limit=options.time_limit, workers=options.workers, patience=2)
    with tempfile.TemporaryDirectory() as folder:
        written = allocator.save(Path(folder) / "plan.json", instance, plan, original=file)
    return written.tflm if written else None
