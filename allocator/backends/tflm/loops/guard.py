"""The subgraphs that make `Invoke` fail on a runtime where the loops would give wrong results.

A guard is both the condition and the body of a WHILE. Where all is well the condition is false. Otherwise the
runtime calls the body, finds that an output has the wrong size, and reports that.
"""

from collections.abc import Callable
from typing import NamedTuple

from allocator.backends.tflm.loops.builder import CONTROL, WORKSPACE
from allocator.backends.tflm.loops.substitutes import cropped_copy
from allocator.backends.tflm.loops.tensors import BlockPlace, Tensors
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, GUARD_NAME, ModelTensor, Operator, Subgraph

COUNTER_BYTES = 4
_TRUE, _FALSE = b"\1" * COUNTER_BYTES, bytes(COUNTER_BYTES)


class Guard(NamedTuple):
    subgraph: Subgraph
    tensors: Tensors
    values: tuple[bytes, ...]
    """What the WHILE is given for its first variables."""


def plan_guard(held: Callable[[Tensors], tuple[ModelTensor, ...]]) -> Guard:
    """A guard that passes if the plan is followed, and leaves the counter at zero.

    It is given true and then false, in two variables that share their bytes only by the plan. Its other
    variables are `held`: the runtime keeps those live from the guard's first call to its last.
    """
    tensors = Tensors()
    shapes = (COUNTER_BYTES,), (1, COUNTER_BYTES)
    first, second = (tensors.plain("INT8", shape, BlockPlace(CONTROL)) for shape in shapes)
    others = held(tensors)
    subgraph = _subgraph(tensors, (first, second, *others), (first, others[0], *others), [])
    return Guard(subgraph, tensors, (_TRUE, _FALSE))


def update_guard() -> Guard:
    """A guard that passes if BATCH_TO_SPACE_ND writes the bytes that loops expect, and no others."""
    tensors, at = Tensors(), ARENA_ALIGNMENT
    given = tuple(tensors.plain("INT8", (COUNTER_BYTES,), BlockPlace(WORKSPACE, start)) for start in (0, at))
    whole = tensors.plain("INT8", (1, at + COUNTER_BYTES, 1), BlockPlace(WORKSPACE))
    # The flag is the last byte of the first write, and lies between the other two.
    writes = [(bytes(2), at - 1), (b"\1\1", at + 1), (b"\1\1", at - 2)]
    operators = [
        cropped_copy(tensors, tensors.constant(data, (1, 1, 2)), tensors.integers([-start]), whole)
        for data, start in writes
    ]
    return Guard(_subgraph(tensors, given, (given[1], whole), operators), tensors, (_TRUE, _TRUE))


def _subgraph(
    tensors: Tensors,
    inputs: tuple[ModelTensor, ...],
    outputs: tuple[ModelTensor, ...],
    operators: list[Operator],
) -> Subgraph:
    return Subgraph(
        tensors=tuple(tensors.all),
        inputs=inputs,
        outputs=outputs,
        operators=tuple(operators),
        name=GUARD_NAME,
    )
