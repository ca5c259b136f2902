"""The ops of one pass of a loop.

The runtime has no views and no computed addresses. But an offline plan may give several tensors the same
bytes, so a range of rows costs no op, and all that varies between passes is a row of a constant table:

- GATHER fetches rows of what was made before the loop, and DYNAMIC_UPDATE_SLICE stores those of its outputs.
- RESHAPE carries a window's last rows, its halo, over to the next pass.
- PAD adds the columns of padding, and DYNAMIC_UPDATE_SLICE writes the rows of padding, as a mask.

Only those ops are given bytes at any offset. Vector kernels rely on the arena's alignment, so rows that start
elsewhere are copied to and from the model's own ops.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from allocator.backends.tflm.loops.buffers import RollingBuffer
from allocator.backends.tflm.loops.builder import PassBuilder
from allocator.backends.tflm.loops.excerpts import Excerpt
from allocator.backends.tflm.loops.geometry import Geometry
from allocator.backends.tflm.loops.reductions import Reduction
from allocator.backends.tflm.loops.stage import NoLoopError, Stage
from allocator.backends.tflm.loops.streaming import request_in_loop
from allocator.backends.tflm.loops.tensors import BlockPlace
from allocator.base import sdks
from allocator.frontends.tflite import cmsis_nn, esp_nn
from allocator.frontends.tflite.model import SAME, STREAM_OP, VALID, ModelTensor
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.rows import CONVOLUTIONS, paddings

_NO_SIDES = (0, 0)


class StripePass(PassBuilder):
    """A pass that makes one stripe of each stage. Raises `NoLoopError` if they cannot run so."""

    def __init__(self, stages: Sequence[Stage], geometry: Geometry, options: RuntimeOptions) -> None:
        super().__init__(geometry.passes)
        self.stages, self.geometry, self._runtime = stages, geometry, options
        self._self_padding = {stage.op.name for stage in stages if self._can_pad_itself(stage)}
        others = (stage for stage in stages if stage.op.name not in self._self_padding)
        if any(self._upsets_esp_nn(stage, pads_itself=False) for stage in others):
            raise NoLoopError
        if not all(stage.is_exact_with(options) for stage in stages):
            raise NoLoopError
        made = {stage.output.index for stage in stages}
        read = {t.index: t for stage in stages for t in (*stage.sources, *stage.whole_inputs)}
        self.inputs = [tensor for index, tensor in read.items() if index not in made]
        self.outputs: list[ModelTensor] = []
        self.stored_sizes: dict[int, int] = {}
        """The bytes of each output, with the spare rows that the last passes write."""
        self._readers: dict[int, list[Stage]] = {}
        self._stripes: dict[int, ModelTensor] = {}
        self._buffers: dict[tuple[str, int], RollingBuffer] = {}
        """The rolling buffers, by the reader's name and the tensor's index."""
        for stage in stages:
            for source in stage.sources:
                self._readers.setdefault(source.index, []).append(stage)
        for stage in stages:
            self._run(stage)

    def lead(self, source: ModelTensor) -> int | None:
        """How far below an input the last output must start, to overwrite only rows that are done with."""
        readers, output = self._readers.get(source.index, ()), self.stages[-1].output
        if isinstance(self.stages[-1], Reduction):  # It writes all of its result in every pass.
            return None
        if any(each.axis != 1 for each in readers) or any(source in s.whole_inputs for s in self.stages):
            return None
        buffers = [self._buffers[each.op.name, source.index] for each in readers]
        unread = np.min([each.rows.start + self.numbers[1:] * each.step for each in buffers], axis=0).clip(0)
        written = self._stored_rows(output)[:-1] + self.geometry.rate[output.index]
        distances = written * output.row_size - unread * source.row_size
        return int(distances[unread < source.shape[1]].max(initial=0))

    def _run(self, stage: Stage) -> None:
        first = self.geometry.first[stage.output.index]
        if isinstance(stage, Reduction):
            is_current = self._runtime.age == sdks.CURRENT
            stage.add_to(self, self._read(stage, stage.sources[0]), first, pools_int16=is_current)
            self.outputs.append(stage.result)
            self.stored_sizes[stage.result.index] = stage.result.size
            return
        if isinstance(stage, Excerpt):
            stage.add_to(self, self._read(stage, stage.sources[0]), first, self._stripe(stage.output))
        else:
            self._run_on_window(stage)
        if stage.output in self.geometry.outputs:
            self._store(stage.output)

    def _run_on_window(self, stage: Stage) -> None:
        op = stage.op
        given = {source.index: self.aligned(self._read(stage, source)) for source in stage.sources}
        shapes = self._striped_shapes(stage)
        inputs = tuple(
            t and (shapes.get(position) or given.get(t.index) or self.tensors.kept(t))
            for position, t in enumerate(op.inputs)
        )
        options = self._options(stage, pads_itself=op.name in self._self_padding)
        striped = replace(op, inputs=inputs, outputs=(self._stripe(stage.output),), options=options)
        if op.kind == "SOFTMAX" and self._runtime.may_run_esp_nn and esp_nn.defect(striped):
            striped = striped.with_tensors(self._as_matrix)
        if cmsis_nn.is_unsafe_on_one_row(striped):
            raise NoLoopError
        self.add(striped)

    def _options(self, stage: Stage, *, pads_itself: bool) -> Mapping[str, int]:
        options = stage.op.options
        if "Padding" not in options:
            return options
        if pads_itself:
            return {**options, "Padding": SAME, "StrideH": stage.rows}
        # One row needs no stride, and with one the ESP32-S3 would copy the stripe to pad it.
        stride = stage.stride if self.geometry.rate[stage.output.index] > 1 else 1
        return {**options, "Padding": VALID, "StrideH": stride}

    def _as_matrix(self, view: ModelTensor) -> ModelTensor:
        """The view with a row for each pixel, since ESP-NN sizes a softmax's scratch by the second axis."""
        return self.tensors.view(
            view, (prod(view.shape[:-1]), view.shape[-1]), self.tensors.places[view.index]
        )

    def _striped_shapes(self, stage: Stage) -> dict[int, ModelTensor]:
        """New constants for the inputs that say how many rows to make, by their positions."""
        op, shape, integers = stage.op, stage.output.shape, self.tensors.integers
        if op.label == STREAM_OP:
            return {0: request_in_loop(self, stage.output, *self.geometry.stripe(stage.output))}
        if sides := paddings(op):
            return {1: integers([sides[0], _NO_SIDES, *sides[2:]])}
        if op.kind == "RESIZE_NEAREST_NEIGHBOR":
            return {1: integers([self.geometry.rate[stage.output.index], shape[2]])}
        if op.kind == "SLICE" and (begin := op.given_inputs[1].values):
            return {1: integers([0, 0, *begin[2:]]), 2: integers([-1, -1, *shape[2:]])}
        if op.kind == "STRIDED_SLICE" and self.geometry.rate[stage.output.index] > shape[1]:
            raise NoLoopError  # Its own bounds take all the rows of any shorter stripe.
        return {}

    def _can_pad_itself(self, stage: Stage) -> bool:
        """Whether `SAME` can pad only the sides, as it does for one row with a stride of the window."""
        is_one_row = self.geometry.rate[stage.output.index] == 1
        return any(stage.sides) and is_one_row and not self._upsets_esp_nn(stage, pads_itself=True)

    def _upsets_esp_nn(self, stage: Stage, *, pads_itself: bool) -> bool:
        """Whether ESP-NN may run a convolution's stripe, and gets its shape wrong."""
        if not self._runtime.may_run_esp_nn or stage.op.kind not in CONVOLUTIONS:
            return False
        source, output = stage.sources[0], stage.output
        rows = len(range(*self._needs(stage)))
        columns = source.shape[2] if pads_itself else source.shape[2] + sum(stage.sides)
        striped = replace(
            stage.op,
            inputs=(replace(source, shape=(1, rows, columns, source.shape[3])), *stage.op.inputs[1:]),
            outputs=(replace(output, shape=(1, self.geometry.rate[output.index], *output.shape[2:])),),
            options=self._options(stage, pads_itself=pads_itself),
        )
        return esp_nn.defect(striped) is not None

    def _sides(self, stage: Stage) -> tuple[int, int]:
        return _NO_SIDES if stage.op.name in self._self_padding else stage.sides

    def _needs(self, stage: Stage) -> tuple[int, int]:
        return stage.needs(*self.geometry.stripe(stage.output))

    def _stripe(self, tensor: ModelTensor) -> ModelTensor:
        """Where the new rows of a tensor are made: in a reader's buffer, if one is as wide and aligned."""
        first, end = self.geometry.stripe(tensor)
        for (sides, _), readers in self._sharing_buffers(tensor).items():
            top = min(first, *(self._needs(reader)[0] for reader in readers))
            buffer = RollingBuffer(
                self, tensor, readers, rows=range(top, end), step=end - first, halo=first - top, sides=sides
            )
            self._buffers |= {(reader.op.name, tensor.index): buffer for reader in readers}
            if sides == _NO_SIDES and tensor.index not in self._stripes and self.is_aligned(buffer.new_rows):
                self._stripes[tensor.index] = buffer.new_rows
        if tensor.index not in self._stripes:
            self._stripes[tensor.index] = self.fresh(tensor, end - first)
        return self._stripes[tensor.index]

    def _sharing_buffers(self, tensor: ModelTensor) -> dict[tuple[tuple[int, int], bytes], list[Stage]]:
        """A tensor's readers, by their padding. One with none never uses the rows that a mask changes."""
        groups: dict[tuple[tuple[int, int], bytes], list[Stage]] = {}
        for reader in sorted(self._readers.get(tensor.index, ()), key=lambda each: not each.fill):
            unpadded = next((key for key in groups if key[0] == _NO_SIDES), (_NO_SIDES, b""))
            key = (self._sides(reader), reader.fill) if reader.fill else unpadded
            groups.setdefault(key, []).append(reader)
        return groups

    def _read(self, stage: Stage, source: ModelTensor) -> ModelTensor:
        if source.index not in self._stripes:
            return self._fetched(stage, source)
        buffer = self._buffers[stage.op.name, source.index]
        if not buffer.is_filled:
            buffer.fill(self._stripes[source.index])
        return buffer.view(*self._needs(stage))

    def _fetched(self, stage: Stage, source: ModelTensor) -> ModelTensor:
        """A window that is fetched whole in each pass, and so needs no halo."""
        rows, sides, last = range(*self._needs(stage)), self._sides(stage), source.shape[stage.axis] - 1
        step = self.geometry.rate[stage.output.index] * stage.stride // stage.repeat
        index = self.index(len(rows), lambda _: (np.array(rows) + self.numbers * step).clip(0, last))
        if stage.axis != 1:
            stripe = self.fresh(source, len(rows), stage.axis)
            self.gather(self.tensors.kept(source), index, stripe, stage.axis)
            return stripe
        buffer = RollingBuffer(self, source, [stage], rows=rows, step=step, halo=0, sides=sides)
        self._buffers[stage.op.name, source.index] = buffer
        stripe = self.fresh(source, len(rows)) if any(sides) else buffer.new_rows
        self.gather(self.tensors.kept(source), index, stripe, 1)
        buffer.fill(stripe)
        return buffer.new_rows

    def _stored_rows(self, output: ModelTensor) -> NDArray[np.int64]:
        """The row at which each pass stores its stripe.

        Early passes write the first rows, as a later one will again. Late ones write after the last.
        """
        (first, end), height = self.geometry.stripe(output), output.shape[1]
        return (first + self.numbers * (end - first)).clip(0, height + -height % (end - first))

    def _store(self, output: ModelTensor) -> None:
        """Adds the op that stores a stripe, as flat bytes: one `memcpy`, and not one for each pixel."""
        stripe, starts = self._stripes[output.index], self._stored_rows(output) * output.row_size
        size = self.stored_sizes[output.index] = int(starts.max()) + stripe.size
        self.outputs.append(output)
        whole = self.tensors.plain("INT8", (size,), BlockPlace(output.index))
        self.update(whole, self.as_bytes(stripe), self.index(1, lambda _: starts))
