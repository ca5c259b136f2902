"""The whole model of an instance, in the text format that OR-Tools reads."""

from math import inf

from allocator.base.budget import Deadline
from allocator.base.errors import InputError
from allocator.cpsat import NotBuiltError
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.loops.search import every_period, steady_model
from allocator.cpsat.model import HintedModel, Sum
from allocator.cpsat.ranges import RangesModel
from allocator.graph.ranges import LiveRanges
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.search.assignment.bounds import lower_bounds
from allocator.search.loops import bounds as loop_bounds

_NO_PLAN = "constraints { bool_or {} }\n"


def model_text(tables: Tables | LiveRanges, weights: Weights) -> str:
    """The model's text. With its scaling factor and offset, its objective has these weights."""
    try:
        stated = _model(tables, weights, Deadline(inf))
    except NotBuiltError:
        raise InputError("it is too large to state as one CP-SAT model in 64-bit integers") from None
    if stated is None:
        return _NO_PLAN
    model, total = stated
    model.minimize(total.expression)
    objective = model.proto.objective
    objective.scaling_factor, objective.offset = float(total.unit), float(total.constant / total.unit)
    return str(model.proto)


def _model(tables: Tables | LiveRanges, weights: Weights, never: Deadline) -> tuple[HintedModel, Sum] | None:
    """The model and its objective, or `None` if it is plain that there is no plan."""
    built: RangesModel | GraphModel
    if isinstance(tables, LiveRanges):
        if not tables.allowed.any(axis=1).all() or not (bounds := lower_bounds(tables, never)):
            return None
        built = RangesModel(tables, bounds, never)
    elif not tables.is_reachable:
        return None
    elif tables.trips:
        periods = every_period(tables, loop_bounds.lower_bounds(tables).interval)
        loop, total = steady_model(tables, weights, periods, never)
        return loop.model, total
    else:
        built = GraphModel(tables, weights, never)
    built.place()
    return built.model, built.sum(weights)
