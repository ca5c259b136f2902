"""An FX graph as kernels that read and write storages.

A view in PyTorch has strides of its own and keeps its whole storage alive. So a view is no step here, and
whatever reads it reads the storage. A write in place makes a new version of the storage:

    y = x.exp()        exp:   x      -> y
    v = y.t()                                   (v is a view of y)
    v.add_(1)          add_:  y      -> y.add_
    z = y * 2          mul:   y.add_ -> z
"""

import operator
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from allocator.base.errors import InputError
from allocator.frontends.torch.effects import Effects, storage_of, tensors_in
from allocator.frontends.torch.hazards import Hazards
from allocator.frontends.torch.sizes import most_bytes, upper_bound
from allocator.frontends.torch.work import nominal_cycles

_aten = torch.ops.aten
_SHAPE_QUERIES = (_aten.sym_size, _aten.sym_numel, _aten.sym_stride, _aten.sym_storage_offset)
_GENERATOR = "the random generator"


@dataclass(eq=False)
class Storage:
    """Bytes that some tensors share."""

    name: str
    size: int
    node: Node
    """The node that makes it, or that stands for it if it exists before the graph runs."""
    views: list[str] = field(default_factory=list)
    """The other nodes whose values lie in it."""
    is_changed: bool = False
    """Whether any step writes it in place."""

    @property
    def is_given(self) -> bool:
        return self.node.op in ("placeholder", "get_attr")

    @property
    def is_state(self) -> bool:
        """Whether it exists before the graph runs, and the graph changes it."""
        return self.is_given and self.is_changed


@dataclass(eq=False)
class Step:
    """A node that computes. It both reads and writes a storage that it changes in place."""

    node: Node
    reads: dict[Storage, str]
    """The name of the version of each. A storage that is given has only one."""
    writes: dict[Storage, str]
    after: list[str]
    """The steps that it must follow, besides those that make its inputs."""
    is_random: bool
    macs: int
    cycles: int

    @property
    def changes(self) -> list[Storage]:
        return [storage for storage in self.writes if storage in self.reads]


class Dataflow:
    """The storages and steps of a graph whose nodes have fake tensors in `meta["val"]`."""

    def __init__(self, module: GraphModule) -> None:
        self.storages: list[Storage] = []
        self.steps: list[Step] = []
        self.held: dict[Node, Any] = {}
        """Each node's value, with its storage in place of every tensor and `None` for anything else."""
        self.versions: dict[Storage, str] = {}
        """The last version of each storage."""
        self._module, self._hazards = module, Hazards()
        self._makers: dict[str, str] = {}
        self._awaited: dict[Node, list[str]] = {}
        """The steps whose numbers or shapes a node's value depends on."""
        self._given: dict[int, Storage] = {}
        fakes = [t for node in module.graph.nodes for t in tensors_in(node.meta.get("val")) if _is_fake(t)]
        self._mode = detect_fake_mode(fakes[:1]) or FakeTensorMode()
        self._values = {node: self._value(node) for node in module.graph.nodes}
        given = [self._values[node] for node in module.graph.nodes if node.op in ("placeholder", "get_attr")]
        self._sharers = Counter(storage_of(t) for t in tensors_in(given) if t.layout == torch.strided)
        for node in module.graph.nodes:
            try:
                self._add(node)
            except InputError as error:
                raise error.within(f"node {node.name!r}") from error.__cause__

    @property
    def results(self) -> list[Storage]:
        """The storages that the graph returns."""
        return self.storages_of(self._module.graph.output_node().all_input_nodes)

    def storages_of(self, nodes: list[Node]) -> list[Storage]:
        return list(dict.fromkeys(filter(None, tree_leaves([self.held[node] for node in nodes]))))

    def _value(self, node: Node) -> Any:
        value = node.meta.get("val")
        if node.op == "get_attr" and value is None:
            value = operator.attrgetter(node.target)(self._module)
        return tree_map_only(torch.Tensor, self._faked, value)

    def _faked(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor in the one fake mode. Tracing with real tensors gives each node a mode of its own."""
        if _is_fake(tensor) and tensor.fake_mode is self._mode:
            return tensor
        return self._mode.from_tensor(tensor, static_shapes=True)

    def _add(self, node: Node) -> None:
        value = self._values[node]
        self._awaited[node] = list(dict.fromkeys(s for n in node.all_input_nodes for s in self._awaited[n]))
        if any(tensor.layout != torch.strided or tensor.is_nested for tensor in tensors_in(value)):
            raise InputError("it is a sparse or nested tensor, whose size its shape does not give")
        if node.op in ("call_module", "call_method") or (node.op == "placeholder" and "val" not in node.meta):
            raise InputError("it has not been traced to ATen with its shapes; give 'example_inputs'")
        if node.op in ("placeholder", "get_attr"):
            self.held[node] = tree_map(lambda leaf: self._given_storage(node, leaf), value)
        elif node.target is operator.getitem and isinstance(self.held[node.args[0]], list | tuple):
            self.held[node] = self.held[node.args[0]][node.args[1]]
            self._note_views(node)
        elif getattr(node.target, "overloadpacket", None) in _SHAPE_QUERIES:
            self.held[node] = None
            made = [storage for storage in self.storages_of(node.all_input_nodes) if not storage.is_given]
            self._awaited[node] += [storage.node.name for storage in made]
        elif node.op == "output" or not (tensors_in(value) or self.storages_of(node.all_input_nodes)):
            self.held[node] = None
        else:
            self._add_call(node)

    def _given_storage(self, node: Node, leaf: object) -> Storage | None:
        if not isinstance(leaf, torch.Tensor):
            return None
        key = storage_of(leaf)
        if key in self._given:
            self._given[key].views.append(node.name)
        else:
            # An example that was cut from a larger tensor does not bring all of that with it.
            size = most_bytes(leaf, whole_storage=self._sharers[key] > 1)
            self._given[key] = self._new_storage(node, node.name, size)
        return self._given[key]

    def _new_storage(self, node: Node, name: str, size: int) -> Storage:
        self.storages.append(Storage(name, size, node))
        self.versions[self.storages[-1]] = name
        return self.storages[-1]

    def _note_views(self, node: Node) -> None:
        if isinstance(self.held[node], Storage) and self.held[node].node is not node:
            self.held[node].views.append(node.name)

    def _add_call(self, node: Node) -> None:
        operands = [self._values[each] for each in node.all_input_nodes]
        held = tree_leaves([self.held[each] for each in node.all_input_nodes])
        known: dict[int, Storage] = dict(
            zip(map(storage_of, tensors_in(operands)), filter(None, held), strict=True)
        )
        effects, result = self._probe(node)
        changed = [storage for key, storage in known.items() if key in effects.written]
        made: list[Storage] = []
        declared = tensors_in(self._values[node])
        if len(declared) != len(tensors_in(result)):
            raise InputError("its meta['val'] does not show what it returns; give 'example_inputs'")
        shapes = iter(enumerate(declared))

        def storage_for(leaf: object) -> Storage | None:
            if not isinstance(leaf, torch.Tensor):
                return None
            position, tensor = next(shapes)
            if storage_of(leaf) not in known:
                name = node.name if leaf is result else f"{node.name}.{position}"
                made.append(self._new_storage(node, name, most_bytes(tensor, whole_storage=True)))
                known[storage_of(leaf)] = made[-1]
            return known[storage_of(leaf)]

        self.held[node] = tree_map(storage_for, result)
        self._note_views(node)
        is_view = declared and not (made or changed or effects.is_random)
        if not is_view and node.target is not _aten._assert_tensor_metadata.default:
            self._add_step(node, made, changed, effects)

    def _add_step(self, node: Node, made: list[Storage], changed: list[Storage], effects: Effects) -> None:
        reads = {storage: self.versions[storage] for storage in self.storages_of(node.all_input_nodes)}
        for storage in changed:
            storage.is_changed = True
            if not storage.is_given:
                self.versions[storage] = f"{storage.name}.{node.name}"
        writes = {storage: self.versions[storage] for storage in [*made, *changed]}
        earlier = self._hazards.record(
            node.name, reads, [*writes, _GENERATOR] if effects.is_random else writes
        )
        implied = {self._makers.get(version) for version in reads.values()}
        after = [name for name in dict.fromkeys([*earlier, *self._awaited[node]]) if name not in implied]
        self._makers |= {version: node.name for storage, version in writes.items() if not storage.is_given}
        returns_numbers = any(leaf is None for leaf in tree_leaves(self.held[node]))
        self._awaited[node] = [node.name] if returns_numbers else []
        macs = upper_bound(effects.macs) or 0
        operands = tensors_in([self._values[each] for each in node.all_input_nodes])
        read = sum(upper_bound(tensor.numel() * tensor.element_size()) or 0 for tensor in operands)
        cycles = nominal_cycles(macs, read, sum(each.size for each in writes), is_random=effects.is_random)
        self.steps.append(Step(node, reads, writes, after, effects.is_random, macs, cycles))

    def _probe(self, node: Node) -> tuple[Effects, Any]:
        """Runs a node on fake tensors, and returns its effects and its result."""
        bodies = [each for n in node.all_input_nodes if isinstance(each := self._values[n], GraphModule)]
        if bodies:
            return _effects_of(bodies), self._values[node]
        if getattr(node.target, "overloadpacket", None) in (_aten.resize_, _aten.resize_as_, _aten.set_):
            raise InputError("it resizes or replaces a tensor's storage, which then has no one size")
        try:
            with self._faking():
                # Ops such as `t_` would change the graph's own tensors.
                args, kwargs = map_arg(
                    (node.args, node.kwargs),
                    lambda each: tree_map_only(torch.Tensor, torch.Tensor.detach, self._values[each]),
                )
                with Effects() as effects:
                    return effects, node.target(*args, **kwargs)
        except Exception as error:
            raise InputError(f"it cannot be run on fake tensors: {first_line(error)}") from error

    @contextmanager
    def _faking(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._mode)
            stack.enter_context(torch._C._DisableAutocast())
            if shapes := self._mode.shape_env:
                stack.enter_context(shapes.suppress_guards())
                stack.enter_context(shapes.ignore_fresh_unbacked_symbols())
                if shapes.var_to_range:
                    stack.enter_context(enable_python_dispatcher())
            yield


def _effects_of(bodies: list[GraphModule]) -> Effects:
    """The effects of control flow. Its bodies' own tensors are left to whatever runs them."""
    effects = Effects()
    for body in bodies:
        inner = Dataflow(body)
        if any(s.is_given and (s.is_changed or s in inner.results) for s in inner.storages):
            raise InputError("its body writes or returns an operand; call run_decompositions() first")
        effects.is_random |= any(step.is_random for step in inner.steps)
        effects.macs = max(effects.macs, sum(step.macs for step in inner.steps))
    return effects


def _is_fake(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
