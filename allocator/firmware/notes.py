"""What the summary tells a firmware engineer about the model that is written."""

from allocator.base.text import counted, listed
from allocator.firmware.arena import Arenas
from allocator.firmware.loops.work import extra_share
from allocator.firmware.program import Placed, Program
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.frontends.tflite.notes import OVERLAP_WARNINGS
from allocator.frontends.tflite.options import RuntimeOptions


def why_no_gain(own: Arenas, stock: Arenas, capacity: int | None = None) -> str | None:
    """A smaller head in the same arena is a gain only if it is needed, to keep within a `capacity`."""
    if own.planned_size >= stock.planned_size and not (
        capacity is not None and own.head <= capacity < stock.head
    ):
        return (
            f"Nothing to gain: this plan's head of {own.head:,} bytes gives no smaller an arena than TFLite "
            "Micro's own planner"
        )
    if build := own.larger_than(stock):
        return (
            f"This plan would need {own.of[build].size - stock.of[build].size:,} bytes more than TFLite "
            f"Micro's own with the kernels {build.kernels}; name yours with --kernels"
        )
    return None


def of_planned_model(program: Program, placed: Placed, growth: int) -> list[str]:
    options, notes = program.options, []
    if program.loops:
        notes += _of_loops(program, placed, growth)
    if (
        removed := len(program.original.main.operators)
        - len(program.graph.operators)
        - sum(len(loop.run.ops) - 1 for loop in program.loops)
    ):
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
        "\n".join(
            [
                "The loops need TFLite Micro of 2025-11-10 or later. Before 2026-07-20 it also copies their "
                "tensors onto themselves in each pass, which is slow.",
                *[f"Make room for {len(calls)} more in the op resolver, and add:"] * bool(calls),
                *calls,
            ]
        ),
        f"This file is right ONLY on TFLite Micro with its metadata {PLAN_NAME!r}. Without that, Invoke "
        "fails; desktop LiteRT refuses the file. Keep the original for all other uses.",
    ]


def of_estimate(options: RuntimeOptions) -> list[str]:
    if options.measures:
        return ["The arena is this 64-bit host's, with the reference kernels. For CMSIS-NN, give --kernels."]
    if len(options.possible_kernels) > 1:
        return ["The arena is the largest that any of the known kernels need; name yours with --kernels."]
    return []


def of_small_arena(options: RuntimeOptions, needed: int, *, cascade: bool) -> str:
    flags = ["--cascade"] * (not cascade) + ["--kernels"] * (options.kernels is None)
    flags += ["--overlap"] * (options.overlap == "none")
    advice = f" {listed(flags, 'or')} may help." if flags else ""
    return f"The smallest arena found is {needed:,} bytes, more than {options.arena_size:,}.{advice}"
