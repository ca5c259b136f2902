"""Notices a step that sets the random generator's state, which a trace does not record.

`torch.utils.checkpoint` does so to draw its dropout again. The traced step would draw new numbers instead,
and its gradients would be wrong.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from allocator.base.errors import InputError
from allocator.frontends.torch.effects import draws_numbers

_FIRST_MARK = 0x5EED_5EED_5EED
"""A seed that no step is likely to choose."""


class _Marker(TorchDispatchMode):
    """Gives the generator a new seed at each random op, and expects to find it there at the next."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self._generator, self._mark = generator.manual_seed(_FIRST_MARK), _FIRST_MARK

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if draws_numbers(op, args, kwargs or {}):
            self.check()
            self._mark += 1
            self._generator.manual_seed(self._mark)
        return op(*args, **kwargs or {})

    def check(self) -> None:
        if self._generator.initial_seed() != self._mark:
            cause = (
                "the step sets the random generator's state, as torch.utils.checkpoint does around dropout"
            )
            raise InputError(f"{cause}; turn checkpointing off, and seed only outside the step")


@contextmanager
def seeding_refused(generator: torch.Generator) -> Iterator[None]:
    """Surrounds the tracing of a step, and leaves the generator as it was."""
    state = generator.get_state()
    try:
        with _Marker(generator) as marker:
            yield
        marker.check()
    finally:
        generator.set_state(state)
