"""Imports an exported program or an FX graph as a graph instance."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from math import prod

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_map_only

from allocator.base.errors import InputError
from allocator.base.text import listed
from allocator.frontends.estimate import PLAIN_POOLS, Layer, estimated
from allocator.frontends.torch.dataflow import Dataflow, Step, Storage, first_line
from allocator.frontends.torch.effects import tensors_in
from allocator.frontends.torch.sizes import upper_bound
from allocator.problem.instance import Instance
from allocator.problem.target import Target
from allocator.problem.workload import Op, Overlap, Tensor

_REGIONS = ("wrap_with_set_grad_enabled", "wrap_with_autocast")
"""The ops in which an export hides whatever ran under `no_grad` or `autocast`."""


def import_program(
    program: object, example_inputs: Sequence[object] | None, *, target: Target | None, recompute: bool
) -> Instance:
    """The instance of a program. `allocator.from_torch` describes the arguments."""
    if example_inputs is not None:
        program = _exported(program, example_inputs)
    if isinstance(program, ExportedProgram):
        program = _without_regions(program)
    if not isinstance(program, ExportedProgram | GraphModule):
        cause = "it must be an ExportedProgram, a GraphModule, or a module with 'example_inputs'"
        raise InputError(f"{cause}, and is a {type(program).__name__}", "'program'")
    is_exported = isinstance(program, ExportedProgram)
    flow = Dataflow(program.graph_module if is_exported else program)
    written_back = _written_back(program, flow) if is_exported else {}
    for storage in written_back:
        storage.is_changed = True
    results = _user_outputs(program, flow) if is_exported else flow.results
    inputs = program.graph_signature.user_inputs if is_exported else None
    tensors = [
        _given(storage, is_input=_is_input(storage.node, inputs), is_returned=storage in results)
        for storage in flow.storages
        if storage.is_given
    ]
    outputs = {flow.versions[storage] for storage in results}
    tensors += [
        Tensor(name, storage.size, kind="output" if name in outputs else "intermediate", meta=_meta(storage))
        for step in flow.steps
        for storage, name in step.writes.items()
        if not storage.is_given
    ]
    ops = [_op(step, recompute=recompute) for step in flow.steps]
    for storage in _readers_first(written_back):
        ops.append(Op(f"{storage.name}.write_back", [flow.versions[written_back[storage]]], [storage.name]))
    instance = Instance(pools=PLAIN_POOLS, tensors=tensors, ops=ops, meta=_notes(flow))
    if target is None:
        return instance
    return estimated(target, instance, {step.node.name: _layer(step, instance) for step in flow.steps})


def _exported(module: object, example_inputs: Sequence[object]) -> ExportedProgram:
    if not isinstance(module, torch.nn.Module) or not isinstance(example_inputs, list | tuple):
        raise InputError("they must be a tuple of a module's arguments", "'example_inputs'")
    # Examples that share bytes would become one input.
    examples = tree_map_only(torch.Tensor, lambda each: each.detach().clone(), tuple(example_inputs))
    try:
        return torch.export.export(module, examples)
    except Exception as error:
        raise InputError(f"torch.export cannot trace the module: {first_line(error)}") from error


def _without_regions(program: ExportedProgram) -> ExportedProgram:
    has_regions = any(_name_of(node.target) in _REGIONS for node in program.graph.nodes)
    return program.run_decompositions({}) if has_regions else program


def _written_back(program: ExportedProgram, flow: Dataflow) -> dict[Storage, Storage]:
    """The buffers and inputs to which a functional program gives new values, and the outputs with those."""
    signature = program.graph_signature
    placeholders = program.graph.find_nodes(op="placeholder")
    named = {
        spec.target or node.name: node for spec, node in zip(signature.input_specs, placeholders, strict=True)
    }
    outputs = zip(signature.output_specs, program.graph.output_node().args[0], strict=True)
    return {
        flow.held[named[spec.target]]: flow.held[value]
        for spec, value in outputs
        if _is_mutation(spec) and flow.held[value] is not flow.held[named[spec.target]]
    }


def _readers_first(written_back: Mapping[Storage, Storage]) -> list[Storage]:
    """The buffers in an order in which none is overwritten before another has taken its old value."""
    order = TopologicalSorter[Storage](dict.fromkeys(written_back, ()))
    for storage, value in written_back.items():
        if value in written_back:
            order.add(value, storage)
    try:
        return list(order.static_order())
    except CycleError as error:
        cause = "it trades values with another buffer, with no copy between; export without decompositions"
        raise InputError(cause, f"node {error.args[1][0].name!r}") from None


def _user_outputs(program: ExportedProgram, flow: Dataflow) -> list[Storage]:
    outputs = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    return flow.storages_of(
        [node for spec, node in outputs if isinstance(node, Node) and not _is_mutation(spec)]
    )


def _is_mutation(spec: torch.export.graph_signature.OutputSpec) -> bool:
    return bool(spec.kind.name.endswith("_MUTATION"))


def _is_input(node: Node, user_inputs: Sequence[object] | None) -> bool:
    return node.op == "placeholder" and (user_inputs is None or node.name in user_inputs)


def _given(storage: Storage, *, is_input: bool, is_returned: bool) -> Tensor:
    if storage.is_changed:
        return Tensor(storage.name, storage.size, kind="state", meta=_meta(storage))
    if is_input:
        return Tensor(storage.name, storage.size, kind="input", keep=is_returned, meta=_meta(storage))
    return Tensor(storage.name, storage.size, kind="constant", home="constants", meta=_meta(storage))


def _meta(storage: Storage) -> Mapping[str, object] | None:
    return {"views": storage.views} if storage.views else None


def _op(step: Step, *, recompute: bool) -> Op:
    overlaps = [
        Overlap(step.writes[storage], step.reads[storage], required=True)
        for storage in step.changes
        if storage.size and not storage.is_given
    ]
    names_state = any(storage.is_state for storage in step.reads)
    return Op(
        step.node.name,
        [name for storage, name in step.reads.items() if not (storage.is_given and storage in step.writes)],
        list(step.writes.values()),
        cycles=step.cycles,
        after=step.after,
        overlaps=overlaps,
        recompute=recompute and bool(step.writes) and not (step.changes or step.is_random or names_state),
        meta={"target": _name_of(step.node.target), **({"random": True} if step.is_random else {})},
    )


def _name_of(target: object) -> str:
    return str(target) if hasattr(target, "_schema") else getattr(target, "__name__", type(target).__name__)


def _layer(step: Step, instance: Instance) -> Layer:
    results = tensors_in(step.node.meta.get("val"))
    shape = [upper_bound(size) or 0 for size in results[0].shape] if results else []
    elements = prod(shape)
    if not (step.macs and elements and shape):
        return Layer(kind="elementwise", positions=elements)
    is_image = "conv" in _name_of(step.node.target) and len(shape) > 2
    channels = shape[1] if is_image else shape[-1]
    constants = [storage for storage in step.reads if instance.kinds[step.reads[storage]] == "constant"]
    return Layer(
        kind="dense",
        positions=elements // channels,
        channels=channels,
        depth=-(-step.macs // elements),
        weights=max(constants, key=lambda storage: storage.size).name if constants else None,
        channels_last=not is_image,
    )


def _notes(flow: Dataflow) -> Mapping[str, object] | None:
    names = [
        repr(step.node.name)
        for step in flow.steps
        if isinstance(step.node.target, torch._ops.HigherOrderOperator)
    ]
    return {"notes": [f"The tensors inside these ops are not planned: {listed(names)}."]} if names else None
