"""What planning needs to know of a TFLite model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

ARENA_ALIGNMENT = 16
LEFT_TO_RUNTIME = -1
"""The offset of a tensor that an offline plan does not place."""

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
    name: str
    type: str
    shape: tuple[int, ...]
    variable: bool
    stored: int
    """How many bytes of data the model holds for it."""
    values: tuple[int, ...] | None
    """The data of a short integer constant, such as paddings."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Operator:
    kind: str
    """The builtin's name, such as `CONV_2D` or `CUSTOM`."""
    custom_code: str
    inputs: tuple[ModelTensor | None, ...]
    """`None` stands for an optional input that is left out."""
    outputs: tuple[ModelTensor, ...]
    options: Mapping[str, int]
    """Those that bear on memory, by their names in the bindings. Empty if it has none."""
    calls: tuple[int, ...]
    """The subgraphs that it runs."""

    @property
    def label(self) -> str:
        return self.custom_code or self.kind

    @property
    def given_inputs(self) -> list[ModelTensor]:
        return [tensor for tensor in self.inputs if tensor]

    def input(self, position: int) -> ModelTensor | None:
        return self.inputs[position] if position < len(self.inputs) else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Subgraph:
    tensors: tuple[ModelTensor, ...]
    inputs: tuple[ModelTensor, ...]
    outputs: tuple[ModelTensor, ...]
    operators: tuple[Operator, ...]

    @property
    def arena_tensors(self) -> list[ModelTensor]:
        """Those that the runtime keeps in the arena's head. A variable's handle lies in its kernel."""
        handles = {t.index for op in self.operators if op.kind == "VAR_HANDLE" for t in op.outputs}
        return [t for t in self.tensors if t.size and not (t.stored or t.variable or t.index in handles)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    subgraphs: tuple[Subgraph, ...]
    metadata: tuple[str, ...]
    """The entries' names."""
    outside_data: bool
    """Whether it finds weights or options by their position in a file, outside the flatbuffer."""
    hidden_calls: bool
    """Whether control flow has only a deprecated operator code, which the runtime's planner overlooks."""

    @property
    def main(self) -> Subgraph:
        return self.subgraphs[0]

    @property
    def operators(self) -> list[Operator]:
        return [op for subgraph in self.subgraphs for op in subgraph.operators]

    @property
    def tensor_count(self) -> int:
        return sum(len(subgraph.tensors) for subgraph in self.subgraphs)


def op_name(op: Operator, position: int, subgraph: int = 0) -> str:
    """`CONV_2D#3` in the main subgraph, and `CONV_2D#2.3` in subgraph 2."""
    return f"{op.label}#{subgraph}.{position}" if subgraph else f"{op.label}#{position}"
