"""The whole arena of `.tflite` models on TFLite Micro, beside what its own planner needs."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import allocator
from allocator import Instance, TflmArena
from bench.results import Results, amount
from bench.runs import Options


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    title = f"Estimated bytes of arena with the kernels {options.kernels}"
    table = results.table(title, "Model", "Runtime's planner", "No loops", "Loops", "Streamed")
    for file in map(Path, options.models):
        whole, looped = _figures(file, options), _figures(file, options, cascade=True)
        if whole and looped:
            try:
                streamed = _figures(file, options, stream_input=True)
            except allocator.InputError:  # It has no image.
                streamed = None
            sizes = (
                amount(each.arena) if each and each.changed else "-" for each in (whole, looped, streamed)
            )
            table.rows.append([file.stem, amount(whole.stock_arena), *sizes])


def _figures(
    file: Path, options: Options, *, cascade: bool = False, stream_input: bool = False
) -> TflmArena | None:
    """The arena with all the overlaps that the kernels allow, or `None` if the model can take no plan."""
    instance = allocator.load(
        file,
        kernels=options.kernels,
        overlap="none" if options.kernels.startswith("esp-nn") else "cmsis-nn",
        cascade=cascade,
        stream_input=stream_input,
    )
    plan = allocator.solve(instance, time_limit=options.time_limit, workers=options.workers, patience=2)
    with tempfile.TemporaryDirectory() as folder:
        written = allocator.save(Path(folder) / "plan.json", instance, plan, original=file)
    return written.tflm if written else None
