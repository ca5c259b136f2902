"""Imports a model for TFLite Micro itself, with no hardware model."""

from allocator.backends.tflm.program import Program
from allocator.backends.tflm.selection.trials import best_program, why_no_loops
from allocator.backends.tflm.subgraphs import Callees
from allocator.formats.files import error_context
from allocator.frontends.layout import with_notes
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import described
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.scratch import check_given
from allocator.problem.instance import Instance


def import_model(
    data: bytes,
    file: str,
    options: RuntimeOptions | None = None,
    *,
    views: bool = False,
    cascade: bool = False,
    seconds: float = 4,
) -> Instance:
    """`file` only names the instance and any error. With `cascade`, loops are chosen in about `seconds`."""
    with error_context(file):
        model, options = load_model(data), options or RuntimeOptions()
        check_given(model, options.kernel_scratch)
        callees = Callees() if hazards.why_unreliable(model) else Callees(model, options)
        program, obstacle = Program(model, options, callees), cascade and why_no_loops(model, seconds)
        if cascade and not obstacle:
            program = best_program(program, callees, seconds)
        runs = [{"ops": list(run.ops), "rows": run.height} for run in program.runs or ()]
        more = {
            "subgraphs": bool(callees.rooms),
            "cascade": cascade,
            "loops": None if program.runs is None else runs,
        }
        instance = described(
            program.graph.instance_with_views(every_kind=views), model, options, data, file, more
        )
        return with_notes(instance, *[f"--cascade does nothing here, since {obstacle}."] * bool(obstacle))
