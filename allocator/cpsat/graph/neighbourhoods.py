"""Large neighbourhood search on a graph: the model with all but a stretch of the schedule fixed."""

from collections.abc import Collection
from random import Random

from ortools.sat.python import cp_model

from allocator.base.budget import Budget
from allocator.cpsat.graph.model import GraphModel
from allocator.cpsat.model import Values
from allocator.cpsat.neighbourhoods import NEIGHBOURHOOD_METHOD, NeighbourhoodSize
from allocator.cpsat.solver import Search
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.schedule.addresses import pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.just_in_time import just_in_time
from allocator.schedule.model import Schedule

FIRST_NEIGHBOURHOOD = 6
"""How many tasks the first neighbourhood frees."""
_PARAMETERS = {
    "keep_all_feasible_solutions_in_presolve": False,  # Nothing is proved here.
    "linearization_level": 0,
    "search_branching": cp_model.PORTFOLIO_WITH_QUICK_RESTART_SEARCH,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "max_presolve_iterations": 1,
}


def search_neighbourhoods(tables: Tables, incumbent: Incumbent, budget: Budget) -> None:
    """Sweeps a neighbourhood along the best schedule, until time is up or it would hold every task.

    The model limits loads, and the packer gives the offsets.
    """
    best, weights, size = incumbent.best, incumbent.objective.weights, NeighbourhoodSize(FIRST_NEIGHBOURHOOD)
    if best is None or not isinstance(best.solution, Schedule) or len(tables.tasks) <= size.count:
        return
    model = GraphModel(
        tables, weights, budget.deadline, {weights: best.objective}, incumbent.lower_bounds, best.solution, 1
    )
    rng, values, hinted = Random(budget.seed), None, None
    first = rng.randrange(len(tables.tasks))
    while size.count < len(tables.tasks) and not budget.deadline.expired and not incumbent.optimal:
        best = incumbent.best
        if best is not hinted and best and isinstance(best.solution, Schedule):
            hinted, values = best, model.hint(best.solution) or values
        if values is None:
            return
        starts = sorted((values[model.timeline.span(task).start], task.index) for task in tables.tasks)
        weighted = [memory for pool, memory in model.memories.items() if tables.pools[pool].peak_weight]
        if weights.peak and weighted and (not weights.cycles or rng.random() < 0.3):
            _, fullest = rng.choice(weighted).fullest(values)
            at = sum(start < fullest for start, _ in starts) - rng.randrange(size.count)
        else:
            at = first
            first = (first + rng.randint(size.count // 2, size.count - 1)) % (len(starts) - 1)
        at = max(0, min(at, len(starts) - size.count))
        restricted = _around(
            model, values, [tables.tasks[index] for _, index in starts[at : at + size.count]]
        )
        outcome = Search(model.model, model.objective).run(size.budget(budget), _PARAMETERS, restricted)
        objective = model.objective.expression
        gained = outcome.best is not None and outcome.best[objective] < values[objective]
        size.adapt(solved=outcome.optimal or outcome.infeasible, gained=gained)
        if outcome.best and gained:
            schedule = just_in_time(model.schedule(outcome.best))
            pack_and_offer(schedule, incumbent, size.budget(budget).share(0.3), NEIGHBOURHOOD_METHOD)


def _around(model: GraphModel, values: Values, tasks: Collection[Task]) -> cp_model.CpModel:
    """The model in which only these tasks and their values are free. What follows them moves as one."""
    timeline, known = model.timeline, values.all()
    model.model.set_hint(known)
    model.model.minimize(model.objective.expression)
    restricted = model.model.clone()
    model.model.tick(len(known) / 4)
    first = min(values[timeline.span(task).start] for task in tasks)
    last = max(values[timeline.span(task).end] for task in tasks)
    used = {use.value for task in tasks for use in task.uses}
    owned = [each for task, each in model.task_variables.items() if task not in tasks]
    owned += [each for value, each in model.value_variables.items() if value not in used]
    shift = restricted.new_int_var(-timeline.horizon, timeline.horizon, "shift")
    restricted.add_hint(shift, 0)
    for index in (index for each in owned for index in each if index not in model.model.rules):
        if index not in timeline.instants or not max(first, 1) <= known[index] <= timeline.horizon:
            domain = restricted.proto.variables[index].domain
            domain[0] = domain[1] = known[index]
        elif known[index] >= last:
            restricted.add(restricted.get_int_var_from_proto_index(index) == known[index] + shift)
    return restricted
