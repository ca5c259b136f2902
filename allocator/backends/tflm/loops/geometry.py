"""Which rows of each tensor a loop makes in each pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from allocator.backends.tflm.loops.reductions import Reduction
from allocator.backends.tflm.loops.stage import Stage
from allocator.frontends.tflite.model import ModelTensor

MOST_PASSES = 4096


@dataclass(frozen=True, slots=True)
class Geometry:
    """A loop's rows: pass `i` makes `rate[t]` of tensor `t`, from `first[t] + i * rate[t]` on.

    No row is made twice. The passes that fill and drain the pipeline make rows outside the image, which are
    never used.
    """

    rate: dict[int, int]
    first: dict[int, int]
    passes: int
    outputs: list[ModelTensor]

    def stripe(self, tensor: ModelTensor) -> tuple[int, int]:
        """The rows of pass 0."""
        return self.first[tensor.index], self.first[tensor.index] + self.rate[tensor.index]


def geometry_of(stages: Sequence[Stage], needed: Collection[int], height: int) -> Geometry | None:
    """The geometry in which each pass makes `height` rows of the last output, if there is one.

    `needed` has the tensors that outlive the loop.
    """
    made = {stage.output.index for stage in stages}
    read = {source.index for stage in stages for source in stage.sources}
    for stage in stages:
        whole = stage.whole_inputs if stage.axis == 1 else [*stage.whole_inputs, *stage.sources]
        if any(tensor.index in made for tensor in whole):
            return None
    # Only the last op can wait for all the rows, and alone it would save nothing.
    if any(isinstance(stage, Reduction) for stage in (stages[0], *stages[:-1])):
        return None
    if height >= stages[-1].output.shape[1] or not (rate := _rates(stages, made, height)):
        return None
    outputs = [
        stage.output for stage in stages if stage.output.index in needed or stage.output.index not in read
    ]
    stored, ends = {output.index for output in outputs}, dict[int, int]()
    for stage in reversed(stages):
        index = stage.output.index
        ends[index] = end = stage.stripe_end(
            ends.get(index, rate[index]), rate[index], is_stored=index in stored
        )
        for source in stage.sources:
            wanted = stage.needs(end - 1, end)[1]
            ends[source.index] = max(ends.get(source.index, wanted), wanted)
    start = min((rate[index] - ends[index]) // rate[index] for index in made)
    # A streamed input is asked for all its rows, even for last ones that nothing needs.
    finished = (*outputs, *(stage.output for stage in stages if not stage.sources))
    passes = 1 - start + max(-((ends[t.index] - t.shape[1]) // rate[t.index]) for t in finished)
    first = {index: ends[index] + (start - 1) * rate[index] for index in made}
    return Geometry(rate, first, passes, outputs) if passes <= MOST_PASSES else None


def _rates(stages: Sequence[Stage], made: Collection[int], height: int) -> dict[int, int] | None:
    """The rows of each tensor that a pass makes, or `None` if the stages cannot agree on them.

    They spread from readers to what they read, and from there to the branches that end in other outputs.
    """
    rate, pending = {stages[-1].output.index: height}, list(reversed(stages))
    while pending:
        waiting = []
        for stage in pending:
            known = (rate[t.index] * stage.repeat // stage.stride for t in stage.sources if t.index in rate)
            if (own := rate.get(stage.output.index) or next(known, None)) is None:
                waiting.append(stage)
                continue
            rate[stage.output.index], (each, rest) = own, divmod(own * stage.stride, stage.repeat)
            if (
                not own
                or rest
                or any(rate.setdefault(t.index, each) != each and t.index in made for t in stage.sources)
            ):
                return None
        if len(waiting) == len(pending):
            return None
        pending = waiting
    return rate
