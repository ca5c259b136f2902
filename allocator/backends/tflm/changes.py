"""What has changed in a planned model: what that costs, what its user must do, and the details."""

from collections.abc import Iterator

from allocator.backends.tflm.loops.work import extra_share
from allocator.backends.tflm.program import ModelProgram, Placed
from allocator.base import sdks
from allocator.base.text import counted, listed, shortened
from allocator.frontends.tflite.model import PLAN_NAME, STREAM_OP, Model
from allocator.frontends.tflite.notes import OVERLAP_WARNINGS

ANY_NAME = "NAME"
"""What stands for a header's prefix where none is written."""
_TYPED = ("ADD", "AVERAGE_POOL_2D", "MAX_POOL_2D", "MUL", "PAD", "TRANSPOSE")
"""The ops that loops may add, and that a resolver can register for one type alone."""


def cost(program: ModelProgram, growth: int) -> str:
    """What the loops take, if there are any. `growth` is that of the file."""
    if not program.loops:
        return ""
    share = extra_share(program.original, program.graph.model, program.loops)
    return (
        f"roughly {abs(share):.0%} {'fewer' if share < 0 else 'more'} instructions and {growth:,} more bytes "
        f"of flash, for {counted(len(program.loops), 'loop')}"
    )


def duties(program: ModelProgram, placed: Placed, name: str) -> Iterator[str]:
    """What the application must do, and what the model now depends on. `name` is the header's prefix."""
    yield from _of_resolver(program.original, placed.model, name)
    if stream := program.stream:
        _, rows, columns, channels = stream.image.shape
        order = ", with the channels last" if stream.transposition else ""
        given = shortened(stream.given.name)
        others = len(program.original.main.inputs) - stream.position - 1
        yield (
            f"Define {name}_read_rows, in place of input {stream.position} ({given!r}). "
            f"It gives {rows:,} rows of {columns:,} x {channels:,} {stream.image.type.lower()} values{order}."
            + (" The inputs after it move down by one." if others else "")
        )
    if program.loops:
        age = program.options.age
        titles = sdks.titles_since(age, with_esp_nn=program.options.may_run_esp_nn)
        older = "" if age == sdks.OLDEST else " Older ones refuse it; for those, give --sdk."
        yield (
            f"It runs on TFLite Micro of {age.since} or later: {', '.join(titles)}.{older} "
            "Keep the original model for all other tools."
        )
    if program.options.age != sdks.CURRENT:
        yield "The estimate is for a recent runtime, so allow 2 KB more until you have tried it on yours."
    if program.options.overlap != "none":
        yield OVERLAP_WARNINGS[program.options.overlap]


def _of_resolver(original: Model, model: Model, name: str) -> Iterator[str]:
    known = {op.label for op in original.operators}
    if labels := {op.label for op in model.operators} - known:
        calls = sorted(f"  {_registration(label, name)}" for label in labels)
        yield "\n".join([f"Make room for {len(labels)} more in the op resolver, and add:", *calls])
    retyped = {label for label, _ in _typed_uses(model) - _typed_uses(original)} & known
    if retyped:
        calls = sorted(f"  {_registration(label, name)}" for label in retyped)
        yield "\n".join(["These now run on more types, so register them with no argument:", *calls])


def _typed_uses(model: Model) -> set[tuple[str, str]]:
    return {(op.label, op.outputs[0].type) for op in model.operators if op.label in _TYPED and op.outputs}


def _registration(label: str, name: str) -> str:
    if label == STREAM_OP:
        origin = f"  // -o {ANY_NAME}.h writes it." if name == ANY_NAME else ""
        return f"{name}_add_input_op(resolver);{origin}"
    return f"resolver.Add{label.title().replace('_', '').replace('Padv2', 'PadV2').replace('2d', '2D')}();"


def details(program: ModelProgram) -> Iterator[str]:
    """What else has changed, which asks nothing of the user."""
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
