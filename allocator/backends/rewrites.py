"""The transform that changes the model itself: TFLite Micro's loops, and the plans of its subgraphs.

Such a plan is for another instance than the one that was given. It records the choice, from which
`rewritten` makes that instance again with no search.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from allocator.base.errors import InvalidPlanError
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.plan import Plan, Rewrite
from allocator.problem.plan_fields import Figure, figure


class Restated(NamedTuple):
    """What to search in place of an instance, and how a plan of that becomes a plan of the instance."""

    instance: Instance
    options: SolveOptions
    expand: Callable[[Plan], Plan] = lambda plan: plan


def _record(instance: Instance) -> Mapping[str, object]:
    match instance.meta:
        case {"tflite": Mapping() as record}:
            return record
    return {}


def is_rewritable(instance: Instance) -> bool:
    return "model" in _record(instance) and instance.ops is not None


def restate(instance: Instance, options: SolveOptions) -> Restated:
    """Chooses a rewrite within the time limit. As with any cascades, a baseline does without."""
    if not is_rewritable(instance):
        return Restated(instance, options)
    from allocator.backends.tflm.solving import Chosen, chosen

    deadline = options.deadline()
    choice = Chosen(None, instance, options) if options.is_baseline else chosen(instance, options, deadline)
    bound = _bound(instance, options)

    def expand(plan: Plan) -> Plan:
        rewrite = choice.rewrite
        if rewrite and deadline.remaining < choice.needs:
            rewrite = replace(rewrite, finished=False)
        return _for_any_rewrite(plan, rewrite, bound)

    left = replace(choice.options, time_limit=deadline.remaining)
    if on_improvement := options.on_improvement:
        left = replace(left, on_improvement=lambda plan: on_improvement(expand(plan)))
    if on_progress := options.on_progress:
        left = replace(left, on_progress=lambda objective, proved: on_progress(objective, min(proved, bound)))
    return Restated(choice.instance, left, expand)


def _bound(instance: Instance, options: SolveOptions) -> Figure:
    """A bound for every rewrite: the inputs are whole at the start."""
    inputs = (t for t in instance.tensors if t.kind == "input" and t.home)
    peak = sum(tensor.size * instance.pool_named[tensor.home or ""].peak_weight for tensor in inputs)
    return figure(Objective.of(instance.objective, options.objective).weights.peak * peak)


def _for_any_rewrite(plan: Plan, rewrite: Rewrite | None, bound: Figure) -> Plan:
    """The plan with its choice, and without the proofs that hold for that choice alone."""
    if plan.bound is None or plan.bound > bound:
        plan = replace(plan, bound=bound, bound_by="the size of the inputs")
    if plan.found:
        return replace(plan, status="feasible", rewrite=rewrite)
    reason, explanation = plan.reason, plan.explanation
    if plan.status == "infeasible":
        reason = "No plan fits with the loops and plans of subgraphs that were tried."
        if explanation and explanation.smallest_capacity:
            reason += f" With the best of them the head needs {explanation.smallest_capacity:,} bytes."
        explanation = explanation and replace(explanation, text=reason, proved=False)
    return replace(plan, status="unknown", reason=reason, explanation=explanation, rewrite=rewrite)


def rewritten(instance: Instance, plan: Plan) -> Instance:
    """The instance that a plan's buffers and commands are for. Raises `InvalidPlanError` if there is none."""
    if plan.npu:
        from allocator.backends.ethos_u import routing
        from allocator.frontends.ethos_u.opaque import as_one_op

        if routing.is_velas_own(plan) and routing.is_compiled(instance):
            return as_one_op(instance, plan.pools, plan.npu.cycles or 0)
    if not is_rewritable(instance):
        if plan.rewrite and plan.rewrite.loops is not None and _record(instance).get("loops") is None:
            raise InvalidPlanError(["it has loops, so it is for a .tflite model with --cascade"])
        return instance
    if not (plan.rewrite or plan.found):
        return instance
    from allocator.backends.tflm.migration import implied_rewrite
    from allocator.backends.tflm.rewriter import Rewriter

    rewriter = Rewriter(instance)
    rewrite = plan.rewrite or implied_rewrite(rewriter, plan)
    return rewriter.replayed(rewrite) if rewrite else instance
