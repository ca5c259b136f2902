"""What the summary tells a firmware engineer about the model that is written."""

from itertools import product

from allocator.backends.tflm.arena import Arenas
from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import Placed, Program
from allocator.backends.tflm.table import old_reading
from allocator.base.text import counted, listed
from allocator.frontends.tflite import cmsis_nn, esp_nn, sdks, support
from allocator.frontends.tflite.model import PLAN_NAME, Model
from allocator.frontends.tflite.notes import OVERLAP_WARNINGS
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.scratch import overrun_of


def of_planned_model(program: Program, placed: Placed, growth: int) -> list[str]:
    options, notes = program.options, []
    if program.time_as_rows:
        notes.append(_of_turning(program))
    if program.loops:
        notes += _of_loops(program, placed, growth)
    left = len(program.graph.operators) + sum(len(run.ops) for run in program.runs or ()) - len(program.loops)
    if removed := len(program.unfolded.main.operators) - left:
        notes.append(f"{counted(removed, 'PAD')} became the padding of the next convolution.")
    if PLAN_NAME in program.original.metadata:
        notes.append("This plan replaces the model's earlier one.")
    if program.kept_inputs:
        notes.append(
            "Its inputs lie at the top of the head. They stay intact, which the runtime's planner does not "
            "offer, provided that no kernel asks for more scratch than is reserved."
        )
    if options.overlap != "none":
        notes.append(OVERLAP_WARNINGS[options.overlap])
    return [*notes, "A planned model does not start if Vela compiles it, or under preserve_all_tensors."]


def _of_turning(program: Program) -> str:
    """Loops list the ops that the resolver lacks. Without them, only these two kinds can be new."""
    note = "Its 1-D layers now have time along the height, and no reshapes between them."
    kinds = {op.kind for op in program.graph.operators} - {op.kind for op in program.original.operators}
    calls = [f"resolver.Add{kind.title()}()" for kind in sorted(kinds & {"PAD", "RESHAPE"})]
    return f"{note} Add to the op resolver: {listed(calls)}." if calls and not program.loops else note


def _of_loops(program: Program, placed: Placed, growth: int) -> list[str]:
    ends = [dict.fromkeys((loop.run.ops[0], loop.run.ops[-1])) for loop in program.loops]
    loops = [
        f"{' to '.join(ops)} ({loop.body.passes} passes)"
        for ops, loop in zip(ends, program.loops, strict=True)
    ]
    share = extra_share(program.original, program.graph.model, program.loops)
    kinds = {op.kind for op in placed.model.operators} - {op.kind for op in program.original.operators}
    calls = [
        f"  resolver.Add{''.join(kind.title().split('_')).replace('Padv2', 'PadV2')}();"
        for kind in sorted(kinds)
    ]
    return [
        f"{counted(len(loops), 'loop')}: {listed(loops)}. The model runs roughly {abs(share):.0%} "
        f"{'fewer' if share < 0 else 'more'} instructions. The file grows by {growth:,} bytes.",
        _of_runtimes(program.options.age),
        *_of_resolver(calls),
        f"This file is right ONLY on TFLite Micro with its metadata {PLAN_NAME!r}. Without that, Invoke "
        "fails; desktop LiteRT refuses the file. Keep the original for all other uses.",
    ]


def _of_runtimes(age: sdks.Age) -> str:
    text = f"It runs on TFLite Micro of {age.since} or later, as in {', '.join(sdks.titles_since(age))}."
    if age == sdks.OLDEST:
        return text
    return f"{text} Older ones refuse it; for those, give --sdk."


def _of_resolver(calls: list[str]) -> list[str]:
    if not calls:
        return []
    return ["\n".join([f"Make room for {len(calls)} more in the op resolver, and add:", *calls])]


def of_old_runtimes(placed: Placed, own: Arenas, options: RuntimeOptions) -> list[str]:
    """They follow only the main subgraph's plan. If that takes more room, they refuse to start."""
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


def of_estimate(options: RuntimeOptions) -> list[str]:
    if len(options.possible_kernels) == 1:
        return []
    head = ", and the head is the reference kernels'" if len(options.reserved_kernels) == 1 else ""
    return [f"The arena is the largest that any known kernels need{head}; name yours with --kernels."]


def of_other_kernels(own: Arenas, capacity: int | None) -> list[str]:
    """Where a capacity holds for the reference kernels, but no kernels were named."""
    build, largest = max(own.of.items(), key=lambda each: each[1].head)
    if capacity is None or not own.head <= capacity < largest.head:
        return []
    return [
        f"The head fits the capacity with the reference kernels, but is {largest.head:,} bytes with "
        f"{build.kernels}; name yours with --kernels."
    ]
