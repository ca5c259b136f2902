"""Keeps a plan's status true of the model as the runtime will run it, and not only of the instance."""

from dataclasses import replace

from allocator.backends.tflm.record import Record
from allocator.base.text import listed
from allocator.frontends.tflite.importer import ARENA
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation, Plan
from allocator.problem.plan_fields import figure


def capacity_of(instance: Instance) -> int | None:
    return next((pool.capacity for pool in instance.pools if pool.name == ARENA.name), None)


def judged(plan: Plan, instance: Instance, record: Record, stock_head: int) -> Plan:
    """The plan, held to what the solver does not know: the tail, and what the runtime places itself."""
    capacity = capacity_of(instance)
    if not plan.found:
        if capacity is not None and stock_head <= capacity and not record.options.stream_input:
            reason = f"No plan of ours fits, but the model does as it is: its head is {stock_head:,} bytes."
            return _unknown(
                plan, replace(plan.explanation or Explanation(text=""), text=reason, proved=False)
            )
        return plan
    if fault := _exceeded_limit(plan, capacity, record.options, cascade=record.cascade):
        return _unknown(plan, fault)
    if (plan.bound or 0) > plan.weights.peak * stock_head:  # It places each of an op's requests apart.
        inputs = sum(tensor.size for tensor in instance.tensors if tensor.kind == "input")
        bound = figure(plan.weights.peak * inputs)
        return replace(plan, status="feasible", bound=bound, bound_by="the size of the inputs")
    return plan


def _unknown(plan: Plan, why: Explanation) -> Plan:
    return Plan(
        status="unknown",
        space=plan.space,
        weights=plan.weights,
        reason=why.text,
        explanation=why,
        tflm=plan.tflm,
        rewrite=plan.rewrite,
        seconds=plan.seconds,
    )


def _exceeded_limit(
    plan: Plan, capacity: int | None, options: RuntimeOptions, *, cascade: bool
) -> Explanation | None:
    limit, figures = options.arena_size, plan.tflm
    if figures is None:
        if limit is None and capacity is None:
            return None
        return Explanation(text="The arena of this model cannot be worked out.")
    if capacity is not None and figures.head > capacity:
        text = (
            f"With what the runtime places itself, the arena's head is {figures.head:,} bytes, which is more "
            f"than the capacity of {capacity:,}."
        )
        return _overflow(plan, text, figures.head - capacity)
    if limit is not None and figures.arena > limit:
        unused = {
            "--cascade": not cascade,
            "--kernels": not options.kernels,
            "--overlap": options.overlap == "none",
        }
        flags = [flag for flag in unused if unused[flag]]
        advice = f" {listed(flags, 'or')} may help." if flags else ""
        text = f"The smallest arena found is {figures.arena:,} bytes, more than {limit:,}.{advice}"
        return _overflow(plan, text, figures.arena - limit)
    return None


def _overflow(plan: Plan, text: str, bytes_short: int) -> Explanation:
    """Blames the tensors that set the head of a plan that is too large."""
    peak = plan.explanation or Explanation(text="")
    return replace(
        peak, text=text, proved=False, pool=ARENA.name, bytes_short=bytes_short, overflowing_plan=plan
    )
