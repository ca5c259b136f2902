"""A rough price of a loop, from its ops' windows alone. Building its body takes hundreds of times as long.

It errs on the low side, so that no good loop is passed over. The likeliest are then built and priced.
"""

from allocator.backends.tflm.loops.excerpts import Excerpt
from allocator.backends.tflm.loops.reductions import Reduction
from allocator.backends.tflm.loops.stage import Stage
from allocator.backends.tflm.loops.work import CALL, PER_BYTE_MOVED, PER_ELEMENT_SUMMED
from allocator.frontends.tflite.model import ModelTensor

_FOLDING_OPS, _SURROGATE_OPS = 2, 8
"""The fewest ops that a reduction adds to its loop, and that a mean's second loop has."""


class Sketch:
    """A loop that grows from its last op toward its first, as `geometry.py` works out its rows."""

    def __init__(self, last: Stage, height: int) -> None:
        self._height, self._rows = height, last.output.shape[1]
        self._rate: dict[int, int] = {}
        self._needed: dict[int, tuple[int, int]] = {}
        """For each tensor that a stage reads, the rows that its readers need in one pass."""
        self._outside: set[int] = set()
        """The tensors that no stage of this loop can make."""
        self._stripes = self._halos = self._filling = 0
        self._per_pass = 4.0 * CALL
        self._whole = 0.0
        self.inputs: dict[int, ModelTensor] = {}
        self.stored = 0
        """The bytes of its outputs."""
        self._helpers = 1

    def prepend(self, stage: Stage, instructions: tuple[float, float], *, outlives: bool) -> bool:
        """Adds a stage, given what it takes for a call and for all its rows. False if it cannot be added."""
        output = stage.output
        if output.index in self._outside or (isinstance(stage, Reduction) and self.inputs):
            return False
        rate = self._rate.get(output.index) or max(1, self._height * output.shape[1] // self._rows)
        top, end = self._needed.get(output.index, (0, rate))
        is_stored = self.inputs.pop(output.index, None) is None or outlives
        end = stage.stripe_end(end, rate, is_stored=is_stored)
        each, rest = divmod(rate * stage.stride, stage.repeat)
        if rest:
            return False
        row, (call, rows) = output.row_size, instructions
        made = stage.lengths(end - rate, end)[1] if isinstance(stage, Excerpt) else rate
        if made > rate:
            self._add_helpers(2, rate * row)
        self._per_pass += call + rows * made / output.shape[1]
        self._whole += call + rows
        self._filling = max(self._filling, (end - 1) // rate)
        if (halo := (end - rate - top) * row) > 0:
            self._halos += halo
            self._add_helpers(2, halo)
        if is_stored:
            self.stored += output.size
            self._add_helpers(1, rate * row)
        if stage.above or stage.below:
            self._add_helpers(1, 0)
        first, last = stage.needs(end - rate, end)
        windows = (last - first) * sum(source.row_size for source in stage.sources)
        if isinstance(stage, Reduction):
            windows += self._fold(stage, rate)
        if any(stage.sides) and rate > 1:
            self._add_helpers(1, each * stage.sources[0].row_size)
        self._stripes = max(self._stripes, windows + made * row)
        self._read(stage, each, first, last)
        return True

    def _fold(self, stage: Reduction, rate: int) -> int:
        """Counts what a reduction adds. Returns the bytes of the copy of a stripe that it works on."""
        source, wide = stage.sources[0], stage.widened(rate)
        self.stored += stage.result.size
        self._add_helpers(_FOLDING_OPS, 0)
        if stage.is_mean:
            self._helpers += _SURROGATE_OPS
            self._per_pass += PER_ELEMENT_SUMMED * rate * source.elements / self._rows
        return wide.size if wide else rate * source.row_size

    def _read(self, stage: Stage, rate: int, first: int, end: int) -> None:
        self._outside.update(tensor.index for tensor in stage.whole_inputs)
        for source in stage.sources:
            self.inputs[source.index] = source
            if self._rate.setdefault(source.index, rate) != rate or stage.axis != 1:
                self._outside.add(source.index)
            others = self._needed.get(source.index, (first, end))
            self._needed[source.index] = min(first, others[0]), max(end, others[1])

    def _add_helpers(self, count: int, moved: int) -> None:
        self._helpers += count
        self._per_pass += count * (CALL + PER_BYTE_MOVED * moved)

    @property
    def workspace(self) -> int:
        return self._halos + self._stripes

    @property
    def helpers(self) -> int:
        """How many ops it adds, to fetch, carry, pad and store rows."""
        return self._helpers + len(self.inputs)

    @property
    def extra_instructions(self) -> float:
        passes = -(-self._rows // self._height) + self._filling
        return passes * (self._per_pass + CALL * len(self.inputs)) - self._whole
