"""Tensors and the ops that use them. Each object checks its own fields when it is made."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, TypeAlias, get_args

from allocator.base.errors import InputError
from allocator.problem import fields
from allocator.problem.hardware import Real

Kind: TypeAlias = Literal["input", "output", "intermediate", "constant", "state"]
Way: TypeAlias = Literal["read", "write"]

_times = fields.span(fields.whole(-(2**62), 2**62))
_count = fields.optional(fields.whole())
_run = fields.optional(fields.whole(1))
_pool_names = fields.optional(fields.many(fields.name, at_least_one=True))
_per_part = fields.optional(fields.many(fields.whole(), at_least_one=True))


@dataclass(frozen=True, slots=True)
class Gap:
    """During `live` the tensor holds only the bytes in `window`; without a window, none."""

    live: tuple[int, int]
    window: tuple[int, int] | None = None
    meta: Any = field(default=None, hash=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        fields.normalise(self, "gap", _GAP_RULES)


@dataclass(frozen=True, slots=True)
class Tensor:
    """Data that needs memory. The fields from `live` on belong to the live-range form."""

    name: str
    size: int
    _: KW_ONLY
    alignment: int = 1
    pools: Sequence[str] | None = None
    home: str | None = None
    offset: int | None = None
    kind: Kind | None = None
    keep: bool = False
    live: tuple[int, int] | None = None
    gaps: Sequence[Gap] = ()
    conflicts: Sequence[str] | None = None
    reads: int | None = None
    writes: int | None = None
    run: int | None = None
    hint: int | None = None
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, f"tensor {self.name!r}", _TENSOR_RULES)
        if self.gaps and (fault := self._gap_fault()):
            raise InputError(fault, f"tensor {self.name!r}")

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


@dataclass(frozen=True, slots=True)
class Operand:
    """How an op reads or writes one tensor."""

    tensor: str
    _: KW_ONLY
    pools: Sequence[str] | None = None
    passes: Real = 1
    run: int | None = None
    slices: Sequence[int] | None = None
    meta: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        fields.normalise(self, f"operand {self.tensor!r}", _OPERAND_RULES)


@dataclass(frozen=True, slots=True)
class Overlap:
    """`output` may lie at exactly `input`'s offset or, with `lead`, at least that far below it."""

    output: str
    input: str
    lead: int | None = None
    meta: Any = field(default=None, hash=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        fields.normalise(self, "overlap", _OVERLAP_RULES)


@dataclass(frozen=True, init=False)
class Op:
    """An operator. A tensor's name among its inputs or outputs stands for a plain `Operand`."""

    name: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    cycles: int
    part_cycles: tuple[int, ...] | None
    engine: str
    after: tuple[str, ...]
    overlaps: tuple[Overlap, ...]
    meta: Any = field(hash=False, repr=False)

    # Written out because it accepts more than it stores.
    def __init__(
        self,
        name: str,
        inputs: Sequence[str | Operand] = (),
        outputs: Sequence[str | Operand] = (),
        *,
        cycles: int = 0,
        part_cycles: Sequence[int] | None = None,
        engine: str = "compute",
        after: Sequence[str] = (),
        overlaps: Sequence[Overlap] = (),
        meta: Any = None,
    ) -> None:
        given = (name, inputs, outputs, cycles, part_cycles, engine, after, overlaps, meta)
        for key, value in zip(self.__dataclass_fields__, given, strict=True):
            object.__setattr__(self, key, value)
        fields.normalise(self, f"op {name!r}", _OP_RULES)
        if fault := self._slicing_fault() or self._overlap_fault():
            raise InputError(fault, f"op {name!r}")

    @cached_property
    def parts(self) -> int:
        """How many commands it runs as."""
        return next((len(operand.slices) for operand in self.inputs if operand.slices), 1)

    @property
    def operands(self) -> list[tuple[Way, Operand]]:
        """The inputs, then the outputs."""
        return [*(("read", o) for o in self.inputs), *(("write", o) for o in self.outputs)]

    def _slicing_fault(self) -> str | None:
        counts = sorted({len(operand.slices) for operand in self.inputs if operand.slices})
        if any(operand.slices for operand in self.outputs):
            return "only inputs may have 'slices'"
        if len(counts) > 1:
            return f"its sliced inputs must have the same number of slices, not {counts}"
        if counts and self.overlaps:
            return "a sliced op cannot have 'overlaps'"
        if self.part_cycles is None:
            return None
        if not counts:
            return "'part_cycles' needs an input with 'slices'"
        if self.cycles:
            return "give 'cycles' or 'part_cycles', not both"
        if len(self.part_cycles) != counts[0]:
            return f"'part_cycles' has {len(self.part_cycles)} figures for {counts[0]} parts"
        return None

    def _overlap_fault(self) -> str | None:
        inputs, outputs = {o.tensor for o in self.inputs}, {o.tensor for o in self.outputs}
        for overlap in self.overlaps:
            if overlap.output not in outputs:
                return f"an overlap names {overlap.output!r}, which is not one of its outputs"
            if overlap.input not in inputs:
                return f"an overlap names {overlap.input!r}, which is not one of its inputs"
        return None


def _operand(value: object) -> Operand:
    return value if isinstance(value, Operand) else Operand(fields.name(value))


_GAP_RULES = {"live": _times, "window": fields.optional(fields.span(fields.whole()))}
_TENSOR_RULES = {
    "name": fields.name,
    "size": fields.whole(),
    "alignment": fields.whole(1),
    "pools": _pool_names,
    "home": fields.optional(fields.name),
    "offset": _count,
    "kind": fields.optional(fields.one_of(*get_args(Kind))),
    "keep": fields.flag,
    "live": fields.optional(_times),
    "gaps": fields.many(fields.instance_of(Gap)),
    "conflicts": fields.optional(fields.many(fields.name)),
    "reads": _count,
    "writes": _count,
    "run": _run,
    "hint": _count,
}
_OPERAND_RULES = {
    "tensor": fields.name,
    "pools": _pool_names,
    "passes": fields.real(),
    "run": _run,
    "slices": _per_part,
}
_OVERLAP_RULES = {"output": fields.name, "input": fields.name, "lead": _count}
_OP_RULES = {
    "name": fields.name,
    "inputs": fields.many(_operand),
    "outputs": fields.many(_operand),
    "cycles": fields.whole(),
    "part_cycles": _per_part,
    "engine": fields.name,
    "after": fields.many(fields.name),
    "overlaps": fields.many(fields.instance_of(Overlap)),
}
