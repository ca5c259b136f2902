"""The tensors of a subgraph that is being built. Several may name the same bytes."""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from allocator.frontends.tflite.model import ModelTensor

Block: TypeAlias = str | int
"""Bytes of a loop's workspace, by name, or a tensor of the main subgraph, by its index."""


class BlockPlace(NamedTuple):
    block: Block
    offset: int = 0


def unquantised(kind: str, shape: tuple[int, ...]) -> ModelTensor:
    """A new tensor whose elements stand for themselves. Kernels want a scale even for such integers."""
    return ModelTensor(index=0, type=kind, shape=shape, scales=int(kind != "FLOAT32"), scale=1.0)


class Tensors:
    def __init__(self) -> None:
        self.all: list[ModelTensor] = []
        self.places: dict[int, BlockPlace] = {}
        self._known: dict[object, ModelTensor] = {}

    def view(self, like: ModelTensor, shape: tuple[int, ...], place: BlockPlace) -> ModelTensor:
        """A tensor at that place, with the type and quantisation of `like`."""
        key = (place, shape, like.type, like.origin, like.scale)
        if key not in self._known:
            self.places[self._add(key, like, shape).index] = place
        return self._known[key]

    def plain(self, kind: str, shape: tuple[int, ...], place: BlockPlace) -> ModelTensor:
        return self.view(ModelTensor(index=0, type=kind, shape=()), shape, place)

    def kept(self, tensor: ModelTensor) -> ModelTensor:
        """A tensor of the main subgraph, as it is."""
        if tensor.stored or tensor.variable:
            return self._known.get(tensor.index) or self._add(tensor.index, tensor, tensor.shape)
        return self.view(tensor, tensor.shape, BlockPlace(tensor.index))

    def constant(self, data: bytes, shape: tuple[int, ...], like: ModelTensor | None = None) -> ModelTensor:
        """A constant with this data. It is of int8, unless it is `like` another tensor."""
        like = like or ModelTensor(index=0, type="INT8", shape=())
        key = (data, shape, like.type, like.origin)
        return self._known.get(key) or self._add(key, replace(like, stored=len(data), data=data), shape)

    def integers(self, values: ArrayLike) -> ModelTensor:
        array = np.asarray(values, "<i4")
        return self.constant(array.tobytes(), array.shape, ModelTensor(index=0, type="INT32", shape=()))

    def _add(self, key: object, like: ModelTensor, shape: tuple[int, ...]) -> ModelTensor:
        self._known[key] = replace(like, index=len(self.all), shape=shape)
        self.all.append(self._known[key])
        return self.all[-1]
