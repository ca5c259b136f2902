"""The buffers and commands that stand for a result in a picture. Not every result has its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from allocator.base.names import short_names
from allocator.base.text import counted
from allocator.formats.notes import is_head_of_arena
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Explanation, Plan
from allocator.problem.unrolling import unrolled, unrolled_instance
from allocator.program.occupancy import Occupancy
from allocator.report.context import NO_CONTEXT, Context
from allocator.report.folded import FoldedLoop, folded_loops, with_weights
from allocator.report.timeline import TimeAxis

_STEADY_TRIPS_SHOWN = 4


class Drawn:
    """An ordinary `plan` of an `instance`, which shows the `answer` that a solve gave.

    That is the answer itself, or a short run of a loop, or the smallest plan that does not fit, or a sketch.
    """

    def __init__(self, instance: Instance, answer: Plan, context: Context = NO_CONTEXT) -> None:
        self.answer, self.context = answer, context
        self.fault = None if answer.found else answer.explanation or Explanation(text=answer.reason or "")
        self.title = context.title or instance.name or "Memory plan"
        self.all_trips = instance.trips
        plan = self.fault.overflowing_plan if self.fault else answer
        stated = plan.pools if plan else {}
        if instance.trips:
            trips = context.trips or shown_trips(instance, plan or answer)
            self.title += f", unrolled for {trips} of its {counted(instance.trips, 'trip')}"
            if plan and plan.pipeline:
                instance, plan = unrolled(instance, plan, trips)
            else:
                instance = unrolled_instance(instance, trips)
        plan = plan or _sketch(instance, answer.explanation or Explanation(text=""))
        self.stated_sizes: Mapping[str, int] = stated or plan.pools
        """The pools' sizes by the answer. A short run may need less, and a model's loops have weights too."""
        self.loops: Sequence[FoldedLoop] = folded_loops(instance, answer.rewrite, context.given)
        instance, self.plan = with_weights(instance, plan, self.loops)
        self.instance = _within_arena(instance, self.plan, context.arena_size)
        self.occupancy = Occupancy(self.instance, self.plan.buffers, self.plan.commands)
        self.timeline = TimeAxis(self.instance, self.plan, self.occupancy)

    @cached_property
    def index(self) -> Mapping[str, int]:
        """The place of each buffer in the plan, by its name."""
        return {name: place for place, name in enumerate(self.plan.columns.values("name"))}

    @cached_property
    def short(self) -> Mapping[str, str]:
        """The short names of the tensors and buffers."""
        hidden = (name for loop in self.loops for name in loop.tensors)
        return short_names([*self.instance.columns.values("name"), *self.index, *hidden])

    @cached_property
    def short_ops(self) -> Mapping[str, str]:
        return short_names(op.name for op in self.instance.ops or ())

    @cached_property
    def blamed(self) -> list[Buffer]:
        """The buffers at fault: those that the explanation names, or else those that fill its pool."""
        if not (self.fault and self.fault.pool):
            return []
        tensors, pool = set(self.fault.tensors), self.fault.pool
        named = [each for each in self.plan.buffers if each.tensor in tensors and each.pool == pool]
        return named or list(dict.fromkeys(each.buffer for each in self.occupancy.fullest(pool).intervals))


def shown_trips(loop: Instance, plan: Plan) -> int:
    return min(loop.trips or 1, (plan.pipeline.stages if plan.pipeline else 1) + _STEADY_TRIPS_SHOWN)


def _sketch(instance: Instance, fault: Explanation) -> Plan:
    """A stand-in for a missing plan: the tensors at fault, at their pins or else one above the other."""
    tensors = [instance.tensor_named[name] for name in fault.tensors]
    pinned = all(tensor.offset is not None for tensor in tensors)
    buffers, top = [], 0
    if fault.pool and (pinned or fault.bytes_short):
        for tensor in tensors:
            offset = (tensor.offset or 0) if pinned else top
            buffers.append(Buffer(tensor.name, tensor.name, fault.pool, offset, tensor.size))
            top = max(top, offset + tensor.size)
    return Plan(status="unknown", pools={fault.pool or "": top}, buffers=tuple(buffers))


def _within_arena(instance: Instance, plan: Plan, arena_size: int | None) -> Instance:
    """The instance, with the head limited to what the rest of the arena leaves of `arena_size`."""
    if arena_size is None or not plan.tflm:
        return instance
    pools = []
    for pool in instance.pools:
        if is_head_of_arena(instance, pool.name):
            room = max(0, plan.pools.get(pool.name, 0) + arena_size - plan.tflm.arena)
            pools.append(replace(pool, capacity=room if pool.capacity is None else min(room, pool.capacity)))
        else:
            pools.append(pool)
    return replace(instance, pools=pools)
