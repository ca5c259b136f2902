"""Writes a plan into its model, if that is safe and beats the runtime's own planner, and sizes the arena."""

from dataclasses import dataclass, replace

from allocator.base.errors import AllocatorError, InputError
from allocator.checker import check
from allocator.firmware import notes
from allocator.firmware.arena import Arenas
from allocator.firmware.loops.protection import unprotected
from allocator.firmware.program import Placed, Program
from allocator.firmware.recovery import import_record, program_of
from allocator.firmware.verification import Verification, verify
from allocator.firmware.writing import written
from allocator.formats.files import error_context
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import ARENA
from allocator.frontends.tflite.loading import LARGEST_ARENA
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan, TflmArena, figure


@dataclass(frozen=True)
class PlannedModel:
    """The bytes of a `.tflite` file, and what its user should know."""

    plan: Plan
    """With its `tflm` figures. If those exceed a limit there is no plan, and no `data`."""
    data: bytes = b""
    notes: tuple[str, ...] = ()
    verification: Verification | None = None


def planned_model(data: bytes, file: str, instance: Instance, plan: Plan) -> PlannedModel:
    """The model with the plan's order and offsets. `instance` must have been imported from `data`."""
    with error_context(file):
        program = program_of(data, instance)
        if not plan.found:
            return PlannedModel(_claiming_no_more(plan, instance))
        check(instance, plan)
        capacity = next((pool.capacity for pool in instance.pools if pool.name == ARENA.name), None)
        result = _better_model(data, program, plan, capacity)
        if program.options.verify:
            result = _verified(data, program, result)
        if fault := _exceeded_limit(program, instance, result.plan, capacity):
            status = Plan(status="unknown", space=plan.space, weights=plan.weights, seconds=plan.seconds)
            return PlannedModel(
                replace(status, reason=fault, tflm=result.plan.tflm), verification=result.verification
            )
        return replace(result, plan=_claiming_no_more(result.plan, instance))


def _better_model(data: bytes, program: Program, plan: Plan, capacity: int | None) -> PlannedModel:
    original, options = program.original, program.options
    stock = Arenas(original, options, {})
    if reason := hazards.why_no_plan_is_safe(original):
        return _unplanned(data, program, plan, None, f"No plan is safe, since {reason}")
    placed = _safely_placed(program, plan)
    own = Arenas(placed.model, options, placed.offsets)
    if not program.kept_inputs and (reason := notes.why_no_gain(own, stock, capacity)):
        return _unplanned(data, program, plan, stock, reason)
    if own.head > LARGEST_ARENA:
        raise InputError(f"the plan needs {own.head:,} bytes, and TFLite Micro addresses less than 2 GiB")
    result = written(data, original, placed, overlap=options.overlap, rewrites=program.runs is not None)
    figures = TflmArena(
        arena=own.size, head=own.head, stock_arena=stock.size, stock_head=stock.head, changed=True
    )
    said = notes.of_planned_model(program, placed, len(result) - len(data))
    return PlannedModel(replace(plan, tflm=figures), result, (*said, *notes.of_estimate(options)))


def _safely_placed(program: Program, plan: Plan) -> Placed:
    placed = program.placed(plan)
    reordered = any(order != sorted(order) for order in placed.orders.values())
    if reordered and (reason := hazards.why_order_is_fixed(program.original)):
        raise InputError(f"the plan reorders the operators, but {reason}; solve with --keep-order")
    if fault := unprotected(placed.model, placed.offsets):
        raise AllocatorError(f"the rewritten model is not safe: {fault}")
    return placed


def _unplanned(data: bytes, program: Program, plan: Plan, stock: Arenas | None, reason: str) -> PlannedModel:
    """Without `stock`, not even the runtime's own figures can be worked out."""
    result, outcome = data, "The model is left unchanged."
    if PLAN_NAME in program.original.metadata:  # That plan may rest on other kernels than this one does.
        result, outcome = (
            written(data, program.original),
            "Its earlier plan is cleared, so the runtime plans it.",
        )
    if stock is None:
        return PlannedModel(plan, result, (f"{reason}. {outcome}",))
    figures = TflmArena(
        arena=stock.size,
        head=stock.head,
        stock_arena=stock.size,
        stock_head=stock.head,
        changed=result != data,
    )
    said = (f"{reason}. {outcome}", *notes.of_estimate(program.options))
    return PlannedModel(replace(plan, tflm=figures), result, said)


def _verified(data: bytes, program: Program, result: PlannedModel) -> PlannedModel:
    # The stock figures are those of the runtime's own planner, whatever plan the file came with.
    found = verify(
        written(data, program.original) if PLAN_NAME in program.original.metadata else data, result.data
    )
    plan = result.plan
    if found.planned and program.options.measures:
        figures = TflmArena(
            arena=found.planned.size,
            head=found.planned.head,
            stock_arena=found.original.size,
            stock_head=found.original.head,
            measured=True,
            changed=result.data != data,
        )
        plan = replace(plan, tflm=figures)
    return replace(result, plan=plan, notes=(*result.notes, found.text), verification=found)


def _exceeded_limit(program: Program, instance: Instance, plan: Plan, head: int | None) -> str | None:
    """The solver knows neither the tail nor where the runtime puts what is left to it."""
    arena, figures = program.options.arena_size, plan.tflm
    if figures is None:
        return None if arena is None and head is None else "The arena of this model cannot be worked out."
    if head is not None and figures.head > head:
        return (
            f"With what the runtime places itself, the arena's head is {figures.head:,} bytes, which is more "
            f"than the capacity of {head:,}."
        )
    if arena is not None and figures.arena > arena:
        return notes.of_small_arena(
            program.options, figures.arena, cascade=bool(import_record(instance).get("cascade"))
        )
    return None


def _claiming_no_more(plan: Plan, instance: Instance) -> Plan:
    """Loops and the plans of subgraphs were fixed before the solve, so its proofs do not cover others."""
    record = import_record(instance)
    if plan.status == "infeasible" and (record.get("cascade") or record.get("subgraphs")):
        reason = f"With the loops and the plans of subgraphs that were chosen first: {plan.reason}"
        explanation = plan.explanation and replace(plan.explanation, text=reason, proved=False)
        return replace(plan, status="unknown", reason=reason, explanation=explanation)
    if plan.found and record.get("cascade"):
        inputs = sum(tensor.size for tensor in instance.tensors if tensor.kind == "input")
        bound = min(plan.bound or 0, figure(plan.weights.peak * inputs))
        return replace(plan, status="feasible", bound=bound, bound_by="the size of the inputs")
    return plan
