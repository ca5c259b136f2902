"""Refuses what a step can do without a trace recording it, since the traced step would silently differ.

For example, `torch.utils.checkpoint` sets the generator's state to draw its dropout again. The traced step
would draw new numbers instead, and its gradients would be wrong.
"""

import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from allocator.base.errors import InputError
from allocator.frontends.torch.effects import draws_numbers, named_arguments

_FIRST_MARK = 0x5EED_5EED_5EED
"""A seed that no step is likely to choose."""


@contextmanager
def untraceable_refused(generators: Sequence[torch.Generator]) -> Iterator[None]:
    """Surrounds the tracing of a step that may draw from those generators, and leaves them as they were."""
    states = [generator.get_state() for generator in generators]
    try:
        with _other_randomness_refused(), _DataKept(), _Marker(generators) as marker:
            yield
        marker.check()
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


class _Marker(TorchDispatchMode):
    """Gives the generators a new seed at each random op, and expects to find it there at the next."""

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        super().__init__()
        self._generators = generators
        self._set(_FIRST_MARK)

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if draws_numbers(op, args, kwargs or {}):
            self.check()
            own = named_arguments(op, args, kwargs or {}).get("generator")
            if own is not None and own.initial_seed() != self._mark:
                cause = "the step draws from a generator that it may make anew each time"
                raise InputError(f"{cause}; keep the generator in an attribute of the module")
            self._set(self._mark + 1)
        return op(*args, **kwargs or {})

    def check(self) -> None:
        if any(generator.initial_seed() != self._mark for generator in self._generators):
            cause = (
                "the step sets the random generator's state, as torch.utils.checkpoint does around dropout"
            )
            raise InputError(f"{cause}; turn checkpointing off, and seed only outside the step")

    def _set(self, mark: int) -> None:
        self._mark = mark
        for generator in self._generators:
            generator.manual_seed(mark)


class _DataKept(TorchFunctionMode):
    """Refuses `tensor.data = other`, which is no op."""

    def __torch_function__(
        self, function: Any, _: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if function == torch.Tensor.data.__set__:
            raise InputError("the step assigns to a tensor's .data, which is not traced; use .data.copy_()")
        return function(*args, **kwargs or {})


@contextmanager
def _other_randomness_refused() -> Iterator[None]:
    """A number from Python's or NumPy's generator would be the same in every step."""
    before = random.getstate(), np.random.get_state()
    yield
    if pickle.dumps(before) != pickle.dumps((random.getstate(), np.random.get_state())):
        random.setstate(before[0])
        np.random.set_state(before[1])
        cause = "the step draws from Python's or NumPy's generator, and a planned step runs no Python"
        raise InputError(f"{cause}; draw with PyTorch, or pass the number in as a tensor")
