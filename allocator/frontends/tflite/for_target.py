"""Imports a model for a hardware model, on which the user's own compiler will run it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.formats.files import error_context
from allocator.formats.notes import with_notes
from allocator.formats.targets import Target
from allocator.frontends.estimate import estimated
from allocator.frontends.layout import with_views, with_windows
from allocator.frontends.tflite import hazards, npu
from allocator.frontends.tflite.importer import ModelGraph, described
from allocator.frontends.tflite.layers import layer_of
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.model import VALID, ModelTensor, Operator
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.rows import CONVOLUTIONS, paddings, rows_of, windows_of
from allocator.frontends.tflite.scratch import check_given
from allocator.frontends.tflite.sequences import with_time_as_rows
from allocator.frontends.tflite.views import views_of
from allocator.frontends.tflite.windows import reach, slides
from allocator.problem.instance import Instance

_TURNED = (
    "Its 1-D layers are planned with time along the height, which has the same bytes. Your compiler must "
    "drop the reshapes and transpositions between them, and let those that are left share their bytes."
)


def import_for_target(
    data: bytes, file: str, target: Target, options: RuntimeOptions, *, views: bool, cascade: bool
) -> Instance:
    """The model's instance on the target. `file` only names the instance and any error."""
    with error_context(file):
        if options.arena_size is not None:
            raise InputError("--arena-size is for TFLite Micro's arena; with a --target, give --capacity")
        model = load_model(data)
        check_given(model, options.kernel_scratch)
        turned = with_time_as_rows(model) if cascade and not hazards.why_unreliable(model) else model
        graph = ModelGraph(turned, options, has_npu=npu.is_ethos_u(target))
        # Unless it is named, nothing is known of the target's kernels.
        instance = graph.instance(reshapes_in_place=options.overlap != "none")
        instance = described(instance, model, options, data, file, {})
        if views or cascade:
            instance = graph.with_exact_sizes(instance, graph.names)
        if views:
            instance = with_views(instance, {op.name: views_of(op, graph.names) for op in graph.operators})
        elif turned is not model:  # Our own reshapes must cost no memory.
            own = [op for op in graph.operators if op.kind == "RESHAPE" and op.origin is None]
            instance = with_views(instance, {op.name: views_of(op, graph.names) for op in own}, noted=False)
        if turned is not model:
            instance = with_notes(instance, _TURNED)
        if cascade:
            instance = _with_rows(graph, instance)
        return estimated(target, instance, {op.name: layer_of(op, graph.names) for op in graph.operators})


def _with_rows(graph: ModelGraph, instance: Instance) -> Instance:
    """The instance with the windows that let its ops run as stripes, and without the PADs that fold."""
    operators = {op.name: op for op in graph.operators}
    rows = {graph.names[t.index]: count for t in graph.subgraph.arena_tensors if (count := rows_of(t))}
    windows = {
        name: {graph.names[t.index]: w for t, w in windows_of(op).items()}
        for name, op in operators.items()
        if not graph.has_npu or npu.can_stripe(op)
    }
    instance, pads = _fold_pads(with_windows(instance, rows, windows), operators, graph.names)
    if not pads:
        return instance
    note = f"Your compiler must fold each of these into the convolutions that read it: {listed(pads)}."
    return with_notes(instance, note)


def _fold_pads(
    instance: Instance, operators: Mapping[str, Operator], names: Sequence[str]
) -> tuple[Instance, list[str]]:
    """Removes each PAD that all its readers could do as their own padding. Also returns their names."""
    ops, folded = dict(instance.op_named), []
    for name, pad in operators.items():
        sides = paddings(pad)
        padded = pad.outputs[0] if pad.outputs else None
        if (
            pad.kind != "PAD"
            or not (sides and padded and ops[name].has_windows)
            or names[padded.index] in instance.kept
        ):
            continue
        readers = {other: op for other, op in operators.items() if padded in op.inputs}
        if readers and all(
            ops[other].has_windows and _absorbs(op, padded, sides) for other, op in readers.items()
        ):
            source = ops.pop(name).inputs[0]
            folded.append(name)
            for other in readers:
                first, *rest = ops[other].inputs
                window = first.window and replace(first.window, pad=sides[1][0])
                ops[other] = replace(ops[other], inputs=[replace(source, window=window), *rest], overlaps=())
    used = {operand.tensor for op in ops.values() for _, operand in op.operands}
    dropped = {operand.tensor for name in folded for _, operand in instance.op_named[name].operands} - used
    tensors = [tensor for tensor in instance.tensors if tensor.name not in dropped]
    return replace(instance, tensors=tensors, ops=list(ops.values())), folded


def _absorbs(op: Operator, padded: ModelTensor, sides: Sequence[tuple[int, int]]) -> bool:
    """Whether an op can do a PAD itself, as an Ethos-U can: up to half a kernel, in line with the stride."""
    found = slides(op) if op.kind in CONVOLUTIONS and op.inputs[0] == padded else None
    if not found or op.options["Padding"] != VALID or any(sides[0] + sides[3]):
        return False
    halves = (length // 2 for length in reach(op))
    return all(
        max(before, after) <= half and (before == half or half <= slide.stride or before % slide.stride == 0)
        for (before, after), half, slide in zip(sides[1:3], halves, found, strict=True)
    )
