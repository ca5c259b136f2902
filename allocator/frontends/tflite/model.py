"""What planning needs to know of a TFLite model, as plain data."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from numpy.typing import ArrayLike

ARENA_ALIGNMENT = 16
LEFT_TO_RUNTIME = -1
"""The offset of a tensor that an offline plan does not place."""

PLAN_NAME = "OfflineMemoryAllocation"
COMPRESSION_NAME = "COMPRESSION_METADATA"
MARK_NAME = "tensor-allocator"
"""The metadata entry that has the `--overlap` with which the plan was made."""
GUARD_NAME = "tensor-allocator: this model is right only with its OfflineMemoryAllocation"
"""A subgraph's name, which marks a model with loops even when its metadata is gone."""
STREAM_OP = "STREAM_INPUT"
"""The custom op that asks the application for rows of the input. A suffix after `:` says of which model."""

SAME, VALID = 0, 1
"""The values of the option `Padding`."""

RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
REDUCTIONS = ("MEAN", "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN", "SUM")

ELEMENT_BYTES = {
    # In the arena, an int4 takes a whole byte.
    **dict.fromkeys(("BOOL", "INT4", "INT8", "UINT8"), 1),
    **dict.fromkeys(("BFLOAT16", "FLOAT16", "INT16", "UINT16"), 2),
    **dict.fromkeys(("FLOAT32", "INT32", "RESOURCE", "UINT32"), 4),
    **dict.fromkeys(("COMPLEX64", "FLOAT64", "INT64", "UINT64"), 8),
    "COMPLEX128": 16,
}


def aligned(size: int) -> int:
    return size + -size % ARENA_ALIGNMENT


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelTensor:
    index: int
    name: str = field(default="", compare=False)
    type: str
    shape: tuple[int, ...]
    variable: bool = False
    stored: int = 0
    """How many bytes of data the model holds for it."""
    data: bytes | memoryview = field(default=b"", compare=False, repr=False)
    position: int = field(default=0, compare=False, repr=False)
    """Where that data starts in the file that was read."""
    compressed: bool = False
    """Whether that data is indices into a table of values, which a kernel expands into scratch."""
    scales: int = 0
    """How many channels have quantisation parameters. `scale` and `zero_point` are the first one's."""
    scale: float = field(default=0.0, compare=False)
    zero_point: int = 0
    origin: int | None = field(default=None, compare=False)
    """The index, in the file that was read, of the tensor whose quantisation it has."""

    @property
    def values(self) -> tuple[int, ...] | None:
        """The data of a short integer constant, such as paddings."""
        code = {"INT32": "i", "INT64": "q"}.get(self.type)
        if not (code and 0 < len(self.data) <= 80) or self.variable:
            return None
        return struct.unpack_from(f"<{len(self.data) // self.element_bytes}{code}", self.data)

    @property
    def is_finite(self) -> bool:
        """Whether its data is free of infinities and NaNs, as far as it is float32."""
        if self.type != "FLOAT32":
            return True
        return bool(np.isfinite(np.frombuffer(self.data, "<f4", len(self.data) // 4)).all())

    @property
    def constant(self) -> bool:
        return self.stored > 0 and not self.variable

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES.get(self.type, 0)

    @property
    def size(self) -> int:
        return self.elements * self.element_bytes

    @property
    def row_size(self) -> int:
        """The bytes in one row of an image, whose batch is 1."""
        return self.size // self.shape[1]


def integers(values: ArrayLike) -> ModelTensor:
    """A new constant, which has no index yet."""
    array = np.asarray(values, "<i4")
    return ModelTensor(index=-1, type="INT32", shape=array.shape, stored=array.nbytes, data=array.tobytes())


@dataclass(frozen=True, slots=True, kw_only=True)
class Operator:
    kind: str
    """The builtin's name, such as `CONV_2D` or `CUSTOM`."""
    custom_code: str = ""
    name: str = field(default="", compare=False)
    """Its name, by its position in the file: `CONV_2D#3`, or `CONV_2D#2.3` in subgraph 2."""
    origin: int | None = field(default=None, compare=False)
    """Its position in the file, or `None` if it is a new op."""
    inputs: tuple[ModelTensor | None, ...]
    """Its inputs, with `None` for an optional one that is left out."""
    outputs: tuple[ModelTensor, ...]
    intermediates: tuple[ModelTensor, ...] = ()
    options: Mapping[str, int] = field(default_factory=dict)
    """The options that bear on memory, by their names in the bindings. Empty if it has none."""
    has_custom_options: bool = False
    calls: tuple[int, ...] = ()
    """The subgraphs that it runs."""

    @property
    def label(self) -> str:
        """Its type: a custom op's name, or else the builtin's."""
        return STREAM_OP if self.custom_code.startswith(f"{STREAM_OP}:") else self.custom_code or self.kind

    @property
    def given_inputs(self) -> list[ModelTensor]:
        return [tensor for tensor in self.inputs if tensor]

    @property
    def operands(self) -> list[ModelTensor]:
        """The inputs that are given, and then the outputs."""
        return [*self.given_inputs, *self.outputs]

    def input(self, position: int) -> ModelTensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def with_tensors(self, new: Callable[[ModelTensor], ModelTensor]) -> "Operator":
        return replace(
            self,
            inputs=tuple(tensor and new(tensor) for tensor in self.inputs),
            outputs=tuple(map(new, self.outputs)),
            intermediates=tuple(map(new, self.intermediates)),
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Subgraph:
    tensors: tuple[ModelTensor, ...]
    inputs: tuple[ModelTensor, ...]
    outputs: tuple[ModelTensor, ...]
    operators: tuple[Operator, ...]
    name: str = ""

    @property
    def arena_tensors(self) -> list[ModelTensor]:
        """The tensors that the runtime keeps in the arena's head. A variable's handle lies in its kernel."""
        handles = {t.index for op in self.operators if op.kind == "VAR_HANDLE" for t in op.outputs}
        return [t for t in self.tensors if t.size and not (t.stored or t.variable or t.index in handles)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    metadata: Mapping[str, bytes | memoryview]
    """The metadata entries, by name."""
    outside_data: bool
    """Whether it finds weights or options by their position in a file, outside the flatbuffer."""
    hidden_calls: bool
    """Whether control flow has only a deprecated operator code, which the runtime's planner overlooks."""

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[0]

    def with_main(self, main: Subgraph) -> "Model":
        return replace(self, subgraphs=(main, *self.subgraphs[1:]))

    @property
    def operators(self) -> list[Operator]:
        return [op for subgraph in self.subgraphs for op in subgraph.operators]

    @property
    def loop_subgraphs(self) -> range:
        """The indices of the subgraphs that we added. They follow all others, and the first is a guard."""
        names = [subgraph.name for subgraph in self.subgraphs]
        return range(names.index(GUARD_NAME) if GUARD_NAME in names else len(names), len(names))

    @property
    def tensor_count(self) -> int:
        return sum(len(subgraph.tensors) for subgraph in self.subgraphs)
