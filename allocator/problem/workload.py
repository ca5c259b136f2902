"""Tensors and the ops that use them. Each object checks its own fields when it is made."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise, repeat
from operator import attrgetter
from typing import Annotated, Literal, TypeAlias

from allocator.base.pickling import public
from allocator.problem import fields
from allocator.problem.declarations import (
    Count,
    Meta,
    Name,
    NonEmpty,
    PositiveCount,
    PositiveSize,
    Rate,
    Real,
    Size,
    ValueType,
    integer,
    validate,
    value_type,
)

Kind: TypeAlias = Literal["input", "output", "intermediate", "constant", "state"]
ALWAYS_LIVE = ("constant", "state")
Way: TypeAlias = Literal["read", "write"]
READ: Way = "read"
WRITE: Way = "write"
Time: TypeAlias = Annotated[int, integer(-(2**62), 2**62)]
MOST_BUFFERS = 8
_BufferCount: TypeAlias = Annotated[int, integer(1, MOST_BUFFERS)]
_Distance: TypeAlias = Annotated[int, integer(0, MOST_BUFFERS - 1)]
Runs: TypeAlias = Literal["before", "after"]
BEFORE, BODY, AFTER = range(3)
PHASES: dict[Runs | None, int] = {"before": BEFORE, None: BODY, "after": AFTER}
"""The phases of a loop in their order, by an op's `runs`."""


@public
@dataclass(frozen=True, slots=True)
class Gap:
    """A time during which a live tensor holds only some of its bytes, or none."""

    live: Annotated[tuple[Time, Time], "[start, end), inside the tensor's own."]
    window: Annotated[tuple[Size, Size] | None, "The bytes [low, high) that it holds. Default: none."] = None
    meta: Meta = field(default=None, hash=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        validate(self, "gap")


@public
@dataclass(frozen=True, slots=True)
class Tensor:
    """Data that needs memory. One of size 0 takes no room."""

    name: Annotated[Name, "Unique among tensors."]
    size: Annotated[Size, "Bytes."]
    _: KW_ONLY
    alignment: Annotated[PositiveSize, "Its address is a multiple of this."] = 1
    pools: Annotated[NonEmpty[Name] | None, "Where its buffers may lie. Default: anywhere."] = None
    home: Annotated[Name | None, "Pins its home buffer to this pool."] = None
    offset: Annotated[Size | None, "Pins its home buffer to this offset."] = None
    kind: Annotated[Kind | None, "Default: inferred from the ops."] = None
    keep: Annotated[bool, "Graphs: its home must still hold it at the end."] = False
    live: Annotated[tuple[Time, Time] | None, "Live ranges: [start, end)."] = None
    gaps: Annotated[Sequence[Gap], "Live ranges: times when it holds fewer bytes."] = ()
    conflicts: Annotated[Sequence[Name] | None, "Live ranges: tensors it may not share bytes with."] = None
    reads: Annotated[Count | None, "Live ranges: how often it is read whole. Default: 1."] = None
    writes: Annotated[Count | None, "Live ranges: how often it is written. Default: 1; constants 0."] = None
    run: Annotated[PositiveSize | None, "Live ranges: the length of its accesses. Default: its size."] = None
    hint: Annotated[Size | None, "Live ranges: an offset to try first."] = None
    rows: Annotated[PositiveCount | None, "Graphs: it is that many equal rows, one after another."] = None
    per_trip: Annotated[bool, "Loops: an input of which each trip has its own."] = False
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"tensor {self.name!r}")

    @property
    def row_size(self) -> int:
        return self.size // (self.rows or 1)

    _RELATED = ("gaps", "rows")

    def _fault(self) -> str | None:
        if self.gaps and (fault := self._gap_fault()):
            return fault
        if self.rows and self.size % self.rows:
            return f"its {self.size} bytes are not {self.rows} equal 'rows'"
        return None

    def _gap_fault(self) -> str | None:
        if self.live is None:
            return "'gaps' needs 'live'"
        for gap in self.gaps:
            if gap.live[0] < self.live[0] or gap.live[1] > self.live[1]:
                return f"gap {list(gap.live)} is not inside its live range {list(self.live)}"
            if gap.window and gap.window[1] > self.size:
                return f"window {list(gap.window)} is not inside its {self.size} bytes"
        for first, second in pairwise(sorted(gap.live for gap in self.gaps)):
            if first[1] > second[0]:
                return f"gaps {list(first)} and {list(second)} intersect"
        return None


@public
@dataclass(frozen=True, slots=True)
class Window:
    """The input rows that one row of an op's output needs. It lets the op run as stripes."""

    rows: Annotated[PositiveCount, "How many, dilation included."] = 1
    stride: Annotated[Rate, "Output row r needs them from floor(r * stride) - pad on."] = 1
    pad: Annotated[Count, "Rows of padding above the input."] = 0
    meta: Meta = field(default=None, hash=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        validate(self, "window")

    def rows_for(self, first: int, end: int, height: int) -> tuple[int, int]:
        """The rows, of an input of that height, that the output rows `[first, end)` need."""
        steps, per = self.stride.as_integer_ratio()
        low, high = first * steps // per - self.pad, (end - 1) * steps // per - self.pad + self.rows
        return min(max(low, 0), height), min(max(high, 0), height)


@public
@dataclass(frozen=True, slots=True)
class Operand:
    """How an op reads or writes one tensor."""

    tensor: Annotated[Name, "Its name."]
    _: KW_ONLY
    pools: Annotated[NonEmpty[Name] | None, "Where the op can reach it. Default: anywhere."] = None
    passes: Annotated[Real, "How many times the op moves its bytes."] = 1
    run: Annotated[PositiveSize | None, "The length of the op's contiguous accesses. Default: all of it."] = (
        None
    )
    slices: Annotated[NonEmpty[Size] | None, "Inputs: the size that each part of the op needs."] = None
    buffers: Annotated[
        _BufferCount | None,
        "Sliced inputs: the most buffers that it streams through, up to 8, each in any of its pools.",
    ] = None
    window: Annotated[Window | None, "Inputs: the rows that each row of the output needs."] = None
    distance: Annotated[_Distance, "Inputs in a loop: it reads the value of so many trips earlier."] = 0
    initial: Annotated[Name | None, "What the first trips read instead, if it has a distance."] = None
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"operand {self.tensor!r}")

    _RELATED = ("buffers", "distance", "initial")

    def _fault(self) -> str | None:
        if self.distance and not self.initial:
            return "'distance' needs 'initial', the tensor that the first trips read instead"
        if self.initial and not self.distance:
            return "'initial' needs a 'distance' above 0"
        return "'buffers' needs 'slices'" if self.buffers and not self.slices else None


@public
@dataclass(frozen=True, slots=True)
class Overlap:
    """Permission, or with `required` the need, for an op to write an output over an input."""

    output: Annotated[Name, "What may be written over the input."]
    input: Annotated[Name, "What may be overwritten, if nothing needs it afterwards."]
    lead: Annotated[Size | None, "The least that the output starts below it. Default: exactly at it."] = None
    _: KW_ONLY
    required: Annotated[bool, "The output must lie on the input, as an accumulator does."] = False
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, "overlap")

    def _fault(self) -> str | None:
        if self.required and self.lead is not None:
            return "one that is 'required' cannot have a 'lead'"
        return None


@public
@dataclass(frozen=True, slots=True)
class View:
    """Bytes that an op only moves from an input to an output, so that the two can share them instead."""

    output: Annotated[Name, "What they are moved to."]
    input: Annotated[Name, "What they are moved from."]
    offset: Annotated[Time, "Byte i of the input is byte i + offset of the output."] = 0
    _: KW_ONLY
    required: Annotated[bool, "They must be shared, and cannot be copied."] = False
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, "view")


_WINDOW, _SLICES = attrgetter("window"), attrgetter("slices")
_OPERAND_OR_NAME = ValueType(
    lambda value: value if isinstance(value, Operand) else Operand(fields.name(value)),
    {"anyOf": [value_type(Name).schema, value_type(Operand).schema]},
    (Operand,),
)


@dataclass(frozen=True)
class _OpArguments:
    """The fields of `Op`, with the types that it accepts."""

    name: Annotated[Name, "Unique among ops."]
    inputs: Annotated[Sequence[Annotated[str | Operand, _OPERAND_OR_NAME]], "What it reads."] = ()
    outputs: Annotated[Sequence[Annotated[str | Operand, _OPERAND_OR_NAME]], "What it writes."] = ()
    _: KW_ONLY
    cycles: Annotated[Count, "Its time if memory were free."] = 0
    part_cycles: Annotated[NonEmpty[Count] | None, "Instead of cycles, one figure for each part."] = None
    engine: Annotated[Name, "What runs it."] = "compute"
    after: Annotated[Sequence[Name], "Ops that must end first, beyond data flow."] = ()
    overlaps: Annotated[Sequence[Overlap], "Where it may work in place."] = ()
    views: Annotated[Sequence[View], "The bytes that it only moves."] = ()
    stripe_cycles: Annotated[Count, "Added to each command that makes only some of the rows."] = 0
    recompute: Annotated[bool, "It may run again, so that its outputs need not stay in memory."] = False
    runs: Annotated[Runs | None, "Loops: it runs once, outside the loop. Default: in each trip."] = None
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"op {self.name!r}")


@public
class Op(_OpArguments):
    """An operator. A tensor's name among its inputs or outputs is stored as a plain `Operand`."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]

    @property
    def parts(self) -> int:
        """How many commands it runs as."""
        for operand in self.inputs:
            if operand.slices:
                return len(operand.slices)
        return 1

    @property
    def operands(self) -> list[tuple[Way, Operand]]:
        """The inputs, then the outputs."""
        return [*zip(repeat(READ), self.inputs), *zip(repeat(WRITE), self.outputs)]

    @property
    def has_windows(self) -> bool:
        return any(map(_WINDOW, self.inputs))

    def _fault(self) -> str | None:
        return self._slicing_fault() or self._pair_fault() or self._window_fault() or self._recompute_fault()

    def _recompute_fault(self) -> str | None:
        if not self.recompute:
            return None
        if any(map(_SLICES, self.inputs)):
            return "an op with 'recompute' cannot have 'slices'"
        if any(overlap.required for overlap in self.overlaps):
            return "an op with 'recompute' cannot have a required overlap"
        if any(view.required for view in self.views):
            return "an op with 'recompute' cannot have a required view"
        return None

    def _window_fault(self) -> str | None:
        if any(map(_WINDOW, self.outputs)):
            return "only inputs may have a 'window'"
        if self.has_windows and len(self.outputs) != 1:
            return f"an op with a 'window' has one output, not {len(self.outputs)}"
        return None

    def _slicing_fault(self) -> str | None:
        counts = sorted(set(map(len, filter(None, map(_SLICES, self.inputs)))))
        if any(map(_SLICES, self.outputs)):
            return "only inputs may have 'slices'"
        if len(counts) > 1:
            return f"its sliced inputs must have the same number of slices, not {counts}"
        if counts and (self.overlaps or self.views):
            return f"a sliced op cannot have '{'overlaps' if self.overlaps else 'views'}'"
        if self.part_cycles is None:
            return None
        if not counts:
            return "'part_cycles' needs an input with 'slices'"
        if self.cycles:
            return "give 'cycles' or 'part_cycles', not both"
        if len(self.part_cycles) != counts[0]:
            return f"'part_cycles' has {len(self.part_cycles)} figures for {counts[0]} parts"
        return None

    def _pair_fault(self) -> str | None:
        if not (self.overlaps or self.views):
            return None
        inputs, outputs = {o.tensor for o in self.inputs}, {o.tensor for o in self.outputs}
        for what, pairs in (("an overlap", self.overlaps), ("a view", self.views)):
            for pair in pairs:
                if pair.output not in outputs:
                    return f"{what} names {pair.output!r}, which is not one of its outputs"
                if pair.input not in inputs:
                    return f"{what} names {pair.input!r}, which is not one of its inputs"
        required = {(each.input, each.output) for each in self.overlaps if each.required}
        if required and self.views:
            return "an op with 'views' cannot have a required overlap"
        if any(len(set(side)) < len(side) for side in zip(*required, strict=True)):
            return "its required overlaps would put two tensors on the same bytes at once"
        return None
