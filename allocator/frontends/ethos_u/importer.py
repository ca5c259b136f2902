"""Compiles a model with Vela, and reads the result as an instance whose plans an Ethos-U can run."""

from dataclasses import replace
from typing import NamedTuple

from allocator.base.errors import InputError
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import CACHE, CONSTANTS, NotUnderstoodError
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.cycles import stream_cycles
from allocator.frontends.ethos_u.graph import StreamGraph
from allocator.frontends.ethos_u.opaque import as_one_op
from allocator.frontends.ethos_u.system import System
from allocator.frontends.tflite import hazards, npu
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import COMPRESSION_NAME, PLAN_NAME
from allocator.frontends.tflite.sequences import with_time_as_rows
from allocator.problem.instance import Instance
from allocator.problem.target import Target


class Reading(NamedTuple):
    """What was understood of a model: its graph, or else why there is none."""

    system: System
    compiled: Compiled
    """The file that the graph is of. Without a graph, it is the smallest that Vela makes."""
    graph: StreamGraph | None
    obstacle: str = ""
    time_as_rows: bool = False
    """Whether Vela was given the model with its 1-D layers turned."""


def read(data: bytes, system: System) -> Reading:
    model = load_model(data)
    if hazards.compiled_for_ethos_u(model):
        raise InputError("Vela has compiled it already; give the original model")
    if PLAN_NAME in model.metadata:
        raise InputError("it has an offline plan, which Vela would wrongly keep; give the original model")
    if COMPRESSION_NAME in model.metadata:
        raise InputError("it has compressed tensors, which Vela would misread; give the original model")
    compiled = Compiled(vela.compiled(data, system.configuration, vela.WHOLE_LAYERS))
    try:
        return Reading(system, compiled, StreamGraph(compiled, system))
    except NotUnderstoodError as error:
        return Reading(system, smallest_of_vela(data, system), None, str(error))


def with_time_along_height(data: bytes, reading: Reading) -> Reading | None:
    """The reading of a model whose 1-D layers are turned, unless that changes what the processor runs."""
    from allocator.frontends.tflite.rewriting import rewritten  # Needs the extra.

    model, system = load_model(data), reading.system
    if not reading.graph or (turned := with_time_as_rows(model, only=npu.may_run)) is model:
        return None
    try:
        file = vela.compiled(rewritten(data, model, turned), system.configuration, vela.WHOLE_LAYERS)
        compiled = Compiled(file)
        if [op.label for op in compiled.operators] != [op.label for op in reading.compiled.operators]:
            return None
        return Reading(system, compiled, StreamGraph(compiled, system), time_as_rows=True)
    except (InputError, NotUnderstoodError):
        return None


def smallest_of_vela(data: bytes, system: System) -> Compiled:
    """Vela's file with the least SRAM. Where the arena lies in another memory, it is given none."""
    flags = (*vela.SMALLEST, *(("--arena-cache-size", "0") if CACHE in system.pools else ()))
    return Compiled(vela.compiled(data, system.configuration, flags))


def npu_cycles(compiled: Compiled, system: System) -> int | None:
    """The estimated cycles of a file's streams, or `None` if one cannot be decoded."""
    try:
        return sum(stream_cycles(stream, system) for stream in compiled.streams.values())
    except NotUnderstoodError:
        return None


def instance_of(reading: Reading, target: Target) -> Instance:
    """The instance of a reading. Its one path is for weights, since feature maps stay where they are."""
    system, graph = reading.system, reading.graph
    ends = target.constant_pool, system.pools[system.sram].name
    loads = [path for path in target.paths if (path.source, path.destination) == ends]
    instance = Instance(
        clock_hz=target.clock_hz,
        pools=list(system.pools.values()),
        paths=[replace(path, source=system.pools[CONSTANTS].name) for path in loads],
        tensors=graph.tensors() if graph else [],
        ops=graph.ops() if graph else [],
        meta={"notes": _notes(reading)},
    )
    if graph:
        return instance
    cycles = npu_cycles(reading.compiled, system) or 0
    return as_one_op(instance, pool_sizes(reading.compiled, system), cycles)


def pool_sizes(compiled: Compiled, system: System) -> dict[str, int]:
    """What a file asks for of each pool."""
    return {pool.name: compiled.region_size(region) for region, pool in system.pools.items()}


def _notes(reading: Reading) -> list[str]:
    if not reading.graph:
        return [f"Nothing is planned, and a model that is written is Vela's own, because {reading.obstacle}."]
    compiled = reading.compiled
    notes = [f"The ops are those of Vela {vela.installed_version()}, and their cycles are estimates."]
    if reading.time_as_rows:
        notes.append("Its 1-D layers are tried both as they came and with time along the height, to cascade.")
    if left := len(compiled.operators) - len(compiled.npu_ops):
        notes.append(f"Vela leaves {left} of the model's ops to the processor. Their cycles are not counted.")
    return notes
