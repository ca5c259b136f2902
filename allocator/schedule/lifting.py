"""Reads a schedule back from a plan, or from a schedule of other tables, to start a search from."""

from collections import defaultdict

from allocator.graph.nodes import STREAMS
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.problem.accesses import Place, Stripe, shared_views
from allocator.problem.plan import OpCommand, Plan
from allocator.schedule.model import Schedule
from allocator.schedule.steps import COPY, HOME, CopyStep, OpStep, Slot, Step


def schedule_of(tables: Tables, plan: Plan) -> Schedule:
    """Reads a schedule from the parts of a plan that these tables know. It is valid only if the plan is."""
    values, tasks = {each.name: each for each in tables.values}, {each.name: each for each in tables.tasks}
    pools = {pool.name: index for index, pool in enumerate(tables.pools)}
    buffers = [buffer for buffer in plan.buffers if buffer.tensor in values and buffer.pool in pools]
    index = {buffer.name: position for position, buffer in enumerate(buffers)}
    steps: list[Step] = []
    for command in plan.commands or ():
        if not isinstance(command, OpCommand):
            if command.source in index and command.destination in index:
                steps.append(CopyStep(index[command.source], index[command.destination], command.slice))
        elif command.op in tasks:
            inputs, outputs = (
                tuple(index[name] for name in names if name in index)
                for names in (command.inputs, command.outputs)
            )
            stripe = command.rows and Stripe(*command.rows, command.part is not None)
            steps.append(OpStep(tasks[command.op], command.part or 0, inputs, outputs, stripe))
    roles = {position: HOME for position, buffer in enumerate(buffers) if buffer.name == buffer.tensor}
    streamed = {step.destination for step in steps if isinstance(step, CopyStep) and step.slice}
    streamed = {slot for slot in streamed if slot not in roles and not buffers[slot].ring}
    read = defaultdict[tuple[Task, int], dict[int, None]](dict)
    for step in (step for step in steps if isinstance(step, OpStep)):
        for position, slot in enumerate(step.inputs):
            read[step.task, position][slot] = None
    for turns in (each for each in read.values() if streamed.issuperset(each)):
        roles.update(zip(turns, STREAMS.get(len(turns), ()), strict=False))
    slots = [
        Slot(
            values[buffer.tensor],
            pools[buffer.pool],
            buffer.size,
            roles.get(position, COPY),
            buffer.ring or 0,
        )
        for position, buffer in enumerate(buffers)
    ]
    places = [Place(buffer.pool, buffer.offset, bool(buffer.ring)) for buffer in buffers]
    views = {
        (step.task, view)
        for step in steps
        if isinstance(step, OpStep) and not step.stripe and len(step.slots) == len(step.task.uses)
        for view in shared_views(step.task.views, [places[slot] for slot in step.slots])
    }
    offsets = {position: buffer.offset for position, buffer in enumerate(buffers)}
    return Schedule(tables, slots, steps, offsets=offsets, views=views)


def translated(schedule: Schedule, tables: Tables) -> Schedule:
    """Restates a schedule for other tables, to guide a search. It keeps the tasks whose names they have."""
    values, tasks = {each.name: each for each in tables.values}, {each.name: each for each in tables.tasks}
    slots = [slot._replace(value=values.get(slot.value.name, slot.value)) for slot in schedule.slots]
    steps = [
        step._replace(task=tasks[step.task.name]) if isinstance(step, OpStep) else step
        for step in schedule.steps
        if not isinstance(step, OpStep) or step.task.name in tasks
    ]
    return Schedule(tables, slots, steps)
