"""The answer: where each buffer lies, the commands to run, and what is proved about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from allocator.problem.instance import FORMAT_VERSION, Weights

Status: TypeAlias = Literal["optimal", "feasible", "infeasible", "unknown"]
Figure: TypeAlias = int | float
"""An `int` whenever it is whole, which it is unless a weight is fractional."""


def figure(value: int | float | Fraction) -> Figure:
    return int(value) if value == int(value) else float(value)


@dataclass(frozen=True, slots=True)
class Buffer:
    """Bytes of a pool that hold a tensor or its slices. A tensor's home has the tensor's name."""

    name: str
    tensor: str
    pool: str
    offset: int
    size: int
    live: tuple[int, int] | None = None

    def to_dict(self) -> dict[str, Any]:
        placed = {
            "name": self.name,
            "tensor": self.tensor,
            "pool": self.pool,
            "offset": self.offset,
            "size": self.size,
        }
        return placed if self.live is None else {**placed, "live": list(self.live)}


@dataclass(frozen=True, slots=True, kw_only=True)
class _Timed:
    """`engine`, `start` and `end` are `None` only in a loaded plan that left them out."""

    waits: tuple[int, ...] = ()
    engine: str | None = None
    start: int | None = None
    end: int | None = None

    def _timing(self) -> dict[str, Any]:
        return _given(waits=list(self.waits), engine=self.engine, start=self.start, end=self.end)


@dataclass(frozen=True, slots=True, kw_only=True)
class OpCommand(_Timed):
    """Runs an op, or one part of a sliced op, on one buffer for each operand."""

    op: str
    part: int | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        operands = {"inputs": list(self.inputs), "outputs": list(self.outputs)}
        return {**_given(op=self.op, part=self.part), **operands, **self._timing()}


@dataclass(frozen=True, slots=True, kw_only=True)
class CopyCommand(_Timed):
    """Copies a tensor, or the byte range `slice` of it, from one of its buffers to another."""

    tensor: str
    source: str
    destination: str
    slice: tuple[int, int] | None = None

    def to_dict(self) -> dict[str, Any]:
        moved = _given(copy=self.tensor, slice=self.slice and list(self.slice))
        return {**moved, "from": self.source, "to": self.destination, **self._timing()}


Command: TypeAlias = OpCommand | CopyCommand


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why an instance does not fit, or what sets the peak of a plan that does.

    `text` says it all in words; the other fields are set where they apply.
    """

    text: str
    proved: bool = False
    pool: str | None = None
    op: str | None = None
    time: int | None = None
    tensors: tuple[str, ...] = ()
    bytes_short: int | None = None
    smallest_capacity: int | None = None
    overflowing_plan: "Plan | None" = field(default=None, repr=False)
    """A plan that is safe but for the capacities, to show where they are exceeded."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """With the status `infeasible` or `unknown` it has a `reason`, and no buffers or figures."""

    status: Status
    space: str = "v1"
    weights: Weights = field(default=Weights(peak=1, cycles=1))
    objective: Figure | None = None
    bound: Figure | None = None
    peak: Figure | None = None
    cycles: int | None = None
    pools: Mapping[str, int] = field(default_factory=dict)
    buffers: tuple[Buffer, ...] = field(default=(), repr=False)
    commands: tuple[Command, ...] | None = field(default=None, repr=False)
    """`None` for live ranges."""
    reason: str | None = None
    seconds: float | None = field(default=None, repr=False, compare=False)
    found_by: str | None = field(default=None, repr=False, compare=False)
    bound_by: str | None = field(default=None, repr=False, compare=False)
    explanation: Explanation | None = field(default=None, repr=False, compare=False)

    @property
    def found(self) -> bool:
        """Whether there is a plan to use."""
        return self.status in ("optimal", "feasible")

    @property
    def gap(self) -> float | None:
        """The share of the objective that a better plan might still save."""
        if self.objective is None or self.bound is None:
            return None
        return (self.objective - self.bound) / self.objective if self.objective else 0.0

    def __eq__(self, other: object) -> bool:
        # Unlike the generated method, this holds across subclasses.
        if not isinstance(other, Plan):
            return NotImplemented
        return all(getattr(self, f.name) == getattr(other, f.name) for f in fields(Plan) if f.compare)

    def to_dict(self) -> dict[str, Any]:
        """The plan as its JSON document."""
        document = _given(
            version=FORMAT_VERSION,
            status=self.status,
            reason=self.reason,
            space=self.space,
            weights={"peak": figure(self.weights.peak), "cycles": figure(self.weights.cycles)},
            objective=self.objective,
            bound=self.bound,
            peak=self.peak,
            cycles=self.cycles,
        )
        if self.found:
            document["pools"] = dict(self.pools)
            document["buffers"] = [buffer.to_dict() for buffer in self.buffers]
        if self.commands is not None:
            document["commands"] = [command.to_dict() for command in self.commands]
        return document


def _given(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
