"""What the summary tells a firmware engineer about the model that is written."""

from allocator.backends.tflm.arena import Arenas
from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import Placed, Program
from allocator.base.text import counted, listed
from allocator.frontends.tflite.model import PLAN_NAME
from allocator.frontends.tflite.notes import OVERLAP_WARNINGS
from allocator.frontends.tflite.options import RuntimeOptions


def of_planned_model(program: Program, placed: Placed, growth: int) -> list[str]:
    options, notes = program.options, []
    if program.loops:
        notes += _of_loops(program, placed, growth)
    left = len(program.graph.operators) + sum(len(loop.run.ops) - 1 for loop in program.loops)
    if removed := len(program.original.main.operators) - left:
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
        head = ", and the head is the reference kernels'" * (len(options.reserved_kernels) == 1)
        return [f"The arena is the largest that any known kernels need{head}; name yours with --kernels."]
    return []


def of_other_kernels(own: Arenas, options: RuntimeOptions, capacity: int | None) -> list[str]:
    """Where a figure or a limit holds for the reference kernels, but no kernels were named."""
    found = []
    build, largest = max(own.of.items(), key=lambda each: each[1].size)
    if options.measures and largest.size > own.size:
        found.append(f"With the kernels {build.kernels} it needs an arena of about {largest.size:,} bytes.")
    build, largest = max(own.of.items(), key=lambda each: each[1].head)
    if capacity is not None and own.head <= capacity < largest.head:
        found.append(
            f"The head fits the capacity with the reference kernels, but is {largest.head:,} bytes with "
            f"{build.kernels}; name yours with --kernels."
        )
    return found
