"""Fake tensors with the strides that the real kernels give.

PyTorch's fake kernels sometimes lay a result out otherwise, as batch norm's does for a transposed input.
A later `reshape` or `contiguous` would then be traced as other kernels than eager mode runs, and round
differently.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, has_free_symbols
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only

from allocator.frontends.torch.effects import storage_of, tensors_in

_Layout = tuple[tuple[int, ...], tuple[int, ...]]


class RealLayouts(FakeTensorMode):
    """A fake mode that runs each distinct call once on dummy data, to learn how its results are laid out."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
        self._generator, self._is_inside = generator, False
        self._layouts: dict[str, list[_Layout | None]] = {}

    def dispatch(
        self, op: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if self._is_inside:  # A fake kernel is calling others.
            return super().dispatch(op, types, args, kwargs)
        self._is_inside = True
        try:
            result = super().dispatch(op, types, args, kwargs)
            if op.namespace != "aten" or not _is_new_and_static(result, (args, kwargs)):
                return result
            call = repr((op, tree_map_only(Tensor, _described, (args, kwargs))))
            if call not in self._layouts:
                self._layouts[call] = self._try_out(op, args, kwargs or {})
            leaves, structure = tree_flatten(result)
            layouts = self._layouts[call] or [None] * len(leaves)
            return structure.unflatten(map(self._laid_out, leaves, layouts))
        finally:
            self._is_inside = False

    def _try_out(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[_Layout | None]:
        """The layouts of a call's results, or none if it refuses the dummies. Measuring checks them all."""
        with _disable_current_modes():
            state = self._generator.get_state()
            try:
                args, kwargs = tree_map(_dummy, (args, kwargs))
                results = tree_leaves(op(*args, **kwargs))
            except (RuntimeError, IndexError, ValueError):
                return []
            finally:
                self._generator.set_state(state)
        return [(tuple(each.shape), each.stride()) if isinstance(each, Tensor) else None for each in results]

    def _laid_out(self, fake: object, layout: _Layout | None) -> object:
        if not isinstance(fake, Tensor) or layout in (None, (tuple(fake.shape), fake.stride())):
            return fake
        options = {"dtype": fake.dtype, "device": fake.device}
        return super().dispatch(torch.ops.aten.empty_strided.default, (), layout, options)


def strides_of(tensor: Tensor) -> list[int]:
    """The strides that matter: those of the dimensions with more than one element."""
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def _is_new_and_static(result: object, operands: object) -> bool:
    made, given = tensors_in(result), tensors_in(operands)
    if not made or any(tensor.layout != torch.strided for tensor in [*made, *given]):
        return False
    numbers = [leaf for leaf in tree_leaves(operands) if isinstance(leaf, torch.SymInt | torch.SymFloat)]
    if has_free_symbols([*made, *given, *numbers]):
        return False
    return set(map(storage_of, made)).isdisjoint(map(storage_of, given))


def _described(tensor: Tensor) -> str:
    return f"{tensor.shape} {tensor.stride()} {tensor.dtype} {tensor.device}"


def _dummy(value: object) -> object:
    """An operand that most kernels accept: zeros are valid indices, and ones valid probabilities."""
    if not isinstance(value, Tensor):
        return None if isinstance(value, torch.Generator) else value
    tensor = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
    return tensor.fill_(int(value.is_floating_point()))
