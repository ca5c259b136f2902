"""Compiles a model with Vela, and reads the result as an instance whose plans an Ethos-U can run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from allocator.base.errors import InputError
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import ARENA, CONSTANTS, NotUnderstoodError
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.graph import StreamGraph
from allocator.frontends.ethos_u.system import System
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.problem.instance import Instance
from allocator.problem.target import Target
from allocator.problem.workload import Op, Tensor


class Reading(NamedTuple):
    """What was understood of a model: its graph, or else why there is none."""

    system: System
    graph: StreamGraph | None
    obstacle: str = ""


def read(data: bytes, system: System) -> Reading:
    model = load_model(data)
    if hazards.compiled_for_ethos_u(model):
        raise InputError("Vela has compiled it already; give the original model")
    if PLAN_NAME in model.metadata:
        raise InputError("it has an offline plan, which Vela would wrongly keep; give the original model")
    compiled = Compiled(vela.compiled(data, system.configuration, vela.WHOLE_LAYERS))
    try:
        return Reading(system, StreamGraph(compiled, system))
    except NotUnderstoodError as error:
        return Reading(system, None, str(error))


def instance_of(data: bytes, reading: Reading, target: Target) -> Instance:
    """Of the target's paths it keeps the one for weights. Feature maps stay where they are written."""
    system, graph = reading.system, reading.graph
    tensors, ops = (graph.tensors(), graph.ops()) if graph else _as_one_op(data, system)
    ends = target.constant_pool, system.pools[system.sram].name
    loads = [path for path in target.paths if (path.source, path.destination) == ends]
    return Instance(
        clock_hz=target.clock_hz,
        pools=list(system.pools.values()),
        paths=[replace(path, source=system.pools[CONSTANTS].name) for path in loads],
        tensors=tensors,
        ops=ops,
        meta={"notes": _notes(reading)},
    )


def _as_one_op(data: bytes, system: System) -> tuple[Sequence[Tensor], Sequence[Op]]:
    """Leaves nothing to plan: the memory of Vela's smallest file is one op's workspace."""
    smallest = Compiled(vela.compiled(data, system.configuration, vela.SMALLEST))
    tensors = [
        Tensor(f"vela.{pool.name}", smallest.region_size(region), kind="intermediate", home=pool.name)
        for region, pool in system.pools.items()
        if region in (ARENA, system.sram)
    ]
    return tensors, [Op("vela", outputs=[tensor.name for tensor in tensors])]


def _notes(reading: Reading) -> list[str]:
    if not reading.graph:
        return [f"Vela's own plan is kept, and its cycles are not counted here, because {reading.obstacle}."]
    compiled = reading.graph.compiled
    notes = [f"The ops are those of Vela {vela.installed_version()}, and their cycles are estimates."]
    if left := len(compiled.operators) - len(compiled.npu_ops):
        notes.append(f"Vela leaves {left} of the model's ops to the processor. Their cycles are not counted.")
    return notes
