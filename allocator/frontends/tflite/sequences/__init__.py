"""Rewrites a model of audio or sensor data so that time runs along the height, where stripes can follow it.

Converters give a 1-D layer the shape `[1, 1, time, channels]`, which is one row, and put reshapes or
transpositions around it. `[1, time, 1, channels]` has the same bytes, and so have the weights, and a kernel
adds the same products in the same order. So each layer is turned, and what lay between them is dropped:

    EXPAND_DIMS > CONV_2D > RESHAPE > ADD > EXPAND_DIMS > MAX_POOL_2D > RESHAPE
    RESHAPE     > CONV_2D           > ADD               > MAX_POOL_2D > RESHAPE

The model's inputs and outputs keep their shapes, and the layers their names.
"""

from collections.abc import Callable
from dataclasses import replace

from allocator.frontends.tflite import esp_nn
from allocator.frontends.tflite.model import VALID, Model, Operator, integers
from allocator.frontends.tflite.sequences.axes import only_moves, time_axes
from allocator.frontends.tflite.sequences.forms import Forms
from allocator.frontends.tflite.sequences.turning import Turned, turned
from allocator.frontends.tflite.windows import margins


def with_time_as_rows(
    model: Model, *, only: Callable[[Operator], bool] = lambda op: True, for_esp_nn: bool = False
) -> Model:
    """The model with the same outputs, bit for bit. It is the very same object if nothing is gained.

    Args:
        only: Whether an op may be changed.
        for_esp_nn: Whether to avoid the shapes that those kernels get wrong.
    """
    main, axes = model.main, time_axes(list(filter(only, model.main.operators)))
    forms, is_changed = Forms(main), False
    for op in main.operators:
        if not only(op):
            forms.keep(op)
        elif only_moves(op, axes):
            forms.skip(op)
        elif (turn := turned(op, axes)) and _add(forms, op, turn, for_esp_nn=for_esp_nn):
            is_changed = True
        else:
            forms.keep(op)
    rewritten = forms.subgraph()
    is_gain = is_changed or len(rewritten.operators) < len(main.operators)
    return model.with_main(rewritten) if is_gain else model


def _add(forms: Forms, original: Operator, turn: Turned, *, for_esp_nn: bool) -> bool:
    """Adds the turned op, if its kernel is as sound as the original's."""
    op = turn.op
    if not (for_esp_nn and esp_nn.defect(op) and not esp_nn.defect(original)):
        forms.add(original, forms.inputs_of(original, turn), turn)
        return True
    if op.options.get("Padding", VALID) == VALID:
        return False
    # The defects lie in how the kernels pad rows, so a PAD does that for them.
    (above, below), (_, rows, _, channels) = margins(op)[0], op.given_inputs[0].shape
    padded = replace(op.given_inputs[0], shape=(1, above + rows + below, 1, channels))
    op = replace(op, inputs=(padded, *op.inputs[1:]), options={**op.options, "Padding": VALID})
    if esp_nn.defect(op):
        return False
    source, *others = forms.inputs_of(original, turn)
    assert source
    sides, padded = integers([[0, 0], [above, below], [0, 0], [0, 0]]), forms.tensor(source, padded.shape)
    forms.insert("PAD", source, sides, padded)
    forms.add(original, (padded, *others), turn._replace(op=op))
    return True
