"""Imports a model for an Ethos-U, with a record from which its plans can be written back."""

from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from allocator.backends.ethos_u.choice import Candidate
from allocator.backends.ethos_u.routing import RECORD
from allocator.backends.ethos_u.unturned import with_unturned
from allocator.base.errors import InputError
from allocator.formats.files import error_context, stem_of
from allocator.frontends.ethos_u.commands import ARENA, CONSTANTS
from allocator.frontends.ethos_u.importer import Reading, instance_of, read, with_time_along_height
from allocator.frontends.ethos_u.system import Configuration, System, system_of
from allocator.frontends.tflite.model import ARENA_ALIGNMENT
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.target import Target


class Record(NamedTuple):
    """What an instance was imported from, and for. The system has the pools that the instance has now."""

    digest: str
    system: System
    options: RuntimeOptions
    time_as_rows: bool


def import_model(data: bytes, file: str, target: Target, options: RuntimeOptions) -> Instance:
    """The model's instance on a supported target. `file` only names the instance and any error."""
    with error_context(file):
        if options.verify:
            raise InputError(
                "--verify runs a model on the host, which has no NPU; one for an Ethos-U is always checked"
            )
        reading = read(data, system_of(target))
        instance = _recorded(reading, data, file, target, options)
        if turned := with_time_along_height(data, reading):
            return with_unturned(_recorded(turned, data, file, target, options), instance)
        return instance


def _recorded(reading: Reading, data: bytes, file: str, target: Target, options: RuntimeOptions) -> Instance:
    system, instance = reading.system, instance_of(reading, target)
    if options.arena_size is not None:
        stock = Candidate(reading.compiled, system, options)
        instance = _within_arena(instance, stock, system, options.arena_size)
    record = {
        "sha256": sha256(data).hexdigest(),
        "vela": system.configuration._asdict(),
        "regions": {pool.name: region for region, pool in system.pools.items()},
        "time_as_rows": reading.time_as_rows,
        "runtime": options.to_dict(),
    }
    return replace(instance, name=stem_of(file), meta={**(instance.meta or {}), RECORD: record})


def record_of(instance: Instance) -> Record:
    """The record of an instance that `import_model` made."""
    try:
        record = (instance.meta or {})[RECORD]
        pools = {region: instance.pool_named[name] for name, region in record["regions"].items()}
        system = System(Configuration(**record["vela"]), pools)
        options = RuntimeOptions(**record["runtime"])
        return Record(record["sha256"], system, options, bool(record.get("time_as_rows")))
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"the instance's pools or its meta.{RECORD} have changed; load the model again"
        ) from None


def _within_arena(instance: Instance, stock: Candidate, system: System, arena_size: int) -> Instance:
    """Limits the tensors to what the runtime's own data and the kernels' scratch leave of the arena."""
    room = arena_size - (stock.arena - stock.compiled.region_size(ARENA))
    room = max(0, room - room % ARENA_ALIGNMENT)
    # The runtime reserves bytes of the arena for a dedicated SRAM's tensor too.
    limited = {
        pool.name: replace(pool, capacity=room if pool.capacity is None else min(room, pool.capacity))
        for region, pool in system.pools.items()
        if region != CONSTANTS
    }
    return replace(instance, pools=[limited.get(pool.name, pool) for pool in instance.pools])
