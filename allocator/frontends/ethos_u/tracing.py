"""Recovers what flows between a compiled model's commands, from the last writer of each byte that they read.

Writes that one read sees together belong to one *storage*, a block of memory that can be moved as a whole.
Usually that is one tensor, written by one layer or by its slices of channels. The inputs of a concatenation
share one too. Vela's own copies of weights are undone, so that every kernel reads them from the constants.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocator.base.rounding import rounded_up
from allocator.frontends.ethos_u.accelerators import Accelerator
from allocator.frontends.ethos_u.commands import (
    ARENA,
    CACHE,
    CONSTANTS,
    INTERNAL,
    Copy,
    FeatureMap,
    Kernel,
    NotUnderstoodError,
    Span,
)
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, ModelTensor

BEFORE_ALL = -1
"""The position of the action that stands for the caller, who writes the model's inputs."""
_UNWRITTEN = -1
LONGEST_STRIDE = 3
"""The longest vertical stride of a kernel. Vela cuts a layer with a longer one into single rows."""


@dataclass(eq=False)
class Storage:
    """A block of memory. The addresses of its uses count from its start."""

    size: int = 0
    rows: int = 1
    """The equal rows that it consists of."""
    uses: list["StorageUse"] = field(default_factory=list)
    """Its reads and writes, in the order of Vela's commands."""
    tensors: dict[int, int] = field(default_factory=dict)
    """The offset of each of the model's tensors that lies in it."""

    @property
    def row_size(self) -> int:
        return self.size // self.rows

    @property
    def writes(self) -> list["StorageUse"]:
        return [use for use in self.uses if use.written]


@dataclass(eq=False)
class StorageUse:
    """One action's read or write of a storage."""

    action: "Action"
    role: str
    map: FeatureMap
    written: bool
    storage: Storage = field(default_factory=Storage)


@dataclass(eq=False)
class Action:
    """A kernel or, without one, an op of the processor."""

    position: int
    """The position of its op in the model."""
    index: int = 0
    """The index of its command in that op's stream."""
    kernel: Kernel | None = None
    table: Span | None = None
    """The constants that its look-up table is loaded from."""
    reads: list[StorageUse] = field(default_factory=list)
    writes: list[StorageUse] = field(default_factory=list)
    row_indices: list[int] = field(default_factory=list)
    """If the NPU must make each row with a kernel of its own, the index of Vela's command for each."""


class Trace(NamedTuple):
    """A model's actions in Vela's order, and the storages that they use."""

    actions: list[Action]
    storages: list[Storage]


def traced(compiled: Compiled, npu: Accelerator) -> Trace:
    compiled.check_form()
    tracer, main = _Tracer(compiled, npu), compiled.model.main
    tracer.on_processor(BEFORE_ALL, [], main.inputs)
    for position, op in enumerate(main.operators):
        if position in compiled.npu_ops:
            tracer.on_npu(position)
            tracer.locate(op.outputs)
        else:
            tracer.on_processor(position, op.given_inputs, op.outputs)
    tracer.locate(main.outputs)
    return tracer.finished()


class _Tracer:
    def __init__(self, compiled: Compiled, npu: Accelerator) -> None:
        self._compiled, self._npu = compiled, npu
        top = max([compiled.region_size(ARENA), *(span.end for span in compiled.tensors.values())])
        sizes = {ARENA: top, CACHE: compiled.region_size(CACHE)}
        self._writers = {region: np.full(size, _UNWRITTEN, np.int32) for region, size in sizes.items()}
        """For each byte, the number of the use that wrote it last."""
        self._actions, self._uses, self._parents = list[Action](), list[StorageUse](), list[int]()
        self._loads: dict[int, Copy] = {}
        """Vela's copies of constants, by the number of their write."""
        self._holders: dict[int, int] = {}
        """For each of the model's tensors, a use of its storage."""

    def on_processor(
        self, position: int, inputs: list[ModelTensor], outputs: tuple[ModelTensor, ...]
    ) -> None:
        action, places = Action(position), self._compiled.tensors
        self._actions.append(action)
        self.locate(tuple(inputs))
        for tensor in inputs:
            if tensor.index in places:
                self._read(action, "input", FeatureMap.of_bytes(places[tensor.index]))
        for tensor in outputs:
            if tensor.index in places:
                self._holders[tensor.index] = self._write(
                    action, "output", FeatureMap.of_bytes(places[tensor.index])
                )

    def locate(self, tensors: tuple[ModelTensor, ...]) -> None:
        """Finds the storage of tensors that have been written by now."""
        for tensor in tensors:
            if span := self._compiled.tensors.get(tensor.index):
                writers = self._sources(FeatureMap.of_bytes(span))
                self._join(self._holders.setdefault(tensor.index, writers[0]), writers)

    def on_npu(self, position: int) -> None:
        tables: list[Copy] = []
        previous: int | None = None
        for index, command in enumerate(self._compiled.streams[position].commands):
            if isinstance(command, Copy) and command.source.region != CONSTANTS:
                raise NotUnderstoodError("it copies a feature map with the DMA engine")
            if isinstance(command, Kernel):
                if command.uses_own_function:
                    raise NotUnderstoodError("it uses the NPU's built-in tanh or sigmoid")
                action = Action(position, index, self._with_constant_weights(command))
                action.table = _table_source(command.table(self._npu), tables)
                for role in ("IFM", "IFM2"):
                    if role in command.maps:
                        self._read(action, role, command.maps[role])
                own = self._write(action, "OFM", command.maps["OFM"])
                if previous is not None and (
                    self._are_interleaved(previous, own) or _is_next_row(self._actions[-1], command)
                ):
                    self._join(own, [previous])
                previous = own
                self._actions.append(action)
            elif isinstance(command, Copy) and command.destination.region == INTERNAL:
                tables.append(command)
            elif isinstance(command, Copy):
                number = self._write(
                    Action(position, index), "copy", FeatureMap.of_bytes(command.destination)
                )
                self._loads[number] = command

    def finished(self) -> Trace:
        groups: dict[int, Storage] = {}
        for number, use in enumerate(self._uses):
            use.storage = groups.setdefault(self._root(number), use.storage)
            use.storage.uses.append(use)
        for index, holder in self._holders.items():
            groups[self._root(holder)].tensors[index] = self._compiled.tensors[index].start
        if any(
            index not in self._holders
            for index in self._compiled.tensors
            if (0, index) in self._compiled.offsets
        ):
            raise NotUnderstoodError("Vela has placed a tensor that nothing writes")
        for number in self._loads:
            weights = groups.pop(self._root(number))
            if len(weights.uses) > 1 or weights.tensors:
                raise NotUnderstoodError("it copies a constant feature map with the DMA engine")
        storages = list(groups.values())
        for storage in storages:
            self._set_origin(storage)
        return Trace(self._actions, storages)

    def _set_origin(self, storage: Storage) -> None:
        spans = [span for use in storage.uses for span in use.map.spans()]
        spans += [self._compiled.tensors[index] for index in storage.tensors]
        start = min(span.start for span in spans) // ARENA_ALIGNMENT * ARENA_ALIGNMENT
        storage.size = max(span.end for span in spans) - start
        storage.tensors = {index: offset - start for index, offset in storage.tensors.items()}
        for use in storage.uses:
            use.map = use.map.moved(ARENA, -start)

    def _cells(self, each: FeatureMap) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        writers = self._writers.get(each.region)
        if writers is None or any(
            span.end > rounded_up(len(writers), ARENA_ALIGNMENT) for span in each.spans()
        ):
            raise NotUnderstoodError("a command reaches outside its memory")
        return writers, each.addresses()[..., None] + np.arange(each.element)

    def _sources(self, each: FeatureMap) -> list[int]:
        """The uses that wrote the map's bytes."""
        writers, cells = self._cells(each)
        counts = np.bincount(writers[cells].ravel() - _UNWRITTEN)
        if counts[0]:
            raise NotUnderstoodError("a command reads bytes that nothing has written")
        return [int(number) for number in np.flatnonzero(counts[1:])]

    def _add(self, use: StorageUse) -> int:
        (use.action.writes if use.written else use.action.reads).append(use)
        self._uses.append(use)
        self._parents.append(len(self._parents))
        return self._parents[-1]

    def _read(self, action: Action, role: str, each: FeatureMap) -> None:
        if each.region != CONSTANTS:
            sources = self._sources(each)
            self._join(self._add(StorageUse(action, role, each, written=False)), sources)

    def _write(self, action: Action, role: str, each: FeatureMap) -> int:
        writers, cells = self._cells(each)
        writers[cells] = number = self._add(StorageUse(action, role, each, written=True))
        return number

    def _are_interleaved(self, earlier: int, later: int) -> bool:
        """Whether two writes in a row share their rows but no byte, as a layer's slices of channels do."""
        first, second = self._uses[earlier].map, self._uses[later].map
        if first.row_stride != second.row_stride or not first.spans()[0].meets(second.spans()[0]):
            return False
        writers, cells = self._cells(first)
        return bool((writers[cells] == earlier).all())

    def _with_constant_weights(self, kernel: Kernel) -> Kernel:
        weights, scales = (tuple(map(self._constants_in, spans)) for spans in (kernel.weights, kernel.scales))
        return replace(kernel, weights=weights, scales=scales)

    def _constants_in(self, span: Span) -> Span:
        if span.region == CONSTANTS or not span.size:
            return span._replace(region=CONSTANTS)
        sources = self._sources(FeatureMap.of_bytes(span))
        if len(sources) > 1 or not (copy := self._loads.get(sources[0])):
            raise NotUnderstoodError("a kernel's weights are not constants")
        start = copy.source.start + span.start - copy.destination.start
        return Span(CONSTANTS, start, start + span.size)

    def _root(self, number: int) -> int:
        while self._parents[number] != number:
            self._parents[number] = self._parents[self._parents[number]]
            number = self._parents[number]
        return number

    def _join(self, number: int, others: list[int]) -> None:
        for other in others:
            self._parents[self._root(other)] = self._root(number)


def _is_next_row(earlier: Action, later: Kernel) -> bool:
    """Whether two kernels make neighbouring rows of a layer whose stride is too long for one kernel."""
    kernel = earlier.kernel
    if not kernel or kernel.operation.elementwise or later.maps["OFM"].shape.height > 1:
        return False
    steps = []
    for role in ("IFM", "OFM"):
        first, second = kernel.maps[role], later.maps[role]
        if replace(first, bases=second.bases) != second or not first.row_stride:
            return False
        steps.append((second.bases[0] - first.bases[0]) / first.row_stride)
    is_alike = (kernel.operation, kernel.vertical) == (later.operation, later.vertical)
    return is_alike and abs(steps[1]) == 1 and steps[0] * steps[1] > LONGEST_STRIDE


def _table_source(table: Span | None, loads: list[Copy]) -> Span | None:
    if table is None:
        return None
    last = next((load for load in reversed(loads) if load.destination.meets(table)), None)
    if last is None or last.destination != table or last.source.region != CONSTANTS:
        raise NotUnderstoodError("a look-up table is not loaded whole from the constants")
    return last.source
