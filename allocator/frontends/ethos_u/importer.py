"""Compiles a model with Vela, and reads the result as an instance whose plans an Ethos-U can run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from allocator.base.errors import InputError
from allocator.formats.files import error_context
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import ARENA, CONSTANTS, NotUnderstoodError
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.graph import StreamGraph
from allocator.frontends.ethos_u.system import Configuration, System, system_of
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.problem.instance import Instance
from allocator.problem.target import Target
from allocator.problem.workload import Op, Tensor

RECORD = "ethos_u"
"""The key in an instance's `meta` under which it says what it was compiled for."""


class Reading(NamedTuple):
    """What was understood of a model: its graph, or else why there is none."""

    system: System
    graph: StreamGraph | None
    obstacle: str = ""


def read(data: bytes, system: System) -> Reading:
    compiled = Compiled(vela.compiled(data, system.configuration, vela.WHOLE_LAYERS))
    try:
        return Reading(system, StreamGraph(compiled, system))
    except NotUnderstoodError as error:
        return Reading(system, None, str(error))


def import_model(data: bytes, file: str, target: Target) -> Instance:
    """`file` only names any error. The target must be one that a model can be written for."""
    with error_context(file):
        model = load_model(data)
        if hazards.compiled_for_ethos_u(model):
            raise InputError("Vela has compiled it already; give the original model")
        if PLAN_NAME in model.metadata:
            raise InputError("it has an offline plan, which Vela would wrongly keep; give the original model")
        reading = read(data, system := system_of(target))
        if reading.graph:
            tensors, ops = reading.graph.tensors(), reading.graph.ops()
        else:
            tensors, ops = _as_one_op(data, system)
    constants, sram = system.pools[CONSTANTS].name, system.pools[system.sram].name
    loads = [path for path in target.paths if (path.source, path.destination) == (target.constant_pool, sram)]
    record = {
        **system.configuration._asdict(),
        "regions": {pool.name: region for region, pool in system.pools.items()},
    }
    return Instance(
        clock_hz=target.clock_hz,
        pools=list(system.pools.values()),
        paths=[replace(path, source=constants) for path in loads],
        tensors=tensors,
        ops=ops,
        meta={"notes": _notes(reading), RECORD: record},
    )


def recorded_system(instance: Instance) -> System | None:
    """The system of an instance that `import_model` made, with the capacities that it has now."""
    record = instance.meta.get(RECORD) if isinstance(instance.meta, dict) else None
    if not record:
        return None
    try:
        pools = {region: instance.chip.pool_named[name] for name, region in record["regions"].items()}
        return System(Configuration(*(record[key] for key in Configuration._fields)), pools)
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"the instance's pools or meta.{RECORD} have changed; load the model again") from None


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
