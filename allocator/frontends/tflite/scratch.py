"""The scratch buffers that kernels ask for when the runtime prepares them."""

from collections.abc import Callable, Mapping
from math import prod
from typing import TypeAlias

from allocator.base.errors import InputError, suggestion
from allocator.frontends.tflite import cmsis_nn, esp_nn
from allocator.frontends.tflite.model import REDUCTIONS, Model, ModelTensor, Operator
from allocator.problem import fields
from allocator.problem.fields import checked

Scratch: TypeAlias = list[list[list[int]]]
"""The size of each scratch request, by subgraph and operator."""

_INT = 4
_POINTER = 8
"""The size of a pointer on the widest host, so that the room is enough on any."""
_QUANTISED = ("INT8", "INT16")

_SIGNAL_OPS = (
    "Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction "
    "FilterBankSquareRoot Framer Irfft OverlapAdd PCAN Rfft Stacker Window"
)
KNOWN_CUSTOM_OPS = {
    "CIRCULAR_BUFFER",
    "TFLM_DECODE",
    "TFLite_Detection_PostProcess",
    *(f"Signal{name}" for name in _SIGNAL_OPS.split()),
}
"""The custom ops that come with TFLite Micro."""


def scratch_requests(model: Model, given: Mapping[str, int], kernels: str = "reference") -> Scratch:
    return [[requests_of(op, given, kernels) for op in each.operators] for each in model.subgraphs]


def requests_of(op: Operator, given: Mapping[str, int], kernels: str) -> list[int]:
    """What the kernels ask for, unless `given` has a size for the op or for its type."""
    own = given.get(op.name, given.get(op.label))
    sizes = cmsis_nn.requests(op, kernels) if own is None else [own]
    if sizes is None:
        sizes = [*_reference_requests(op), *esp_nn.requests(op, kernels)]
    sizes += [tensor.size for tensor in op.given_inputs if tensor.compressed]
    return [size for size in sizes if size > 0]


def overrun_of(op: Operator, given: Mapping[str, int], kernels: str) -> int:
    """The bytes that an op writes from the start of its first request, if that is too short. Otherwise 0."""
    return 0 if op.name in given or op.label in given else esp_nn.overrun(op, kernels)


def check_given(model: Model, given: Mapping[str, int]) -> None:
    from allocator.frontends.tflite.reader import BUILTINS  # Needs the extra.

    known = {*BUILTINS.values(), *KNOWN_CUSTOM_OPS} - {"CUSTOM"}
    known.update(name for op in model.operators for name in (op.label, op.name))
    for key, size in given.items():
        if key not in known:
            cause = f"{key!r} is neither a type of operator nor an op of this model"
            raise InputError(cause + suggestion(str(key), sorted(known)), "kernel scratch")
        checked(key, fields.whole(0, 2**30), size, "kernel scratch")


def _reference_requests(op: Operator) -> list[int]:
    """What an op's reference kernel asks for: nothing if it lacks its operands, and so cannot run."""
    rule, source = _RULES.get(op.label), op.input(0)
    return rule(op, source, op.outputs[0]) if rule and source and op.outputs else []


def _unpacked_weights(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    weights = op.input(1)
    return [weights.elements] if weights and weights.type == "INT4" else []


def _reduction(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    axes = op.input(1)
    sums = output.elements if op.kind in ("MEAN", "SUM") and source.type in _QUANTISED else 0
    return [_INT * sums, _INT * len(source.shape), _INT * (axes.elements if axes else 0)]


def _svdf(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    weights = op.input(1)
    features = prod(source.shape[:1]) * prod(weights.shape[:1]) if weights else 0
    return [_INT * features, _INT * output.elements if source.type == "INT8" else 0]


def _lstm(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    cell_state = op.input(19)
    return [cell_state.size] * 4 if cell_state else []


def _transpose_conv(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    bias = op.input(3)
    widened_bias = 8 * bias.elements if bias and bias.type == output.type == "INT16" else 0
    return [{"INT8": 4, "INT16": 8}.get(output.type, 0) * output.elements, widened_bias]


def _detection(op: Operator, source: ModelTensor, output: ModelTensor) -> list[int]:
    boxes, scores = prod(source.shape[1:2]), op.input(1)
    detections, classes = op.options.get("max_detections", 0), op.options.get("num_classes", 0)
    words_per_box = [4, prod(scores.shape[2:]) if scores else 0, 1, 1, detections, detections, 1, detections]
    words_per_box += [max(classes, detections), min(boxes, detections)]
    return [boxes, *(_INT * boxes * words for words in words_per_box)]


_RULES: dict[str, Callable[[Operator, ModelTensor, ModelTensor], list[int]]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), _unpacked_weights),
    **dict.fromkeys(REDUCTIONS, _reduction),
    "ADD_N": lambda op, source, output: [_POINTER * len(op.inputs)],
    "ethos-u": lambda op, source, output: [_POINTER * (len(op.inputs) + len(op.outputs))] * 2,
    "MIRROR_PAD": lambda op, source, output: [_INT * len(source.shape)] * 2,
    "SVDF": _svdf,
    "TRANSPOSE_CONV": _transpose_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    "SignalRfft": lambda op, source, output: [(prod(output.shape[-1:]) - 2) * output.element_bytes],
    "TFLite_Detection_PostProcess": _detection,
}
