"""A rough count of the instructions that ops take with CMSIS-NN, to weigh a loop's time against its gain."""

from collections.abc import Sequence
from math import prod

from allocator.backends.tflm.loops.outline import Loop
from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.layers import layer_of
from allocator.frontends.tflite.model import REDUCTIONS, Model, Operator

CALL = 400
_PER_CHANNEL = 60
"""The instructions for each channel in each call, however few positions it has."""
PER_BYTE_MOVED = 0.5
_PER_ELEMENT = 12
"""The instructions to rescale and store a result."""
_PER_PRODUCT = {"dense": 1.0, "depthwise": 3.0, "elementwise": 10.0}
PER_ELEMENT_SUMMED = 50.0
"""The least that a loop takes to add an element to a mean's totals."""
_PER_AXIS_REDUCED = 42.0
"""The instructions for each axis of a reduction, which works out each element's position anew."""
_PER_INTERPOLATION, _PER_REQUANTISATION = 125.0, 45.0
_PER_SCATTERED_PRODUCT = 2.0
"""The instructions for a product in a transposed convolution that multiplies no zeros."""


def call_and_rows(op: Operator) -> tuple[float, float]:
    """The instructions that an op takes for each call, and those for all of its rows."""
    layer = layer_of(op)
    if op.kind == "DYNAMIC_UPDATE_SLICE" and op.outputs[0] == op.input(0):
        return CALL, PER_BYTE_MOVED * op.given_inputs[1].size
    if not layer.window:
        return CALL, PER_BYTE_MOVED * sum(tensor.size for tensor in op.outputs)
    call = CALL if layer.kind == "elementwise" else CALL + layer.channels * _PER_CHANNEL
    per_element = _PER_ELEMENT + _per_product(op, layer.kind) * layer.window * layer.depth
    return call, layer.channels * layer.positions * per_element


def _per_product(op: Operator, kind: str) -> float:
    if not (op.given_inputs and op.outputs and op.outputs[0].elements):
        return 0
    if op.kind in REDUCTIONS:
        return _PER_AXIS_REDUCED * len(op.given_inputs[0].shape)
    if op.kind == "RESIZE_BILINEAR":
        return _PER_INTERPOLATION
    if op.kind == "QUANTIZE" and op.outputs[0].type == "INT16":
        return _PER_REQUANTISATION
    if op.kind == "TRANSPOSE_CONV" and (source := op.input(2)) and not cmsis_nn.reverses_weights(op, source):
        return _PER_SCATTERED_PRODUCT * prod(source.shape[:3]) / prod(op.outputs[0].shape[:3])
    return _PER_PRODUCT[kind]


def instructions(op: Operator) -> float:
    return sum(call_and_rows(op))


def loop_instructions(loop: Loop) -> float:
    return loop.body.passes * (3 * CALL + sum(map(instructions, loop.body.operators)))


def extra_share(original: Model, outline: Model, loops: Sequence[Loop]) -> float:
    """The share by which rewriting raises the main subgraph's instructions."""
    whole = sum(instructions(op) for op in outline.main.operators if op.origin is not None)
    before = max(1, sum(map(instructions, original.main.operators)))
    return (whole + sum(map(loop_instructions, loops))) / before - 1
