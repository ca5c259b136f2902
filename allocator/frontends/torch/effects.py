"""What an op does besides making its results, found by running it on fake tensors.

Schemas do not say enough: `_unsafe_view` and an idle `dropout` return their input's bytes, `reshape`
may or may not, and a batch norm moves its running statistics.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from allocator.frontends.torch.work import multiply_accumulates

_aten = torch.ops.aten
BATCH_NORMS = (_aten.native_batch_norm, _aten.cudnn_batch_norm, _aten.miopen_batch_norm)
"""The kernels that write their running statistics in training, though their schemas do not say so."""
STATISTICS = ("running_mean", "running_var")


class Effects(TorchDispatchMode):
    """Watches the kernels that an op comes down to."""

    def __init__(self) -> None:
        super().__init__()
        self.written: set[int] = set()
        """The storages that they change."""
        self.is_random = False
        self.macs: Any = 0
        """Their multiply-accumulates, which may be symbolic."""

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if _is_composite(op):
            with self:  # Such an op arrives whole only where autograd is off, as in inference mode.
                return op.decompose(*args, **kwargs)
        self.written |= {storage_of(tensor) for tensor in tensors_in(written_arguments(op, args, kwargs))}
        self.is_random |= draws_numbers(op, args, kwargs)
        result = op(*args, **kwargs)
        self.macs += multiply_accumulates(op, args, kwargs, result)
        return result


def _is_composite(op: Any) -> bool:
    name = op.name()
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return bool(torch._C._dispatch_has_kernel(name) and has_kernel(name, "CompositeImplicitAutograd"))


def named_arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """All of a call's arguments by name, with their defaults."""
    declared = op._schema.arguments
    named = {argument.name: argument.default_value for argument in declared}
    return {**named, **dict(zip(named, args, strict=False)), **kwargs}


def draws_numbers(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a kernel is random. Attention is tagged so even where it drops nothing out."""
    is_tagged = torch.Tag.nondeterministic_seeded in op.tags
    return is_tagged and named_arguments(op, args, kwargs).get("dropout_p") != 0


def written_arguments(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments whose bytes a kernel changes. Ops such as `t_` change only a shape."""
    if torch.Tag.inplace_view in op.tags:
        return []
    named = named_arguments(op, args, kwargs)
    written = [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]
    if op.overloadpacket in BATCH_NORMS and named["training"]:
        written += STATISTICS
    return [named[name] for name in written]


def tensors_in(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def storage_of(tensor: torch.Tensor) -> int:
    """A number that is the same for all tensors on the same bytes, while any of them exists."""
    return int(tensor.untyped_storage()._cdata)
