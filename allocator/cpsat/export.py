"""The whole model of an instance, in the text format that OR-Tools reads."""

from math import inf

from allocator.base.budget import Deadline
from allocator.base.errors import InputError
from allocator.cpsat import NotBuiltError
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.ranges import RangesModel
from allocator.graph.ranges import LiveRanges
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.search.assignment.bounds import lower_bounds

_NO_PLAN = "constraints { bool_or {} }\n"


def model_text(tables: Tables | LiveRanges, weights: Weights) -> str:
    """The model's text. With its scaling factor and offset, its objective has these weights."""
    never = Deadline(inf)
    built: RangesModel | GraphModel
    try:
        if isinstance(tables, LiveRanges):
            if not tables.allowed.any(axis=1).all() or not (bounds := lower_bounds(tables, never)):
                return _NO_PLAN
            built = RangesModel(tables, bounds, never)
        elif tables.is_reachable:
            built = GraphModel(tables, weights, never)
        else:
            return _NO_PLAN
        built.place()
    except NotBuiltError:
        raise InputError("it is too large to state as one CP-SAT model in 64-bit integers") from None
    total = built.sum(weights)
    built.model.minimize(total.expression)
    objective = built.model.proto.objective
    objective.scaling_factor, objective.offset = float(total.unit), float(total.constant / total.unit)
    return str(built.model.proto)
