"""Compiled models for an Ethos-U, ours and Vela's, with cycles by one estimator of their streams.

The table has our file with the least SRAM, and our fastest in Vela's least SRAM, each beside Vela's best file
for that objective. `Commands` is the size of the first one's streams over that of Vela's.
"""

import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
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

_COLUMNS = ("Model", "Least SRAM", "Vela's", "Its cycles", "Cycles in Vela's SRAM", "Vela's", "Commands")
_CAPACITIES = (1, 1.25, 1.5)
"""For the front, as multiples of Vela's least SRAM."""


def run(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    table = results.table(f"Models for an {TARGET}: bytes, and estimated cycles", *_COLUMNS)
    for file, least in _smallest(options):
        fast = _written(file, options, "cycles", least.vela_sram)
        figures = least.sram, least.vela_sram, least.cycles, fast.cycles, fast.vela_cycles
        commands = f"{least.stream_bytes / least.vela_stream_bytes:.1f}x" if least.vela_stream_bytes else ""
        table.rows.append([file.stem, *map(amount, figures), commands])


def draw_fronts(instances: Mapping[str, Instance], options: Options, results: Results) -> None:
    for file, least in _smallest(options):
        fast = [_written(file, options, "cycles", int(share * least.vela_sram)) for share in _CAPACITIES]
        fronts = {
            "Ours": _front((each.sram, each.cycles or 0) for each in (least, *fast)),
            "Vela": _front((each.vela_sram, each.vela_cycles or 0) for each in (least, *fast)),
        }
        results.pictures[f"npu-front-{file.stem}.svg"] = scatter.render(
            fronts, title=f"{file.stem} on an {TARGET}", x_label="Bytes of SRAM", y_label="Estimated cycles"
        )


def has_vela() -> bool:
    """Whether Vela is installed. If it is not, this says that the mode is left out."""
    if vela.installed_version() in vela.TESTED_VERSIONS:
        return True
    print("a mode is left out, since it needs the 'ethos-u' extra", file=sys.stderr)
    return False


def _smallest(options: Options) -> Iterator[tuple[Path, NpuModel]]:
    """Each model that can be compiled, with the figures of its file with the least SRAM."""
    if not has_vela():
        return
    for file in map(Path, options.models):
        try:
            yield file, _written(file, options, "peak")
        except allocator.InputError as error:
            print(f"left out: {error}", file=sys.stderr)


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
