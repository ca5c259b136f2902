"""The sizes of PyTorch's tensors, at the upper bounds of their dynamic shapes."""

import torch
from torch.utils._sympy.value_ranges import bound_sympy

from allocator.base.errors import InputError


def upper_bound(number: int | torch.SymInt) -> int | None:
    """The most that a number can be, or `None` if its symbols have no limit."""
    if isinstance(number, int):
        return number
    most = bound_sympy(number.node.expr.expand(), number.node.shape_env.var_to_range).upper
    return int(most) if most.is_Integer else None


def most_bytes(tensor: torch.Tensor, *, whole_storage: bool) -> int:
    """The most bytes that a tensor's elements take, or the whole storage on which it lies."""
    size = tensor.untyped_storage().nbytes() if whole_storage else tensor.numel() * tensor.element_size()
    most = upper_bound(size)
    if most is None and upper_bound(tensor.numel()) is not None:
        raise InputError("it was cut from a larger tensor, which has no size; export with a clone of it")
    if most is None:
        raise InputError(
            f"its shape {list(tensor.shape)} has no upper bound; give each dynamic Dim a max, and bound a "
            "size that depends on the data with torch._check(size <= most)"
        )
    return most
