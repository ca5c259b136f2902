"""The ops of one pass of a loop.

The runtime has no views and no computed addresses. But an offline plan may give several tensors the same
bytes, so a range of rows costs no op, and all that varies between passes is a row of a constant table:

- GATHER fetches rows of what was made before the loop, and DYNAMIC_UPDATE_SLICE stores those of its outputs.
- RESHAPE carries a window's last rows, its halo, over to the next pass.
- PAD adds the columns of padding, and DYNAMIC_UPDATE_SLICE writes the rows of padding, as a mask.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.firmware.loops.geometry import Geometry
from allocator.firmware.loops.stages import Stage, zero_of
from allocator.firmware.loops.tensors import Place, Tensors
from allocator.firmware.loops.windows import NoLoop, Window
from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.model import SAME, VALID, ModelTensor, Operator
from allocator.frontends.tflite.rows import paddings

Column: TypeAlias = Callable[[Mapping[str, int]], NDArray[np.int64]]
"""Columns of the table, with a row for each pass, once the blocks have their offsets."""

CONTROL, WORKSPACE = "control", "workspace"
"""The block with the table's current row, and the one that is all blocks together."""
_INDEX_BYTES = 4


class Body:
    """Raises `NoLoop`. The op that fetches the table's row is not among its `operators`."""

    def __init__(self, stages: Sequence[Stage], geometry: Geometry) -> None:
        self.stages, self.geometry, self.passes = stages, geometry, geometry.passes
        self.tensors, self.operators = Tensors(), list[Operator]()
        self.sizes = {CONTROL: 0}
        """Of the blocks."""
        self.carried = {CONTROL}
        """The blocks that last from pass to pass."""
        self.live: dict[str, tuple[int, int]] = {}
        """The positions of the ops that use each block: [first, end)."""
        self.columns: list[Column] = []
        self.stored_sizes: dict[int, int] = {}
        """Of each output, with the spare rows that the last passes write."""
        self._steps = np.arange(self.passes)[:, None]
        self.counter = self._index(1, lambda _: self._steps + 1)
        self.goes_on = self._index(1, lambda _: np.minimum(1, self._steps[::-1]), "BOOL")
        made = {stage.output.index for stage in stages}
        read = {t.index: t for stage in stages for t in (*stage.sources, *stage.whole_inputs)}
        self.inputs = [tensor for index, tensor in read.items() if index not in made]
        self._readers: dict[int, list[Stage]] = {}
        for stage in stages:
            for source in stage.sources:
                self._readers.setdefault(source.index, []).append(stage)
        self._stripes: dict[int, ModelTensor] = {}
        self._windows: dict[tuple[str, int], Window] = {}
        """By reader and tensor."""
        for stage in stages:
            self._run(stage)

    def lead(self, source: ModelTensor) -> int | None:
        """How far below an input the last output must start, to overwrite only rows that are done with."""
        readers, output = self._readers.get(source.index, ()), self.stages[-1].output
        if (
            not readers
            or any(each.axis != 1 for each in readers)
            or any(source in s.whole_inputs for s in self.stages)
        ):
            return None
        windows = [self._windows[each.op.name, source.index] for each in readers]
        unread = np.min([each.first + self._steps[1:] * each.step for each in windows], axis=0).clip(0)
        ends = (self._stored_rows(output)[:-1] + self.geometry.rate[output.index]) * (
            output.size // output.shape[1]
        )
        distances = ends - unread * (source.size // source.shape[1])
        return int(distances[unread < source.shape[1]].max(initial=0))

    def _run(self, stage: Stage) -> None:
        op, rate = stage.op, self.geometry.rate[stage.output.index]
        rows = {source.index: self._read(stage, source) for source in stage.sources}
        inputs = [
            t and (rows.get(t.index) or self.tensors.kept(t))
            for t in op.inputs[: 1 if _has_shape(op) else None]
        ]
        if _has_shape(op):
            inputs += [
                self.tensors.integers(_striped_shape(op, rate)),
                *(t and self.tensors.kept(t) for t in op.inputs[2:]),
            ]
        if op.kind == "SLICE":
            size = (-1, -1, *stage.output.shape[2:])
            inputs[1:] = (
                self.tensors.integers([0, 0, *(op.given_inputs[1].values or ())[2:]]),
                self.tensors.integers(size),
            )
        options = op.options
        if "Padding" in options:
            own = {"Padding": SAME, "StrideH": stage.rows} if self._pads_itself(stage) else {"Padding": VALID}
            options = {**options, **own}
        made = replace(op, inputs=tuple(inputs), outputs=(self._stripe(stage.output),), options=options)
        if cmsis_nn.is_unsafe_on_one_row(made):
            raise NoLoop
        self._add(made)
        if stage.output in self.geometry.outputs:
            self._store(stage.output)

    def _pads_itself(self, stage: Stage) -> bool:
        """For one output row, a stride as long as the window makes `SAME` pad only the sides."""
        return any(stage.sides) and self.geometry.rate[stage.output.index] == 1

    def _sides(self, stage: Stage) -> tuple[int, int]:
        return (0, 0) if self._pads_itself(stage) else stage.sides

    def _needs(self, stage: Stage) -> tuple[int, int]:
        return stage.needs(*self.geometry.stripe(stage.output))

    def _stripe(self, tensor: ModelTensor) -> ModelTensor:
        """Where the new rows of a tensor are made: in a reader's window, if one has the same width."""
        (first, end), groups = (
            self.geometry.stripe(tensor),
            dict[tuple[tuple[int, int], bytes], list[Stage]](),
        )
        for reader in sorted(self._readers.get(tensor.index, ()), key=lambda each: not each.fill):
            unpadded = next((key for key in groups if not any(key[0])), ((0, 0), b""))
            groups.setdefault((self._sides(reader), reader.fill) if reader.fill else unpadded, []).append(
                reader
            )
        for (sides, _), readers in groups.items():
            top = min(first, *(self._needs(reader)[0] for reader in readers))
            window = self._window(tensor, readers, sides, (top, end), end - first, first - top)
            if not any(sides) and tensor.index not in self._stripes:
                self._stripes[tensor.index] = self._rows(window, window.halo, end - first)
        if tensor.index not in self._stripes:
            self._stripes[tensor.index] = self._fresh(tensor, end - first)
        return self._stripes[tensor.index]

    def _window(
        self,
        tensor: ModelTensor,
        readers: list[Stage],
        sides: tuple[int, int],
        rows: tuple[int, int],
        step: int,
        halo: int,
    ) -> Window:
        name = f"block {len(self.sizes)}"
        window = Window(tensor, name, rows[0], rows[1] - rows[0], step, halo, sides, readers, self.passes)
        self.sizes[name] = (window.rows + sum(window.spare)) * window.row_size
        self._windows |= {(reader.op.name, tensor.index): window for reader in readers}
        return window

    def _read(self, stage: Stage, source: ModelTensor) -> ModelTensor:
        low, end = self._needs(stage)
        if source.index not in self._stripes:
            return self._fetched(stage, source, low, end)
        window = self._windows[stage.op.name, source.index]
        if not window.filled:
            self._fill(window, self._stripes[source.index])
        return self._rows(window, low - window.first, end - low)

    def _fetched(self, stage: Stage, source: ModelTensor, low: int, end: int) -> ModelTensor:
        """The whole window anew in each pass, which needs no halo."""
        step = self.geometry.rate[stage.output.index] * stage.stride // stage.repeat
        rows, height = np.arange(low, end), source.shape[stage.axis]
        index = self._index(end - low, lambda _: (rows + self._steps * step).clip(0, height - 1))
        if stage.axis != 1:
            stripe = self._fresh(source, end - low, stage.axis)
            self._gather(self.tensors.kept(source), index, stripe, stage.axis)
            return stripe
        window = self._window(source, [stage], self._sides(stage), (low, end), step, 0)
        stripe = self._fresh(source, end - low) if any(window.sides) else self._rows(window, 0, end - low)
        self._gather(self.tensors.kept(source), index, stripe, 1)
        self._fill(window, stripe)
        return self._rows(window, 0, end - low)

    def _gather(self, source: ModelTensor, index: ModelTensor, stripe: ModelTensor, axis: int) -> None:
        if source.type not in ("FLOAT32", "INT8"):  # The only types that its kernel has.
            source, stripe = (
                self.tensors.plain(
                    "INT8", (*t.shape[:3], t.shape[3] * t.element_bytes), self.tensors.places[t.index]
                )
                for t in (source, stripe)
            )
        self._add(
            Operator(
                kind="GATHER",
                inputs=(source, index),
                outputs=(stripe,),
                options={"Axis": axis, "BatchDims": 0},
            )
        )

    def _fill(self, window: Window, stripe: ModelTensor) -> None:
        new, window.filled = self._rows(window, window.halo, window.rows - window.halo), True
        if any(window.sides):
            inputs = [stripe, self.tensors.integers([(0, 0), (0, 0), window.sides, (0, 0)])]
            if own_value := window.fill != zero_of(stripe):
                inputs.append(self.tensors.constant(window.fill, (1,), stripe))
            self._add(Operator(kind="PADV2" if own_value else "PAD", inputs=tuple(inputs), outputs=(new,)))
        elif new != stripe:
            self._copy(stripe, new)
        if not window.halo:
            self._mask(window)
            return
        halo = self._fresh(new, window.halo)
        self.carried.add(str(self.tensors.places[halo.index].block))
        self._copy(halo, self._rows(window, 0, window.halo))
        self._mask(window)
        self._copy(self._rows(window, window.step, window.halo), halo)

    def _mask(self, window: Window) -> None:
        """A pass cannot skip the op. With no padding to write, it writes to a block that nothing reads."""
        if not window.masks:
            return
        size, unused = window.mask_rows * window.row_size, f"block {len(self.sizes)}"
        self.sizes[unused] = size

        def starts(offsets: Mapping[str, int]) -> NDArray[np.int64]:
            column = np.full((self.passes, 1), offsets[unused])
            for index, row in window.masks.items():
                column[index] = offsets[window.block] + (window.spare[0] + row) * window.row_size
            return column

        mask = self.tensors.constant(window.fill * (size // len(window.fill)), (size,))
        self._update(self.workspace, mask, self._index(1, starts), window.block, unused)

    @property
    def workspace(self) -> ModelTensor:
        """It gets its length once the blocks are placed."""
        return self.tensors.plain("INT8", (0,), Place(WORKSPACE))

    def _stored_rows(self, output: ModelTensor) -> NDArray[np.int64]:
        """Early passes write the first rows, as a later one will again. Late ones write after the last."""
        first, rate, height = (
            self.geometry.first[output.index],
            self.geometry.rate[output.index],
            output.shape[1],
        )
        return (first + self._steps * rate).clip(0, height + -height % rate)

    def _store(self, output: ModelTensor) -> None:
        stripe = self._stripes[output.index]
        starts = self._stored_rows(output) * (output.size // output.shape[1])
        size = self.stored_sizes[output.index] = int(starts.max()) + stripe.size
        # As flat bytes it is one `memcpy`, and not one for each pixel.
        whole = self.tensors.plain("INT8", (size,), Place(output.index))
        new = self.tensors.plain("INT8", (stripe.size,), self.tensors.places[stripe.index])
        self._update(whole, new, self._index(1, lambda _: starts))

    def _rows(self, window: Window, first: int, count: int) -> ModelTensor:
        place = Place(window.block, (window.spare[0] + first) * window.row_size)
        return self.tensors.view(window.tensor, (1, count, *window.row_shape), place)

    def _fresh(self, like: ModelTensor, rows: int, axis: int = 1) -> ModelTensor:
        name = f"block {len(self.sizes)}"
        view = self.tensors.view(like, (*like.shape[:axis], rows, *like.shape[axis + 1 :]), Place(name))
        self.sizes[name] = view.size
        return view

    def _index(self, count: int, column: Column, kind: str = "INT32") -> ModelTensor:
        view = self.tensors.plain(kind, (count,), Place(CONTROL, self.sizes[CONTROL]))
        self.sizes[CONTROL] += count * _INDEX_BYTES
        self.columns.append(column)
        return view

    def _copy(self, source: ModelTensor, destination: ModelTensor) -> None:
        self._add(Operator(kind="RESHAPE", inputs=(source,), outputs=(destination,)))

    def _update(self, whole: ModelTensor, part: ModelTensor, start: ModelTensor, *blocks: str) -> None:
        self._add(
            Operator(kind="DYNAMIC_UPDATE_SLICE", inputs=(whole, part, start), outputs=(whole,)), *blocks
        )

    def _add(self, op: Operator, *blocks: str) -> None:
        places, now = self.tensors.places, len(self.operators)
        named = (places[t.index].block for t in (*op.given_inputs, *op.outputs) if t.index in places)
        for block in (*named, *blocks):
            if isinstance(block, str) and block != WORKSPACE:
                self.live[block] = self.live.get(block, (now,))[0], now + 1
        self.operators.append(op)


def _has_shape(op: Operator) -> bool:
    """Whether its second input says how many rows to make."""
    return op.kind in ("PAD", "PADV2", "RESIZE_NEAREST_NEIGHBOR")


def _striped_shape(op: Operator, rows: int) -> Sequence[int] | Sequence[tuple[int, int]]:
    sides = paddings(op)
    return [sides[0], (0, 0), *sides[2:]] if sides else [rows, op.outputs[0].shape[2]]
