"""The rewrites that come before loops: 1-D layers are turned, and PADs are folded."""

from dataclasses import replace

from allocator.frontends.tflite import cmsis_nn, esp_nn
from allocator.frontends.tflite.model import SAME, VALID, Model, Operator
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.rows import CONVOLUTIONS, paddings
from allocator.frontends.tflite.sequences import with_time_as_rows
from allocator.frontends.tflite.windows import margins, slides


def turned(model: Model, options: RuntimeOptions) -> Model:
    """The model with time along the height, or the very same one if it has no 1-D layers to turn."""
    return with_time_as_rows(model, for_esp_nn=options.may_run_esp_nn)


def folded(model: Model, options: RuntimeOptions) -> Model:
    """The model without each PAD that does what its readers' own `SAME` padding would."""
    ops = dict(enumerate(model.main.operators))
    readers: dict[int, list[int]] = {}
    for position, op in ops.items():
        for tensor in op.given_inputs:
            readers.setdefault(tensor.index, []).append(position)
    for position, pad in enumerate(model.main.operators):
        if pad.kind == "PAD" and len(pad.outputs) == 1 and pad.outputs[0] not in model.main.outputs:
            padding = {
                each: _padding_itself(ops[each], pad, options)
                for each in readers.get(pad.outputs[0].index, ())
            }
            if padding and all(padding.values()):
                ops |= {each: op for each, op in padding.items() if op}
                del ops[position]
    return model.with_main(replace(model.main, operators=tuple(ops.values())))


def skips_or_multiplies_alike(op: Operator) -> bool:
    """Whether a convolution gets the same from zeros as from padding. An infinite weight would make a NaN."""
    weights = op.given_inputs[1]
    if weights.type != "FLOAT32":
        return op.given_inputs[0].type in ("INT8", "INT16")
    return weights.constant and weights.is_finite


def depends_on_shape(op: Operator) -> bool:
    """Whether the same window gives other results in another image, as CMSIS-NN's int4 depthwise does."""
    return op.kind == "DEPTHWISE_CONV_2D" and any(tensor.type == "INT4" for tensor in op.given_inputs)


def _padding_itself(op: Operator, pad: Operator, options: RuntimeOptions) -> Operator | None:
    sides, source, padded = paddings(pad), pad.input(0), pad.outputs[0]
    if not (sides and source and op.kind in CONVOLUTIONS and op.options.get("Padding") == VALID):
        return None
    if len(op.outputs) != 1 or len(op.outputs[0].shape) != 4:
        return None
    if op.inputs[0] != padded or padded in op.inputs[1:] or len(pad.inputs) != 2 or source.variable:
        return None
    if (source.type, source.scale, source.zero_point) != (padded.type, padded.scale, padded.zero_point):
        return None
    same = replace(op, inputs=(source, *op.inputs[1:]), options={**op.options, "Padding": SAME})
    before, after = slides(op), slides(same)
    if not (before and after) or [axis.outputs for axis in before] != [axis.outputs for axis in after]:
        return None
    # Padding after the last window is never read.
    fits = all(
        own == given[0] and needed <= given[1]
        for (own, needed), given in zip(margins(same), sides[1:3], strict=True)
    )
    exact = skips_or_multiplies_alike(same) and not (
        depends_on_shape(op) or cmsis_nn.is_unsafe_on_one_row(same)
    )
    if options.may_run_esp_nn and esp_nn.defect(same) and not esp_nn.defect(op):
        return None
    return same if fits and exact and not any(sides[0] + sides[3]) else None
