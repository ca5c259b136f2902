"""Views in the graph model: which are shared, what that saves, and which buffer holds each range of bytes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.cpsat import NotBuiltError
from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.timeline import Timeline
from allocator.cpsat.model import Expression, Model
from allocator.problem import cost
from allocator.problem.accesses import view_range, work_of
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, View

_MOST_VIEWS_TABULATED, _MOST_CUTS = 4, 400


class Share(NamedTuple):
    """If `chosen`, `output` has those bytes of `input` that the view names."""

    op: str
    view: View
    input: OptionalBuffer
    output: OptionalBuffer
    chosen: IntVar


@dataclass(eq=False)
class Segment:
    """If `own`, these bytes of a buffer are not another's, and hold its data `until` no view needs them."""

    low: int
    high: int
    own: IntVar
    until: Expression


def add_shares(model: Model, op: Op, places: Sequence[Choice]) -> list[Share]:
    """`places` has the choice of buffer for each operand."""
    shares = []
    for view in op.views:
        sources, targets = (places[at] for at in op.positions(view))
        own = [
            Share(op.name, view, x, y, model.boolean())
            for x, y in product(sources, targets)
            if x.pool == y.pool
        ]
        for share in own:
            model.add_bool_and(sources[share.input], targets[share.output]).only_enforce_if(share.chosen)
        if view.required:
            model.add_exactly_one(share.chosen for share in own)
        shares += own
    return shares


def shared_cycles(
    model: Model, instance: Instance, op: Op, places: Sequence[Choice], shares: Sequence[Share]
) -> list[Expression]:
    """The op's compute and its traffic with each pool. With many views, it relaxes the traffic to none."""
    shared = {
        view: LinearExpr.sum([each.chosen for each in shares if each.view is view]) for view in op.views
    }
    whole = sum(instance.tensor_named[operand.tensor].size for operand in op.outputs)
    lengths = {view: high - low for view in op.views for low, high in [view_range(instance, view)]}
    work = op.cycles * (whole - LinearExpr.sum([lengths[view] * shared[view] for view in op.views]))
    if op.cycles * whole > 2**56:
        raise NotBuiltError
    compute = model.integer(0, op.cycles, rule=lambda values: -(-values[work] // whole))
    model.add_linear_constraint(whole * compute - work, 0, whole - 1)
    traffic = defaultdict[str, list[Expression]](list)
    for flags in product((0, 1), repeat=len(op.views)) if len(op.views) <= _MOST_VIEWS_TABULATED else ():
        conditions = [
            shared[view] if flag else 1 - shared[view] for view, flag in zip(op.views, flags, strict=True)
        ]
        accesses = work_of(
            instance, op, 0, None, [v for v, flag in zip(op.views, flags, strict=True) if flag]
        ).accesses
        for access, place in zip(accesses, places, strict=True):
            for buffer, chosen in place.items():
                pool, run = instance.pool_named[buffer.pool], access.operand.run
                if cycles := cost.access_cycles(instance, pool, access.way, access.size, run, access.passes):
                    traffic[buffer.pool].append(cycles * _all_of(model, [*conditions, chosen]))
    return [compute, *map(LinearExpr.sum, traffic.values())]


def _all_of(model: Model, conditions: Sequence[Expression]) -> IntVar:
    holds = model.boolean(rule=lambda values: all(values[each] for each in conditions))
    model.add_min_equality(holds, conditions)
    return holds


def segments(
    model: Model, timeline: Timeline, buffers: Collection[OptionalBuffer], shares: Sequence[Share]
) -> dict[OptionalBuffer, list[Segment]]:
    """Cuts the buffers that have views, so that each segment is shared whole or not at all."""
    cuts = _cuts(shares)
    found = {
        buffer: {
            low: Segment(low, high, model.boolean(), timeline.instant(""))
            for low, high in pairwise(cuts[buffer.tensor.name])
        }
        for buffer in buffers
        if buffer.tensor.name in cuts
    }
    sources, sharers = (
        defaultdict[Segment, list[IntVar]](list),
        defaultdict[Segment, list[tuple[Segment, IntVar]]](list),
    )
    for share in shares:
        for low, segment in found[share.output].items():
            if source := found[share.input].get(low - share.view.offset):
                sources[segment].append(share.chosen)
                sharers[source].append((segment, share.chosen))
    for buffer, own in found.items():
        for segment in own.values():
            model.define(segment.own, buffer.present - sum(sources[segment]))
            _keep_until(model, segment, buffer.end, sharers[segment])
    return {buffer: list(own.values()) for buffer, own in found.items()}


def _keep_until(
    model: Model, segment: Segment, end: Expression, sharers: Sequence[tuple[Segment, IntVar]]
) -> None:
    assert isinstance(segment.until, IntVar)
    model.add(segment.until >= end)
    for sharer, chosen in sharers:
        model.add(segment.until >= sharer.until).only_enforce_if(chosen)
    model.rules[segment.until.index] = lambda v: max(
        [v[end], *(v[each.until] for each, chosen in sharers if v[chosen])]
    )


def _cuts(shares: Sequence[Share]) -> Mapping[str, list[int]]:
    """Each tensor's ends, and those of all that views connect it to, wherever they fall inside it."""
    sizes = {b.tensor.name: b.size for share in shares for b in (share.input, share.output)}
    cuts = {name: {0, size} for name, size in sizes.items()}
    links = {(s.view.input, s.view.output, s.view.offset) for s in shares}
    links |= {(output, source, -offset) for source, output, offset in links}
    count = 0
    while count != (count := sum(map(len, cuts.values()))):
        if count > _MOST_CUTS:
            raise NotBuiltError
        for source, target, offset in links:
            cuts[target] |= {cut + offset for cut in cuts[source] if 0 < cut + offset < sizes[target]}
    return {name: sorted(each) for name, each in cuts.items()}
