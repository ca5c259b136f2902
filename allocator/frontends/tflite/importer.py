"""Turns a model's main subgraph into an instance whose peak is the head of TFLite Micro's arena."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import PurePath

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.formats.files import error_context
from allocator.formats.targets import Target
from allocator.frontends.estimate import estimated
from allocator.frontends.layout import with_notes, with_views, with_windows
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.layers import layer_of
from allocator.frontends.tflite.leads import allowed_overlaps
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, Model, ModelTensor, Operator, aligned, op_name
from allocator.frontends.tflite.notes import import_notes
from allocator.frontends.tflite.rows import fold_pads, rows_of, windows_of
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.frontends.tflite.views import views_of
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Kind, Op, Overlap, Tensor

OVERLAP_MODES = ("none", "tflm-reference")

_ARENA = Pool("arena", alignment=ARENA_ALIGNMENT)
_CONSTANTS = Pool("constants", kind="constant")
VARIABLES = Pool("variables", weight=0)
"""In the arena's tail, which the runtime lays out."""


def import_model(
    data: bytes,
    file: str,
    *,
    target: Target | None = None,
    overlap: str = "none",
    keep_inputs: bool = False,
    kernel_scratch: Mapping[str, int] | None = None,
    views: bool = False,
    cascade: bool = False,
) -> Instance:
    """`file` only names the instance and any error. `meta["notes"]` says what a user must know."""
    with error_context(file):
        graph = ModelGraph(load_model(data), overlap, keep_inputs, kernel_scratch or {})
        stem = PurePath(file).stem.encode(errors="replace").decode()  # A file's name need not be text.
        instance = graph.instance(stem, sha256(data).hexdigest())
        operators = dict(zip(graph.op_names, graph.model.main.operators, strict=True))
        if cascade and target is None:
            raise InputError("--cascade needs a --target, since TFLite Micro's own kernels run whole")
        if views or cascade:
            instance = graph.with_exact_sizes(instance)
        if views:
            instance = with_views(
                instance, {name: views_of(op, graph.names) for name, op in operators.items()}
            )
        if cascade:
            instance = graph.with_rows(instance, operators)
        if target is None:
            return instance
        return estimated(
            target, instance, {name: layer_of(op, graph.names) for name, op in operators.items()}
        )


class ModelGraph:
    """The main subgraph, under the names and with the constraints that its instance has."""

    def __init__(
        self, model: Model, overlap: str, keep_inputs: bool, kernel_scratch: Mapping[str, int]
    ) -> None:
        checked("overlap", fields.one_of(*OVERLAP_MODES), overlap)
        self.model, self.overlap, self.keep_inputs = model, overlap, bool(keep_inputs)
        self.scratch = scratch_requests(model, kernel_scratch)
        self.kernel_scratch = {key: int(size) for key, size in kernel_scratch.items()}
        self.op_names = [op_name(op, position) for position, op in enumerate(model.main.operators)]
        self.names = _unique_names(model.main.tensors, {_workspace(name) for name in self.op_names})
        self.in_arena = {tensor.index for tensor in model.main.arena_tensors}
        self.inputs = {tensor.index for tensor in model.main.inputs}
        self.outputs = {tensor.index for tensor in model.main.outputs}
        self.kept = self.outputs | self.inputs if keep_inputs else self.outputs
        self.written = {tensor.index for op in model.main.operators for tensor in op.outputs}

    def instance(self, name: str, digest: str) -> Instance:
        main = self.model.main
        read = {tensor.index for op in main.operators for tensor in op.given_inputs}
        used = sorted(read | self.written | self.inputs | self.outputs)
        workspaces = self._workspaces()
        tensors = [*(self._tensor(main.tensors[index]) for index in used), *workspaces.values()]
        ops: list[Op] = []
        last_effect: list[str] = []
        for own_name, op in zip(self.op_names, main.operators, strict=True):
            effects = hazards.has_effects(op)
            ops.append(self._op(own_name, op, workspaces.get(own_name), last_effect if effects else []))
            last_effect = [own_name] if effects else last_effect
        homes = {_ARENA.name, *(tensor.home for tensor in tensors)}
        options = {
            "overlap": self.overlap,
            "keep_inputs": self.keep_inputs,
            "kernel_scratch": self.kernel_scratch,
        }
        overlapping = any(op.overlaps for op in ops)
        meta: dict[str, object] = {
            "notes": import_notes(self.model, self.kernel_scratch, overlapping=overlapping),
            "tflite": {"sha256": digest, **options},
        }
        if reason := hazards.why_unreliable(self.model):
            meta["unreliable"] = reason
        return Instance(
            name=name,
            pools=[pool for pool in (_ARENA, _CONSTANTS, VARIABLES) if pool.name in homes],
            tensors=tensors,
            ops=ops,
            reorder=hazards.why_order_is_fixed(self.model) is None,
            meta=meta,
        )

    def with_exact_sizes(self, instance: Instance) -> Instance:
        """Without the padding to the arena's alignment, which is no part of any row or view."""
        sizes = {self.names[tensor.index]: tensor.size for tensor in self.model.main.arena_tensors}
        return replace(
            instance, tensors=[replace(t, size=sizes.get(t.name, t.size)) for t in instance.tensors]
        )

    def with_rows(self, instance: Instance, operators: Mapping[str, Operator]) -> Instance:
        rows = {self.names[t.index]: count for t in self.model.main.arena_tensors if (count := rows_of(t))}
        windows = {
            name: {self.names[t.index]: w for t, w in windows_of(op).items()}
            for name, op in operators.items()
        }
        instance, pads = fold_pads(with_windows(instance, rows, windows), operators, self.names)
        note = f"Your compiler must fold each of these into the convolutions that read it: {listed(pads)}."
        return with_notes(instance, *[note] * bool(pads))

    def _tensor(self, tensor: ModelTensor) -> Tensor:
        name, index = self.names[tensor.index], tensor.index
        if tensor.constant:
            return Tensor(name, tensor.stored, kind="constant", home=_CONSTANTS.name)
        if tensor.variable:
            return Tensor(name, tensor.size, kind="state", home=VARIABLES.name)
        kind: Kind = "output" if index in self.outputs else "intermediate"
        if index not in self.written:
            kind = "input"
        size = aligned(tensor.size) if index in self.in_arena else 0
        return Tensor(name, size, kind=kind, home=_ARENA.name, keep=kind == "input" and index in self.kept)

    def _workspaces(self) -> dict[str, Tensor]:
        """Room for what the runtime places itself while an op runs: scratch, and called subgraphs.

        It is one block, so that the runtime's first fit finds room for all of an op's requests.
        """
        subgraph_size = cache(lambda index: head_size(self.model, self.scratch, {}, entry=index))
        found = {}
        for name, op, requests in zip(self.op_names, self.model.main.operators, self.scratch[0], strict=True):
            if size := sum(map(aligned, requests)) + max(map(subgraph_size, op.calls), default=0):
                found[name] = Tensor(_workspace(name), size, kind="intermediate", home=_ARENA.name)
        return found

    def _op(self, name: str, op: Operator, workspace: Tensor | None, after: list[str]) -> Op:
        inputs = dict.fromkeys(self.names[tensor.index] for tensor in op.given_inputs)
        outputs = [*dict.fromkeys(self.names[tensor.index] for tensor in op.outputs)]
        overlaps = [
            Overlap(outputs[0], self.names[source.index], lead)
            for source, lead in (allowed_overlaps(op) if self.overlap == "tflm-reference" else ())
            if {source.index, op.outputs[0].index} <= self.in_arena and source.index not in self.kept
        ]
        outputs += [workspace.name] if workspace else []
        return Op(name, [*inputs], outputs, after=after, overlaps=overlaps)


def _workspace(op: str) -> str:
    return f"{op}.scratch"


def _unique_names(tensors: tuple[ModelTensor, ...], taken: set[str]) -> list[str]:
    """A name that is missing or repeated gets the tensor's index."""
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
