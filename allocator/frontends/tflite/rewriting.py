"""Gives a model's file another main subgraph, and further subgraphs."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import tflite

from allocator.frontends.tflite.flatbuffer import (
    CODE,
    OPERATOR,
    QUANTISATION,
    ROOT,
    SIGNATURE,
    SUBGRAPH,
    TENSOR,
    TENSOR_MAP,
    Extension,
    File,
)
from allocator.frontends.tflite.model import Model, ModelTensor, Operator, Subgraph
from allocator.frontends.tflite.reader import OPTIONS

_LARGEST_DEPRECATED_CODE = 127


def rewritten(data: bytes, original: Model, model: Model) -> bytes:
    """The file of `model`, made from the `data` that `original` was read from.

    What has an `origin` there keeps all that `Model` does not show.
    """
    writer = _Writer(File(bytearray(data)), original.main)
    front, old = writer.front, writer.front.old
    earlier = old.tables(old.root, ROOT, "subgraphs")
    subgraphs = [
        writer.subgraph(model.main, earlier[0]),
        *map(front.kept, earlier[1:]),
        *map(writer.subgraph, model.subgraphs[len(earlier) :]),
    ]
    changed = {"subgraphs": subgraphs, "codes": writer.codes}
    if signatures := old.tables(old.root, ROOT, "signatures"):
        changed["signatures"] = [writer.signature(each, model.main) for each in signatures]
    return front.finished(**{field: front.vector(tables) for field, tables in changed.items()})


class _Writer:
    def __init__(self, old: File, original: Subgraph) -> None:
        self.front, self._original = Extension(old), original
        main = old.tables(old.root, ROOT, "subgraphs")[0]
        self._tensors, self._operators = (old.tables(main, SUBGRAPH, key) for key in ("tensors", "operators"))
        self.codes = list(map(self.front.kept, old.tables(old.root, ROOT, "codes")))
        self._code, self._buffer = cache(self._new_code), cache(self.front.buffer)

    def subgraph(self, subgraph: Subgraph, like: int | None = None) -> int:
        front = self.front
        return front.table(
            SUBGRAPH,
            like,
            tensors=front.vector([self._tensor(tensor, in_main=bool(like)) for tensor in subgraph.tensors]),
            inputs=self._indices(subgraph.inputs),
            outputs=self._indices(subgraph.outputs),
            operators=front.vector(list(map(self._operator, subgraph.operators))),
            **({} if like else {"name": front.text(subgraph.name)}),
        )

    def signature(self, table: int, main: Subgraph) -> int:
        front, old = self.front, self.front.old
        if old.number(table, SIGNATURE, "subgraph"):
            return front.kept(table)
        moved = {tensor.origin: tensor.index for tensor in (*main.inputs, *main.outputs)}

        def side(name: str) -> int:
            entries = {
                each: old.number(each, TENSOR_MAP, "tensor") for each in old.tables(table, SIGNATURE, name)
            }
            return front.vector(
                [
                    front.table(TENSOR_MAP, each, tensor=moved[at])
                    for each, at in entries.items()
                    if at in moved
                ]
            )

        return front.table(SIGNATURE, table, inputs=side("inputs"), outputs=side("outputs"))

    def _indices(self, tensors: Iterable[ModelTensor | None]) -> int:
        return self.front.numbers([tensor.index if tensor else -1 for tensor in tensors])

    def _is_original(self, tensor: ModelTensor) -> bool:
        if tensor.origin is None:
            return False
        other = self._original.tensors[tensor.origin]
        return (other.shape, other.type, other.stored) == (tensor.shape, tensor.type, tensor.stored)

    def _tensor(self, tensor: ModelTensor, *, in_main: bool) -> int:
        front, fields = self.front, {"type": getattr(tflite.TensorType, tensor.type, 0)}
        if tensor.origin is not None:
            # The stored shape of a RESHAPE's output may have a -1, which only that op resolves.
            if self._is_original(tensor) and (in_main or tensor.constant):
                return front.kept(self._tensors[tensor.origin])
            for name in ("name", "quantization"):
                if cell := front.old.field(self._tensors[tensor.origin], TENSOR, name):
                    fields[name] = front.kept(front.old.follow(cell))
        elif tensor.scales:
            fields["quantization"] = self._quantisation(tensor)
        like = None if tensor.origin is None else self._original.tensors[tensor.origin]
        if like and tensor.data and tensor.data == like.data:  # Weights in another shape are stored once.
            buffer = front.old.number(self._tensors[like.index], TENSOR, "buffer")
        else:
            # TFLite Micro takes a buffer of no bytes for none. Desktop LiteRT refuses it, and so the loops.
            buffer = self._buffer(bytes(tensor.data))
        return front.table(TENSOR, shape=front.numbers(tensor.shape), buffer=buffer, **fields)

    def _quantisation(self, tensor: ModelTensor) -> int:
        vector = self.front.builder.CreateNumpyVector
        scale, zero_point = np.array([tensor.scale], "<f4"), np.array([tensor.zero_point], "<i8")
        return self.front.table(QUANTISATION, scale=vector(scale), zero_point=vector(zero_point))

    def _operator(self, op: Operator) -> int:
        fields = {"inputs": self._indices(op.inputs), "outputs": self._indices(op.outputs)}
        if op.intermediates:
            fields["intermediates"] = self._indices(op.intermediates)
        if op.options != ({} if op.origin is None else self._original.operators[op.origin].options):
            fields |= self._options(op)
        if op.origin is None:
            return self.front.table(OPERATOR, code=self._code(op.kind, op.custom_code), **fields)
        return self.front.table(OPERATOR, self._operators[op.origin], **fields)

    def _options(self, op: Operator) -> dict[str, int]:
        name, builder = OPTIONS[op.kind][0], self.front.builder
        getattr(tflite, f"{name}Start")(builder)
        for key, value in op.options.items():
            getattr(tflite, f"{name}Add{key}")(builder, value)
        table = getattr(tflite, f"{name}End")(builder)
        return {"options_type": getattr(tflite.BuiltinOptions, name), "options": table}

    def _new_code(self, kind: str, custom_code: str) -> int:
        number = getattr(tflite.BuiltinOperator, kind)
        deprecated = min(number, _LARGEST_DEPRECATED_CODE)
        name = {"custom": self.front.text(custom_code)} if custom_code else {}
        self.codes.append(self.front.table(CODE, deprecated=deprecated, version=1, builtin=number, **name))
        return len(self.codes) - 1
