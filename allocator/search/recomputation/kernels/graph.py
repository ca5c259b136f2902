"""A graph as flat arrays, with what it costs to run each op and to keep each value."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from allocator.native.arrays import Ints, ints, reals

NONE = -1


class FlatOp(NamedTuple):
    """A task, the start, the end, or a reload, which stands for spilling one value and fetching it back."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    """There is at least one, which may have no bytes."""
    before: Sequence[int] = ()
    """The ops whose first runs precede its own."""
    cost: float = 0
    repeatable: bool = False
    is_reload: bool = False
    workspace: int = 0
    """The bytes that it needs only while it runs."""
    overwritten: int = NONE
    """The input that it can work on in place, if nothing reads that later."""
    saved: int = 0
    """The bytes that this saves."""


class FlatGraph:
    """Lists are rows of one array: op `i` reads `inputs[first_input[i] : first_input[i + 1]]`."""

    def __init__(self, ops: Sequence[FlatOp], sizes: Sequence[int]) -> None:
        self.ops, self.values, self.size = len(ops), len(sizes), ints(sizes)
        after: list[list[int]] = [[] for _ in ops]
        producer, reload = [NONE] * len(sizes), [NONE] * len(sizes)
        for index, op in enumerate(ops):
            for earlier in op.before:
                after[earlier].append(index)
            for value in op.outputs:
                (reload if op.is_reload else producer)[value] = index
        self.producer, self.reload = ints(producer), ints(reload)
        self.first_input, self.inputs = _rows([op.inputs for op in ops])
        self.first_output, self.outputs = _rows([op.outputs for op in ops])
        self.first_before, self.before = _rows([op.before for op in ops])
        self.first_after, self.after = _rows(after)
        self.cost, self.workspace = reals([op.cost for op in ops]), ints([op.workspace for op in ops])
        self.repeatable = ints([op.repeatable for op in ops])
        self.least_runs = ints([not op.is_reload for op in ops])
        self.overwritten, self.saved = ints([op.overwritten for op in ops]), ints([op.saved for op in ops])


def _rows(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    return ints([0, *accumulate(map(len, lists))]), ints(list(chain.from_iterable(lists)))
