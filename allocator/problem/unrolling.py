"""What a loop and its pipeline mean: an ordinary instance and plan, in which trip `i` of `x` is `x@i`."""

from dataclasses import replace

from allocator.base.errors import InputError
from allocator.problem.instance import Instance
from allocator.problem.objective import Figures
from allocator.problem.pipeline import LoopCommand, Pipeline
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand, Plan
from allocator.problem.plan_fields import figure
from allocator.problem.validation import MOST_OPS
from allocator.problem.workload import Op, Operand, Tensor


def unrolled_instance(loop: Instance, trips: int) -> Instance:
    """The graph that a loop of so many trips stands for."""
    ops = loop.ops or ()
    if trips * sum(not op.runs for op in ops) > MOST_OPS:
        raise InputError(f"{trips:,} trips make more than {MOST_OPS:,} ops, which is the limit")
    return replace(
        loop,
        trips=None,
        tensors=[each for tensor in loop.tensors for each in _tensors(loop, tensor, trips)],
        ops=[
            *(_op(loop, op, 0) for op in ops if op.runs == "before"),
            *(_op(loop, op, trip) for trip in range(trips) for op in ops if not op.runs),
            *(_op(loop, op, trips - 1) for op in ops if op.runs == "after"),
        ],
    )


def _tensors(loop: Instance, tensor: Tensor, trips: int) -> list[Tensor]:
    tensor = replace(tensor, kind=loop.kinds[tensor.name], per_trip=False)
    if tensor.name not in loop.varying:
        return [tensor]
    pins = (None if tensor.offset is None else tensor.offset + trip * tensor.size for trip in range(trips))
    return [replace(tensor, name=f"{tensor.name}@{trip}", offset=pin) for trip, pin in enumerate(pins)]


def _named(loop: Instance, tensor: str, trip: int) -> str:
    return f"{tensor}@{trip}" if tensor in loop.varying else tensor


def _op(loop: Instance, op: Op, trip: int) -> Op:
    def name_of(operand: Operand) -> str:
        if operand.initial and trip < operand.distance:
            return operand.initial
        return _named(loop, operand.tensor, trip - operand.distance)

    def in_trip(name: str) -> str:
        return name if loop.op_named[name].runs else f"{name}@{trip}"

    read = {operand.tensor: name_of(operand) for operand in reversed(op.inputs)}
    return replace(
        op,
        name=in_trip(op.name),
        runs=None,
        inputs=[replace(each, tensor=name_of(each), distance=0, initial=None) for each in op.inputs],
        outputs=[replace(each, tensor=name_of(each)) for each in op.outputs],
        after=list(map(in_trip, op.after)),
        overlaps=[
            replace(each, input=read[each.input], output=_named(loop, each.output, trip))
            for each in op.overlaps
        ],
    )


def distances(loop: Instance, command: LoopCommand) -> list[int]:
    """For each input of a command, how many trips earlier its value was made."""
    return [operand.distance for operand in loop.op_named[command.op].inputs] if command.op else [0]


def unrolled(loop: Instance, plan: Plan, trips: int) -> tuple[Instance, Plan]:
    """The instance and the plan of so many trips. The pipeline's bound says nothing of that instance."""
    assert plan.pipeline
    instance, unroller = unrolled_instance(loop, trips), _Unroller(loop, plan.pipeline, trips)
    buffers = unroller.buffers(instance)
    sizes = dict.fromkeys(loop.pool_named, 0)
    for buffer in buffers:
        if buffer.size:
            sizes[buffer.pool] = max(sizes[buffer.pool], buffer.offset + buffer.size)
    figures = Figures(loop.chip.peak(sizes), max(command.end or 0 for command in unroller.commands))
    return instance, Plan(
        status="feasible",
        space=instance.space,
        weights=plan.weights,
        objective=figure(figures.weighted(plan.weights)),
        bound=0,
        peak=figure(figures.peak),
        cycles=figures.cycles,
        pools=sizes,
        buffers=buffers,
        commands=tuple(unroller.commands),
    )


class _Unroller:
    """Lists every run of a pipeline's commands, by its start."""

    def __init__(self, loop: Instance, pipeline: Pipeline, trips: int) -> None:
        self._loop, self._pipeline, self._trips = loop, pipeline, trips
        self._starts: dict[tuple[int, int], int] = {}
        free: dict[str, int] = {}
        for index, trip in pipeline.in_order(trips):
            command = pipeline.commands[index]
            ends = (
                self._starts[run] + pipeline.commands[run[0]].cycles for run, _ in self._waits(index, trip)
            )
            start = self._starts[index, trip] = max([free.get(command.engine, 0), *ends])
            free[command.engine] = start + command.cycles
        runs = sorted(self._starts, key=self._starts.__getitem__)
        self._places = {run: place for place, run in enumerate(runs)}
        self._live: dict[str, tuple[int, int]] = {}
        self.commands = [self._command(*run) for run in runs]

    def _waits(self, index: int, trip: int) -> list[tuple[tuple[int, int], int | None]]:
        """The runs that one waits for, each with its event."""
        return [
            (run, wait.events[run[1] % len(wait.events)] if wait.events else None)
            for wait in self._pipeline.commands[index].waits
            if (run := self._pipeline.setter(index, trip, wait, self._trips))
        ]

    def _buffer(self, name: str, trip: int) -> str:
        return f"{name}@{trip}" if self._pipeline.buffer_named[name].per_trip else name

    def _command(self, index: int, trip: int) -> Command:
        command, waits = self._pipeline.commands[index], self._waits(index, trip)
        start, place = self._starts[index, trip], self._places[index, trip]
        initials = command.initials or [None] * len(command.inputs)
        inputs = tuple(
            initial if initial and trip < distance else self._buffer(name, trip - distance)
            for name, initial, distance in zip(
                command.inputs, initials, distances(self._loop, command), strict=True
            )
        )
        outputs = tuple(self._buffer(name, trip) for name in command.outputs)
        for name in inputs + outputs:
            self._live[name] = self._live.get(name, (place, 0))[0], place + 1
        made: Command
        if command.op:
            made = OpCommand(
                op=command.op if command.runs else f"{command.op}@{trip}", inputs=inputs, outputs=outputs
            )
        else:
            tensor = _named(self._loop, command.copy or "", trip)
            made = CopyCommand(tensor=tensor, source=inputs[0], destination=outputs[0])
        return replace(
            made,
            waits=tuple(self._places[run] for run, _ in waits),
            events=tuple(event for _, event in waits) if self._loop.events else None,
            engine=command.engine,
            start=start,
            end=start + command.cycles,
        )

    def buffers(self, instance: Instance) -> tuple[Buffer, ...]:
        found = []
        for buffer in self._pipeline.buffers:
            # What is filled once from a trip's value is filled after the loop, from the last trip's.
            for trip in range(self._trips) if buffer.per_trip else [self._trips - 1]:
                name, tensor = self._buffer(buffer.name, trip), _named(self._loop, buffer.tensor, trip)
                first, end = self._live.get(name, (0, 0))
                if name == tensor:
                    first = 0 if instance.held_at_start(name) else first
                    end = len(self.commands) if name in instance.kept else end
                offset = buffer.offset(trip, self._trips)
                found.append(Buffer(name, tensor, buffer.pool, offset, buffer.size, (first, end)))
        return tuple(found)
