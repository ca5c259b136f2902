"""Keeps a plan's status true of the model as the runtime will run it, and not only of the instance."""

from dataclasses import replace

from allocator.backends.tflm.recovery import import_record
from allocator.base.text import listed
from allocator.frontends.tflite.importer import ARENA
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan, figure


def capacity_of(instance: Instance) -> int | None:
    return next((pool.capacity for pool in instance.pools if pool.name == ARENA.name), None)


def judged(plan: Plan, instance: Instance, options: RuntimeOptions, stock_head: int) -> Plan:
    """The solver knows neither the tail, nor where the runtime puts what is left to it.

    Nor do its proofs cover other loops and plans of subgraphs, since those were fixed before it ran.
    """
    record, capacity = import_record(instance), capacity_of(instance)
    fixed = [
        what for what, key in (("loops", "cascade"), ("plans of subgraphs", "subgraphs")) if record.get(key)
    ]
    if not plan.found:
        if capacity is not None and stock_head <= capacity:
            return _unknown(
                plan, f"No plan of ours fits, but the model does as it is: its head is {stock_head:,} bytes."
            )
        if plan.status == "infeasible" and fixed:
            least = plan.explanation and plan.explanation.smallest_capacity
            known = f" With them the head needs {least:,} bytes." if least else ""
            return _unknown(plan, f"No plan fits with the {listed(fixed)} that were chosen.{known}")
        return plan
    if fault := _exceeded_limit(plan, capacity, options, cascade=bool(record.get("cascade"))):
        return _unknown(plan, fault)
    if fixed or (plan.bound or 0) > plan.weights.peak * stock_head:
        inputs = sum(tensor.size for tensor in instance.tensors if tensor.kind == "input")
        bound = min(plan.bound or 0, figure(plan.weights.peak * inputs))
        return replace(plan, status="feasible", bound=bound, bound_by="the size of the inputs")
    return plan


def _unknown(plan: Plan, reason: str) -> Plan:
    return Plan(
        status="unknown",
        space=plan.space,
        weights=plan.weights,
        reason=reason,
        tflm=plan.tflm,
        seconds=plan.seconds,
    )


def _exceeded_limit(
    plan: Plan, capacity: int | None, options: RuntimeOptions, *, cascade: bool
) -> str | None:
    limit, figures = options.arena_size, plan.tflm
    if figures is None:
        return None if limit is None and capacity is None else "The arena of this model cannot be worked out."
    if capacity is not None and figures.head > capacity:
        return (
            f"With what the runtime places itself, the arena's head is {figures.head:,} bytes, which is more "
            f"than the capacity of {capacity:,}."
        )
    if limit is not None and figures.arena > limit:
        unused = {
            "--cascade": not cascade,
            "--kernels": not options.kernels,
            "--overlap": options.overlap == "none",
        }
        flags = [flag for flag in unused if unused[flag]]
        advice = f" {listed(flags, 'or')} may help." if flags else ""
        return f"The smallest arena found is {figures.arena:,} bytes, more than {limit:,}.{advice}"
    return None
