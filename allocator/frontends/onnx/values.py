"""What is known about the type and shape of an ONNX value."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from onnx import TensorProto, TypeProto, helper

Dims = Sequence[int | None]

_PACKED_BITS = {
    "INT2": 2,
    "UINT2": 2,
    "INT4": 4,
    "UINT4": 4,
    "FLOAT4E2M1": 4,
    "FLOAT6E2M3": 6,
    "FLOAT6E3M2": 6,
}


class StaticType(NamedTuple):
    """A tensor's type and shape. Unless it is `exact`, the tensor may be smaller in some runs."""

    element_type: int
    shape: tuple[int, ...]
    exact: bool = True

    @property
    def bits(self) -> int:
        packed = _PACKED_BITS.get(TensorProto.DataType.Name(self.element_type))
        return packed or 8 * helper.tensor_dtype_to_np_dtype(self.element_type).itemsize

    @property
    def size(self) -> int:
        return -(-prod(self.shape) * self.bits // 8)


class Shape(NamedTuple):
    """What holds of a value in every run, and upper bounds on the rest.

    In each run, one of `bounds` has the tensor's rank and is at least as long on every axis.
    A bound may itself have open axes, and then the size is unknown.
    """

    certain: TypeProto
    bounds: Sequence[TypeProto]

    @classmethod
    def of(cls, certain: TypeProto) -> "Shape":
        return cls(certain, [certain])

    @property
    def largest(self) -> StaticType | None:
        values = [value for bound in self.bounds if (value := static(bound))]
        if len(values) < len(self.bounds):
            return None
        return static(self.certain) or max(values, key=lambda value: value.size)._replace(exact=False)


def dims_of(found: TypeProto) -> list[int | None] | None:
    """A type's dimensions, in which `None` stands for an axis, or a rank, that is open."""
    if not found.tensor_type.HasField("shape"):
        return None
    dims = found.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims]


def with_dims(found: TypeProto, dims: Dims | None) -> TypeProto:
    if not found.HasField("tensor_type"):
        return found
    return helper.make_tensor_type_proto(found.tensor_type.elem_type, dims)


def static(found: TypeProto) -> StaticType | None:
    element_type, dims = found.tensor_type.elem_type, dims_of(found)
    has_width = element_type != TensorProto.STRING and element_type in helper.get_all_tensor_dtypes()
    if dims is None or None in dims or not has_width:
        return None
    return StaticType(element_type, tuple(dim or 0 for dim in dims))


def filled(found: TypeProto, given: TypeProto) -> TypeProto:
    """The type `found`, with what it leaves open taken from `given`."""
    if not found.HasField("tensor_type"):
        return found if found.WhichOneof("value") else given
    ours, theirs = dims_of(found), dims_of(given)
    if ours is None:
        ours = theirs
    elif theirs is not None and len(ours) == len(theirs):
        ours = [other if dim is None else dim for dim, other in zip(ours, theirs, strict=True)]
    return helper.make_tensor_type_proto(found.tensor_type.elem_type or given.tensor_type.elem_type, ours)


def either(first: Shape, second: Shape) -> Shape:
    ours, theirs = dims_of(first.certain), dims_of(second.certain)
    common = None
    if ours is not None and theirs is not None and len(ours) == len(theirs):
        common = [dim if dim == other else None for dim, other in zip(ours, theirs, strict=True)]
    return Shape(with_dims(first.certain, common), maximal([*first.bounds, *second.bounds]))


def maximal(bounds: Iterable[TypeProto]) -> list[TypeProto]:
    """The bounds that no other one covers."""
    kept: list[TypeProto] = []
    for bound in bounds:
        if not any(_covers(other, bound) for other in kept):
            kept = [*(other for other in kept if not _covers(bound, other)), bound]
    return kept


def _covers(larger: TypeProto, smaller: TypeProto) -> bool:
    ours, theirs = dims_of(larger), dims_of(smaller)
    if ours is None or theirs is None or len(ours) != len(theirs):
        return ours is None
    return all(a is None or (b is not None and a >= b) for a, b in zip(ours, theirs, strict=True))
