"""Replaces a model's input by a custom op that asks the application for its rows.

The op's one operand is a *request*: the row at the top of its output, the rows that the output has, the
image's height, and the bytes of a row. It asks for those of its rows that lie in the image. Outside a loop
that is all of them at once, and in a loop each pass has a request of its own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.base.errors import InputError
from allocator.frontends.tflite.model import (
    RESHAPES,
    STREAM_OP,
    Model,
    ModelTensor,
    Operator,
    Subgraph,
    integers,
)
from allocator.frontends.tflite.rows import CONVOLUTIONS, POOLS, rows_of

NO_IMAGE = (
    "--stream-input needs an input that 1-D or 2-D layers read, with a batch of 1. If its channels are "
    "first, the model must transpose it before it does anything else but quantise it"
)
_LAYERS = (*CONVOLUTIONS, *POOLS, "FULLY_CONNECTED", "MEAN", "TRANSPOSE_CONV")
"""The ops that show that their input has its channels last."""
_NAME_DIGITS = 12


class StreamedInput(NamedTuple):
    """An input, and the image whose rows the application gives in its place."""

    given: ModelTensor
    """The input as the model had it."""
    position: int
    """Its place among the model's inputs."""
    source: Operator
    transposition: Operator | None
    """The op that made the channels last, which the application now does."""

    @property
    def image(self) -> ModelTensor:
        return self.source.outputs[0]

    def to_dict(self) -> dict[str, object]:
        """What the application must know of the op and its rows."""
        image = self.image
        quantisation = {"scale": image.scale, "zero_point": image.zero_point} if image.scales else {}
        shape = {"shape": list(image.shape[1:]), "row_bytes": image.row_size}
        return {"op": self.source.custom_code, **shape, "type": image.type, **quantisation}


def streamed(model: Model, digest: str) -> tuple[Model, StreamedInput]:
    """The model without its largest image. Raises `InputError` if no input is an image.

    The file's `digest` names the op, so that no resolver gives it another model's rows.
    """
    if (given := _largest_image(model.main)) is None:
        raise InputError(NO_IMAGE)
    quantize, reordering = _first_ops(model.main, given)
    name = f"{STREAM_OP}:{digest[:_NAME_DIGITS]}"
    main = _with_source(model.main, name, _as_image(given, reordering), quantize, reordering)
    transposition = next((op for op in reordering if op.kind == "TRANSPOSE"), None)
    stream = StreamedInput(given, model.main.inputs.index(given), main.operators[0], transposition)
    return model.with_main(main), stream


def can_stream(model: Model) -> bool:
    return _largest_image(model.main) is not None


def request_in_loop(builder: PassBuilder, image: ModelTensor, first: int, end: int) -> ModelTensor:
    """The request of each pass of a loop whose first pass has the rows `[first, end)`."""
    request = np.array(_request(image, first, end - first))
    return builder.index(len(request), lambda _: request + builder.numbers * [end - first, 0, 0, 0])


def _request(image: ModelTensor, first: int, rows: int) -> list[int]:
    return [first, rows, image.shape[1], image.row_size]


def _largest_image(main: Subgraph) -> ModelTensor | None:
    def has_rows(given: ModelTensor) -> bool:
        reordering = _first_ops(main, given)[1]
        read = reordering[-1].outputs[0] if reordering else given
        return (rows_of(read) or 0) > 1 and not _is_transposed_later(main, read)

    inputs = (each for each in main.inputs if not (each.variable or each in main.outputs))
    return max(filter(has_rows, inputs), key=lambda each: each.size, default=None)


def _is_transposed_later(main: Subgraph, tensor: ModelTensor) -> bool:
    """Whether it is transposed before a layer reads it, so that its rows are whole planes."""
    reached = {tensor.index}
    for op in main.operators:
        if op.kind not in _LAYERS and any(each.index in reached for each in op.given_inputs):
            if op.kind == "TRANSPOSE":
                return True
            reached.update(each.index for each in op.outputs)
    return False


def _as_image(given: ModelTensor, reordering: list[Operator]) -> ModelTensor:
    return replace(given, shape=reordering[-1].outputs[0].shape) if reordering else given


def _first_ops(main: Subgraph, given: ModelTensor) -> tuple[Operator | None, list[Operator]]:
    """A QUANTIZE of an input, if any, and the ops after it that only reshape or make the channels last."""

    def only_reader(tensor: ModelTensor) -> Operator | None:
        readers = [op for op in main.operators if tensor in op.inputs]
        if len(readers) != 1 or tensor in main.outputs or len(readers[0].outputs) != 1:
            return None
        return readers[0] if all(each.constant for each in readers[0].given_inputs[1:]) else None

    op, quantize, reordering, may_transpose = only_reader(given), None, [], True
    if op and op.kind == "QUANTIZE" and op.outputs[0].scales == 1:
        op, quantize = only_reader(op.outputs[0]), op
    while op and (op.kind in RESHAPES or (may_transpose and _makes_channels_last(op))):
        may_transpose &= op.kind in RESHAPES
        reordering.append(op)
        op = only_reader(op.outputs[0])
    while reordering and (rows_of(reordering[-1].outputs[0]) or 0) < 2:
        reordering.pop()
    return quantize, reordering


def _makes_channels_last(op: Operator) -> bool:
    """Whether it is a TRANSPOSE that moves its first axis to the end, among those that are longer than 1."""
    order, shape = op.input(1), op.given_inputs[0].shape
    if op.kind != "TRANSPOSE" or not (order and order.values) or sorted(order.values) != [*range(len(shape))]:
        return False
    axes = [axis for axis in order.values if shape[axis] > 1]
    before = sorted(axes)
    return axes == before or (axes == [*before[1:], *before[:1]] and axes[-1] == order.values[-1])


def _with_source(
    main: Subgraph, name: str, image: ModelTensor, quantize: Operator | None, reordering: list[Operator]
) -> Subgraph:
    tensors, operators = list(main.tensors), [op for op in main.operators if op not in reordering]
    inputs = tuple(each for each in main.inputs if each.index != image.index)
    if reordering and quantize:
        tensors[image.index] = image
        ordered = replace(quantize, inputs=(image,), outputs=reordering[-1].outputs)
        operators = [ordered if op is quantize else op for op in operators]
    elif reordering:
        image = reordering[-1].outputs[0]
    request = replace(integers(_request(image, 0, image.shape[1])), index=len(tensors))
    source = Operator(
        kind="CUSTOM", custom_code=name, name=f"{STREAM_OP}#input", inputs=(request,), outputs=(image,)
    )
    return replace(main, tensors=(*tensors, request), inputs=inputs, operators=(source, *operators))
