"""The whole model of an instance, in the text format that OR-Tools reads."""

from math import inf

from allocator.base.budget import Deadline
from allocator.base.errors import InputError
from allocator.cpsat import NotBuiltError
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.ranges import RangesModel
from allocator.graph.lifetimes import lifetime_graph
from allocator.graph.ranges import LiveRanges
from allocator.problem.instance import Instance
from allocator.search.assignment.bounds import lower_bounds

_NO_PLAN = "constraints { bool_or {} }\n"


def model_text(instance: Instance) -> str:
    """Its objective, with the scaling factor and offset that it carries, is the instance's."""
    graph, never = lifetime_graph(instance), Deadline(inf)
    built: RangesModel | GraphModel
    try:
        if instance.ops is None:
            ranges = LiveRanges(graph)
            if not ranges.allowed.any(axis=1).all() or not (bounds := lower_bounds(ranges, never)):
                return _NO_PLAN
            built = RangesModel(ranges, bounds, never)
        elif all(candidates.origins for candidates in graph.candidates.values()):
            built = GraphModel(graph, instance.objective, never)
        else:
            return _NO_PLAN
        built.place()
    except NotBuiltError:
        raise InputError("it is too large to state as one CP-SAT model in 64-bit integers") from None
    total = built.sum(instance.objective)
    built.model.minimize(total.expression)
    objective = built.model.proto.objective
    objective.scaling_factor, objective.offset = float(total.unit), float(total.constant / total.unit)
    return str(built.model.proto)
