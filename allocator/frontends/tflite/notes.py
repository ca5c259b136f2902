"""What the summary tells the user about an imported model."""

from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.model import MARK_NAME, Model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.scratch import KNOWN_CUSTOM_OPS

OVERLAP_WARNINGS = {
    "tflm-reference": "Outputs may overwrite inputs in the order of TFLite Micro's reference kernels. This "
    "plan is UNSAFE with optimised kernels; for CMSIS-NN use --overlap cmsis-nn, and for others none.",
    "cmsis-nn": "Outputs may overwrite inputs in the order of CMSIS-NN and the reference kernels. This plan "
    "is UNSAFE with other kernels, such as ESP-NN or Xtensa's; for those, use --overlap none.",
}


def import_notes(model: Model, options: RuntimeOptions, *, overlapping: bool) -> list[str]:
    if hazards.compiled_for_ethos_u(model):
        notes = [
            "This model is compiled for Ethos-U. Vela has fixed its memory and reports its arena, which "
            f"these figures are not; {hazards.BEFORE_VELA}."
        ]
        if MARK_NAME in model.metadata:
            notes.append(
                "It was planned before Vela compiled it, so it will not start: give Vela the original model."
            )
        return notes
    notes = []
    if overlapping:
        notes.append(OVERLAP_WARNINGS[options.overlap])
    earlier = bytes(model.metadata.get(MARK_NAME, b"")).strip().decode(errors="replace")
    if earlier in OVERLAP_WARNINGS:
        notes.append(
            f"This file already has a plan made with --overlap {earlier}, which is UNSAFE with other "
            "kernels. A model written from it keeps nothing of that plan."
        )
    if reason := hazards.why_no_plan_is_safe(model):
        notes.append(f"These figures cannot be relied on: {reason}.")
    if reason := hazards.why_order_is_fixed(model):
        notes.append(f"The operators keep their order, since {reason}.")
    if left := _left_to_runtime(model):
        notes.append(f"Left to the runtime: {'; '.join(left)}.")
    return notes + _custom_ops(model, options)


def _left_to_runtime(model: Model) -> list[str]:
    left = []
    if variables := [t for subgraph in model.subgraphs for t in subgraph.tensors if t.variable]:
        size = sum(tensor.size for tensor in variables)
        left.append(f"variable tensors ({len(variables)}, of {size:,} bytes in all), in the arena's tail")
    if any(op.kind == "VAR_HANDLE" for op in model.operators):
        left.append("resource variables, in the arena's tail")
    if uncalled := len(model.subgraphs) - len(hazards.reached_subgraphs(model)):
        left.append(f"subgraphs that the main one never calls ({uncalled}), which all take room in the head")
    return left


def _custom_ops(model: Model, options: RuntimeOptions) -> list[str]:
    custom = [op for op in model.operators if op.kind == "CUSTOM"]
    given, notes = options.kernel_scratch, []
    unknown = sorted({op.label for op in custom if op.name not in given} - KNOWN_CUSTOM_OPS - given.keys())
    if unknown:
        notes.append(
            f"No scratch is reserved for the custom ops {', '.join(map(repr, unknown))}; "
            "if their kernels ask for any, give it with --kernel-scratch."
        )
    if any(op.label == "TFLM_DECODE" for op in custom):
        notes.append(
            "The outputs of TFLM_DECODE are planned in the arena. If you give the interpreter decompression "
            "memory, those that fit there leave their planned bytes unused."
        )
    return notes
