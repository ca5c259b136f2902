"""What a firmware engineer must know of the runtimes and kernels that may run a model."""

from itertools import product

from allocator.backends.tflm.arena import Arenas
from allocator.backends.tflm.program import Placed
from allocator.backends.tflm.table import old_reading
from allocator.frontends.tflite import cmsis_nn, esp_nn, support
from allocator.frontends.tflite.model import Model
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.scratch import overrun_of


def of_old_runtimes(placed: Placed, own: Arenas, options: RuntimeOptions) -> list[str]:
    """A note if old runtimes, which follow only the main subgraph's plan, need a larger arena."""
    followed = old_reading(placed.model, placed.offsets)
    if followed == placed.offsets or (placed.model.loop_subgraphs and not placed.is_mirrored):
        return []
    old = Arenas(placed.model, options, followed).estimates
    if (more := max(old[name] - size for name, size in own.estimates.items())) <= 0:
        return []
    return [
        "Runtimes from before 2023-03-29, such as Edge Impulse's and Arduino's, place the tensors of "
        f"subgraphs themselves, and need up to {more:,} bytes more arena."
    ]


def of_refusals(model: Model, options: RuntimeOptions) -> list[str]:
    """Why the runtime will not run the model, as it came or as it is written."""
    found = []
    if missing := support.missing_kernels(model, options.kernel_scratch):
        needs = "; ".join(f"{need} ({_some(ops)})" for need, ops in missing.items())
        found.append(
            f"TFLite Micro has no kernel for {needs}. Without one the model does not run, in any arena. If "
            "you supply your own, say so with --kernel-scratch, and allow for what it keeps in the arena."
        )
    if reason := support.why_it_cannot_start(model):
        found.append(f"The model does not start on TFLite Micro, in any arena, since {reason}.")
    return found


def of_esp_nn(model: Model, own: Arenas, options: RuntimeOptions) -> list[str]:
    """The model's own ops that ESP-NN gets wrong."""
    found: dict[tuple[str, str, bool], list[str]] = {}
    for op, kernels in product(model.operators, options.possible_kernels):
        if defect := esp_nn.defect(op, kernels):
            has_room = kernels not in own.spoilt and overrun_of(op, options.kernel_scratch, kernels) > 0
            found.setdefault((kernels, defect, has_room), []).append(op.name)
    return [
        f"With the kernels {kernels}, ESP-NN d45b843 {defect} in {_some(ops)}. "
        + ("The arena has room for that." if has_room else "Outputs may be wrong, as in the original model.")
        for (kernels, defect, has_room), ops in found.items()
    ]


def of_cmsis_nn(model: Model, options: RuntimeOptions) -> list[str]:
    """The model's own ops that CMSIS-NN gets wrong."""
    ops = [op.name for op in model.operators if cmsis_nn.misplaces_rows(op)]
    if not (ops and options.may_run_cmsis_nn):
        return []
    return [
        f"CMSIS-NN from 2024-11-11 until 2026-07-14 adds rows in the wrong places in {_some(ops)}. With it, "
        "outputs are wrong, as in the original model. No loop takes such an op if CMSIS-NN may run it."
    ]


def _some(ops: list[str]) -> str:
    first = f"op {ops[0]!r}"
    return first if len(ops) == 1 else f"{first} and {len(ops) - 1:,} more"


def of_two_memories(own: Arenas) -> str:
    tail, head = own.in_two
    return f"In two memories, the persistent arena needs {tail:,} bytes and the other {head:,}."


def of_estimate(options: RuntimeOptions) -> list[str]:
    if options.kernels or len(options.possible_kernels) == 1:
        return []
    head = ", and the head is the reference kernels'" if len(options.reserved_kernels) == 1 else ""
    return [f"The arena is the largest that any known kernels need{head}; name yours with --kernels."]


def of_other_kernels(own: Arenas, capacity: int | None) -> list[str]:
    """A note if the capacity holds only for the reference kernels, and no kernels were named."""
    build, largest = max(own.of.items(), key=lambda each: each[1].head)
    if capacity is None or not own.head <= capacity < largest.head:
        return []
    return [
        f"The head fits the capacity with the reference kernels, but is {largest.head:,} bytes with "
        f"{build.kernels}; name yours with --kernels."
    ]
