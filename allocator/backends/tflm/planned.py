"""Writes a plan into its model, if that is safe and beats the runtime's own planner, and sizes the arena."""

from dataclasses import dataclass, replace

from allocator.backends.tflm import changes, input_floor, notes
from allocator.backends.tflm.arena import Arena, Arenas, why_no_gain
from allocator.backends.tflm.claims import capacity_of, judged
from allocator.backends.tflm.loops.protection import unprotected
from allocator.backends.tflm.program import ModelProgram, Placed
from allocator.backends.tflm.recovery import checked_record, program_of
from allocator.backends.tflm.stand_in import stand_in
from allocator.backends.tflm.table import misread
from allocator.backends.tflm.verification import Verification, verify
from allocator.backends.tflm.writing import written
from allocator.base.errors import AllocatorError, InputError
from allocator.checker import check
from allocator.formats.files import error_context
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.loading import LARGEST_ARENA, load_model
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.frontends.tflite.options import HOST
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan, TflmArena


@dataclass(frozen=True)
class PlannedModel:
    """The bytes of a `.tflite` file, and what its user should know."""

    plan: Plan
    """The plan with its `tflm` figures. If those exceed a limit there is no plan, and no `data`."""
    data: bytes = b""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Notes that even a quiet build must show."""
    details: tuple[str, ...] = ()
    """Notes that ask nothing of the user, which the summary leaves to `--verbose`."""
    cost: str = ""
    verification: Verification | None = None


class ModelWriter:
    """Writes plans into a model. Raises `InputError` unless those of the instance can go into this one."""

    def __init__(self, data: bytes, file: str, instance: Instance, prefix: str | None = None) -> None:
        """`prefix` starts the names in the header that is written beside the model, if there is one."""
        self._data, self._file, self._prefix = data, file, prefix or changes.ANY_NAME
        with error_context(file):
            self._original = load_model(data)
            self._record = checked_record(data, self._original, instance)
            self._options = self._record.options
            # Whether the bytes can be patched does not depend on the plan.
            cleared = written(data, self._original)
        # An earlier plan may rest on other kernels than this one does.
        self._unplanned = cleared if PLAN_NAME in self._original.metadata else data
        self._stock = Arenas(self._original, self._options, {})

    def planned(self, instance: Instance, plan: Plan) -> PlannedModel:
        """The model with the plan's order and offsets, given the instance as the plan rewrites it."""
        result = PlannedModel(plan)
        if plan.found:
            with error_context(self._file):
                check(instance, plan)
                recorded = {each.name: each for each in plan.rewrite.inner} if plan.rewrite else {}
                program = program_of(self._original, instance, recorded)
                if self._options.stream_input and not program.stream:
                    raise InputError("the plan is for a model that holds its input whole; solve again")
                result = self._better_model(program, plan, capacity_of(instance))
                result = self._verified(result, program) if self._options.verify else result
        plan = judged(result.plan, instance, self._record, self._stock.head)
        return (
            replace(result, plan=plan) if plan.found else PlannedModel(plan, verification=result.verification)
        )

    def _better_model(self, program: ModelProgram, plan: Plan, capacity: int | None) -> PlannedModel:
        options = self._options
        outcome = "The model is left unchanged."
        if self._unplanned != self._data:
            outcome = "Its earlier plan is cleared, so the runtime plans it."
        if reason := hazards.why_no_plan_is_safe(self._original):
            warnings = [
                f"No plan is safe, since {reason}. {outcome}",
                *notes.of_refusals(self._original, options),
            ]
            return PlannedModel(plan, self._unplanned, warnings=tuple(warnings))
        placed = self._safely_placed(program, plan, capacity)
        own = Arenas(placed.model, options, placed.offsets)
        cost, details = "", list[str]()
        if not program.must_be_written and (reason := why_no_gain(own, self._stock, capacity)):
            model, data, own, said = self._original, self._unplanned, self._stock, [f"{reason}. {outcome}"]
        elif own.head > LARGEST_ARENA:
            raise InputError(f"the plan needs {own.head:,} bytes, and TFLite Micro addresses less than 2 GiB")
        else:
            model, data = placed.model, written(self._data, self._original, placed, overlap=options.overlap)
            said = [
                *changes.duties(program, placed, self._prefix),
                *notes.of_old_runtimes(placed, own, options),
            ]
            cost, details = changes.cost(program, len(data) - len(self._data)), [*changes.details(program)]
        warnings = [*notes.of_refusals(self._original, options), *notes.of_other_kernels(own, capacity)]
        defects = [*notes.of_cmsis_nn(model, options), *notes.of_esp_nn(model, own, options)]
        if options.kernels:
            warnings += defects
        else:
            said += defects
        said += [*notes.of_estimate(options), *input_floor.advice(program, plan)]
        plan = replace(plan, tflm=self._figures(own, changed=data != self._data))
        return PlannedModel(
            plan, data, tuple(said), tuple(warnings), (*details, notes.of_two_memories(own)), cost
        )

    def _safely_placed(self, program: ModelProgram, plan: Plan, capacity: int | None) -> Placed:
        placed = program.placed(plan, capacity)
        orders = (
            [op.origin for op in each.operators if op.origin is not None] for each in placed.model.subgraphs
        )
        reordered = any(order != sorted(order) for order in orders)
        if reordered and (reason := hazards.why_order_is_fixed(self._original)):
            raise InputError(f"the plan reorders the operators, but {reason}; solve with --keep-order")
        fault = misread(placed.model, placed.offsets, is_mirrored=placed.is_mirrored)
        if fault := fault or unprotected(placed.model, placed.offsets):
            raise AllocatorError(f"the planned model is not safe: {fault}")
        return placed

    def _figures(self, own: Arenas, *, changed: bool) -> TflmArena:
        return TflmArena(
            arena=max(own.estimates.values()),
            head=own.head,
            stock_arena=max(self._stock.estimates.values()),
            stock_head=self._stock.head,
            changed=changed,
            arenas=own.estimates,
        )

    def _verified(self, result: PlannedModel, program: ModelProgram) -> PlannedModel:
        data, plan = result.data, result.plan
        if program.stream:
            data = written(self._data, self._original, stand_in(program.placed(plan), program.stream))
        found = verify(self._unplanned, data, is_stand_in=bool(program.stream))
        if plan.tflm and found.planned and self._options.measures:
            plan = replace(plan, tflm=_raised(plan.tflm, found.planned, found.original))
        return replace(result, plan=plan, notes=(*result.notes, found.text), verification=found)


def _raised(figures: TflmArena, own: Arena, stock: Arena) -> TflmArena:
    """The figures, raised to what the host needs. That says nothing of a device, so it lowers none."""
    return replace(
        figures,
        arena=max(figures.arena, own.size),
        head=max(figures.head, own.head),
        stock_arena=max(figures.stock_arena, stock.size),
        stock_head=max(figures.stock_head, stock.head),
        measured=own.size >= figures.arena,
        arenas={**figures.arenas, HOST.name: max(figures.arenas.get(HOST.name, 0), own.size)},
    )
