"""Turns a model's subgraph into an instance whose peak is the head of TFLite Micro's arena."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from hashlib import sha256
from typing import NamedTuple

from allocator.formats.files import stem_of
from allocator.frontends.layout import with_views
from allocator.frontends.tflite import hazards, npu
from allocator.frontends.tflite.leads import allowed_overlaps
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, Model, ModelTensor, Operator, aligned
from allocator.frontends.tflite.notes import import_notes
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import overrun_of, requests_of, scratch_requests
from allocator.frontends.tflite.views import views_of
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Kind, Op, Overlap, Tensor

ARENA = Pool("arena", alignment=ARENA_ALIGNMENT)
_CONSTANTS = Pool("constants", kind="constant")
VARIABLES = Pool("variables", weight=0)
"""The pool of variable tensors, which lie in the arena's tail, where the runtime places them."""


class Room(NamedTuple):
    """Bytes that are planned apart, for a loop or a called subgraph. They start `owner`'s workspace."""

    size: int
    owner: str
    sizes: Mapping[int, int] = {}
    """The sizes of the outputs that a loop writes past the end of."""
    leads: Mapping[int, int] = {}
    """The lead of a loop's last output over each input that it may overwrite."""


def described(
    instance: Instance,
    model: Model,
    options: RuntimeOptions,
    data: bytes,
    file: str,
    record: Mapping[str, object],
) -> Instance:
    """The instance with the file's name, its notes, and what is needed to write a plan into the model."""
    overlapping = options.overlap != "none" and any(op.overlaps for op in instance.ops or ())
    meta: dict[str, object] = {
        "notes": import_notes(model, options, overlapping=overlapping),
        "tflite": {
            "sha256": sha256(data).hexdigest(),
            **options.to_dict(),
            **record,
        },
    }
    if reason := hazards.why_unreliable(model):
        meta["unreliable"] = reason
    return replace(instance, name=stem_of(file), meta=meta)


class ModelGraph:
    """One subgraph, under the names and with the constraints that its instance has."""

    def __init__(
        self,
        model: Model,
        options: RuntimeOptions,
        index: int = 0,
        rooms: Mapping[str, Room] | None = None,
        *,
        has_npu: bool = False,
    ) -> None:
        self.has_npu = has_npu
        self.model, self.options, self.index, self.subgraph = model, options, index, model.subgraphs[index]
        self.operators, self._rooms = self.subgraph.operators, rooms or {}
        self.names = _unique_names(self.subgraph.tensors, {workspace(op.name) for op in self.operators})
        self.in_arena = {tensor.index for tensor in self.subgraph.arena_tensors}
        self._sizes = {index: size for room in self._rooms.values() for index, size in room.sizes.items()}
        self.inputs = {tensor.index for tensor in self.subgraph.inputs}
        self.outputs = {tensor.index for tensor in self.subgraph.outputs}
        self.kept = self.outputs | self.inputs if options.keep_inputs and not index else self.outputs
        self.written = {tensor.index for op in self.operators for tensor in op.outputs}

    def instance(self, *, reshapes_in_place: bool = True) -> Instance:
        read = {tensor.index for op in self.operators for tensor in op.given_inputs}
        used = sorted(read | self.written | self.inputs | self.outputs)
        workspaces = self._workspaces()
        tensors = [*(self._tensor(self.subgraph.tensors[index]) for index in used), *workspaces.values()]
        ops: list[Op] = []
        last_effect: list[str] = []
        for op in self.operators:
            effects = hazards.has_effects(op)
            made = self._op(op, workspaces, last_effect if effects else [])
            ops.append(made if reshapes_in_place else replace(made, overlaps=()))
            last_effect = [op.name] if effects else last_effect
        homes = {ARENA.name, *(tensor.home for tensor in tensors)}
        return Instance(
            pools=[pool for pool in (ARENA, _CONSTANTS, VARIABLES) if pool.name in homes],
            tensors=tensors,
            ops=ops,
            reorder=not (self.options.keep_order or hazards.why_order_is_fixed(self.model)),
        )

    def instance_with_views(self, *, every_kind: bool = False) -> Instance:
        """The instance for TFLite Micro.

        Views weaken the bounds, so by default only large concatenations have them.
        """
        largest = max(map(self._operand_bytes, self.operators), default=0)
        enlarged = {self.names[index] for index in self._sizes}
        views = {
            op.name: [v for v in views_of(op, self.names) if enlarged.isdisjoint((v.input, v.output))]
            for op in self.operators
            if every_kind or (op.kind == "CONCATENATION" and 2 * self._operand_bytes(op) >= largest)
        }
        viewed = {name for each in views.values() for view in each for name in (view.input, view.output)}
        return (
            with_views(self.with_exact_sizes(self.instance(), viewed), views, noted=False)
            if viewed
            else self.instance()
        )

    def _operand_bytes(self, op: Operator) -> int:
        return sum(t.size for t in op.operands if t.index in self.in_arena)

    def with_exact_sizes(self, instance: Instance, names: Collection[str]) -> Instance:
        """The instance without those tensors' padding to the alignment, which is in no row or view."""
        sizes = {self.names[tensor.index]: tensor.size for tensor in self.subgraph.arena_tensors}
        exact = sizes.keys() & names
        tensors = [replace(t, size=sizes[t.name]) if t.name in exact else t for t in instance.tensors]
        return replace(instance, tensors=tensors)

    def _tensor(self, tensor: ModelTensor) -> Tensor:
        name, index = self.names[tensor.index], tensor.index
        if tensor.constant:
            return Tensor(name, tensor.stored, kind="constant", home=_CONSTANTS.name)
        if tensor.variable:
            return Tensor(name, tensor.size, kind="state", home=VARIABLES.name)
        kind: Kind = "output" if index in self.outputs else "intermediate"
        if index not in self.written:
            kind = "input"
        size = aligned(self._sizes.get(index, tensor.size)) if index in self.in_arena else 0
        return Tensor(name, size, kind=kind, home=ARENA.name, keep=kind == "input" and index in self.kept)

    def _workspaces(self) -> dict[str, Tensor]:
        """Each op's workspace: its room, then what the runtime places itself, such as scratch.

        It is one block, so that the runtime's first fit finds space for all of an op's requests.
        """
        model, given = self.model, self.options.kernel_scratch

        @cache
        def left_to_runtime(index: int) -> int:
            kernels = self.options.reserved_kernels
            return max(head_size(model, scratch_requests(model, given, each), {}, index) for each in kernels)

        sizes = Counter[str]()
        for op in self.operators:
            room = self._rooms.get(op.name) or Room(max(map(left_to_runtime, op.calls), default=0), op.name)
            sizes[room.owner] = max(sizes[room.owner], room.size + self._scratch_size(op))
        return {
            name: Tensor(workspace(name), size, kind="intermediate", home=ARENA.name)
            for name, size in (+sizes).items()
        }

    def _scratch_size(self, op: Operator) -> int:
        if self.has_npu and npu.may_run(op):
            return npu.workspace_size(op, self.options.kernel_scratch)
        return scratch_size(op, self.options)

    def _op(self, op: Operator, workspaces: Collection[str], after: list[str]) -> Op:
        inputs = [*dict.fromkeys(self.names[tensor.index] for tensor in op.given_inputs)]
        outputs = [*dict.fromkeys(self.names[tensor.index] for tensor in op.outputs)]
        room = self._rooms.get(op.name) or Room(0, op.name)
        leads = {source.index: lead for source, lead in allowed_overlaps(op, self.options.overlap)}
        overlaps = [
            Overlap(outputs[-1], self.names[source], lead)
            for source, lead in {**leads, **room.leads}.items()
            if {source, op.outputs[-1].index} <= self.in_arena and source not in self.kept
        ]
        if room.owner in workspaces:
            (outputs if room.owner == op.name else inputs).append(workspace(room.owner))
        return Op(op.name, inputs, outputs, after=after, overlaps=overlaps)


def scratch_size(op: Operator, options: RuntimeOptions) -> int:
    """What the plan reserves for an op's requests, or for what it writes beyond them."""
    given = options.kernel_scratch
    return max(
        max(sum(map(aligned, requests_of(op, given, kernels))), aligned(overrun_of(op, given, kernels)))
        for kernels in options.reserved_kernels
    )


def workspace(op: str) -> str:
    return f"{op}.scratch"


def _unique_names(tensors: tuple[ModelTensor, ...], taken: set[str]) -> list[str]:
    """A name for each tensor. One that is missing or repeated gets the tensor's index."""
    uses = Counter([*(tensor.name for tensor in tensors), *taken])
    names = []
    for tensor in tensors:
        name = tensor.name
        if not name or uses[name] > 1:
            name = f"{name or 'tensor'}#{tensor.index}"
            while name in uses:
                name += "'"
        names.append(name)
    return names
