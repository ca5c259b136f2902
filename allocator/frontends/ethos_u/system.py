"""An NPU with its memories, and how Vela is told of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from allocator.frontends.ethos_u.accelerators import ACCELERATORS, Accelerator
from allocator.frontends.ethos_u.commands import ARENA, CACHE, CONSTANTS
from allocator.problem.hardware import Pool
from allocator.problem.target import Target


class Configuration(NamedTuple):
    """What Vela compiles for."""

    accelerator: str
    system_config: str
    memory_mode: str
    ini: str | None = None
    """The text of the user's configuration file. Default: Arm's own."""


class System(NamedTuple):
    """A configuration, with the pool that stands for each region of addresses."""

    configuration: Configuration
    pools: Mapping[int, Pool]

    @property
    def npu(self) -> Accelerator:
        return ACCELERATORS[self.configuration.accelerator]

    @property
    def sram(self) -> int:
        """The region whose size is the SRAM that a model needs."""
        return CACHE if CACHE in self.pools else ARENA

    def region_of(self, pool: str) -> int:
        return next(region for region, each in self.pools.items() if each.name == pool)


def why_unsupported(target: Target) -> str | None:
    """Says why no model can be written for the target, if none can."""
    if target.name not in ACCELERATORS:
        return f"a model can be written only for {', '.join(ACCELERATORS)}, and not for {target.name}"
    if not (isinstance(target.meta, dict) and "vela" in target.meta):
        return "Vela cannot read a hardware model in JSON; give --target the NPU's name, or your vela.ini"
    return None


def system_of(target: Target) -> System:
    """The system of a supported target. Constants that share a memory with tensors get their own pool."""
    assert isinstance(target.meta, dict) and target.io_pool and target.constant_pool
    named = {pool.name: pool for pool in target.pools}
    constants = named[target.constant_pool]
    if constants.kind != "constant":
        constants = replace(constants, name="constants", kind="constant", weight=0, capacity=None)
    pools = {ARENA: named[target.io_pool], CONSTANTS: constants}
    if target.io_pool != "sram":
        pools = {CACHE: named["sram"], **pools}
    return System(Configuration(target.name, **target.meta["vela"]), pools)
