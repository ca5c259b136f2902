"""Turns a graph and the bytes that its tensors take into the order kernels' tables, and cuts them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.graph.model import LifetimeGraph
from allocator.native.batches import SLOWDOWN
from allocator.problem.instance import Instance
from allocator.problem.workload import Op
from allocator.search.ordering.min_cut import Cutter
from allocator.search.ordering.tables import Dataflow, Demand, Held, Profile

STEP_SECONDS = Seconds.ORDER_STEP * SLOWDOWN
FRUITLESS_STEPS = 30_000_000
"""Cuts are tried from the most promising on, so after this many steps with no gain, few would."""


class Footprint(NamedTuple):
    """The least that a tensor adds to a load between ops, and how it can share those bytes."""

    idle: int
    padding: int = 0
    unit: int = 1
    """Its offsets are multiples of this, apart from the pool's base."""
    copied: bool = False
    """Whether an op can overwrite a copy of it while it is still needed."""


class Operands(NamedTuple):
    """The least that each of an op's tensors takes in its fullest part, and their most padding."""

    sizes: Mapping[str, int]
    padding: int = 0


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def dataflow(
    graph: LifetimeGraph,
    order: Sequence[str],
    footprints: Mapping[str, Footprint],
    operands: Callable[[Op], Operands] | None = None,
) -> Dataflow:
    """Ops are numbered by their place in `order`. Tensors with no footprint take nothing.

    By default an op's tensors take no more while it runs than they do between ops.
    """
    instance, number = graph.instance, {name: index for index, name in enumerate(order)}
    ops, kept = [instance.op_named[name] for name in order], instance.kept
    writers = {tensor: number[op] for tensor, op in graph.producers.items()}
    lasting = kept | {operand.tensor for op in ops for operand in op.inputs}
    held = [
        Held(name, footprint.idle, footprint.padding, writers.get(name, -1), name in kept)
        for name, footprint in footprints.items()
        if footprint.idle and name in lasting
    ]
    index = {tensor.name: index for index, tensor in enumerate(held)}
    demands = []
    for op in ops:
        idle = {o.tensor: footprints[o.tensor].idle for o in op.inputs + op.outputs if o.tensor in footprints}
        sizes, padding = operands(op) if operands else Operands(idle)
        extra = sum([size - idle[name] * (name in index) for name, size in sizes.items()])
        savings, most_saved = _savings(instance, op, footprints, sizes) if op.overlaps else ({}, 0)
        if any(footprints[name].copied for name in savings):
            extra, most_saved = extra - most_saved, 0
        inputs = {index[o.tensor]: savings.get(o.tensor, 0) for o in op.inputs if o.tensor in index}
        before = [number[name] for name in graph.prerequisites[op.name]]
        demands.append(Demand(before, inputs, most_saved, extra, padding))
    return Dataflow(demands, held)


def _savings(
    instance: Instance, op: Op, footprints: Mapping[str, Footprint], sizes: Mapping[str, int]
) -> tuple[dict[str, int], int]:
    """The most that overlaps can save on each input, and on all together.

    A tensor shares its offset with one other at most, but with leads it can straddle several.
    """
    flush: Counter[str] = Counter()
    straddled: Counter[str] = Counter()
    spans: dict[str, int] = {}
    for overlap in op.overlaps:
        pair = (overlap.output, overlap.input)
        if any(name not in footprints or instance.kinds[name] == "state" for name in pair):
            continue
        unit = footprints[overlap.input].unit
        spans |= {name: round_up(instance.tensor_named[name].size, unit) for name in pair}
        shared = min(spans[overlap.input], spans[overlap.output] - round_up(overlap.lead or 0, unit))
        for name in pair if shared > 0 else ():
            if overlap.lead is None:
                flush[name] = max(flush[name], shared)
            else:
                straddled[name] += shared
    saved = {
        name: -(-sizes[name] * min(shared, spans[name]) // spans[name])
        for name, shared in (flush + straddled).items()
    }
    on_outputs = sum(saved.pop(operand.tensor, 0) for operand in op.outputs)
    return saved, min(on_outputs, sum(saved.values()))


def _largest_op(flow: Dataflow) -> int:
    """The op whose own tensors take the most. Where many branches join, no cut is stronger."""
    sizes = np.asarray(flow.size, dtype=float)[np.asarray(flow.inputs)]
    read = np.append(0, np.cumsum(sizes))[np.asarray(flow.first_input)]
    return int(np.argmax(np.diff(read) + flow.made + flow.extra))


def strongest_cut(profile: Profile, deadline: Deadline, above: int, *, unpadded: bool = False) -> int:
    """The largest load that some op has in every order, or `above` if that is more.

    No op's least load exceeds its load in `profile`, so a good order leaves few to try.
    `unpadded` leaves out the padding that the topmost buffer does not need.
    """
    flow, order = profile.flow, np.asarray(profile.order)
    upper_bounds = np.asarray(profile.load) - unpadded * np.asarray(flow.op_padding)[order]
    cutter = Cutter(flow)
    reported = gained_at = 0
    for place in [profile.place[_largest_op(flow)], *np.argsort(-upper_bounds, kind="stable").tolist()]:
        if cutter.steps - gained_at > FRUITLESS_STEPS:
            break
        if upper_bounds[place] <= above:
            continue
        cutter.begin(int(order[place]))
        unfinished = True
        while unfinished:
            if deadline.expired:
                return above
            unfinished = cutter.advance()
            deadline.spend((cutter.steps - reported) * STEP_SECONDS)
            reported = cutter.steps
        load = cutter.least_load() - (cutter.most_padding() if unpadded else 0)
        if load > above:
            above, gained_at = load, cutter.steps
    return above
