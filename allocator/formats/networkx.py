"""Instances from NetworkX graphs, in the forms in which compilers hold them."""

import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypeAlias

from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats.json.json_instance import from_document
from allocator.problem.declarations import declared
from allocator.problem.instance import Instance
from allocator.problem.validation import MOST_OPS, MOST_TENSORS
from allocator.problem.workload import Op, Operand, Tensor

if TYPE_CHECKING:
    import networkx as nx

Attributes: TypeAlias = dict[str, Any]

_TENSOR_KEYS = frozenset(declared(Tensor)) - {"name"}
_OP_KEYS = frozenset(declared(Op)) - {"name", "inputs", "outputs", "meta"}
_OPERAND_KEYS = frozenset(declared(Operand)) - {"tensor"}
_INSTANCE_KEYS = frozenset(declared(Instance)) - {"tensors", "ops"}


def from_networkx(graph: "nx.Graph[Any]", **instance_fields: Any) -> Instance:
    """Reads a graph whose attributes are named as in JSON. The forms may be mixed.

    - A node with a `size` is a tensor, and any other is an op. An edge from a tensor to an op is an
      input, and from an op to a tensor an output. Its attributes are the operand's.
    - A tensor with an edge from another tensor, or with an op's attributes, is also the op that
      writes it: each node stands for a layer and its result.
    - An edge between two ops is a tensor if it has a `size`, and otherwise only orders them. Edges
      with the same `tensor` attribute are one tensor with several readers.

    If the nodes have `live` or `conflicts`, or the graph is undirected, it is live ranges, and each
    edge is a conflict. The other fields of `Instance` come from `graph.graph` or `instance_fields`.
    An op's inputs are in the order of their nodes. Other attributes are named in a warning, or refused
    if they look misspelt.

    >>> import networkx as nx
    >>> graph = nx.DiGraph([("x", "conv"), ("conv", "y")])
    >>> nx.set_node_attributes(graph, {"x": 64, "y": 32}, "size")
    >>> from_networkx(graph).kinds
    {'x': 'input', 'y': 'output'}
    """
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise InputError(f"'graph' must be a NetworkX graph, not {type(graph).__name__}")
    if unknown := sorted(instance_fields.keys() - _INSTANCE_KEYS):
        raise InputError(f"{unknown[0]!r} is not one of {', '.join(sorted(_INSTANCE_KEYS))}")
    if len(graph) > MOST_TENSORS + MOST_OPS:
        cause = f"the limits are {MOST_TENSORS:,} tensors and {MOST_OPS:,} ops"
        raise InputError(f"the graph has {len(graph):,} nodes, and {cause}")
    reader = _GraphReader(graph)
    document = {**reader.pick(graph.graph, _INSTANCE_KEYS, "the graph"), **instance_fields}
    instance = from_document({**document, **reader.workload()})
    if reader.ignored:
        message = f"these attributes are ignored: {', '.join(sorted(reader.ignored))}"
        warnings.warn(message, AllocatorWarning, stacklevel=2)
    return instance


class _GraphReader:
    def __init__(self, graph: "nx.Graph[Any]") -> None:
        self._graph = graph
        self._tensors: dict[str, Attributes] = {}
        self._tensor_nodes = {str(node) for node, given in graph.nodes.items() if "size" in given}
        self._ops: dict[str, Attributes] = {}
        self.ignored: set[str] = set()

    def pick(self, attributes: Mapping[Any, Any], keys: Collection[str], place: str) -> Attributes:
        """The known attributes. Graphs carry labels, so another is refused only if it looks misspelt."""
        for key in attributes:
            if key not in keys and repr(key) not in self.ignored:
                if near := get_close_matches(str(key), keys, 1, 0.8):
                    raise InputError(f"unknown attribute {key!r}; did you mean {near[0]!r}?", place)
                self.ignored.add(repr(key))
        return {key: value for key, value in attributes.items() if key in keys}

    def workload(self) -> Attributes:
        graph = self._graph
        if repeated := [name for name, count in Counter(map(str, graph)).items() if count > 1]:
            raise InputError(f"two nodes print as {repeated[0]!r}, and so would share a name")
        scheduled = any("live" in given or "conflicts" in given for given in graph.nodes.values())
        if scheduled or not graph.is_directed():
            return {"tensors": self._live_ranges()}
        layers = {
            head
            for tail, head in graph.edges()
            if "size" in graph.nodes[tail] and "size" in graph.nodes[head]
        }
        for node, attributes in graph.nodes.items():
            self._add_node(node, attributes, is_layer=node in layers or bool(attributes.keys() & _OP_KEYS))
        for tail, head, attributes in graph.edges(data=True):
            self._add_edge(str(tail), str(head), attributes)
        if self._ops and not self._tensors:
            raise InputError("no node or edge has a 'size', so there is nothing to place")
        return {"tensors": list(self._tensors.values()), "ops": list(self._ops.values())}

    def _live_ranges(self) -> list[Attributes]:
        tensors = []
        for node, attributes in self._graph.nodes.items():
            tensor = {"name": str(node), **self.pick(attributes, _TENSOR_KEYS, f"node {node!r}")}
            if self._graph[node] or "live" not in tensor:
                tensor["conflicts"] = _joined(tensor.get("conflicts"), *map(str, self._graph[node]))
            tensors.append(tensor)
        return tensors

    def _add_node(self, node: Hashable, attributes: Attributes, *, is_layer: bool) -> None:
        name, is_tensor = str(node), "size" in attributes
        if attributes.get("kind") == ("tensor" if is_tensor else "op"):
            attributes = {key: value for key, value in attributes.items() if key != "kind"}
        given = self.pick(attributes, _TENSOR_KEYS | _OP_KEYS, f"node {node!r}")
        of_tensor = {key: given.pop(key) for key in _TENSOR_KEYS & given.keys() if is_tensor}
        if stray := sorted(given.keys() - _OP_KEYS - {"meta"}):
            raise InputError(f"it has a tensor's {stray[0]!r}, but no 'size'", f"node {node!r}")
        if is_tensor:
            self._tensors[name] = {"name": name, **of_tensor}
        if is_layer or not is_tensor:
            self._ops[name] = {"name": name, "inputs": [], "outputs": [name] if is_tensor else [], **given}

    def _add_edge(self, tail: str, head: str, attributes: Attributes) -> None:
        place = f"edge {tail!r} -> {head!r}"
        given = self.pick(attributes, _TENSOR_KEYS | _OPERAND_KEYS | {"tensor"}, place)
        if tail in self._tensor_nodes:
            self._ops[head]["inputs"].append({**given, "tensor": tail})
        elif head not in self._ops:
            self._ops[tail]["outputs"].append({**given, "tensor": head})
        elif given.keys() - {"meta"}:
            self._add_edge_tensor(tail, head, given, place)
        else:
            self._ops[head]["after"] = _joined(self._ops[head].get("after"), tail)

    def _add_edge_tensor(self, tail: str, head: str, given: Attributes, place: str) -> None:
        name = str(given.pop("tensor", f"{tail}->{head}"))
        operand: Attributes = {
            key: given.pop(key) for key in ("passes", "run", "slices", "distance", "initial") if key in given
        }
        if name in self._tensor_nodes:
            raise InputError(f"its tensor {name!r} is also a node", place)
        tensor = self._tensors.setdefault(name, {"name": name})
        for key, value in given.items():
            if tensor.setdefault(key, value) != value:
                raise InputError(f"an earlier edge gives tensor {name!r} another {key!r}", place)
        if name not in self._ops[tail]["outputs"]:
            self._ops[tail]["outputs"].append(name)
        self._ops[head]["inputs"].append({**operand, "tensor": name})


def _joined(names: object, *more: str) -> object:
    """A list of names with more added. Anything but a list is left for the instance to refuse."""
    return [*(names or ()), *more] if isinstance(names, list | tuple | None) else names
