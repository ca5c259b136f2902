"""An op as a loop runs it: the rows of its sources that each row of its output needs."""

from dataclasses import dataclass
from math import lcm

import numpy as np

from allocator.base import sdks
from allocator.frontends.tflite.model import ModelTensor, Operator
from allocator.frontends.tflite.options import RuntimeOptions

DTYPES = {"FLOAT32": "<f4", "INT8": "i1", "INT16": "<i2"}
"""The types of the images that a loop can pad."""


class NoLoopError(Exception):
    """These stages cannot run as a loop with stripes of this height."""


@dataclass(frozen=True, slots=True)
class Stage:
    """An op, and the rows of its sources that each row of its output needs.

    Output row `r` needs `rows` rows of each source, from `(r * stride + phase) // repeat - above` on.
    """

    op: Operator
    sources: tuple[ModelTensor, ...]
    rows: int = 1
    stride: int = 1
    repeat: int = 1
    phase: int = 0
    above: int = 0
    below: int = 0
    """The loop writes padding into so many rows below the image, and into those `above` it."""
    sides: tuple[int, int] = (0, 0)
    fill: bytes = b""
    """One element of the padding, if it has any."""
    axis: int = 1
    """The axis along which the sources have their rows."""

    @property
    def output(self) -> ModelTensor:
        return self.op.outputs[0]

    @property
    def whole_inputs(self) -> list[ModelTensor]:
        return [t for t in self.op.given_inputs if not t.constant and t not in self.sources]

    def needs(self, first: int, end: int) -> tuple[int, int]:
        """The source rows for those output rows, padding included."""
        low, last = ((row * self.stride + self.phase) // self.repeat - self.above for row in (first, end - 1))
        return low, last + self.rows

    def stripe_end(self, least: int, rate: int, *, is_stored: bool) -> int:
        """The first row, from `least` on, at which a stripe of `rate` output rows may end.

        A stored stripe must not straddle row 0. Any other ends with all the rows that its sources' give.
        """
        if is_stored:
            return least + -least % lcm(self.repeat, rate)
        return least + -(least + self.phase) % self.repeat

    def is_exact_with(self, options: RuntimeOptions) -> bool:
        """Whether all the kernels that may run it give a stripe the bytes that they give the whole.

        Only GATHER fetches rows of several planes, and not all of the oldest runtimes have it.
        """
        return self.axis == 1 or options.age != sdks.OLDEST


def zero_of(tensor: ModelTensor) -> bytes:
    """What PAD writes."""
    return np.array(tensor.zero_point * (tensor.type == "INT8")).astype(DTYPES[tensor.type]).tobytes()


def least_of(tensor: ModelTensor) -> bytes:
    """The element that changes no maximum."""
    kind = np.dtype(DTYPES[tensor.type])
    return np.array((np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)).min, kind).tobytes()
