"""Says what limits a pipeline's interval, and why a loop has no plan."""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

from allocator import portfolio
from allocator.analysis.explain.needs import unmet_needs
from allocator.analysis.explain.routes import stranded_tensor
from allocator.analysis.explain.wording import searcher
from allocator.base.text import byte_count, listed, number
from allocator.graph.building import graph_tables
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.pipeline import Pipeline
from allocator.problem.plan import Explanation, Plan
from allocator.problem.recurrence import Recurrence, Timed
from allocator.problem.unrolling import distances, unrolled_instance
from allocator.problem.workload import BODY

_LEAST_SECONDS, _MOST_SECONDS = 0.2, 2.0


def what_limits_interval(loop: Instance, pipeline: Pipeline) -> Explanation:
    """Names the pipe, the recurrence or the pool without which the interval would be shorter."""
    interval, loads = Recurrence.of(pipeline).interval, dict[str, int]()
    for command in pipeline.commands:
        if command.phase == BODY:
            loads[command.engine] = loads.get(command.engine, 0) + command.cycles
    busiest = max(loads, key=loads.__getitem__)
    opening = "The interval is set by"
    if not interval:
        return Explanation(text="The body takes no time.")
    if interval == loads[busiest]:
        return Explanation(text=f"{opening} the pipe {busiest!r}, which is never idle in the steady state.")
    rest = f"The busiest pipe, {busiest!r}, works for {loads[busiest]:,} cycles a trip."
    if _interval(loop, pipeline, loop.pool_named, has_engines=False) == interval:
        carried = dict.fromkeys(each.tensor for op in loop.ops or () for each in op.inputs if each.distance)
        through = f" through {listed(map(repr, carried), 'or')}" if carried else ""
        return Explanation(text=f"{opening} a recurrence{through}. {rest}", tensors=tuple(carried))
    written = dict.fromkeys(buffer.pool for buffer in pipeline.buffers if buffer.per_trip and not buffer.row)
    for choices in ([[pool] for pool in written], [list(written)]):
        shorter, pools = min((_interval(loop, pipeline, each), each) for each in choices)
        if shorter < interval:
            names = listed(map(repr, pools))
            text = (
                f"{opening} the room in {names}: with more places there it could be {number(shorter)}. {rest}"
            )
            return Explanation(text=text, pool=pools[0])
    return Explanation(text=f"{opening} the order of the commands on their pipes, or by the events. {rest}")


def _interval(
    loop: Instance, pipeline: Pipeline, roomy: Collection[str], *, has_engines: bool = True
) -> Fraction:
    """The interval if nothing that fills the `roomy` pools waited for anything but its data."""
    commands, timed = pipeline.commands, []
    writers = {name: at for at, command in enumerate(commands) for name in command.outputs}
    ops = {command.op: at for at, command in enumerate(commands) if command.op}
    for at, command in enumerate(commands):
        read = zip(command.inputs, distances(loop, command), strict=True)
        waits = [(writers[name], distance) for name, distance in read if name in writers]
        waits += [(ops[name], 0) for name in loop.prerequisites.get(command.op or "", ())]
        if not all(pipeline.buffer_named[name].pool in roomy for name in command.outputs):
            waits += [(wait.command, wait.distance) for wait in command.waits]
        timed.append(
            Timed(command.engine if has_engines else at, command.cycles, command.phase, command.stage, waits)
        )
    return Recurrence(timed).interval


def why_no_pipeline(loop: Instance, plan: Plan, options: SolveOptions) -> Explanation:
    """Explains a loop's plan whose status is `infeasible` or `unknown`."""
    short = unrolled_instance(loop, 1)
    tables = graph_tables(short)
    if obstacle := stranded_tensor(short, tables):
        text = f"{obstacle.text} It is proved that there is no plan. More memory would not help."
        return replace(obstacle, text=text, proved=True)
    if collision := _colliding_rows(loop):
        text = f"{collision} It is proved that no pipeline in space {plan.space} fits."
        return Explanation(text=text, proved=True)
    needs = unmet_needs(short, tables)
    proved = plan.status == "infeasible" or bool(needs)
    sentences = [f"The body cannot fit. {need.explanation.text}" for need in needs[:1]]
    if proved:
        sentences.append(f"It is proved that no pipeline in space {plan.space} fits.")
    else:
        sentences.append(f"{searcher(options)} found no pipeline, but it is not proved that there is none.")
    explanation = needs[0].explanation if needs else Explanation(text="")
    roomy = _with_more_room(loop, options)
    over = [
        pool
        for pool in loop.pools
        if pool.capacity is not None and roomy.pools.get(pool.name, 0) > pool.capacity
    ]
    if over:
        sizes = listed(f"{byte_count(roomy.pools[pool.name])} of {pool.name!r}" for pool in over)
        sentences.append(f"The smallest pipeline found needs {sizes}.")
        name, size = over[0].name, roomy.pools[over[0].name]
        short_by = size - (over[0].capacity or 0)
        explanation = replace(explanation, pool=name, smallest_capacity=size, bytes_short=short_by)
    if roomy.found:
        explanation = replace(explanation, overflowing_plan=roomy)
    else:
        sentences.append(
            "None was found with more memory either. A required overlap needs an input that nothing later "
            "needs, in a buffer that is not the caller's, and an accumulator needs an initial of its own."
        )
    return replace(explanation, text=" ".join(sentences), proved=proved)


def _colliding_rows(loop: Instance) -> str | None:
    """Names two pinned rows that meet. A row has its bytes throughout."""
    rows = [
        (tensor, tensor.offset, tensor.offset + tensor.size * (loop.trips or 1))
        for tensor in loop.tensors
        if tensor.offset is not None and tensor.size and tensor.name in loop.varying
    ]
    for (one, start, end), (other, its_start, its_end) in combinations(rows, 2):
        if one.home and one.home == other.home and start < its_end and its_start < end:
            return (
                f"The pinned rows of {one.name!r} (bytes {start:,} to {end:,}) and {other.name!r} "
                f"(bytes {its_start:,} to {its_end:,}) overlap in {one.home!r}."
            )
    return None


def _with_more_room(loop: Instance, options: SolveOptions) -> Plan:
    """The plan that uses the least of the capacities, taken as shares, if it may exceed them."""
    largest = max((pool.capacity or 1 for pool in loop.pools), default=1)
    pools = [
        replace(pool, capacity=None, weight=0 if pool.capacity is None else largest // max(1, pool.capacity))
        for pool in loop.pools
    ]
    seconds = min(max(options.time_limit, _LEAST_SECONDS), _MOST_SECONDS)
    settings = replace(options, time_limit=seconds, objective="weighted", solver="auto", warm_start=None)
    return portfolio.solve(replace(loop, pools=pools, objective=Weights(peak=1)), settings)
