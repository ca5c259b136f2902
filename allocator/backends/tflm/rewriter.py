"""Applies a choice of loops to an imported instance, and keeps its owner's changes since the import."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from allocator.backends.tflm.inner import Recorded
from allocator.backends.tflm.loops.stages import why_no_loops
from allocator.backends.tflm.program import ModelProgram
from allocator.backends.tflm.record import record_of
from allocator.backends.tflm.skeleton import model_of
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.errors import InputError, InvalidPlanError
from allocator.frontends.tflite.importer import ModelGraph
from allocator.problem.instance import Instance
from allocator.problem.plan import Rewrite, TflmLoop

T = TypeVar("T")


class Rewriter:
    """Rewrites an instance that carries its model's skeleton. With `time_as_rows`, it turns 1-D layers."""

    def __init__(self, instance: Instance, *, time_as_rows: bool = False) -> None:
        self.instance, self._record, self.time_as_rows = instance, record_of(instance), time_as_rows
        self.model, self.options = model_of(self._record.skeleton), self._record.options
        self.may_loop = self._record.cascade and not why_no_loops(self.model)
        self.least_loops: tuple[()] | None = () if self.options.stream_input else None
        """The choice that changes the model least. One whose input is streamed never stays as it came."""
        self._imported = self._instance_of(ModelGraph(self.model, self.options))

    @cached_property
    def changed_ops(self) -> set[str]:
        """The ops that are not as they were imported, or whose outputs are not. No loop may hide them."""
        given, imported = self.instance, self._imported
        tensors = _changed(given.tensor_named, imported.tensor_named)
        writers = {op.name for op in given.ops or () if any(each.tensor in tensors for each in op.outputs)}
        return writers | _changed(given.op_named, imported.op_named).keys()

    def program(self, loops: Sequence[TflmLoop] | None, callees: Callees, recorded: Recorded) -> ModelProgram:
        if loops is not None and not self.may_loop:
            raise InputError("it has loops, which need --cascade and a model that can have them")
        return ModelProgram(
            self.model,
            self.options,
            callees,
            loops,
            recorded,
            time_as_rows=self.time_as_rows,
            digest=str(self._record.digest),
        )

    def applied(self, program: ModelProgram) -> Instance:
        """The instance of a program. Raises `InputError` if that cannot keep the owner's changes."""
        given, imported, own = self.instance, self._imported, self._instance_of(program.graph)
        if not given.reorder and list(given.op_named) != list(imported.op_named):
            raise InputError("the order of its ops has changed since the import")
        record = {key: value for key, value in given.meta["tflite"].items() if key != "model"}
        record["subgraphs"] = program.has_planned_subgraphs
        record["loops"] = program.rewrite.to_dict().get("loops")
        record["time_as_rows"] = program.time_as_rows
        if program.stream:
            record["streamed"] = program.stream.to_dict()
        return replace(
            given,
            tensors=_merged(given.tensor_named, imported.tensor_named, own.tensor_named),
            ops=_merged(given.op_named, imported.op_named, own.op_named),
            meta={**given.meta, "tflite": record},
        )

    def replayed(self, rewrite: Rewrite) -> Instance:
        """The instance that a plan with this record is for."""
        recorded = {each.name: each for each in rewrite.inner}
        try:
            callees = Callees(self.model, self.options, recorded=recorded)
            return self.applied(self.program(rewrite.loops, callees, recorded))
        except InputError as error:
            raise InvalidPlanError([f"its rewrite does not suit the instance: {error.cause}"]) from None

    def _instance_of(self, graph: ModelGraph) -> Instance:
        return graph.instance_with_views(every_kind=self._record.views)


def _changed(given: Mapping[str, T], imported: Mapping[str, T]) -> dict[str, T]:
    return {name: each for name, each in given.items() if each != imported.get(name)}


def _merged(given: Mapping[str, T], imported: Mapping[str, T], rewritten: Mapping[str, T]) -> list[T]:
    """The rewritten tensors or ops with the owner's changes, unless both have changed the same one."""
    changed = _changed(given, imported)
    for name in (*changed, *(imported.keys() - given.keys())):
        if name not in given or rewritten.get(name) != imported.get(name):
            raise InputError(f"{name!r} has changed since the import")
    return list({**rewritten, **changed}.values())
