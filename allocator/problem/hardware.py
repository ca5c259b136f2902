"""A chip's memories, and the paths along which data can be copied between them."""

from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from allocator.problem import fields

Real: TypeAlias = int | float | Fraction
"""Accepted in any of these forms, and stored exactly: never as a float."""

rate = fields.optional(fields.real(positive=True))

_POOL_RULES = {
    "name": fields.name,
    "kind": fields.one_of("scratch", "constant"),
    "capacity": fields.optional(fields.whole(0, 2**62)),
    "base": fields.whole(0, 2**64 - 1),
    "alignment": fields.whole(1),
    "weight": fields.optional(fields.real()),
    "read_bandwidth": rate,
    "write_bandwidth": rate,
    "read_latency": fields.whole(),
    "write_latency": fields.whole(),
    "burst": fields.whole(1),
    "clock_hz": rate,
}
_PATH_RULES = {
    "source": fields.name,
    "destination": fields.name,
    "engine": fields.name,
    "bandwidth": rate,
    "latency": fields.whole(),
}


@dataclass(frozen=True, slots=True)
class Pool:
    """A memory. A capacity or bandwidth of `None` is unlimited."""

    name: str
    _: KW_ONLY
    kind: Literal["scratch", "constant"] = "scratch"
    capacity: int | None = None
    base: int = 0
    alignment: int = 1
    weight: Real | None = None
    read_bandwidth: Real | None = None
    write_bandwidth: Real | None = None
    read_latency: int = 0
    write_latency: int = 0
    burst: int = 1
    clock_hz: Real | None = None
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, f"pool {self.name!r}", _POOL_RULES)

    @property
    def peak_weight(self) -> Fraction:
        """What one byte adds to the peak: `weight`, or the default for the pool's kind."""
        return Fraction(self.kind == "scratch") if self.weight is None else Fraction(self.weight)


@dataclass(frozen=True, slots=True)
class Path:
    """A way to copy between two pools. In JSON, `source` is `from` and `destination` is `to`."""

    source: str
    destination: str
    _: KW_ONLY
    engine: str = "dma"
    bandwidth: Real | None = None
    latency: int = 0
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, f"path {self.source!r} -> {self.destination!r}", _PATH_RULES)
