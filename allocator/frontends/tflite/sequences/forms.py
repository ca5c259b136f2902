"""Builds a subgraph in which a value is reshaped or transposed only once some op needs it so."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from allocator.frontends.tflite.model import ModelTensor, Operator, Subgraph, integers
from allocator.frontends.tflite.rows import TO_CHANNELS_LAST
from allocator.frontends.tflite.sequences.axes import long_axes, permutation
from allocator.frontends.tflite.sequences.turning import Turned

Shape: TypeAlias = tuple[int, ...]


@dataclass(eq=False)
class _Value:
    """Elements in one order. Until an op has made it, it has no tensor, but is the transpose of another."""

    tensors: dict[Shape, ModelTensor] = field(default_factory=dict)
    transposes: dict[tuple[int, int], "_Value"] = field(default_factory=dict)
    """Its transposes, by the rows and columns that it is taken to have. It comes from the first."""

    def transposed(self, rows: int, columns: int) -> "_Value":
        if min(rows, columns) == 1:
            return self
        return self.transposes.setdefault((rows, columns), _Value(transposes={(columns, rows): self}))


class Forms:
    """The new subgraph, which takes the old one's ops in order. All tensors stay, even if unnamed."""

    def __init__(self, original: Subgraph) -> None:
        self._original, self._tensors, self._operators = original, list(original.tensors), list[Operator]()
        self._values: dict[int, _Value] = {}
        self._constants: dict[object, ModelTensor] = {}
        self._inserted = 0

    def skip(self, op: Operator) -> None:
        """Leaves out a reshape, or a transposition of at most two axes that are longer than 1."""
        source = op.given_inputs[0]
        value, long = self._value(source), long_axes(source)
        if op.kind == "TRANSPOSE" and [axis for axis in permutation(op) if axis in long] != long:
            value = value.transposed(*(source.shape[axis] for axis in long))
        self._values[op.outputs[0].index] = value

    def keep(self, op: Operator) -> None:
        self._operators.append(replace(op, inputs=tuple(t and self._as_given(t) for t in op.inputs)))

    def inputs_of(self, original: Operator, turn: Turned) -> Sequence[ModelTensor | None]:
        """The tensors that a turned op reads."""
        inputs: list[ModelTensor | None] = []
        for position, wanted in enumerate(turn.op.inputs):
            given = original.input(position)
            if not (wanted and given) or wanted.constant:
                inputs.append(wanted and self._constant(wanted))
            elif turn.had_channels_first:
                _, time, _, channels = wanted.shape
                inputs.append(self._made(self._value(given).transposed(channels, time), wanted.shape, given))
            else:
                inputs.append(self._made(self._value(given), wanted.shape, given))
        return inputs

    def add(self, original: Operator, inputs: Sequence[ModelTensor | None], turn: Turned) -> None:
        given, shape = original.outputs[0], turn.op.outputs[0].shape
        value = _Value()
        is_transposed = turn.had_channels_first and len(shape) == 4
        self._values[given.index] = value.transposed(shape[1], shape[3]) if is_transposed else value
        output = value.tensors[shape] = self._home(value, shape, given)
        self._operators.append(replace(turn.op, inputs=tuple(inputs), outputs=(output,)))

    def tensor(self, like: ModelTensor, shape: Shape) -> ModelTensor:
        """A new tensor, with the type, the quantisation and any data of `like`."""
        name = f"{like.name}:{'x'.join(map(str, shape))}"
        self._tensors.append(replace(like, index=len(self._tensors), shape=shape, name=name))
        return self._tensors[-1]

    def insert(self, kind: str, source: ModelTensor, parameter: ModelTensor, output: ModelTensor) -> None:
        """Adds a new op. It is numbered after the original's."""
        name = f"{kind}#{len(self._original.operators) + self._inserted}"
        inputs = (source, self._constant(parameter))
        self._operators.append(Operator(kind=kind, name=name, inputs=inputs, outputs=(output,)))
        self._inserted += 1

    def subgraph(self) -> Subgraph:
        for output in dict.fromkeys(self._original.outputs):
            made = self._as_given(output)
            if all(output not in op.outputs for op in self._operators) and made != output:
                self.insert("RESHAPE", made, integers(output.shape), output)
        return replace(self._original, tensors=tuple(self._tensors), operators=tuple(self._operators))

    def _value(self, tensor: ModelTensor) -> _Value:
        return self._values.setdefault(tensor.index, _Value({tensor.shape: tensor}))

    def _as_given(self, tensor: ModelTensor) -> ModelTensor:
        return self._made(self._value(tensor), tensor.shape, tensor)

    def _home(self, value: _Value, shape: Shape, like: ModelTensor) -> ModelTensor:
        """The tensor in which to make a value: one of the original's, if that is just this."""
        return like if self._value(like) is value and like.shape == shape else self.tensor(like, shape)

    def _made(self, value: _Value, shape: Shape, like: ModelTensor) -> ModelTensor:
        """The value in that shape, after any ops that it takes to make that."""
        if not value.tensors:
            (rows, columns), other = next(iter(value.transposes.items()))
            # This is the one transposition that a loop can make row by row.
            source = self._made(other, (1, columns, rows, 1), like)
            output = value.tensors[1, rows, 1, columns] = self._home(value, (1, rows, 1, columns), like)
            self.insert("TRANSPOSE", source, integers(TO_CHANNELS_LAST), output)
        if shape not in value.tensors:
            latest = next(reversed(value.tensors.values()))
            value.tensors[shape] = self._home(value, shape, like)
            self.insert("RESHAPE", latest, integers(shape), value.tensors[shape])
        return value.tensors[shape]

    def _constant(self, wanted: ModelTensor) -> ModelTensor:
        if wanted.index >= 0 and wanted == self._tensors[wanted.index]:
            return wanted
        key = (wanted.shape, wanted.index if wanted.index >= 0 else wanted.data)
        if key not in self._constants:
            self._constants[key] = self.tensor(wanted, wanted.shape)
        return self._constants[key]
