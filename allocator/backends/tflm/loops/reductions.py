"""Ops that reduce all the rows of an image to one: MEAN, REDUCE_MAX and global pooling.

Such an op ends a loop, which folds each stripe into a running maximum or total. Totals are floats. Those of
floats are added in the kernel's order, and those of integers are small enough to be exact in any order.
A second loop, in `surrogates.py`, turns totals into means.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.stage import DTYPES, NoLoopError, Stage, least_of
from allocator.backends.tflm.loops.tensors import BlockPlace, unquantised
from allocator.frontends.tflite.model import VALID, ModelTensor, Operator
from allocator.frontends.tflite.rows import rows_of
from allocator.frontends.tflite.windows import margins, slides, window_size

_MEANS, _MAXIMA = ("AVERAGE_POOL_2D", "MEAN"), ("MAX_POOL_2D", "REDUCE_MAX")
_EXACT_IN_FLOAT = 2**24
_STEPS = 256
"""The steps into which an int16 divides an int8's unit. It also holds the sum of so many int8 values."""
_LONGEST_POOL = 2**15 - 1
"""The longest window of a pool, which optimised kernels hold in 16 bits."""
_ALL_ROWS = 2**31


@dataclass(frozen=True, slots=True)
class Reduction(Stage):
    """A stage that folds its source into one vector. Its padding changes no total, or no maximum."""

    pixels: int = field(kw_only=True)
    """The vectors in each row of the source: one for each column, or one in all if the columns are kept."""
    result: ModelTensor = field(kw_only=True)
    """What the loop leaves: the op's output if that is a maximum, and otherwise the totals."""

    @property
    def output(self) -> ModelTensor:
        """A row of no bytes for each row that it folds, since a loop's geometry counts output rows."""
        return replace(self.op.outputs[0], shape=(1, self.sources[0].shape[1], 0, 0))

    @property
    def is_mean(self) -> bool:
        return self.op.kind in _MEANS

    def with_totals_at(self, index: int) -> "Reduction":
        """Gives the totals, which the model did not have, their index among its tensors."""
        return replace(self, result=replace(self.result, index=index)) if self.is_mean else self

    def widened(self, rows: int, *, pools_int16: bool = True) -> ModelTensor | None:
        """The form in which so many rows of integers are summed, as a matrix with a row for each vector."""
        kind, shape = self.sources[0].type, (rows * self.pixels, self.result.elements)
        if kind == "FLOAT32" or not self.is_mean:
            return None
        return unquantised(
            "INT16" if pools_int16 and kind == "INT8" and 1 < shape[0] <= _STEPS else "FLOAT32", shape
        )

    def add_to(self, builder: PassBuilder, stripe: ModelTensor, first: int, *, pools_int16: bool) -> None:
        """Adds the ops that fold in a stripe, which starts at row `first` in pass 0.

        Not every older vendor's kernel `pools_int16`.
        """
        tensors, rate, width = builder.tensors, stripe.shape[1], self.result.elements
        terms = self._terms(builder, stripe, pools_int16=pools_int16)
        count = 1 + terms.elements // width
        result = tensors.view(self.result, (1, 1, 1, width), BlockPlace(self.result.index))
        block = builder.block(count * result.size)
        joined = tensors.view(terms, (1, 1, count, width), BlockPlace(block))

        builder.copy(result, tensors.view(result, result.shape, BlockPlace(block)))
        # Until row 0 arrives, that result is replaced. From then on the blank falls where the terms will lie.
        blank = tensors.constant(bytes(result.size) if self.is_mean else self.fill * width, (result.size,))
        start = builder.index(1, lambda _: np.where(first + builder.numbers * rate > 0, result.size, 0))
        builder.update(builder.as_bytes(joined), blank, start)
        builder.copy(terms, tensors.view(terms, terms.shape, BlockPlace(block, result.size)))
        if self.is_mean:
            builder.add(_sum(builder, tensors.view(terms, (count, width), BlockPlace(block)), result))
        else:  # An activation may clamp each partial maximum, since that keeps the order of values.
            activation = self.op.options.get("FusedActivationFunction", 0)
            builder.add(_pool("MAX_POOL_2D", joined, result, activation))

    def _terms(self, builder: PassBuilder, stripe: ModelTensor, *, pools_int16: bool) -> ModelTensor:
        """The vectors to fold in, of the result's type. Integers are first summed to one vector."""
        if not (wide := self.widened(stripe.shape[1], pools_int16=pools_int16)):
            return stripe
        place = builder.tensors.places[builder.aligned(stripe).index]
        vectors = builder.tensors.view(unquantised(stripe.type, ()), (1, 1, *wide.shape), place)
        if wide.type == "INT16":
            return _converted(builder, "CAST", _short_sum(builder, vectors), "FLOAT32")
        floats = _converted(builder, "CAST", vectors, "FLOAT32")
        if wide.shape[0] == 1:
            return floats
        sums = builder.fresh(wide, 1, axis=0)
        builder.add(
            _sum(builder, builder.tensors.view(wide, wide.shape, builder.tensors.places[floats.index]), sums)
        )
        return sums


def _short_sum(builder: PassBuilder, vectors: ModelTensor) -> ModelTensor:
    """Sums int8 vectors by way of their average, which is quicker than SUM and needs no floats.

    The average is kept in steps of 1/256. Times the count, it is less than a half away from the sum.
    """
    fine = _converted(builder, "QUANTIZE", vectors, "INT16", scale=1 / _STEPS)
    average = builder.fresh(fine, 1, axis=2)
    builder.add(_pool("AVERAGE_POOL_2D", fine, average))
    scaled = replace(average, scale=vectors.shape[2] / _STEPS)
    scaled = builder.tensors.view(scaled, average.shape, builder.tensors.places[average.index])
    return _converted(builder, "QUANTIZE", scaled, "INT16")


def _converted(
    builder: PassBuilder, by: str, vectors: ModelTensor, kind: str, scale: float = 1
) -> ModelTensor:
    converted = builder.fresh(replace(unquantised(kind, vectors.shape), scale=scale), 1)
    builder.add(Operator(kind=by, inputs=(vectors,), outputs=(converted,)))
    return converted


def _pool(kind: str, line: ModelTensor, pixel: ModelTensor, activation: int = 0) -> Operator:
    """A pool of all the pixels in an image of one row."""
    if line.shape[2] > _LONGEST_POOL:
        raise NoLoopError
    options = {"Padding": VALID, "StrideH": 1, "StrideW": 1, "FilterHeight": 1, "FilterWidth": line.shape[2]}
    options["FusedActivationFunction"] = activation
    return Operator(kind=kind, inputs=(line,), outputs=(pixel,), options=options)


def _sum(builder: PassBuilder, matrix: ModelTensor, sums: ModelTensor) -> Operator:
    return Operator(kind="SUM", inputs=(matrix, builder.tensors.integers([0])), outputs=(sums,))


def reduction(op: Operator) -> Reduction | None:
    """The stage of an op that reduces an image's rows, and perhaps its columns."""
    source = op.input(0)
    if not (op.kind in (*_MEANS, *_MAXIMA) and source and rows_of(source) and source.type in DTYPES):
        return None
    output, pixels = op.outputs[0], _pixels(op, source)
    if not pixels or source.constant or output.type != source.type:
        return None
    count = source.shape[1] * pixels
    if source.shape[1] == 1 or output.elements * count != source.elements:
        return None
    if op.kind in _MAXIMA:
        return Reduction(op, (source,), below=_ALL_ROWS, fill=least_of(source), pixels=pixels, result=output)
    if source.type != "FLOAT32" and count << (8 * source.element_bytes - 1) > _EXACT_IN_FLOAT:
        return None
    totals = ModelTensor(index=-1, name=f"{op.name}.totals", type="FLOAT32", shape=(output.elements,))
    return Reduction(
        op, (source,), below=_ALL_ROWS, fill=bytes(source.element_bytes), pixels=pixels, result=totals
    )


def _pixels(op: Operator, source: ModelTensor) -> int | None:
    """How many pixels of each row the op reduces to one, if it reduces all rows and keeps the channels."""
    _, rows, columns, _ = source.shape
    if op.kind.endswith("POOL_2D"):
        is_plain = slides(op) and not any(map(any, margins(op)))
        return {(rows, 1): 1, (rows, columns): columns}.get(window_size(op) or (0, 0)) if is_plain else None
    axes = op.input(1)
    if not (axes and axes.values and all(-4 <= axis < 4 for axis in axes.values)):
        return None
    return {(1,): 1, (1, 2): columns}.get(tuple(sorted({axis % 4 for axis in axes.values})))
