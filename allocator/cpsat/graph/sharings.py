"""The sharing relation in the graph model: which pairs of an op's buffers have bytes in common."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from ortools.sat.python.cp_model import IntVar

from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.timeline import Span
from allocator.cpsat.model import HintedModel
from allocator.graph.records import Task
from allocator.problem.sharing import Sharing


class Share(NamedTuple):
    """A possible sharing: if `chosen`, a task reads `input` and writes `output` at an allowed distance."""

    task: Task
    sharing: Sharing
    input: OptionalBuffer
    output: OptionalBuffer
    chosen: IntVar


def add_shares(model: HintedModel, task: Task, places: Sequence[Choice], span: Span) -> list[Share]:
    """A literal for each sharing and pair of buffers. `places` has the choice of buffer for each operand."""
    shares, overwriting = [], defaultdict[OptionalBuffer, list[IntVar]](list)
    for sharing in task.sharings:
        sources, targets = places[sharing.input], places[sharing.output]
        pairs = [(x, y) for x, y in product(sources, targets) if x.pool == y.pool and x.pool in sharing.pools]
        own = [Share(task, sharing, source, target, model.boolean()) for source, target in pairs]
        for share in own:
            model.add_bool_and(sources[share.input], targets[share.output]).only_enforce_if(share.chosen)
            if sharing.overwrites:
                # The input ends as the task starts, which also puts its other readers first.
                model.add(share.input.end == span.start).only_enforce_if(share.chosen)
                overwriting[share.input].append(share.chosen)
        if sharing.required:
            model.add_exactly_one(share.chosen for share in own)
        shares += own
    for literals in overwriting.values():
        model.add_at_most_one(literals)
    return shares
