"""What has changed in a planned model: what that costs, what its user must do, and the details."""

from collections.abc import Iterator

from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import ModelProgram, Placed
from allocator.base import sdks
from allocator.base.text import counted, listed
from allocator.frontends.tflite.model import PLAN_NAME, STREAM_OP
from allocator.frontends.tflite.notes import OVERLAP_WARNINGS


def cost(program: ModelProgram, growth: int) -> str:
    """What the loops take, if there are any. `growth` is that of the file."""
    if not program.loops:
        return ""
    share = extra_share(program.original, program.graph.model, program.loops)
    return (
        f"roughly {abs(share):.0%} {'fewer' if share < 0 else 'more'} instructions and {growth:,} more bytes "
        f"of flash, for {counted(len(program.loops), 'loop')}"
    )


def duties(program: ModelProgram, placed: Placed) -> Iterator[str]:
    """What the application must do, and what the model now depends on."""
    labels = {op.label for op in placed.model.operators} - {op.label for op in program.original.operators}
    if labels:
        calls = (f"  {_registration(label)}" for label in sorted(labels, key=_registration))
        yield "\n".join([f"Make room for {len(labels)} more in the op resolver, and add:", *calls])
    if program.stream:
        _, rows, columns, channels = program.stream.image.shape
        order = ", with the channels last" if program.stream.transposition else ""
        yield (
            f"Define NAME_read_rows, which takes the place of the input tensor. It gives {rows:,} rows of "
            f"{columns:,} x {channels:,} {program.stream.image.type.lower()} values{order}."
        )
    if program.loops:
        age = program.options.age
        older = "" if age == sdks.OLDEST else " Older ones refuse it; for those, give --sdk."
        yield (
            f"It runs on TFLite Micro of {age.since} or later: {', '.join(sdks.titles_since(age))}.{older} "
            "Keep the original model for all other tools."
        )
    if program.options.overlap != "none":
        yield OVERLAP_WARNINGS[program.options.overlap]


def _registration(label: str) -> str:
    if label == STREAM_OP:
        return "NAME_add_input_op(resolver);  // -o NAME.h writes it."
    return f"resolver.Add{label.title().replace('_', '').replace('Padv2', 'PadV2').replace('2d', '2D')}();"


def details(program: ModelProgram) -> Iterator[str]:
    if program.time_as_rows:
        yield "Its 1-D layers now have time along the height, and no reshapes between them."
    if program.loops:
        ends = [dict.fromkeys((loop.run.ops[0], loop.run.ops[-1])) for loop in program.loops]
        loops = (
            f"{' to '.join(ops)} ({loop.body.passes} passes)"
            for ops, loop in zip(ends, program.loops, strict=True)
        )
        yield f"Loops: {listed(loops)}."
        yield f"Without its metadata {PLAN_NAME!r}, Invoke fails; desktop LiteRT refuses the file."
    left = {op.name for op in program.graph.operators} | {op for run in program.runs or () for op in run.ops}
    if pads := sum(op.kind == "PAD" and op.name not in left for op in program.original.main.operators):
        yield f"{counted(pads, 'PAD')} became the padding of the next convolution."
    if PLAN_NAME in program.original.metadata:
        yield "This plan replaces the model's earlier one."
    if program.kept_inputs:
        yield (
            "Its inputs lie at the top of the head. They stay intact, which the runtime's planner does not "
            "offer, provided that no kernel asks for more scratch than is reserved."
        )
    yield "A planned model does not start if Vela compiles it, or under preserve_all_tensors."
