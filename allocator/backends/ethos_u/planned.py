"""Writes a plan as a model for an Ethos-U, if that passes every check and beats Vela's own file."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from allocator.backends.ethos_u.assembly import assembled
from allocator.backends.ethos_u.checks.equivalence import check_equivalent, check_same_outputs
from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.backends.ethos_u.choice import Candidate, best_of_vela
from allocator.backends.ethos_u.importing import record_of
from allocator.backends.ethos_u.routing import digest_of, is_velas_own
from allocator.backends.tflm import notes
from allocator.backends.tflm.planned import PlannedModel
from allocator.base.errors import InputError
from allocator.checker import check
from allocator.formats.files import error_context
from allocator.frontends.ethos_u.commands import CONSTANTS, NotUnderstoodError
from allocator.frontends.ethos_u.graph import StreamGraph
from allocator.frontends.ethos_u.importer import pool_sizes, read, with_time_along_height
from allocator.frontends.ethos_u.opaque import as_one_op, only_plan
from allocator.frontends.tflite.resizing import LayoutError
from allocator.problem.instance import Instance
from allocator.problem.plan import NpuModel, Plan, TflmArena

_CHECKED = (
    "The model was checked by interpreting its command streams: every layer and output equals Vela's. "
    "It has not run on a chip, so compare it with Vela's on your board."
)
_UNCHANGED = "The model is Vela's own."


class NpuWriter:
    """Writes plans as compiled models. Raises `InputError` unless the instance is of this very model."""

    def __init__(self, data: bytes, file: str, instance: Instance) -> None:
        self._data, self._file = data, file
        with error_context(file):
            digest, self._system, self._options, time_as_rows = record_of(instance)
            if digest != sha256(data).hexdigest():
                raise InputError("the instance was imported from another model; load this one and solve that")
            if instance.has_recomputation:
                raise InputError("a compiled model runs each op once, but this instance has 'recompute'")
            self._as_it_came = read(data, self._system)
            self._turned = with_time_along_height(data, self._as_it_came) if time_as_rows else None
            graph = (self._turned or self._as_it_came).graph
            if graph and not self._is_imported(graph, instance):
                raise InputError("the instance has changed since the import; load the model again")

    def planned(self, instance: Instance, plan: Plan) -> PlannedModel:
        """The best file for the plan's objective. Vela's own comes with a plan that describes just that."""
        with error_context(self._file):
            stock = best_of_vela(self._data, self._system, self._options, plan.weights)
            graph = ((record_of(instance).time_as_rows and self._turned) or self._as_it_came).graph
            chosen, said, warnings = stock, list[str](), list[str]()
            if not plan.found and (excess := stock.excess()):
                reason = f"{plan.reason} Vela's smallest model needs {excess}."
                explanation = plan.explanation and replace(plan.explanation, text=reason)
                return PlannedModel(replace(plan, reason=reason, explanation=explanation))
            if not plan.found:
                said = [f"No plan of ours fits, but Vela's does. {_UNCHANGED}"]
            elif graph and not is_velas_own(plan):
                check(instance, plan)
                try:
                    chosen, said = self._better(graph, instance, plan, stock)
                except (LayoutError, NotUnderstoodError, StreamFaultError) as error:
                    warnings = [f"Our own stream cannot be shown to be right: {error}. {_UNCHANGED}"]
        figures: dict[str, Any] = {"tflm": _arenas(chosen, stock), "npu": _figures(chosen, stock)}
        if excess := chosen.excess():
            reason = f"The best model that was found needs {excess}."
            plan = Plan(status="unknown", space=plan.space, weights=plan.weights, reason=reason)
            return PlannedModel(replace(plan, **figures), warnings=tuple(warnings))
        if chosen is stock:
            sizes = pool_sizes(stock.compiled, self._system)
            whole = as_one_op(instance, sizes, stock.cycles or 0, digest_of(instance))
            plan = replace(only_plan(whole, plan.weights), seconds=plan.seconds)
            check(whole, plan)
        said += notes.of_estimate(self._options)
        return PlannedModel(replace(plan, **figures), chosen.compiled.data, tuple(said), tuple(warnings))

    def _better(
        self, graph: StreamGraph, instance: Instance, plan: Plan, stock: Candidate
    ) -> tuple[Candidate, list[str]]:
        """The better file, and what to say of it. Ours is returned only once it has passed the checks."""
        if not graph.compiled.npu_ops:
            return stock, [f"Vela finds nothing in it for the NPU to run. {_UNCHANGED}"]
        compiled, claims = assembled(graph, instance, plan)
        own = Candidate(compiled, self._system, self._options)
        if own.rank(plan.weights) >= stock.rank(plan.weights):
            figures = f"{own.sram:,} bytes of SRAM and {own.cycles:,} cycles"
            return stock, [f"Nothing to gain: our best plan takes {figures}. {_UNCHANGED}"]
        check_equivalent(compiled, graph.compiled, claims, self._system.npu)
        if graph is not self._as_it_came.graph:
            check_same_outputs(compiled, self._as_it_came.compiled, self._system.npu)
        return own, [_CHECKED]

    def _is_imported(self, graph: StreamGraph, instance: Instance) -> bool:
        """Whether its plans can be lowered. That they are right is checked on the result."""

        def outline(instance: Instance) -> object:
            ops = [(op.name, op.parts, [each.tensor for _, each in op.operands]) for op in instance.ops or ()]
            return ops, [(tensor.name, tensor.size, tensor.rows, tensor.home) for tensor in instance.tensors]

        constants = self._system.pools[CONSTANTS].name
        if len(instance.pools) > len(self._system.pools) or any(
            p.source != constants for p in instance.paths
        ):
            return False
        return outline(instance) == outline(replace(instance, tensors=graph.tensors(), ops=graph.ops()))


def _arenas(chosen: Candidate, stock: Candidate) -> TflmArena:
    return TflmArena(
        arena=chosen.arena,
        head=chosen.arenas.head,
        stock_arena=stock.arena,
        stock_head=stock.arenas.head,
        changed=True,
        arenas=chosen.arenas.estimates,
    )


def _figures(chosen: Candidate, stock: Candidate) -> NpuModel:
    return NpuModel(
        rewritten=chosen is not stock,
        sram=chosen.sram,
        cycles=chosen.cycles,
        stream_bytes=chosen.compiled.stream_bytes,
        vela_sram=stock.sram,
        vela_cycles=stock.cycles,
        vela_stream_bytes=stock.compiled.stream_bytes,
    )
