"""A chip: its memories and paths, and the engines that an imported model's ops run on."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Annotated, Any, Literal, TypeAlias, get_args

from allocator.base.errors import InputError, suggestion
from allocator.base.pickling import public
from allocator.problem import validation
from allocator.problem.declarations import Count, Meta, Name, NonEmpty, PositiveCount, Rate, validate
from allocator.problem.hardware import Path, Pool
from allocator.problem.instance import DEFAULT_POOLS, Instance

LayerKind: TypeAlias = Literal["dense", "depthwise", "elementwise"]
LAYER_KINDS: tuple[LayerKind, ...] = get_args(LayerKind)


@public
@dataclass(frozen=True, slots=True)
class Engine:
    """A compute unit, with the rates from which an imported op's cycles are estimated.

    An op runs on the first engine that takes its kind of layer: `dense` for convolutions and matrix products,
    `depthwise` for depthwise convolutions and pooling, and `elementwise` for the rest.
    """

    name: Annotated[Name, "Unique among engines."]
    _: KW_ONLY
    layers: Annotated[Sequence[LayerKind], "The kinds of layer that it runs. Default: all."] = LAYER_KINDS
    input_pools: Annotated[NonEmpty[Name] | None, "Where it can read activations. Default: anywhere."] = None
    weight_pools: Annotated[NonEmpty[Name] | None, "Where it can read weights. Default: anywhere."] = None
    output_pools: Annotated[NonEmpty[Name] | None, "Where it can write. Default: anywhere."] = None
    macs_per_cycle: Annotated[Rate, "Multiply-accumulates a cycle."] = 1
    elements_per_cycle: Annotated[Rate, "Its rate on elementwise layers."] = 1
    element_bytes: Annotated[PositiveCount, "The widest element that it handles at those rates."] = 1
    depth_step: Annotated[PositiveCount, "The input channels it takes at once, even if there are fewer."] = 1
    channel_step: Annotated[PositiveCount, "The output channels that it makes at once."] = 1
    tile_positions: Annotated[PositiveCount, "Output positions it accumulates without touching memory."] = 1
    tile_channels: Annotated[PositiveCount, "Output channels it accumulates without touching memory."] = 1
    stripe_cycles: Annotated[Count, "What it takes to start one more stripe of an op."] = 100
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"engine {self.name!r}")


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """A hardware model, with every choice of configuration already made."""

    name: Annotated[Name, "What it is chosen by."]
    description: Annotated[str, "For people."] = ""
    clock_hz: Annotated[Rate | None, "The clock that cycles count."] = None
    pools: Annotated[NonEmpty[Pool], "The memories."]
    paths: Annotated[Sequence[Path], "The links along which data can be copied."] = ()
    events: Annotated[PositiveCount | None, "The events of each ordered pair of engines. Default: any."] = (
        None
    )
    engines: Annotated[Sequence[Engine], "What runs an imported model's ops."] = ()
    capacity_pool: Annotated[Name | None, "The pool that a capacity means when it names none."] = None
    constant_pool: Annotated[Name | None, "The home of an imported model's constants. Default: any."] = None
    io_pool: Annotated[Name | None, "The home of its inputs and outputs. Default: any."] = None
    meta: Meta = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        validate(self)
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


def hardware_fields(target: Target, own: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that an instance takes from a target, given its `own`. It keeps any `events` of its own."""
    events = own.get("events")
    if events is None and own.get("ops") is not None:
        events = target.events
    clock_hz = target.clock_hz or own.get("clock_hz")
    return {"pools": target.pools, "paths": target.paths, "clock_hz": clock_hz, "events": events}


def apply(target: Target, instance: Instance) -> Instance:
    """The instance on the target's hardware. It must have no pools of its own."""
    if tuple(instance.pools) != DEFAULT_POOLS or instance.paths:
        raise InputError(f"it has pools of its own, so it cannot also take those of {target.name!r}")
    return replace(instance, **hardware_fields(target, vars(instance)))
