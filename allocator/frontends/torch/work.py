"""How much arithmetic a kernel does, and roughly how long that takes."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import torch
from torch.utils.flop_counter import flop_registry

_aten = torch.ops.aten
_ATTENTION = {
    _aten._scaled_dot_product_flash_attention_for_cpu: (0, 2),
    _aten._scaled_dot_product_flash_attention_for_cpu_backward: (1, 5),
}
"""Kernels that PyTorch's counter lacks: the position of the query, and the count of matrix products."""

# These are roughly a desktop processor's, in float32.
_MACS_PER_CYCLE = 16
_BYTES_PER_CYCLE = 8
_CYCLES_PER_RANDOM_BYTE = 4
_CYCLES_PER_CALL = 10_000


def multiply_accumulates(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: object) -> Any:
    """The multiply-accumulates of a matrix product, a convolution or attention, and otherwise 0."""
    kind = op.overloadpacket
    if kind in _ATTENTION:
        position, products = _ATTENTION[kind]
        query, key = args[position : position + 2]
        return products * prod(query.shape) * key.shape[-2]
    return flop_registry[kind](*args, **kwargs, out_val=result) // 2 if kind in flop_registry else 0


def nominal_cycles(macs: int, read: int, written: int, *, is_random: bool) -> int:
    """An op's cycles where no hardware is given, from its arithmetic and the bytes that it moves."""
    cycles = _CYCLES_PER_CALL + macs // _MACS_PER_CYCLE + (read + written) // _BYTES_PER_CYCLE
    return cycles + written * _CYCLES_PER_RANDOM_BYTE if is_random else cycles
