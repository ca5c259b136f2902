"""An ExecuTorch graph, as it is just before emission, as ops on groups of specs."""

import operator
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from executorch.exir import memory
from executorch.exir.memory_planning import _is_mutable_buffer, filter_nodes, get_node_tensor_specs
from executorch.exir.operator.convert import unwrap_op_overload
from torch.fx import GraphModule, Node

from allocator.executorch import kernels
from allocator.executorch.arenas import Arenas
from allocator.executorch.bodies import Body, bodies_of, is_cond
from allocator.executorch.specs import Group, Spec, pinned_arenas, pinned_offsets
from allocator.frontends.torch.effects import written_arguments
from allocator.frontends.torch.hazards import Hazards
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Overlap

_EFFECTS = "effects"
"""Stands for the random generator, and anything else that ops change without naming it."""
_START = "the start"


class Program:
    """The nodes of one graph that compute, and the groups of specs that they use.

    The other nodes only name tensors: `alloc`, `view` and `getitem`. They follow their readers around.
    """

    def __init__(
        self,
        module: GraphModule,
        signature: object,
        groups: Iterable[Group],
        bodies: Mapping[GraphModule, Body],
    ) -> None:
        self._graph = module.graph
        self._steps = {node.name: node for node in module.graph.nodes if _computes(node)}
        self._placeholders = module.graph.find_nodes(op="placeholder")
        buffers = [node for node in self._placeholders if _is_mutable_buffer(node, signature)]
        self._state = [spec for node in buffers for spec in _own_specs(node)]
        self._referents = defaultdict[Spec, list[Spec]](list)
        """The other specs to which a result of `cond` may refer."""
        self._inner = defaultdict[Node, list[Spec]](list)
        """A spec of each group that a node's bodies write."""
        self._group_of = {spec: group for group in groups for spec in group}
        self.padding = 0
        for node in self._steps.values():
            self._adopt(node, [bodies[each] for each in bodies_of(node) if each in bodies])
        self.groups: dict[str, Group] = {}
        """The groups that need a place, each named after its node."""
        self._names: dict[Spec, str] = {}
        for node in [*self._placeholders, *self._steps.values(), *module.graph.nodes]:
            self._name(node.name, _own_specs(node))
            self._name(f"{node.name}.body", self._inner[node])

    def as_body(self, *, is_branch: bool) -> Body:
        """Gives up the groups that only the outer graph can place."""
        body = Body(padding=self.padding)
        if is_branch:
            body.results = [self._specs(node) for node in filter_nodes(self._graph.output_node().args)]
            body.operands = [_own_specs(node) for node in self._placeholders]
        returned = self._named(spec for result in body.results for spec in result)
        for name, group in list(self.groups.items()):
            if name in returned or pinned_offsets(group):
                body.unplaced.append(self.groups.pop(name))
        return body

    def instance(self, arenas: Arenas, *, in_place: bool) -> Instance:
        given = self._named(spec for node in self._placeholders for spec in _own_specs(node))
        kept = self._named([*self._specs(self._graph.output_node()), *self._state])
        ops, written = [], set[str]()
        hazards, state = Hazards(), set(self._places(self._state))
        for node in self._steps.values():
            reads = [spec for operand in node.all_input_nodes for spec in self._specs(operand)]
            writes = [*self._written(node), *self._inner[node]]
            outputs = [name for name in self._named(writes) if name not in written and name not in given]
            inputs = [name for name in self._named([*reads, *writes]) if name not in outputs]
            written.update(outputs)
            read, changed = self._places(reads), self._places(writes)
            if not hasattr(node.target, "_schema"):  # A delegate or a body may change any buffer.
                changed += [place for place in read if place in state]
            if _has_effects(node):
                changed.append(_EFFECTS)
            after = dict.fromkeys([*hazards.record(node.name, read, changed), *_sources(node)])
            overlaps = self._overlaps(node, outputs, kept) if in_place else []
            ops.append(Op(node.name, inputs, outputs, after=list(after), overlaps=overlaps))
        # An input that no op names would be kept to the end.
        named = {operand.tensor for op in ops for operand in (*op.inputs, *op.outputs)}
        if unread := [name for name in given if name not in named]:
            ops.insert(0, Op(_START, unread))
        tensors = []
        for name in self.groups:
            if name in written:
                tensors.append(
                    replace(arenas.tensor(name), kind="output" if name in kept else "intermediate")
                )
            else:
                tensors.append(replace(arenas.tensor(name), kind="input", keep=name in kept))
        return Instance(pools=arenas.pools, tensors=tensors, ops=ops)

    def reorder(self, order: Iterable[str]) -> None:
        """Moves the nodes into the order of those ops."""
        nodes = dict.fromkeys(self._placeholders)

        def add(node: Node) -> None:
            if node not in nodes:
                # An output lives from its `alloc` on, so that comes last.
                for operand in sorted(node.all_input_nodes, key=lambda each: each.target is memory.alloc):
                    add(operand)
                nodes[node] = None
                for user in node.users:
                    if user.target is operator.getitem:
                        add(user)

        for name in order:
            if name != _START:
                add(self._steps[name])
        *others, output = self._graph.nodes
        for node in others:
            add(node)
        for node in nodes:
            output.prepend(node)
        self._graph.lint()

    def _adopt(self, node: Node, bodies: Sequence[Body]) -> None:
        """Takes over the memory of a node's bodies. They never run at once, so their blocks coincide."""
        blocks = defaultdict[int, Group](dict)
        for body in bodies:
            self.padding = max(self.padding, body.padding)
            for arena, block in body.blocks.items():
                blocks[arena] |= block
        for group in [*blocks.values(), *(group for body in bodies for group in body.unplaced)]:
            self._group_of |= dict.fromkeys(group, group)
            self._inner[node].append(next(iter(group)))
        if is_cond(node):
            places: dict[Spec, Group] = {}
            for body in bodies:
                self._bind_results(node, body, places)

    def _bind_results(self, node: Node, branch: Body, places: dict[Spec, Group]) -> None:
        """Puts each result of a branch on the cond's own, or else has that one keep it alive."""
        operands = {
            spec: self._specs(operand)
            for specs, operand in zip(branch.operands, node.args[3], strict=True)
            for spec in specs
            if isinstance(operand, Node)
        }
        free = {spec for group in branch.unplaced if not _is_pinned(group) for spec in group}
        for result, specs in zip(_own_specs(node), branch.results, strict=True):
            if specs[0] in free and self._group_of[specs[0]][specs[0]] == 0:
                returned = self._group_of[specs[0]]
                # A result that the caller allocates has no place, and takes the first branch's.
                group = places.setdefault(result, self._group_of.get(result, returned))
                if group.get(result, 0) == 0:
                    free -= returned.keys()
                    group |= returned
                    self._group_of |= dict.fromkeys(returned, group)
            self._referents[result] += [each for spec in specs for each in operands.get(spec, [spec])]

    def _name(self, stem: str, specs: Sequence[Spec]) -> None:
        for position, spec in enumerate(specs):
            if spec in self._group_of and spec not in self._names:
                name = stem if len(specs) == 1 else f"{stem}.{position}"
                self.groups[name] = self._group_of[spec]
                self._names |= dict.fromkeys(self._group_of[spec], name)

    def _specs(self, node: Node) -> list[Spec]:
        """The specs whose bytes a node's value may refer to."""
        if node.op == "output":
            return [spec for operand in node.all_input_nodes for spec in self._specs(operand)]
        if node.target is memory.view:
            return self._specs(node.args[0])
        own = _own_specs(node)
        return [*own, *(each for spec in own for each in self._referents[spec])]

    def _written(self, node: Node) -> list[Spec]:
        if not hasattr(node.target, "_schema"):
            return _own_specs(node)
        arguments = written_arguments(unwrap_op_overload(node.target), node.args, node.kwargs)
        return [*_own_specs(node), *(spec for each in filter_nodes(arguments) for spec in self._specs(each))]

    def _named(self, specs: Iterable[Spec]) -> dict[str, None]:
        """The names of the groups that are placed here, in order."""
        names = (self._names.get(spec, "") for spec in specs)
        return dict.fromkeys(name for name in names if name in self.groups)

    def _places(self, specs: Iterable[Spec]) -> list[object]:
        """What stands for each spec's bytes, whether or not they are planned."""
        return [self._names.get(spec, spec) for spec in specs]

    def _overlaps(self, node: Node, outputs: Sequence[str], kept: Container[str]) -> list[Overlap]:
        """The inputs over which a node's first output may lie. Groups of several specs are left alone."""
        if not kernels.works_in_place(node):
            return []
        output = self._names.get(_own_specs(node)[0], "")
        if output not in outputs or len(self.groups[output]) > 1:
            return []
        alike: dict[str, bool] = {}
        for operand in filter_nodes(node.args):
            for name in self._named(self._specs(operand)):
                is_whole = len(self.groups[name]) == 1 and name not in kept and name != output
                alike[name] = alike.get(name, is_whole) and kernels.is_laid_out_alike(operand, node)
        return [Overlap(output, name) for name in alike if alike[name]]


def _computes(node: Node) -> bool:
    return node.op == "call_function" and node.target not in (memory.alloc, memory.view, operator.getitem)


def _own_specs(node: Node) -> list[Spec]:
    return [] if node.op == "get_attr" else list(get_node_tensor_specs(node))


def _is_pinned(group: Group) -> bool:
    return bool(pinned_arenas(group) or pinned_offsets(group))


def _sources(node: Node) -> Iterator[str]:
    """The ops whose results a node takes. Those include numbers, which have no specs."""
    for operand in node.all_input_nodes:
        if _computes(operand):
            yield operand.name
        else:
            yield from _sources(operand)


def _has_effects(node: Node) -> bool:
    """Whether a node is random, or may be: then it keeps its place among the others that are."""
    if not hasattr(node.target, "_schema"):
        return any(_has_effects(inner) for body in bodies_of(node) for inner in body.graph.nodes)
    return torch.Tag.nondeterministic_seeded in unwrap_op_overload(node.target).tags
