"""A model with a streamed input, in a form that an interpreter without the custom op can run.

The whole frame is an input again, and lies above the head. BATCH_TO_SPACE_ND copies from it the very rows
that the application would be asked for. All else is as it will be on the device.
"""

from dataclasses import replace

from allocator.backends.tflm.loops.streaming import StreamedInput
from allocator.backends.tflm.program import ModelProgram, Placed
from allocator.frontends.tflite.model import STREAM_OP, ModelTensor, Operator, aligned, integers
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests


def stand_in(placed: Placed, program: ModelProgram, stream: StreamedInput) -> Placed:
    """The placed program, with the inputs that the model came with."""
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
        if op.custom_code != STREAM_OP:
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
        given = added(0, stream.given, head + aligned(stream.given.size))
        order, image = added(0, stream.transposition.given_inputs[1]), added(0, stream.image, head)
        first = (replace(stream.transposition, inputs=(given, order), outputs=(image,)),)
    else:
        given = added(0, stream.given, head)
    main, inputs = subgraphs[0], list(subgraphs[0].inputs)
    inputs.insert(program.original.main.inputs.index(stream.given), given)
    subgraphs[0] = replace(main, inputs=tuple(inputs), operators=(*first, *main.operators))
    return placed._replace(
        model=replace(placed.model, subgraphs=tuple(subgraphs)), offsets=offsets, is_mirrored=False
    )
