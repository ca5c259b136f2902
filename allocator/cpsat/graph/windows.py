"""Large neighbourhood search on a graph: the model with all but a window of the schedule fixed."""

from collections.abc import Collection
from random import Random

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.model import Values
from allocator.cpsat.neighbourhoods import NEIGHBOURHOOD_METHOD, NeighbourhoodSize
from allocator.cpsat.solver import Search
from allocator.graph.model import LifetimeGraph
from allocator.schedule.addresses import just_in_time, pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule

FIRST_WINDOW = 6
"""In ops."""
_PARAMETERS = {
    "keep_all_feasible_solutions_in_presolve": False,  # Nothing is proved here.
    "linearization_level": 0,
    "search_branching": cp_model.PORTFOLIO_WITH_QUICK_RESTART_SEARCH,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "max_presolve_iterations": 1,
}


def search_windows(graph: LifetimeGraph, incumbent: Incumbent, budget: Budget) -> None:
    """Sweeps a window along the best schedule, until time is up or the window would hold every op.

    The model limits loads, and the packer gives the offsets.
    """
    best, weights, size = incumbent.best, incumbent.objective.weights, NeighbourhoodSize(FIRST_WINDOW)
    if best is None or not isinstance(best.solution, Schedule) or len(graph.op_order) <= size.count:
        return
    model = GraphModel(
        graph, weights, budget.deadline, {weights: best.objective}, incumbent.lower_bounds, best.solution, 1
    )
    rng, values, hinted = Random(budget.seed), None, None
    first = rng.randrange(len(graph.op_order))
    while size.count < len(graph.op_order) and not budget.deadline.expired and not incumbent.optimal:
        if (best := incumbent.best) is not hinted and best and isinstance(best.solution, Schedule):
            hinted, values = best, model.hint(best.solution) or values
        if values is None:
            return
        starts = sorted((values[model.timeline.span(op).start], op) for op in graph.op_order)
        weighted = [m for name, m in model.memories.items() if graph.instance.pool_named[name].peak_weight]
        if weights.peak and weighted and (not weights.cycles or rng.random() < 0.3):
            _, fullest = rng.choice(weighted).fullest(values)
            at = sum(start < fullest for start, _ in starts) - rng.randrange(size.count)
        else:
            at, first = first, (first + rng.randint(size.count // 2, size.count - 1)) % (len(starts) - 1)
        at = max(0, min(at, len(starts) - size.count))
        restricted = _window(model, graph, values, [op for _, op in starts[at : at + size.count]])
        outcome = Search(model.model, model.objective).run(size.budget(budget), _PARAMETERS, restricted)
        objective = model.objective.expression
        gained = outcome.best is not None and outcome.best[objective] < values[objective]
        size.adapt(solved=outcome.optimal or outcome.infeasible, gained=gained)
        if outcome.best and gained:
            schedule = just_in_time(graph.instance, model.schedule(outcome.best))
            pack_and_offer(schedule, incumbent, size.budget(budget).share(0.3), NEIGHBOURHOOD_METHOD)


def _window(
    model: GraphModel, graph: LifetimeGraph, values: Values, ops: Collection[str]
) -> cp_model.CpModel:
    """These ops and their tensors are free. What ends before them stays, and what follows moves as one."""
    timeline, known = model.timeline, values.all()
    model.model.set_hint(known)
    model.model.minimize(model.objective.expression)
    restricted = model.model.clone()
    model.model.tick(len(known) / 4)
    first, last = (
        min(values[timeline.span(op).start] for op in ops),
        max(values[timeline.span(op).end] for op in ops),
    )
    tensors = {use.operand.tensor for op in ops for use in graph.operands[op]}
    owned = [each for op, each in model.op_variables.items() if op not in ops]
    owned += [each for name, each in model.tensor_variables.items() if name not in tensors]
    shift = restricted.new_int_var(-timeline.horizon, timeline.horizon, "shift")
    restricted.add_hint(shift, 0)
    for index in (index for each in owned for index in each if index not in model.model.rules):
        if index not in timeline.instants or not max(first, 1) <= known[index] <= timeline.horizon:
            domain = restricted.proto.variables[index].domain
            domain[0] = domain[1] = known[index]
        elif known[index] >= last:
            restricted.add(restricted.get_int_var_from_proto_index(index) == known[index] + shift)
    return restricted
