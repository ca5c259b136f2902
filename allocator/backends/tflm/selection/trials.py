"""Chooses the runs to rewrite: shortest paths by the estimates, and then a trial of the likeliest."""

from functools import cached_property
from math import inf

from allocator.backends.tflm.arena import Arenas, why_no_gain
from allocator.backends.tflm.loops.outline import PACKING_SECONDS, LoopOps
from allocator.backends.tflm.loops.stages import stage_of
from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import Program
from allocator.backends.tflm.quick import SECONDS, quick_plan
from allocator.backends.tflm.selection.candidates import TIME_WEIGHT, Candidates
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.budget import Deadline, WorkClock
from allocator.base.timings import Seconds
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.model import COMPRESSION_NAME, Model
from allocator.problem.plan import OpCommand

_MOST_TRIALS = 8
_ESTIMATING_SHARE, _TARGET_SHARE = 0.6, 0.4
_LEAST_GAIN = 0.03
"""Of the arena, since a file with loops runs nowhere else."""


def why_no_loops(model: Model, seconds: float = inf) -> str | None:
    if seconds < 2 * Seconds.LOOP_TRIAL_OP * len(model.main.operators):
        return "the time limit is too short to choose loops for so many ops"
    if hazards.compiled_for_ethos_u(model) or model.outside_data or hazards.why_no_plan_is_safe(model):
        return "the model can take no plan"
    if COMPRESSION_NAME in model.metadata:
        return "its compression metadata refers to tensors by position"
    return hazards.why_order_is_fixed(model)


def best_program(plain: Program, callees: Callees, seconds: float) -> Program:
    """With an `arena_size`, the one that fits with the least work. Otherwise it weighs arena against work."""
    if not any(map(stage_of, plain.graph.operators)):
        return plain
    search, target = _Search(plain, callees), plain.options.arena_size
    if target is None or search.best.arena > target:
        # This goes first even with a target, so that any size that it reaches can be asked for.
        search.try_loops(None, seconds)
        if target is not None and search.best.arena <= target:
            search.try_loops(target, seconds * _TARGET_SHARE)
    return search.best.program


class _Search:
    def __init__(self, plain: Program, callees: Callees) -> None:
        self._plain, self._callees = plain, callees
        self._stock = Arenas(plain.original, plain.options, {})
        self._trials: dict[tuple[LoopOps, ...] | None, _Trial] = {None: _Trial(plain, self._stock)}
        self._folded = self._trial(())
        if self._folded.program.graph.operators != plain.graph.operators:
            self._trials[()] = self._folded

    @property
    def best(self) -> "_Trial":
        return min(self._trials.values(), key=lambda each: each.rank)

    @cached_property
    def _candidates(self) -> list[Candidates]:
        program = self._folded.program
        orders = dict.fromkeys([tuple(op.name for op in program.graph.operators), self._folded.order])
        return [Candidates(program, order, self._folded.tail) for order in orders]

    def try_loops(self, target: int | None, seconds: float) -> None:
        deadline = Deadline(seconds - 2 * SECONDS, WorkClock())
        share = _ESTIMATING_SHARE * seconds / len(self._candidates)
        choices = sorted(c for each in self._candidates for c in each.choices(deadline.within(share), target))
        new = dict.fromkeys(runs for _, runs in choices if runs and runs not in self._trials)
        for runs in list(new)[:_MOST_TRIALS]:
            self._trials[runs] = self._trial(runs)
            deadline.spend(
                SECONDS
                + PACKING_SECONDS * len(runs)
                + Seconds.LOOP_TRIAL_OP * len(self._plain.graph.operators)
            )
            if deadline.expired:
                return

    def _trial(self, runs: tuple[LoopOps, ...]) -> "_Trial":
        return _Trial(Program(self._plain.original, self._plain.options, self._callees, runs), self._stock)


class _Trial:
    """A program with a quick plan, and the arena that the runtime would then need."""

    def __init__(self, program: Program, stock: Arenas) -> None:
        self.program, options = program, program.options
        plan = quick_plan(program.graph.instance_with_views())
        self.order = tuple(command.op for command in plan.commands or () if isinstance(command, OpCommand))
        placed = program.placed(plan)
        arenas = Arenas(placed.model, options, placed.offsets)
        self.tail = arenas.planned_size - arenas.head
        if why_no_gain(arenas, stock) and not program.kept_inputs:  # The model would stay as it is.
            arenas = stock
        self.arena = arenas.planned_size if options.arena_size is None else arenas.size
        work = extra_share(program.original, program.graph.model, program.loops)
        if options.arena_size is None:
            self.rank = self.arena * (1 + TIME_WEIGHT * work + _LEAST_GAIN * bool(program.loops)), work
        else:
            self.rank = max(self.arena, options.arena_size), max(0, work) + (program.runs is not None)
