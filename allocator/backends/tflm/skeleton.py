"""A model without its weights, as text. An instance carries it, so that `solve` can rewrite the model."""

import base64
import zlib

from allocator.base.errors import InputError
from allocator.frontends.tflite.loading import LARGEST_ARENA, load_model
from allocator.frontends.tflite.model import Model, ModelTensor

_LONGEST_PARAMETER = 80
"""The most bytes of a constant whose values bear on memory, as paddings do."""


def skeleton_of(data: bytes, model: Model) -> str:
    """The file from which `model` was read, with zeros for its weights, compressed."""
    blank = bytearray(data)
    for subgraph in model.subgraphs:
        for tensor in filter(_is_plain_weights, subgraph.tensors):
            blank[tensor.position : tensor.position + len(tensor.data)] = bytes(len(tensor.data))
    return base64.b64encode(zlib.compress(blank, 6)).decode()


def _is_plain_weights(tensor: ModelTensor) -> bool:
    return len(tensor.data) > _LONGEST_PARAMETER and tensor.is_finite


def model_of(skeleton: object) -> Model:
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(str(skeleton)), LARGEST_ARENA)
        return load_model(data)
    except (InputError, ValueError, zlib.error):
        raise InputError("it is damaged; convert the model again", "meta.tflite.model") from None
