"""Views in the graph model: which are shared, what that saves, and which buffer holds each range of bytes."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, product

from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.cpsat import NotBuiltError
from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.sharings import Share
from allocator.cpsat.graph.timeline import Timeline
from allocator.cpsat.model import Expression, HintedModel
from allocator.graph.records import Task, Value
from allocator.problem.accesses import work_of
from allocator.problem.hardware import Chip
from allocator.problem.sharing import Sharing

_MOST_VIEWS_TABULATED, _MOST_CUTS = 4, 400


@dataclass(eq=False)
class OptionalSegment:
    """Some bytes of a buffer. If `own`, they are no other's, and are held `until` no view needs them."""

    low: int
    high: int
    own: IntVar
    until: Expression


def shared_cycles(
    model: HintedModel, chip: Chip, task: Task, places: Sequence[Choice], shares: Sequence[Share]
) -> list[Expression]:
    """A task's compute and its traffic with each pool. With many views, it relaxes the traffic to none."""
    views, cycles = task.views, task.spec.cycles
    literals: dict[Sharing, list[IntVar]] = {view: [] for view in views}
    for share in shares:
        literals[share.sharing].append(share.chosen)
    shared = [LinearExpr.sum(literals[view]) for view in views]
    whole = sum(use.value.size for use in task.outputs)
    if cycles * whole > 2**56:
        raise NotBuiltError
    work = cycles * (whole - LinearExpr.weighted_sum(shared, [view.saved for view in views]))
    compute = model.integer(0, cycles, rule=lambda values: -(-values[work] // whole))
    model.add_linear_constraint(whole * compute - work, 0, whole - 1)
    if len(views) > _MOST_VIEWS_TABULATED:
        return [compute]
    traffic = defaultdict[int, list[Expression]](list)
    # An input that is named twice is taken to be read from one buffer, which can only save more.
    buffers = [use.value for use in task.uses]
    for flags in product((0, 1), repeat=len(views)):
        conditions = [each if flag else 1 - each for each, flag in zip(shared, flags, strict=True)]
        transfers = work_of(task.spec, shared=list(compress(views, flags)), buffers=buffers).transfers
        for transfer, place in zip(transfers, places, strict=True):
            for buffer, chosen in place.items():
                if price := transfer.cycles(chip, chip.pools[buffer.pool]):
                    traffic[buffer.pool].append(price * _all_of(model, [*conditions, chosen]))
    return [compute, *map(LinearExpr.sum, traffic.values())]


def _all_of(model: HintedModel, conditions: Sequence[Expression]) -> IntVar:
    holds = model.boolean(rule=lambda values: all(values[each] for each in conditions))
    model.add_min_equality(holds, conditions)
    return holds


def segments(
    model: HintedModel, timeline: Timeline, buffers: Collection[OptionalBuffer], shares: Sequence[Share]
) -> dict[OptionalBuffer, list[OptionalSegment]]:
    """Cuts the buffers that have views, so that each segment is shared whole or not at all."""
    cuts = _cuts(shares)
    found = {
        buffer: {
            low: OptionalSegment(low, high, model.boolean(), timeline.instant(""))
            for low, high in pairwise(cuts[buffer.value])
        }
        for buffer in buffers
        if buffer.value in cuts
    }
    sources = defaultdict[OptionalSegment, list[IntVar]](list)
    sharers = defaultdict[OptionalSegment, list[tuple[OptionalSegment, IntVar]]](list)
    for share in shares:
        for low, segment in found[share.output].items():
            if source := found[share.input].get(low - share.sharing.distance):
                sources[segment].append(share.chosen)
                sharers[source].append((segment, share.chosen))
    for buffer, own in found.items():
        for segment in own.values():
            model.define(segment.own, buffer.present - sum(sources[segment]))
            _keep_until(model, segment, buffer.end, sharers[segment])
    return {buffer: list(own.values()) for buffer, own in found.items()}


def _keep_until(
    model: HintedModel,
    segment: OptionalSegment,
    end: Expression,
    sharers: Sequence[tuple[OptionalSegment, IntVar]],
) -> None:
    assert isinstance(segment.until, IntVar)
    model.add(segment.until >= end)
    for sharer, chosen in sharers:
        model.add(segment.until >= sharer.until).only_enforce_if(chosen)
    model.rules[segment.until.index] = lambda v: max(
        [v[end], *(v[each.until] for each, chosen in sharers if v[chosen])]
    )


def _cuts(shares: Sequence[Share]) -> Mapping[Value, list[int]]:
    """Each value's ends, and those of all that views connect it to, wherever they fall inside it."""
    links = {(share.input.value, share.output.value, share.sharing.distance) for share in shares}
    links |= {(target, source, -distance) for source, target, distance in links}
    cuts, count = {value: {0, value.size} for value, _, _ in links}, 0
    while count < sum(map(len, cuts.values())):
        count = sum(map(len, cuts.values()))
        if count > _MOST_CUTS:
            raise NotBuiltError
        for source, target, distance in links:
            cuts[target] |= {cut + distance for cut in cuts[source] if 0 < cut + distance < target.size}
    return {value: sorted(each) for value, each in cuts.items()}
