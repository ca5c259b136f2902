"""The transforms that change the model itself: TFLite Micro's loops and subgraphs, or Vela's lowering.

Such a plan is for another instance than the one that was given. It records the choice, from which
`rewritten` makes that instance again with no search.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from allocator.base.errors import InvalidPlanError
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.objective import Objective
from allocator.problem.plan import Explanation, Plan
from allocator.problem.plan_fields import Figure, figure


def _as_it_is(plan: Plan) -> Plan:
    return plan


class Restated(NamedTuple):
    """What to search in place of an instance, and how a plan of that becomes a plan of the instance."""

    instance: Instance
    options: SolveOptions
    expand: Callable[[Plan], Plan] = _as_it_is

    @property
    def keeps_proofs(self) -> bool:
        """Whether what is proved of this instance holds for the given one, which has no other forms."""
        return self.expand is _as_it_is


def _record(instance: Instance) -> Mapping[str, object]:
    match instance.meta:
        case {"tflite": Mapping() as record}:
            return record
    return {}


def _is_for_an_npu(instance: Instance) -> bool:
    return isinstance(instance.meta, Mapping) and "ethos_u" in instance.meta


def is_rewritable(instance: Instance) -> bool:
    return "model" in _record(instance) and instance.ops is not None


def rival_of(instance: Instance) -> Instance | None:
    """Another graph of the same model, whose plans are plans of the instance too."""
    if not _is_for_an_npu(instance):
        return None
    from allocator.backends.ethos_u.unturned import unturned

    return unturned(instance)


def restate(instance: Instance, options: SolveOptions) -> Restated:
    """Chooses a rewrite within the time limit. As with any cascades, a baseline does without."""
    if _is_for_an_npu(instance):
        return _for_an_npu(instance, options)
    if not is_rewritable(instance):
        return Restated(instance, options)
    from allocator.backends.tflm.solving import chosen

    deadline = options.deadline()
    choice = chosen(instance, options, deadline)
    bound = _bound(instance, options)

    def expand(plan: Plan) -> Plan:
        rewrite = choice.rewrite
        if rewrite and deadline.remaining < choice.needs:
            rewrite = replace(rewrite, finished=False)
        return replace(_without_proofs(plan, bound, _why_no_loops_fit), rewrite=rewrite)

    return _restated(choice.instance, replace(choice.options, time_limit=deadline.remaining), expand, bound)


def _for_an_npu(instance: Instance, options: SolveOptions) -> Restated:
    """Restates a compiled model. It is one of Vela's lowerings, so its proofs do not cover every file."""
    from allocator.backends.ethos_u.routing import is_compiled
    from allocator.frontends.tflite.model import ARENA_ALIGNMENT, aligned

    if not is_compiled(instance):
        return Restated(instance, options)

    def why_none_fits(explanation: Explanation | None) -> str:
        reason = "No plan of ours fits, which is no proof that no model does."
        if explanation and explanation.smallest_capacity:
            size = aligned(explanation.smallest_capacity)
            reason += f" The smallest that was found needs {size:,} bytes of {explanation.pool}."
        return reason

    # A file asks for whole multiples of the arena's alignment.
    pools = [
        replace(pool, capacity=pool.capacity - pool.capacity % ARENA_ALIGNMENT)
        if pool.capacity and pool.kind == "scratch"
        else pool
        for pool in instance.pools
    ]
    bound = _bound(instance, options)
    expand = partial(_without_proofs, bound=bound, why_none_fits=why_none_fits)
    return _restated(replace(instance, pools=pools), options, expand, bound)


def _restated(
    instance: Instance, options: SolveOptions, expand: Callable[[Plan], Plan], bound: Figure
) -> Restated:
    """Has the callbacks, too, see only what holds for the instance that was given."""
    on_improvement, on_progress = options.on_improvement, options.on_progress
    if on_improvement:
        options = replace(options, on_improvement=lambda plan: on_improvement(expand(plan)))
    if on_progress:
        options = replace(options, on_progress=lambda found, proved: on_progress(found, min(proved, bound)))
    return Restated(instance, options, expand)


def _bound(instance: Instance, options: SolveOptions) -> Figure:
    """A bound for every rewrite: the inputs are whole at the start, unless one is streamed."""
    if _record(instance).get("stream_input"):
        return 0
    inputs = (t for t in instance.tensors if t.kind == "input" and t.home)
    peak = sum(tensor.size * instance.pool_named[tensor.home or ""].peak_weight for tensor in inputs)
    return figure(Objective.of(instance.objective, options.objective).weights.peak * peak)


def _without_proofs(plan: Plan, bound: Figure, why_none_fits: Callable[[Explanation | None], str]) -> Plan:
    """The plan without the proofs that hold for one form of the model alone."""
    if plan.bound is None or plan.bound > bound:
        plan = replace(plan, bound=bound, bound_by="the size of the inputs")
    if plan.found:
        return replace(plan, status="feasible")
    reason, explanation = plan.reason, plan.explanation
    if plan.status == "infeasible" or (explanation and explanation.proved):
        reason = why_none_fits(explanation)
        explanation = explanation and replace(explanation, text=reason, proved=False)
    return replace(plan, status="unknown", reason=reason, explanation=explanation)


def _why_no_loops_fit(explanation: Explanation | None) -> str:
    reason = "No plan fits with the loops and plans of subgraphs that were tried."
    if explanation and explanation.smallest_capacity:
        reason += f" With the best of them the head needs {explanation.smallest_capacity:,} bytes."
    return reason


def rewritten(instance: Instance, plan: Plan) -> Instance:
    """The instance that a plan's buffers and commands are for. Raises `InvalidPlanError` if there is none."""
    if plan.npu:
        from allocator.backends.ethos_u import routing
        from allocator.frontends.ethos_u.opaque import as_one_op

        if routing.is_velas_own(plan) and routing.is_compiled(instance):
            return as_one_op(instance, plan.pools, plan.npu.cycles or 0, routing.digest_of(instance))
    if plan.found and (rival := rival_of(instance)):
        from allocator.backends.ethos_u.unturned import is_plan_of

        return rival if is_plan_of(rival, plan) else instance
    if not is_rewritable(instance):
        if plan.rewrite and plan.rewrite.loops is not None and _record(instance).get("loops") is None:
            raise InvalidPlanError(["it has loops, so it is for a .tflite model with --cascade"])
        return instance
    if not (plan.rewrite or plan.found):
        return instance
    from allocator.backends.tflm.migration import implied_rewrite
    from allocator.backends.tflm.rewriter import Rewriter

    rewriter = Rewriter(instance, time_as_rows=bool(plan.rewrite and plan.rewrite.time_as_rows))
    rewrite = plan.rewrite or implied_rewrite(rewriter, plan)
    return rewriter.replayed(rewrite) if rewrite else instance
