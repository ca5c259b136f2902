"""A model with a streamed input, in a form that an interpreter without the custom op can run.

The whole frame is an input again, and lies above the head. BATCH_TO_SPACE_ND copies from it the very rows
that the application would be asked for. All else is as it will be on the device.
"""

from dataclasses import replace

from allocator.backends.tflm.loops.streaming import StreamedInput
from allocator.backends.tflm.program import Placed
from allocator.frontends.tflite.model import STREAM_OP, ModelTensor, Operator, aligned, integers
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests


def stand_in(placed: Placed, stream: StreamedInput) -> Placed:
    """The placed model, with the inputs that it came with."""
    head = head_size(placed.model, scratch_requests(placed.model, {}), placed.offsets)
    subgraphs, offsets = list(placed.model.subgraphs), dict(placed.offsets)

    def added(subgraph: int, like: ModelTensor, offset: int | None = None) -> ModelTensor:
        tensors = subgraphs[subgraph].tensors
        tensor = replace(like, index=len(tensors))
        subgraphs[subgraph] = replace(subgraphs[subgraph], tensors=(*tensors, tensor))
        if offset is not None:
            offsets[subgraph, tensor.index] = offset
        return tensor

    def as_rows(subgraph: int, image: ModelTensor, offset: int) -> ModelTensor:
        shape = 1, image.shape[1], image.row_size
        return added(subgraph, ModelTensor(index=0, type="INT8", shape=shape), offset)

    def without_source(subgraph: int, op: Operator) -> Operator:
        if op.label != STREAM_OP:
            return op
        (request,), (rows,) = op.inputs, op.outputs
        inputs = as_rows(subgraph, stream.image, head), added(subgraph, integers([1])), request
        outputs = (as_rows(subgraph, rows, offsets[subgraph, rows.index]),)
        return Operator(kind="BATCH_TO_SPACE_ND", inputs=inputs, outputs=outputs)

    for index in (0, *placed.model.loop_subgraphs):
        operators = tuple(without_source(index, op) for op in subgraphs[index].operators)
        subgraphs[index] = replace(subgraphs[index], operators=operators)
    first: tuple[Operator, ...] = ()
    if stream.transposition:
        (planes, order), (pixels,) = stream.transposition.given_inputs, stream.transposition.outputs
        above = head + aligned(stream.given.size)
        given = added(0, stream.given, above)
        operands = added(0, replace(stream.given, shape=planes.shape), above), added(0, order)
        image = added(0, replace(stream.given, shape=pixels.shape), head)
        first = (replace(stream.transposition, inputs=operands, outputs=(image,)),)
    else:
        given = added(0, stream.given, head)
    main, inputs = subgraphs[0], list(subgraphs[0].inputs)
    inputs.insert(stream.position, given)
    subgraphs[0] = replace(main, inputs=tuple(inputs), operators=(*first, *main.operators))
    return placed._replace(
        model=replace(placed.model, subgraphs=tuple(subgraphs)), offsets=offsets, is_mirrored=False
    )
