"""What a module holds: the tensors that a traced step takes as arguments, and what it takes as constant."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

_PLAIN = bool | int | float | str | None
_BOOKKEEPING = frozenset([*vars(nn.Module()), "_flat_weights"]) - {"training"}
"""PyTorch's own attributes. A recurrent layer lists its parameters again in the last."""


@dataclass(frozen=True, eq=False)
class _Held:
    """A tensor or a generator that the graph refers to, and so is equal only to itself."""

    value: Tensor | torch.Generator

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    def __str__(self) -> str:
        return f"the {type(self.value).__name__} at {id(self.value):#x}"


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """The parameters, the buffers, and the tensors that are plain attributes."""
    plain = {name: value for name, value in _attributes(module) if isinstance(value, Tensor)}
    named = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    known = set(map(id, named.values()))
    return {**named, **{name: tensor for name, tensor in plain.items() if id(tensor) not in known}}


def constants_of(module: nn.Module) -> dict[str, object]:
    """What becomes part of the graph, such as `training`, a dropout's `p`, and the tensors in a list."""
    constants: dict[str, object] = {}
    for name, value in _attributes(module):
        if isinstance(value, Tensor):
            constants[name] = "a tensor"
            continue
        for path, part in _parts(name, value):
            if isinstance(part, _PLAIN):
                constants[path] = repr(part)
            elif isinstance(part, Tensor | torch.Generator):
                constants[path] = _Held(part)
    return constants


def generators_of(module: nn.Module) -> list[torch.Generator]:
    parts = (part for attribute in _attributes(module) for _, part in _parts(*attribute))
    return [part for part in parts if isinstance(part, torch.Generator)]


@contextmanager
def attributes_restored(module: nn.Module) -> Iterator[None]:
    """Keeps fake tensors from staying behind in the module, or in its lists and dictionaries."""
    containers: list[Any] = [part for attribute in _attributes(module) for _, part in _parts(*attribute)]
    for each in module.modules():
        containers += [vars(each), each._parameters, each._buffers]
    dictionaries = [(each, dict(each)) for each in containers if isinstance(each, dict)]
    sequences = [(each, list(each)) for each in containers if isinstance(each, list | deque)]
    try:
        yield
    finally:
        for dictionary, items in dictionaries:
            # A dictionary that forbids changes has had none.
            if list(map(id, dictionary.values())) != list(map(id, items.values())):
                dictionary.clear()
                dictionary.update(items)
        for sequence, values in sequences:
            if list(map(id, sequence)) != list(map(id, values)):
                sequence.clear()
                sequence.extend(values)


def _attributes(module: nn.Module) -> Iterator[tuple[str, object]]:
    for prefix, each in module.named_modules():
        for name, value in {**vars(each), **each._parameters, **each._buffers}.items():
            if name not in _BOOKKEEPING:
                yield f"{prefix}.{name}".lstrip("."), value


def _parts(name: str, value: object, around: tuple[int, ...] = ()) -> Iterator[tuple[str, object]]:
    """A value and everything in it. `around` has the containers that it lies in, which it may hold again."""
    yield name, value
    if isinstance(value, dict | list | tuple | deque) and id(value) not in around:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(f"{name}[{key!r}]", part, (*around, id(value)))
