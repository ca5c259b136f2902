"""Turns a placed model into the bytes of a file, and reads them back."""

import struct
from dataclasses import replace

from allocator.backends.tflm.program import Placed
from allocator.base.errors import InputError
from allocator.frontends.tflite.model import Model


def written(data: bytes, original: Model, placed: Placed | None = None, *, overlap: str = "none") -> bytes:
    """The model's file with its plan. Without `placed`, that leaves everything to the runtime."""
    from allocator.frontends.tflite import patching, reader, rewriting  # They need the extra.

    placed = placed or Placed(original, {}, {})
    model = placed.model
    try:
        unplanned = rewriting.rewritten(data, original, model) if placed.is_rewritten else data
        result = patching.patched(unplanned, placed.orders, placed.table, overlap)
    except (struct.error, AssertionError, IndexError, OverflowError, TypeError):
        result = None
    # Tables in a hand-made or damaged file may share the bytes that are patched.
    if result is None or replace(reader.read_model(result), metadata=model.metadata) != model:
        raise InputError("its tables are damaged or share bytes, so it cannot take a plan; export it again")
    return result
