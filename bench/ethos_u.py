"""Compiled models for an Ethos-U, ours and Vela's, with cycles by one estimator of their streams."""

import sys
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import allocator
from allocator import Instance, NpuModel
from allocator.frontends.ethos_u import vela
from allocator.problem.objective import ObjectiveName
from allocator.report import scatter
from bench.cascades import TARGET
from bench.results import Results, amount
from bench.runs import Options

_COLUMNS = (
    *("Model", "Least SRAM", "Vela's", "Saved", "Its cycles", "Its commands"),
    *("Cycles in Vela's least SRAM", "Vela's", "Vela's commands"),
)
_CAPACITIES = (1, 1.25, 1.5)
"""For the front, as multiples of Vela's least SRAM."""


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    if vela.installed_version() not in vela.TESTED_VERSIONS:
        print("ethos-u is left out, since it needs the 'ethos-u' extra", file=sys.stderr)
        return
    table = results.table(f"Models for an {TARGET}: bytes, and estimated cycles", *_COLUMNS)
    for file in map(Path, options.models):
        try:
            least = _written(file, options, "peak")
        except allocator.InputError as error:
            print(f"left out: {error}", file=sys.stderr)
            continue
        fast = [_written(file, options, "cycles", int(share * least.vela_sram)) for share in _CAPACITIES]
        sizes = (amount(least.sram), amount(least.vela_sram), f"{1 - least.sram / least.vela_sram:.0%}")
        costs = (
            least.cycles,
            least.stream_bytes,
            fast[0].cycles,
            fast[0].vela_cycles,
            least.vela_stream_bytes,
        )
        table.rows.append([file.stem, *sizes, *(amount(cost or 0) for cost in costs)])
        fronts = {
            "Ours": _front((each.sram, each.cycles or 0) for each in (least, *fast)),
            "Vela": _front((each.vela_sram, each.vela_cycles or 0) for each in (least, *fast)),
        }
        results.pictures[f"npu-front-{file.stem}.svg"] = scatter.render(
            fronts, title=f"{file.stem} on an {TARGET}", x_label="Bytes of SRAM", y_label="Estimated cycles"
        )


def _front(points: Iterable[scatter.Point]) -> list[scatter.Point]:
    """The points that are faster than all smaller ones."""
    front: list[scatter.Point] = []
    for point in sorted(points):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return front


def _written(file: Path, options: Options, objective: ObjectiveName, capacity: int | None = None) -> NpuModel:
    """The figures of the model that `solve` writes, once it has passed its checks."""
    instance = allocator.load(file, target=TARGET, cascade=True)
    pools = [replace(pool, capacity=capacity) if pool.name == "sram" else pool for pool in instance.pools]
    instance = replace(instance, pools=pools)
    plan = allocator.solve(
        instance, time_limit=options.time_limit, workers=options.workers, objective=objective
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", allocator.AllocatorWarning)
        written = allocator.save(Path(folder) / "model.tflite", instance, plan, original=file)
    assert written and written.npu
    return written.npu
