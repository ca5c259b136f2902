"""The geometry of an op that slides a window over the rows and columns of an NHWC tensor."""

from dataclasses import dataclass, replace

from allocator.frontends.tflite.model import SAME, VALID, Operator


@dataclass(frozen=True, slots=True)
class Slide:
    """A window's slide along one axis: that of output `i` starts at input `i * stride - padding`."""

    outputs: int
    stride: int
    padding: int


def window_size(op: Operator) -> tuple[int, int] | None:
    if "FilterHeight" in op.options:
        return op.options["FilterHeight"], op.options["FilterWidth"]
    weights = op.input(1)
    return (weights.shape[1], weights.shape[2]) if weights and len(weights.shape) == 4 else None


def reach(op: Operator) -> list[int]:
    """The rows and columns that its window spans, dilation included."""
    dilations = (op.options.get(f"Dilation{axis}Factor", 1) for axis in "HW")
    return [
        (taps - 1) * dilation + 1 for taps, dilation in zip(window_size(op) or (), dilations, strict=False)
    ]


def slides(op: Operator) -> list[Slide] | None:
    """An op's slides over rows and columns, as the kernels work them out. `None` if it is malformed."""
    source, window, options = op.input(0), window_size(op), op.options
    if not (source and len(source.shape) == 4 and window and options.get("Padding") in (SAME, VALID)):
        return None
    found = []
    for axis, inputs, taps, span in zip("HW", source.shape[1:3], window, reach(op), strict=True):
        stride, dilation = options[f"Stride{axis}"], options.get(f"Dilation{axis}Factor", 1)
        if min(stride, dilation, taps) < 1:
            return None
        outputs = (inputs + stride - (1 if options["Padding"] == SAME else span)) // stride
        found.append(Slide(outputs, stride, max(0, (outputs - 1) * stride + span - inputs) // 2))
    return found


def transposed_slides(op: Operator) -> list[Slide] | None:
    """The slides of the convolution that a TRANSPOSE_CONV reverses: over its output, one for each input."""
    source = op.input(2)
    found = slides(replace(op, inputs=(*op.outputs[:1], op.input(1))))
    return found if source and found and tuple(axis.outputs for axis in found) == source.shape[1:3] else None


def margins(op: Operator) -> list[tuple[int, int]]:
    """The padding that its windows cover, before and after the rows, then the columns."""
    return [
        (axis.padding, max(0, (axis.outputs - 1) * axis.stride + span - axis.padding - inputs))
        for axis, span, inputs in zip(
            slides(op) or (), reach(op), op.given_inputs[0].shape[1:3], strict=False
        )
    ]
