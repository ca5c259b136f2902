"""The loop that turns each channel's total into its mean, exactly as the model's own op would.

How a mean is rounded depends on the kernel and on the runtime's age, but only the total and the count enter
it. So the op itself runs, a few channels at a time, on a surrogate: an image of the source's size with the
same totals. Each channel of it has only a few distinct values, the digits of its total:

    2,304 pixels that add up to 10,000 = 2,113 pixels of 5, 190 pixels of -3, and one pixel of 5

The surrogate of floats has the total in one pixel, and zeros in all others.
"""

from dataclasses import replace
from math import isqrt, lcm

import numpy as np

from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.geometry import MOST_PASSES
from allocator.backends.tflm.loops.reductions import Reduction
from allocator.backends.tflm.loops.stage import NoLoopError
from allocator.backends.tflm.loops.tensors import BlockPlace, unquantised
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, ModelTensor, Operator

_BASE = 190
"""The most pixels that a digit may have for each pixel of the later digits. Rounding it then leaves at most
95 for each of those, which an int8 holds."""


class Surrogates(PassBuilder):
    """The pass of that loop, with a surrogate of at most `room` bytes, or of one channel."""

    def __init__(self, stage: Reduction, room: int) -> None:
        source, totals, output = stage.sources[0], stage.result, stage.op.outputs[0]
        plane = source.shape[1], stage.pixels
        count = plane[0] * plane[1]
        self.channels = _largest_divisor(totals.elements, room // (count * source.element_bytes))
        """The channels that it does in each pass."""
        super().__init__(totals.elements // self.channels)
        if self.passes > MOST_PASSES:
            raise NoLoopError
        self.inputs, self.outputs, self.stored_sizes = [totals], [output], {output.index: output.size}
        self._size = self.channels * source.element_bytes
        """The bytes of one pixel."""
        self._pitch = lcm(self._size, ARENA_ALIGNMENT)
        """The distance between digits, which kernels write."""

        rest = self._vector("FLOAT32")
        table = self.tensors.view(totals, (self.passes, self.channels), BlockPlace(totals.index))
        self.gather(table, self.index(1, lambda _: self.numbers), rest, 0)
        counts = [1, count - 1] if source.type == "FLOAT32" else _digit_counts(count)
        digits = self._digits(rest, counts, source.type)
        image = self.tensors.view(source, (1, *plane, self.channels), self._spread(digits, counts))
        shape = (*(1 for _ in output.shape[1:]), self.channels)
        means = self.tensors.view(output, shape, BlockPlace(self.block(self._size)))
        others = (each and self.tensors.kept(each) for each in stage.op.inputs[1:])
        self.add(replace(stage.op, inputs=(image, *others), outputs=(means,)))
        whole = self.tensors.plain("INT8", (output.size,), BlockPlace(output.index))
        self.update(whole, self.as_bytes(means), self.index(1, lambda _: self.numbers * self._size))

    def lead(self, source: ModelTensor) -> None:
        """No lead: the means never overwrite the totals, which are too small to matter."""

    def _vector(self, kind: str) -> ModelTensor:
        return self.fresh(unquantised(kind, (1, self.channels)), 1, axis=0)

    def _digits(self, rest: ModelTensor, counts: list[int], kind: str) -> ModelTensor:
        """Adds the ops that work out the digits. Returns a table in which every few rows are one."""
        block, tensors = self.block(len(counts) * self._pitch), self.tensors
        places = [BlockPlace(block, position * self._pitch) for position in range(len(counts))]
        if kind == "FLOAT32":
            for part, place in zip(
                (rest, tensors.constant(bytes(rest.size), rest.shape, rest)), places, strict=True
            ):
                self.copy(part, tensors.view(rest, rest.shape, place))
        else:
            for count, place in zip(counts, places, strict=True):
                # QUANTIZE divides, rounds and clamps. However it rounds, the next digit makes up for it.
                digit = tensors.view(replace(unquantised(kind, ()), scale=count), rest.shape, place)
                self.add(Operator(kind="QUANTIZE", inputs=(rest,), outputs=(digit,)))
                if place != places[-1]:
                    taken, left = self._vector("FLOAT32"), self._vector("FLOAT32")
                    self.add(Operator(kind="DEQUANTIZE", inputs=(digit,), outputs=(taken,)))
                    self.add(Operator(kind="SUB", inputs=(rest, taken), outputs=(left,)))
                    rest = left
        return tensors.plain("INT8", (self.sizes[block] // self._size, self._size), BlockPlace(block))

    def _spread(self, digits: ModelTensor, counts: list[int]) -> BlockPlace:
        """Adds the ops that repeat each digit. They make the distinct lines first, to need few indices."""
        wanted = np.repeat(np.arange(len(counts)) * (self._pitch // self._size), counts)
        length = _largest_divisor(len(wanted), isqrt(len(wanted)))
        patterns, order = np.unique(wanted.reshape(-1, length), axis=0, return_inverse=True)
        lines, image = (BlockPlace(self.block(each * self._size)) for each in (patterns.size, len(wanted)))
        plain, integers, line = self.tensors.plain, self.tensors.integers, length * self._size
        self.gather(digits, integers(patterns.ravel()), plain("INT8", (patterns.size, self._size), lines), 0)
        made = plain("INT8", (order.size, line), image)
        self.gather(plain("INT8", (len(patterns), line), lines), integers(order.ravel()), made, 0)
        return image


def _digit_counts(pixels: int) -> list[int]:
    """How many of the pixels each digit has, from the most significant to the last, which has one."""
    counts = [1]
    while (later := sum(counts)) < pixels:
        counts.insert(0, min(pixels - later, _BASE * later))
    return counts


def _largest_divisor(number: int, most: int) -> int:
    return next(each for each in range(max(1, min(number, most)), 0, -1) if number % each == 0)
