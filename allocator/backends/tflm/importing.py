"""Imports a model for TFLite Micro itself, with no hardware model. It searches for nothing."""

from allocator.backends.tflm.loops.folding import turned
from allocator.backends.tflm.loops.stages import stage_of, why_no_loops
from allocator.backends.tflm.loops.streaming import NO_IMAGE, can_stream
from allocator.backends.tflm.skeleton import skeleton_of
from allocator.backends.tflm.subgraphs import has_subgraphs_to_plan
from allocator.base.errors import InputError
from allocator.formats.files import error_context
from allocator.formats.notes import with_notes
from allocator.frontends.tflite.importer import ModelGraph, described
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.scratch import check_given
from allocator.problem.instance import Instance


def import_model(
    data: bytes, file: str, options: RuntimeOptions, *, views: bool = False, cascade: bool = False
) -> Instance:
    """The model as it came, with its skeleton if `solve` may rewrite it. `file` names it and any error."""
    with error_context(file):
        model = load_model(data)
        check_given(model, options.kernel_scratch)
        cascade |= options.stream_input
        obstacle = why_no_loops(model) if cascade else None
        if options.stream_input and obstacle:
            raise InputError(f"its input cannot be streamed, since {obstacle}")
        if options.stream_input and not (can_stream(model) or can_stream(turned(model, options))):
            raise InputError(NO_IMAGE)
        may_loop = cascade and not obstacle and any(map(stage_of, model.main.operators))
        record: dict[str, object] = {"cascade": cascade, "views": views}
        if may_loop or options.stream_input or has_subgraphs_to_plan(model):
            record["model"] = skeleton_of(data, model)
        instance = ModelGraph(model, options).instance_with_views(every_kind=views)
        instance = described(instance, model, options, data, file, record)
        if obstacle:
            return with_notes(instance, f"--cascade does nothing here, since {obstacle}.")
        return instance
