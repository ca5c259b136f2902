"""A chip: its memories and paths, and the engines that an imported model's ops run on."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

from allocator.base.errors import InputError, suggestion
from allocator.problem import fields, validation
from allocator.problem.hardware import Path, Pool, Real, rate
from allocator.problem.instance import DEFAULT_POOLS, Instance

LayerKind: TypeAlias = Literal["dense", "depthwise", "elementwise"]
LAYER_KINDS: tuple[LayerKind, ...] = get_args(LayerKind)

_pool_names = fields.optional(fields.many(fields.name, at_least_one=True))
_ENGINE_RULES = {
    "name": fields.name,
    "layers": fields.many(fields.one_of(*LAYER_KINDS)),
    "input_pools": _pool_names,
    "weight_pools": _pool_names,
    "output_pools": _pool_names,
    "macs_per_cycle": fields.real(positive=True),
    "elements_per_cycle": fields.real(positive=True),
    "element_bytes": fields.whole(1),
    "depth_step": fields.whole(1),
    "channel_step": fields.whole(1),
    "tile_positions": fields.whole(1),
    "tile_channels": fields.whole(1),
}


@dataclass(frozen=True, slots=True)
class Engine:
    """What computes. A list of pools that is `None` means all of them."""

    name: str
    _: KW_ONLY
    layers: Sequence[LayerKind] = LAYER_KINDS
    input_pools: Sequence[str] | None = None
    weight_pools: Sequence[str] | None = None
    output_pools: Sequence[str] | None = None
    macs_per_cycle: Real = 1
    elements_per_cycle: Real = 1
    element_bytes: int = 1
    """The widest element that it handles at those rates."""
    depth_step: int = 1
    """The input channels that it takes at once, whether or not there are that many."""
    channel_step: int = 1
    """The output channels that it makes at once."""
    tile_positions: int = 1
    tile_channels: int = 1
    """With `tile_positions`, the part of an output that it accumulates without touching memory."""
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, f"engine {self.name!r}", _ENGINE_RULES)


_TARGET_RULES = {
    "name": fields.name,
    "description": fields.text,
    "clock_hz": rate,
    "pools": fields.many(fields.instance_of(Pool), at_least_one=True),
    "paths": fields.many(fields.instance_of(Path)),
    "engines": fields.many(fields.instance_of(Engine)),
    "capacity_pool": fields.optional(fields.name),
    "constant_pool": fields.optional(fields.name),
    "io_pool": fields.optional(fields.name),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """A hardware model, with every choice of configuration already made."""

    name: str
    description: str = ""
    clock_hz: Real | None = None
    pools: Sequence[Pool]
    paths: Sequence[Path] = ()
    engines: Sequence[Engine] = ()
    capacity_pool: str | None = None
    """The pool that a capacity means when it names none."""
    constant_pool: str | None = None
    """Where an imported model's constants are at home; `None` leaves it to the solver."""
    io_pool: str | None = None
    """Likewise for its inputs and outputs."""
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, "", _TARGET_RULES)
        validation.check_hardware(self.pools, self.paths, has_clock=self.clock_hz is not None)
        self._check_pools("'capacity_pool'", [self.capacity_pool], written=True)
        self._check_pools("'constant_pool'", [self.constant_pool], written=False)
        self._check_pools("'io_pool'", [self.io_pool], written=True)
        for engine in self.engines:
            read = [*(engine.input_pools or ()), *(engine.weight_pools or ())]
            self._check_pools(f"engine {engine.name!r}", read, written=False)
            self._check_pools(f"engine {engine.name!r}", engine.output_pools or (), written=True)

    def _check_pools(self, place: str, names: Sequence[str | None], *, written: bool) -> None:
        kinds = {pool.name: pool.kind for pool in self.pools}
        for name in filter(None, names):
            if name not in kinds:
                raise InputError(f"unknown pool {name!r}{suggestion(name, kinds)}", place)
            if written and kinds[name] == "constant":
                raise InputError(f"pool {name!r} is read-only", place)


def apply(target: Target, instance: Instance) -> Instance:
    """The instance with the target's pools, paths and clock. It must have no pools of its own."""
    if tuple(instance.pools) != DEFAULT_POOLS or instance.paths:
        raise InputError(f"it has pools of its own, so it cannot also take those of {target.name!r}")
    clock_hz = target.clock_hz or instance.clock_hz
    return replace(instance, pools=target.pools, paths=target.paths, clock_hz=clock_hz)
