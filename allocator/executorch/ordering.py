"""A memory planning pass for ExecuTorch that also orders the ops."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from executorch.exir.memory_planning import get_node_tensor_specs, update_all_tensors_lifetime
from executorch.exir.passes import MemoryPlanningPass
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_map_only

from allocator.base.errors import InputError
from allocator.executorch.arenas import Arenas
from allocator.executorch.bodies import Body, bodies_of, is_cond
from allocator.executorch.offsets import plan_memory
from allocator.executorch.program import Program
from allocator.executorch.specs import Group, Spec, alias_groups
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand, Plan

_LOG = logging.getLogger("allocator")


class OrderingPass(MemoryPlanningPass):
    """The stock pass, with an algorithm that moves the nodes before it places their tensors.

    ExecuTorch calls the algorithm for the innermost bodies first, and for the method's own graph last.
    """

    def __init__(
        self, in_place: bool, arenas: Mapping[int, int | None] | None, time_limit: float, **options: Any
    ) -> None:
        super().__init__(self._plan, **options)
        self._in_place, self._arenas, self._time_limit = in_place, arenas, time_limit

    def run(self, graph_module: GraphModule, graph_signature: object = None) -> Any:
        graphs = [each.graph for each in graph_module.modules() if isinstance(each, GraphModule)]
        self._callers = {body: node for graph in graphs for node in graph.nodes for body in bodies_of(node)}
        self._bodies: dict[GraphModule, Body] = {}
        self._is_ordered = False
        return super().run(graph_module, graph_signature)

    def _plan(
        self, alignment: int, specs: Iterable[Spec], module: GraphModule, signature: object, padding: int
    ) -> list[int]:
        if self._is_ordered:  # These are the specs of a second device.
            return plan_memory(alignment, specs, module, signature, padding, time_limit=self._time_limit)
        caller = self._callers.get(module)
        if caller is not None and module in self._bodies:
            raise InputError("its body also runs elsewhere; give each a copy", f"node {caller.name!r}")
        groups = alias_groups(_without_stale_outputs(module, list(specs)), alignment)
        program = Program(module, signature, groups, self._bodies)
        padding = program.padding = max(padding, program.padding)
        body = None if caller is None else program.as_body(is_branch=is_cond(caller))
        arenas = Arenas(program.groups, self._arenas, alignment, padding)
        instance = program.instance(arenas, in_place=self._in_place)
        plan = arenas.solve(instance, self._time_limit)
        sizes = arenas.place(plan)
        program.reorder(command.op for command in plan.commands or () if isinstance(command, OpCommand))
        _update_lifetimes(module, signature)
        _declare_overlaps(instance, plan, program.groups)
        if body is None:
            self._is_ordered = True
        else:
            body.take(program.groups.values())
            self._bodies[module] = body
        if plan.explanation:
            where = "The method" if caller is None else f"A body of {caller.name!r}"
            _LOG.info("%s has an ExecuTorch plan that is %s. %s", where, plan.status, plan.explanation.text)
        return sizes


def _without_stale_outputs(module: GraphModule, specs: list[Spec]) -> list[Spec]:
    """Drops the specs that only the output node still has.

    ExecuTorch gives the result of an op in place its operand's spec, but leaves the old one there, and so
    reserves a second copy of each mutable buffer that nothing ever uses.
    """
    output = module.graph.output_node()
    used = {spec for node in module.graph.nodes if node is not output for spec in get_node_tensor_specs(node)}
    stale = set(specs) - used
    if stale:
        output.meta["spec"] = tree_map_only(Node, lambda node: node.meta.get("spec"), output.args[0])
    return [spec for spec in specs if spec not in stale]


def _update_lifetimes(module: GraphModule, signature: object) -> None:
    """ExecuTorch verifies a plan, and frees unbounded tensors, by the nodes' positions."""
    for node in module.graph.nodes:
        for spec in get_node_tensor_specs(node):
            spec.lifetime = [None, None]
    update_all_tensors_lifetime(module, signature)


def _declare_overlaps(instance: Instance, plan: Plan, groups: Mapping[str, Group]) -> None:
    """Tells ExecuTorch's verifier which outputs lie on an input on purpose."""
    places = {buffer.name: (buffer.pool, buffer.offset) for buffer in plan.buffers}
    for op in instance.ops or ():
        for overlap in op.overlaps:
            if places[overlap.output] == places[overlap.input]:
                (output,), (base,) = groups[overlap.output], groups[overlap.input]
                output.inplace_base = base
