"""Chooses the runs to rewrite: shortest paths by the estimates, and then a trial of the likeliest."""

from collections.abc import Sequence

from allocator.base.budget import Deadline, WorkClock
from allocator.firmware.arena import Arenas
from allocator.firmware.loops.outline import PACKING_SECONDS, Run
from allocator.firmware.loops.work import extra_share
from allocator.firmware.notes import why_no_gain
from allocator.firmware.program import Program
from allocator.firmware.quick import SECONDS, quick_plan
from allocator.firmware.selection.candidates import TIME_WEIGHT, Candidates
from allocator.firmware.subgraphs import Callees
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.model import Model
from allocator.problem.plan import OpCommand

_MOST_TRIALS = 8
_LEAST_GAIN = 0.03
"""Of the arena, since a file with loops runs nowhere else."""


def why_no_loops(model: Model) -> str | None:
    if hazards.compiled_for_ethos_u(model) or model.outside_data or hazards.why_no_plan_is_safe(model):
        return "the model can take no plan"
    if "COMPRESSION_METADATA" in model.metadata:
        return "its compression metadata refers to tensors by position"
    if hazards.forced_to_runtime(model):
        return "the runtime finds the variables of its other subgraphs by the main one's tensors"
    return hazards.why_order_is_fixed(model)


def best_program(plain: Program, callees: Callees, seconds: float) -> Program:
    """With an `arena_size`, the one that fits with the least work. Otherwise it weighs arena against work."""
    deadline, options = Deadline(seconds, WorkClock()), plain.options
    stock = Arenas(plain.original, options, {})
    unlooped = _Trial(Program(plain.original, options, callees, ()), stock, deadline)
    is_same = unlooped.program.graph.operators == plain.graph.operators
    trials = [_Trial(plain, stock, deadline), *[unlooped] * (not is_same)]
    if options.arena_size is None or all(each.arena > options.arena_size for each in trials):
        file_order = tuple(op.name for op in unlooped.program.graph.operators)
        orders = dict.fromkeys([file_order, unlooped.order])
        choices = []
        for order in orders:
            candidates = Candidates(unlooped.program, order, unlooped.tail)
            choices += candidates.choices(deadline.within(0.6 * seconds / len(orders)))
        for runs in _likeliest(choices):
            if len(trials) > 2 and deadline.expired:
                break
            trials.append(_Trial(Program(plain.original, options, callees, runs), stock, deadline))
    return min(trials, key=lambda each: each.rank).program


def _likeliest(choices: Sequence[tuple[tuple[float, float], tuple[Run, ...]]]) -> list[tuple[Run, ...]]:
    return list(dict.fromkeys(runs for _, runs in sorted(choices) if runs))[:_MOST_TRIALS]


class _Trial:
    """A program with a quick plan, and the arena that the runtime would then need."""

    def __init__(self, program: Program, stock: Arenas, deadline: Deadline) -> None:
        self.program, options = program, program.options
        plan = quick_plan(program.graph.instance_with_views())
        deadline.spend(SECONDS + PACKING_SECONDS * len(program.loops))
        self.order = tuple(command.op for command in plan.commands or () if isinstance(command, OpCommand))
        model, offsets, _ = program.placed(plan)
        arenas = Arenas(model, options, offsets)
        self.tail = arenas.planned_size - arenas.head
        if why_no_gain(arenas, stock) and not program.kept_inputs:  # The model would stay as it is.
            arenas = stock
        self.arena = arenas.planned_size if options.arena_size is None else arenas.size
        work = extra_share(program.original, program.graph.model, program.loops)
        if options.arena_size is None:
            self.rank = self.arena * (1 + TIME_WEIGHT * work + _LEAST_GAIN * bool(program.loops)), work
        else:
            self.rank = max(self.arena, options.arena_size), max(0, work) + (program.runs is not None)
