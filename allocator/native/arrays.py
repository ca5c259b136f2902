"""The arrays that kernels work on.

They are memory views because those yield Python integers when a kernel is not compiled, where
NumPy's scalars would be slower still.
"""

from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from allocator.problem.columns import IntArray as IntArray

Ints: TypeAlias = "memoryview[int]"


def ints(values: ArrayLike) -> Ints:
    """A writable copy of the values, as 64-bit integers."""
    return np.array(values, dtype=np.int64).ravel().data


def filled(length: int, value: int = 0) -> Ints:
    return (np.full(length, value, dtype=np.int64) if value else np.zeros(length, dtype=np.int64)).data


def reals(values: ArrayLike) -> "memoryview[float]":
    """A writable copy of the values, as doubles."""
    return cast("memoryview[float]", np.array(values, dtype=np.float64).data)


def unfilled(length: int) -> Ints:
    """An array with arbitrary contents. Its pages cost nothing until they are written."""
    return np.empty(length, dtype=np.int64).data


def to_array(view: Ints) -> IntArray:
    """A copy that the kernel's next run will not change."""
    return np.array(view, dtype=np.int64)
