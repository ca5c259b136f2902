"""What the summary tells the user about an imported model."""

from collections.abc import Mapping

from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.model import Model, op_name
from allocator.frontends.tflite.scratch import KNOWN_CUSTOM_OPS

OVERLAP_WARNING = (
    "Outputs may overwrite inputs in the order of TFLite Micro's reference kernels. This plan is "
    "UNSAFE with optimised kernels such as CMSIS-NN; for those, use --overlap none."
)


def import_notes(model: Model, kernel_scratch: Mapping[str, int], *, overlapping: bool) -> list[str]:
    if hazards.compiled_for_ethos_u(model):
        return [
            "This model is compiled for Ethos-U: Vela has fixed its memory, and these figures are not its "
            "arena. Plan the model from before Vela, with --target."
        ]
    notes = []
    if overlapping:
        notes.append(OVERLAP_WARNING)
    if reason := hazards.why_no_plan_is_safe(model):
        notes.append(f"These figures cannot be relied on: {reason}.")
    if reason := hazards.why_order_is_fixed(model):
        notes.append(f"The operators keep their order, since {reason}.")
    if left := _left_to_runtime(model):
        notes.append(f"Left to the runtime: {'; '.join(left)}.")
    if unknown := _unknown_custom_ops(model, kernel_scratch):
        notes.append(
            f"No scratch is reserved for the custom ops {', '.join(map(repr, unknown))}; "
            "if their kernels ask for any, give it with --kernel-scratch."
        )
    return notes


def _left_to_runtime(model: Model) -> list[str]:
    left = []
    if variables := [t for subgraph in model.subgraphs for t in subgraph.tensors if t.variable]:
        size = sum(tensor.size for tensor in variables)
        left.append(f"variable tensors ({len(variables)}, of {size:,} bytes in all), in the arena's tail")
    if any(op.kind == "VAR_HANDLE" for op in model.operators):
        left.append("resource variables, in the arena's tail")
    if others := len(model.subgraphs) - 1:
        left.append(f"subgraphs beyond the main one ({others}), with room reserved where they are called")
    if forced := hazards.forced_to_runtime(model) & {t.index for t in model.main.arena_tensors}:
        left.append(f"tensors that share an index with a variable of another subgraph ({len(forced)})")
    return left


def _unknown_custom_ops(model: Model, kernel_scratch: Mapping[str, int]) -> list[str]:
    labels = {
        op.label
        for index, subgraph in enumerate(model.subgraphs)
        for position, op in enumerate(subgraph.operators)
        if op.kind == "CUSTOM" and op_name(op, position, index) not in kernel_scratch
    }
    return sorted(labels - KNOWN_CUSTOM_OPS - kernel_scratch.keys())
