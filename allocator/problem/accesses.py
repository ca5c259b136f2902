"""The bytes that one command of an op reads and writes, and what they cost, with stripes and views."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from allocator.problem import cost
from allocator.problem.declarations import Real
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, OpCommand, Plan
from allocator.problem.workload import Op, Operand, View, Way

Range = tuple[int, int]


class Stripe(NamedTuple):
    """The output rows `[first, end)`. Unless it runs `in_parts`, it reads sliced inputs whole."""

    first: int
    end: int
    in_parts: bool = False


class Place(NamedTuple):
    """Where a buffer lies, and whether it has room for its whole tensor."""

    pool: str
    offset: int
    whole: bool


class Access(NamedTuple):
    """The bytes `[low, high)` of an operand's tensor, of which those that it shares are not `moved`."""

    way: Way
    operand: Operand
    low: int
    high: int
    moved: Sequence[Range]
    passes: Real

    @property
    def size(self) -> int:
        return sum(high - low for low, high in self.moved)


class Work(NamedTuple):
    compute: int
    accesses: Sequence[Access]

    def cycles(self, instance: Instance, pools: Sequence[str]) -> int:
        traffic = defaultdict[str, int](int)
        for each, name in zip(self.accesses, pools, strict=True):
            pool = instance.pool_named[name]
            traffic[name] += cost.access_cycles(
                instance, pool, each.way, each.size, each.operand.run, each.passes
            )
        return max([self.compute, *traffic.values()])

    def busy_cycles(self, instance: Instance, pools: Sequence[str]) -> dict[str, Fraction]:
        return cost.by_pool(
            (
                name,
                cost.busy_cycles(instance, instance.pool_named[name], a.way, a.size, a.operand.run, a.passes),
            )
            for a, name in zip(self.accesses, pools, strict=True)
        )


def view_range(instance: Instance, view: View) -> Range:
    """The bytes of its output that are also its input's."""
    source, target = (instance.tensor_named[name].size for name in (view.input, view.output))
    return max(view.offset, 0), min(target, view.offset + source)


def work_at(instance: Instance, op: Op, part: int, places: Sequence[Place]) -> Work:
    """Of a command that is no stripe. Its views are shared if their buffers lie so."""
    shared = []
    for view in op.views:
        x, y = (places[at] for at in op.positions(view))
        if x.whole and y.whole and (x.pool, x.offset) == (y.pool, y.offset + view.offset):
            shared.append(view)
    return work_of(instance, op, part, None, shared, places)


def work_of(
    instance: Instance,
    op: Op,
    part: int,
    stripe: Stripe | None = None,
    shared: Sequence[View] = (),
    places: Sequence[Place] = (),
) -> Work:
    """Without `places`, a tensor that is named twice is taken to be read from one buffer."""
    parts = op.parts if stripe is None or stripe.in_parts else 1
    height = instance.tensor_named[op.outputs[0].tensor].rows if stripe else None
    share = Fraction(stripe.end - stripe.first, height) if stripe and height else Fraction(1)
    holes = defaultdict[object, list[Range]](list)
    buffers = [(way, each.tensor, places and places[at]) for at, (way, each) in enumerate(op.operands)]
    for view in shared:
        (low, high), (source, target) = view_range(instance, view), op.positions(view)
        holes[buffers[source]].append((low - view.offset, high - view.offset))
        holes[buffers[target]].append((low, high))
    accesses = []
    for position, (way, operand) in enumerate(op.operands):
        tensor = instance.tensor_named[operand.tensor]
        passes = Fraction(operand.passes) if stripe else operand.passes
        low, high = 0, tensor.size
        if stripe and (way == "write" or operand.window):
            rows = (
                operand.window.rows_for(stripe.first, stripe.end, tensor.rows or 1)
                if operand.window
                else stripe[:2]
            )
            low, high = (row * tensor.row_size for row in rows)
        elif stripe:
            passes = max(passes * share, min(passes, 1))
        if operand.slices and parts > 1:
            low, high = operand.cuts[part : part + 2]
        elif parts > 1:
            passes = Fraction(passes) / parts
        moved = without((low, high), holes[buffers[position]]) if shared else [(low, high)]
        accesses.append(Access(way, operand, low, high, moved, passes))
    if shared:
        written = accesses[len(op.inputs) :]
        share = Fraction(sum(each.size for each in written), sum(each.high for each in written))
    own = (
        op.part_cycles[part]
        if op.part_cycles and parts > 1
        else Fraction(sum(op.part_cycles or [op.cycles]), parts)
    )
    compute = ceil(share * own)
    return Work(compute + op.stripe_cycles * bool(stripe and share < 1), accesses)


def command_work(instance: Instance, plan: Plan, command: OpCommand) -> Work:
    op = instance.op_named[command.op]
    if command.rows:
        return work_of(instance, op, command.part or 0, Stripe(*command.rows, command.part is not None))
    buffers = [plan.buffer_named[name] for name in (*command.inputs, *command.outputs)] if op.views else []
    return work_at(instance, op, command.part or 0, [Place(b.pool, b.offset, not b.ring) for b in buffers])


def without(whole: Range, holes: Iterable[Range]) -> list[Range]:
    left, at = [], whole[0]
    for low, high in sorted(holes):
        left.append((at, low))
        at = max(at, high)
    return [(low, high) for low, high in [*left, (at, whole[1])] if low < high]


def located(size: int, whole: int, is_ring: bool, low: int, high: int) -> list[Range]:
    """Where a buffer of some size holds a tensor's bytes `[low, high)`: in two pieces, if a ring wraps."""
    start = low % size if is_ring else low if size >= whole else 0
    end = start + high - low
    return [(start, size), (0, end - size)] if is_ring and end > size else [(start, end)]


def located_in(instance: Instance, buffer: Buffer, low: int, high: int) -> list[Range]:
    return located(buffer.size, instance.tensor_named[buffer.tensor].size, bool(buffer.ring), low, high)
