"""The bytes that one command of an op reads and writes, and what that costs, with stripes and views."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from math import ceil
from operator import attrgetter
from typing import NamedTuple

from allocator.problem import cost
from allocator.problem.declarations import Real
from allocator.problem.hardware import Chip, Pool
from allocator.problem.sharing import Sharing, sharings_of
from allocator.problem.workload import Op, Operand, Tensor, Way, Window

Range = tuple[int, int]


class OperandSpec(NamedTuple):
    """How an op moves one tensor, without the names of either."""

    way: Way
    size: int
    rows: int | None
    passes: Real
    run: int | None
    cuts: tuple[int, ...]
    """The offsets at which its slices start and end. It is empty if the operand is not sliced."""
    window: Window | None
    buffers: int | None = None
    """The most buffers it streams through, each in any pool. `None` is one, or two halves in one pool."""
    distance: int = 0
    """In a loop, how many trips earlier its value was made."""

    @staticmethod
    def of(way: Way, operand: Operand, tensor: Tensor) -> "OperandSpec":
        cuts = (0, *accumulate(operand.slices)) if operand.slices else ()
        return OperandSpec(
            way,
            tensor.size,
            tensor.rows,
            operand.passes,
            operand.run,
            cuts,
            operand.window,
            operand.buffers,
            operand.distance,
        )

    @property
    def slices(self) -> list[int]:
        return [high - low for low, high in pairwise(self.cuts)]

    @property
    def row_size(self) -> int:
        return self.size // (self.rows or 1)


class OpSpec(NamedTuple):
    """What an op does, without any names. Ops that repeat have equal specs, and are priced only once."""

    operands: tuple[OperandSpec, ...]
    """The inputs, then the outputs."""
    parts: int
    cycles: int
    part_cycles: Sequence[int] | None
    stripe_cycles: int
    sharings: tuple[Sharing, ...]

    @staticmethod
    def of(op: Op, tensors: Mapping[str, Tensor]) -> "OpSpec":
        operands = [OperandSpec.of(way, each, tensors[each.tensor]) for way, each in op.operands]
        cycles = sum(op.part_cycles) if op.part_cycles else op.cycles
        sharings = sharings_of(op, tensors)
        return OpSpec(tuple(operands), op.parts, cycles, op.part_cycles, op.stripe_cycles, sharings)

    @property
    def is_sliced(self) -> bool:
        return self.parts > 1 or any(map(attrgetter("cuts"), self.operands))

    @property
    def views(self) -> tuple[Sharing, ...]:
        return self.sharings if self.sharings and not self.sharings[0].overwrites else ()


class Stripe(NamedTuple):
    """The output rows `[first, end)`. Unless it runs `in_parts`, it reads sliced inputs whole."""

    first: int
    end: int
    in_parts: bool = False


class Place(NamedTuple):
    """Where a buffer lies. Unless it is a ring, it holds its tensor from the first byte on."""

    pool: Hashable
    offset: int
    is_ring: bool


class Transfer(NamedTuple):
    """A command's use of the bytes `span` of one operand. It does not move those that a view shares."""

    operand: OperandSpec
    span: Range
    moved: Sequence[Range]
    passes: Real

    @property
    def size(self) -> int:
        return sum(high - low for low, high in self.moved)

    def cycles(self, chip: Chip, pool: Pool) -> int:
        return cost.access_cycles(chip, pool, self.operand.way, self.size, self.operand.run, self.passes)

    def busy_cycles(self, chip: Chip, pool: Pool) -> Fraction:
        return cost.busy_cycles(chip, pool, self.operand.way, self.size, self.operand.run, self.passes)


class Work(NamedTuple):
    """One command of an op: its compute time, and a transfer for each operand."""

    compute: int
    transfers: Sequence[Transfer]


def command_cycles(compute: int, traffic: Iterable[tuple[Hashable, int]]) -> int:
    """The length of a command, given each operand's pool and cycles: its compute, or its busiest pool."""
    totals: dict[Hashable, int] = {}
    for pool, cycles in traffic:
        totals[pool] = totals.get(pool, 0) + cycles
    return max([compute, *totals.values()])


def shared_views(views: Iterable[Sharing], places: Sequence[Place]) -> list[Sharing]:
    """The views of an op that share their bytes, given the place of each of its operands."""
    shared = []
    for view in views:
        source, target = places[view.input], places[view.output]
        lined_up = source.pool == target.pool and view.allows(source.offset - target.offset)
        if lined_up and not (source.is_ring or target.is_ring):
            shared.append(view)
    return shared


def work_of(
    spec: OpSpec,
    part: int = 0,
    stripe: Stripe | None = None,
    shared: Sequence[Sharing] = (),
    buffers: Sequence[Hashable] = (),
) -> Work:
    """The work of one part or stripe of an op, whose `shared` views move nothing.

    `buffers` says which operands are read from one buffer. By default each has its own.
    """
    parts = spec.parts if stripe is None or stripe.in_parts else 1
    share = Fraction(stripe.end - stripe.first, spec.operands[-1].rows) if stripe else Fraction(1)
    buffers = buffers or range(len(spec.operands))
    holes = defaultdict[Hashable, list[Range]](list)
    for view in shared:
        holes[buffers[view.input]].append(view.in_input)
        holes[buffers[view.output]].append(view.in_output)
    transfers = []
    for operand, buffer in zip(spec.operands, buffers, strict=True):
        span, passes = _stripe_span(operand, stripe, share) if stripe else ((0, operand.size), operand.passes)
        if operand.cuts and parts > 1:
            span = operand.cuts[part], operand.cuts[part + 1]
        elif parts > 1:
            passes = Fraction(passes) / parts
        transfers.append(Transfer(operand, span, without(span, holes[buffer]) if shared else [span], passes))
    if shared:
        written = [each for each in transfers if each.operand.way == "write"]
        share = Fraction(sum(each.size for each in written), sum(each.operand.size for each in written))
    own = spec.part_cycles[part] if spec.part_cycles and parts > 1 else Fraction(spec.cycles, parts)
    return Work(ceil(share * own) + (spec.stripe_cycles if stripe and share < 1 else 0), transfers)


def _stripe_span(operand: OperandSpec, stripe: Stripe, share: Fraction) -> tuple[Range, Real]:
    """The bytes of an operand that a stripe needs, and its passes over them."""
    if operand.window:
        first, end = operand.window.rows_for(stripe.first, stripe.end, operand.rows or 1)
    elif operand.way == "write":
        first, end = stripe.first, stripe.end
    else:
        return (0, operand.size), max(Fraction(operand.passes) * share, min(operand.passes, 1))
    return (first * operand.row_size, end * operand.row_size), operand.passes


def without(whole: Range, holes: Iterable[Range]) -> list[Range]:
    """What is left of a range once the holes, which lie inside it, are taken out."""
    left, at = [], whole[0]
    for low, high in sorted(holes):
        left.append((at, low))
        at = max(at, high)
    return [(low, high) for low, high in [*left, (at, whole[1])] if low < high]


def located(size: int, whole: int, is_ring: bool, span: Range) -> list[Range]:
    """Where a buffer of some size holds a span of a tensor of `whole` bytes: in two pieces if it wraps."""
    low, high = span
    if not is_ring:
        return [span if size >= whole else (0, high - low)]
    start = low % size if size else 0
    end = start + high - low
    return [(start, size), (0, end - size)] if end > size else [(start, end)]
