"""Drops the ops that work out a transposed convolution's shape, which TFLite Micro ignores.

Where the batch is left open, Keras puts SHAPE, STRIDED_SLICE and PACK before each one. They would cut a run
of stages in two, and SHAPE would keep its input whole.
"""

from collections.abc import Collection
from dataclasses import replace

from allocator.frontends.tflite.hazards import is_stateful
from allocator.frontends.tflite.model import Model, Operator, integers


def with_fixed_shapes(model: Model, names: Collection[str]) -> Model:
    """The model in which the transposed convolutions among those ops read their shapes from constants."""
    tensors, kept = list(model.main.tensors), list[Operator]()
    needed, unneeded = {tensor.index for tensor in model.main.outputs}, set[int]()
    for op in reversed(model.main.operators):
        shape, made = op.input(0), {tensor.index for tensor in op.outputs}
        if op.kind == "TRANSPOSE_CONV" and op.name in names and made and shape and not shape.constant:
            tensors.append(
                replace(integers(op.outputs[0].shape), index=len(tensors), name=f"{op.name}.shape")
            )
            unneeded.add(shape.index)
            op = replace(op, inputs=(tensors[-1], *op.inputs[1:]))
        if made <= unneeded and made.isdisjoint(needed) and _only_counts(op):
            unneeded.update(tensor.index for tensor in op.given_inputs)
        else:
            needed.update(tensor.index for tensor in op.given_inputs)
            kept.insert(0, op)
    main = replace(model.main, tensors=tuple(tensors), operators=tuple(kept))
    return model.with_main(main) if unneeded else model


def _only_counts(op: Operator) -> bool:
    return not is_stateful(op) and all(tensor.type == "INT32" for tensor in op.outputs)
