"""The shapes that an ONNX file declares, and the values that the user gives to open dimensions."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from math import prod

from onnx import GraphProto, TensorProto, TypeProto, helper

from allocator.base.errors import InputError, suggestion
from allocator.frontends.onnx.nodes import graphs_in
from allocator.frontends.onnx.values import StaticType, dims_of, filled, static, with_dims


def declared_in(graph: GraphProto) -> dict[str, TypeProto]:
    return {value.name: value.type for value in [*graph.value_info, *graph.output, *graph.input]}


class Dimensions:
    """The user's `dims`. An axis is known by its declared symbol, or as TENSOR:AXIS."""

    def __init__(self, graph: GraphProto, dims: Mapping[str, int]) -> None:
        self._dims = dims
        self._symbols = {
            symbol
            for inner in graphs_in(graph)
            for name, declared in declared_in(inner).items()
            for symbol in _open_symbols(name, declared, declared)
        }

    def completed(self, name: str, found: TypeProto, declared: TypeProto) -> TypeProto:
        """The inferred type, with what it leaves open taken from the declaration and the user's `dims`."""
        found = filled(found, declared)
        dims = dims_of(found)
        if dims is None:
            places = takewhile(self._dims.__contains__, (f"{name}:{axis}" for axis in count()))
            if not (dims := [None for _ in places]):
                return found
        found = with_dims(found, dims)
        symbols = list(_open_symbols(name, found, declared))
        self._symbols.update(symbols)
        given = map(self._dims.get, symbols)
        return with_dims(found, [next(given) if dim is None else dim for dim in dims])

    def larger(self, name: str, value: StaticType, declared: TypeProto) -> TypeProto | None:
        """The type that the declaration and the user's `dims` give a value, if that has more elements."""
        stated, axes = dims_of(declared), declared.tensor_type.shape.dim
        symbols = [axis.dim_param for axis in axes] or [""] * len(value.shape)
        if stated is None:
            stated = [None] * len(value.shape)
        for axis, (length, symbol) in enumerate(zip(stated, symbols, strict=False)):
            place = f"{name}:{axis}"
            if place in self._dims:
                self._symbols.add(place)
            stated[axis] = self._dims.get(place, self._dims.get(symbol, length))
        found = helper.make_tensor_type_proto(value.element_type, value.shape)
        larger = static(filled(with_dims(found, stated), found))
        return with_dims(found, larger.shape) if larger and prod(larger.shape) > prod(value.shape) else None

    def check_all_used(self) -> None:
        for symbol in sorted(self._dims.keys() - self._symbols):
            hint = suggestion(symbol, sorted(map(str, self._symbols)))
            raise InputError(f"the model has no symbolic dimension {symbol!r}{hint}")


def _open_symbols(name: str, found: TypeProto, declared: TypeProto) -> Iterator[str]:
    dims, named = dims_of(found) or [], declared.tensor_type.shape.dim
    for axis, dim in enumerate(dims):
        if dim is None:
            symbol = named[axis].dim_param if len(named) == len(dims) else ""
            # Exporters write "?" for any free dimension, not for one that is shared.
            yield symbol if symbol not in ("", "?") else f"{name}:{axis}"


def why_unknown(name: str, found: TypeProto, declared: TypeProto, cause: str) -> str:
    kind = found.WhichOneof("value")
    if kind not in (None, "tensor_type") or found.tensor_type.elem_type == TensorProto.STRING:
        what = "string tensor" if kind == "tensor_type" else str(kind).removesuffix("_type").replace("_", " ")
        return f"a value of type {what} has no fixed size; export the model with plain numeric tensors only"
    flags = " ".join(f"--dim {symbol}=N" for symbol in dict.fromkeys(_open_symbols(name, found, declared)))
    if dims_of(found) is None:
        flags = f"--dim {name}:0=N --dim {name}:1=N and so on, one for each of its axes"
    if flags and found.tensor_type.elem_type:
        return f"{cause}; give its largest shape with {flags} (in the library, dims=)"
    return f"{cause}; declare its type and largest shape in the model's value_info"
