"""How ESP-NN's kernels differ from the reference ones: their scratch, and the shapes that they get wrong.

It follows ESP-NN d45b843 under esp-tflite-micro 99f49e1. Only int8 ops run its kernels. The generic ones are
those of every chip but the ESP32-S3 and the ESP32-P4. These shapes go wrong, with or without a plan:

- SOFTMAX overruns its scratch if its last axis is longer than its second, rounded up to 4.
- On the S3, a 3x3 DEPTHWISE_CONV_2D with a multiple of 16 channels overruns its scratch if it is padded
  before the image along only one axis; or along neither, with a stride, and over 40 KiB.
- On the S3, any other DEPTHWISE_CONV_2D with a multiple of 8 channels pads with the wrong value if it has
  padded rows, over 24 KiB, and a zero point other than 0.
- On the S3, a CONV_2D reads past its input if it is padded before the image and by more after it, or has a
  few channels and an image that is shorter than its window.

Kernels that the user names get room for all that they write. No plan turns a harmless overrun onto a tensor,
unless the inputs are kept.
"""

from math import prod
from typing import NamedTuple

from allocator.base.rounding import rounded_up
from allocator.frontends.tflite.model import Operator, aligned
from allocator.frontends.tflite.windows import margins, slides, window_size

GENERIC, S3 = VARIANTS = ("esp-nn", "esp-nn-s3")

# Above these sizes in bytes, the S3's depthwise kernels work on a strip of rows at a time.
_LARGEST_PADDED_IMAGE = 40 * 1024
_LARGEST_WIDENED_IMAGE = 48 * 1024


class _Convolution(NamedTuple):
    """The shape of a plain or a depthwise convolution. Each pair is for rows, then columns."""

    image: tuple[int, ...]
    depth: int
    taps: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    """The padding before the image. The kernels are not told of that after it."""
    result: tuple[int, ...]
    channels: int
    multiplier: int

    @property
    def reach(self) -> tuple[int, ...]:
        """The lengths to which the kernels extend an image that has no padding before it."""
        axes = zip(self.result, self.stride, self.taps, strict=True)
        return tuple(outputs * stride + taps - 1 for outputs, stride, taps in axes)

    @property
    def padded(self) -> tuple[int, ...]:
        return tuple(length + 2 * padding for length, padding in zip(self.image, self.padding, strict=True))

    @property
    def extended(self) -> tuple[int, ...]:
        return tuple(map(max, self.image, self.reach))

    @property
    def is_pointwise(self) -> bool:
        return self.taps == self.stride == (1, 1)

    @property
    def gathers_windows(self) -> bool:
        """Whether a plain convolution copies each window out, since one row of it is less than a vector."""
        return self.taps[1] * self.depth < 16 <= prod(self.taps) * self.depth

    @property
    def widened_size(self) -> int:
        """The bytes of a depthwise convolution's weights and image, as 16-bit numbers."""
        return 2 * self.depth * (prod(self.taps) * self.multiplier + prod(self.image))


def requests(op: Operator, kernels: str) -> list[int]:
    """The scratch that an op asks for, after any that its reference kernel does."""
    if kernels in VARIANTS and _is_int8_softmax(op):
        return [_softmax_scratch(op)]
    if kernels == S3 and (shape := _convolution_of(op)):
        return [_plain_scratch(shape) if op.kind == "CONV_2D" else _depthwise_scratch(shape)]
    return []


def overrun(op: Operator, kernels: str) -> int:
    """The bytes of scratch that the op's kernel writes, if that is more than it is given. Otherwise 0."""
    written = 0
    if kernels in VARIANTS and _is_int8_softmax(op):
        written = 4 * prod(op.outputs[0].shape[-1:])
    elif kernels == S3 and op.kind == "DEPTHWISE_CONV_2D" and (shape := _vectorised(op)):
        written = _extended_copy(shape)
    return written if written and written > aligned(requests(op, kernels)[0]) else 0


def defect(op: Operator, kernels: str = S3) -> str | None:
    """What the op's kernel does wrong with this shape, if anything. The S3 has all the generic defects."""
    if overrun(op, kernels):
        return "overruns its scratch"
    if kernels != S3 or not (shape := _vectorised(op)):
        return None
    if op.kind == "CONV_2D":
        return "reads past its input" if _reads_too_far(op, shape) else None
    return "pads with the wrong value" if _pads_wrongly(op, shape) else None


def _is_int8_softmax(op: Operator) -> bool:
    source = op.input(0)
    if op.kind != "SOFTMAX" or not (source and source.size and op.outputs):
        return False
    return source.type == op.outputs[0].type == "INT8"


def _softmax_scratch(op: Operator) -> int:
    """The scratch that a softmax asks for: a word for each of its second axis, though it needs the last."""
    return 4 * prod(op.given_inputs[0].shape[1:2])


def _convolution_of(op: Operator) -> _Convolution | None:
    if op.kind not in ("CONV_2D", "DEPTHWISE_CONV_2D") or not op.outputs:
        return None
    axes, taps, output = slides(op), window_size(op), op.outputs[0]
    if not (axes and taps and len(output.shape) == 4) or op.given_inputs[0].type != "INT8":
        return None
    source = op.given_inputs[0]
    return _Convolution(
        image=source.shape[1:3],
        depth=source.shape[3],
        taps=taps,
        stride=tuple(axis.stride for axis in axes),
        padding=tuple(axis.padding for axis in axes),
        result=output.shape[1:3],
        channels=output.shape[3],
        multiplier=op.options.get("DepthMultiplier", 1),
    )


def _vectorised(op: Operator) -> _Convolution | None:
    """A convolution's shape, unless int4 weights or dilation send it to the reference kernel."""
    shape = _convolution_of(op)
    if not shape or op.given_inputs[1].type != "INT8":
        return None
    return shape if op.options["DilationHFactor"] == op.options["DilationWFactor"] == 1 else None


def _plain_scratch(shape: _Convolution) -> int:
    pixels, depth, channels = prod(shape.image), shape.depth, shape.channels
    if shape.is_pointwise:
        image = pixels if depth % 8 else 0
        transposed = 16 if pixels >= 8 else 0
        return (image + transposed + channels) * rounded_up(depth, 8) + 64
    if shape.gathers_windows:
        return (channels + 1) * aligned(prod(shape.taps) * depth) + 4 * channels + 96
    weights = channels * shape.taps[0] * (shape.taps[1] * aligned(depth) + aligned(shape.taps[1] * depth))
    padded = prod(shape.padded) if any(shape.padding) else 0
    extended = prod(shape.extended) if shape.extended != shape.image else 0
    return weights + (padded + extended) * depth + 4 * channels + 64


def _depthwise_scratch(shape: _Convolution) -> int:
    depth, taps = shape.depth, prod(shape.taps)
    if shape.multiplier != 1 or depth <= 3:
        return 32 + (shape.widened_size if shape.multiplier % 4 == 0 else 0)
    if depth % 8:
        depth = rounded_up(depth, 8)
        return 2 * depth * (taps + prod(shape.image)) + aligned(prod(shape.result) * depth) + 12 * depth + 16
    if shape.taps != (3, 3) and shape.widened_size > _LARGEST_WIDENED_IMAGE:
        return 2 * depth * (taps + shape.taps[0] * shape.image[1]) + 32
    if shape.taps != (3, 3) or depth == 8:
        return shape.widened_size + 32
    if depth % 16:
        lengths = (length + 2 * pad for length, pad in zip(shape.extended, shape.padding, strict=True))
        return aligned(depth) * (taps + prod(lengths) + prod(shape.result)) + 64
    rows, columns = shape.padded if any(shape.padding) else shape.reach
    if (rows, columns) == shape.image:
        return taps * depth + 16
    if rows * columns * depth > _LARGEST_PADDED_IMAGE:
        rows = 3
    return depth * (taps + rows * columns) + 16


def _extended_copy(shape: _Convolution) -> int:
    """The scratch that a 3x3 depthwise convolution writes on the two paths that it does not size. Else 0."""
    if shape.multiplier != 1 or shape.depth % 16 or shape.taps != (3, 3) or shape.padding == (1, 1):
        return 0
    if any(shape.padding):  # Along only one axis, so it takes the path for other depths.
        return shape.depth * (9 + prod(map(max, shape.padded, shape.reach)) + prod(shape.result)) + 16
    # It copies all of an image that it extends, though it may have sized only a strip.
    return 0 if shape.reach == shape.image else shape.depth * (9 + prod(shape.reach)) + 16


def _reads_too_far(op: Operator, shape: _Convolution) -> bool:
    if op.given_inputs[1].shape[3] != shape.depth:  # Plain C runs grouped convolutions.
        return False
    if shape.gathers_windows:  # It takes a first window that starts inside the image to end there too.
        axes = zip(shape.padding, shape.image, shape.taps, shape.stride, strict=True)
        return any(not pad and 0 < taps - length < stride for pad, length, taps, stride in axes)
    # If there is any padding before the image, it adds only as much after it.
    return any(shape.padding) and any(after > before for before, after in margins(op))


def _pads_wrongly(op: Operator, shape: _Convolution) -> bool:
    """Whether the kernel fills a widened strip's rows of padding with the input's offset, not zeros."""
    is_widened = shape.multiplier == 1 and shape.depth % 8 == 0 and shape.taps != (3, 3)
    in_strips = is_widened and shape.widened_size > _LARGEST_WIDENED_IMAGE
    return in_strips and any(margins(op)[0]) and op.given_inputs[0].zero_point != 0
