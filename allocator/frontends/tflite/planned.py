"""Writes a plan into its model, if that is safe and beats the runtime's own planner."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from allocator.base.errors import InputError
from allocator.checker import check
from allocator.formats.files import error_context
from allocator.frontends.tflite import hazards
from allocator.frontends.tflite.importer import VARIABLES, ModelGraph
from allocator.frontends.tflite.loading import LARGEST_ARENA, load_model
from allocator.frontends.tflite.model import LEFT_TO_RUNTIME, Model, aligned
from allocator.frontends.tflite.notes import OVERLAP_WARNING
from allocator.frontends.tflite.patching import PLAN_NAME, patched
from allocator.frontends.tflite.runtime_planner import head_size, tail_growth
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand, Plan


@dataclass(frozen=True)
class PlannedModel:
    """The bytes of a `.tflite` file, and what its user should know."""

    data: bytes
    notes: tuple[str, ...]


def check_rewritable(data: bytes, file: str, instance: Instance) -> None:
    """Raises `InputError` unless plans for the instance can be written into this model."""
    with error_context(file):
        _rewritable_graph(data, instance)


def planned_model(data: bytes, file: str, instance: Instance, plan: Plan) -> PlannedModel:
    """The model with the plan's order and offsets. `instance` must have been imported from `data`."""
    with error_context(file):
        graph = _rewritable_graph(data, instance)
        check(instance, plan)
        if reason := hazards.why_no_plan_is_safe(graph.model):
            return _unplanned(data, graph.model, f"No plan is safe, since {reason}")
        position = {name: index for index, name in enumerate(graph.op_names)}
        order = [position[c.op] for c in plan.commands or () if isinstance(c, OpCommand) and not c.part]
        reordered = order != sorted(order)
        if reordered and (reason := hazards.why_order_is_fixed(graph.model)):
            raise InputError(f"the plan reorders the operators, but {reason}; solve with --keep-order")
        offsets, head = _layout(graph, plan, order)
        stock = head_size(graph.model, graph.scratch, {})
        if stock - head <= (tail_growth(graph.model) if reordered else 0) and not _kept_inputs(graph):
            reason = f"Nothing to gain: TFLite Micro's own planner needs an arena head of {stock:,} bytes"
            return _unplanned(data, graph.model, f"{reason}, and this plan {head:,}")
        if head > LARGEST_ARENA:
            raise InputError(f"the plan needs {head:,} bytes, and TFLite Micro addresses less than 2 GiB")
        return PlannedModel(_written(data, graph.model, order, offsets), _notes(graph, head, stock))


def _rewritable_graph(data: bytes, instance: Instance) -> ModelGraph:
    model = load_model(data)
    if hazards.compiled_for_ethos_u(model):
        raise InputError(
            "it is compiled for Ethos-U, and its command stream has Vela's addresses built in, so it cannot "
            "take another plan; plan the model from before Vela with --target, and write .json or .h"
        )
    if model.outside_data:
        raise InputError(
            "it stores data outside the flatbuffer, which TFLite Micro cannot read; "
            "export it without buffer offsets"
        )
    if instance.has_views or instance.has_windows:
        raise InputError(
            "TFLite Micro's kernels know nothing of views or stripes; leave out --views and --cascade, or "
            "write the plan as .json or .h"
        )
    if instance.paths or sum(p.kind == "scratch" and p.name != VARIABLES.name for p in instance.pools) > 1:
        raise InputError(
            "a .tflite holds one arena and no copies, but this instance has several pools or paths between "
            "them; leave out --target, or write the plan as .json or .h"
        )
    graph = _graph_as_imported(model, sha256(data).hexdigest(), instance)
    if graph.keep_inputs and (reason := _why_inputs_cannot_be_kept(graph)):
        raise InputError(f"its inputs cannot be kept, since {reason}")
    # Whether the bytes can be patched does not depend on the plan.
    _written(data, model, range(len(graph.op_names)), {})
    return graph


def _graph_as_imported(model: Model, digest: str, instance: Instance) -> ModelGraph:
    """The instance may have been tightened since, but not loosened: its plans must be safe for the model."""
    match instance.meta:
        case {
            "tflite": {
                "sha256": str(imported),
                "overlap": str(overlap),
                "keep_inputs": bool(keep_inputs),
                "kernel_scratch": dict(kernel_scratch),
            }
        } if imported == digest:
            graph = ModelGraph(model, overlap, keep_inputs, kernel_scratch)
        case _:
            raise InputError("the instance was not imported from this model; load the model and solve that")
    if change := _loosening(graph.instance("", digest), instance):
        raise InputError(f"{change} since the import; load the model again and solve that")
    return graph


def _loosening(needed: Instance, given: Instance) -> str | None:
    if needed.op_named.keys() != given.op_named.keys():
        return "the instance's ops have changed"
    for name, op in needed.op_named.items():
        other = given.op_named[name]
        same_operands = [(w, o.tensor) for w, o in op.operands] == [(w, o.tensor) for w, o in other.operands]
        ordered = set(needed.prerequisites[name]) <= set(given.prerequisites[name]) or not needed.reorder
        if not (same_operands and ordered and set(other.overlaps) <= set(op.overlaps)):
            return f"op {name!r} has changed"
    for name, tensor in needed.tensor_named.items():
        found = given.tensor_named.get(name)
        if not found or (found.size, found.kind) != (tensor.size, tensor.kind) or tensor.keep > found.keep:
            return f"tensor {name!r} has changed"
    return None


def _kept_inputs(graph: ModelGraph) -> list[int]:
    """Those that the runtime thinks it may reuse: it already keeps an input that is also an output."""
    return sorted(graph.in_arena & graph.kept - graph.outputs)


def _why_inputs_cannot_be_kept(graph: ModelGraph) -> str | None:
    if hazards.forced_to_runtime(graph.model).intersection(_kept_inputs(graph)):
        return "one shares its index with a variable of another subgraph; copy it before each invocation"
    return hazards.why_no_plan_is_safe(graph.model)


def _layout(graph: ModelGraph, plan: Plan, order: Sequence[int]) -> tuple[dict[int, int], int]:
    """The offset of each planned tensor, and the arena's head once the runtime has placed the rest."""
    model, main = graph.model, graph.model.main
    reordered = replace(main, operators=tuple(main.operators[position] for position in order))
    model = replace(model, subgraphs=(reordered, *model.subgraphs[1:]))
    scratch = [[graph.scratch[0][position] for position in order], *graph.scratch[1:]]
    kept = _kept_inputs(graph)
    offsets = _arena_offsets(graph, plan, without=kept)
    # The runtime takes an input for dead after its last reader, and may put scratch there. So kept
    # inputs go above all that it will place, which is found with them out of the way.
    sizes = {index: aligned(main.tensors[index].size) for index in kept}
    emptied = tuple(replace(t, shape=(0,)) if t.index in sizes else t for t in main.tensors)
    model = replace(model, subgraphs=(replace(reordered, tensors=emptied), *model.subgraphs[1:]))
    head = head_size(model, scratch, offsets)
    for index, size in sizes.items():
        offsets[index], head = head, head + size
    return offsets, head


def _arena_offsets(graph: ModelGraph, plan: Plan, without: Sequence[int]) -> dict[int, int]:
    """The plan's offsets, closed up over bytes that only constants, variables or `without` use."""
    absent = {name for index, name in enumerate(graph.names) if index not in graph.in_arena}
    absent.update(graph.names[index] for index in without)
    buffers = sorted((b for b in plan.buffers if b.size and b.name not in absent), key=lambda b: b.offset)
    if len({buffer.pool for buffer in buffers}) > 1:
        raise InputError("a .tflite holds one arena, but the plan spreads its tensors over several pools")
    found, top, closed = {}, 0, 0
    for buffer in buffers:
        closed += max(0, buffer.offset - top)
        top = max(top, buffer.offset + buffer.size)
        found[buffer.name] = buffer.offset - closed
    if any(offset != aligned(offset) for offset in found.values()):
        raise InputError("the plan's offsets are not multiples of 16, which TFLite Micro needs")
    # A tensor that nothing names is not in the plan. The runtime would still make room for it.
    planned = graph.in_arena - hazards.forced_to_runtime(graph.model) - set(without)
    return {index: found.get(graph.names[index], 0) for index in planned}


def _written(data: bytes, model: Model, order: Sequence[int], offsets: Mapping[int, int]) -> bytes:
    """Read back, because tables in a hand-made or damaged file may share the bytes that are patched."""
    table = [offsets.get(index, LEFT_TO_RUNTIME) for index in range(model.tensor_count)]
    main = replace(model.main, operators=tuple(model.main.operators[position] for position in order))
    try:
        result = patched(data, order, table)
    except (struct.error, IndexError):
        result = None
    if result is None or load_model(result).subgraphs != (main, *model.subgraphs[1:]):
        raise InputError("its tables are damaged or share bytes, so it cannot take a plan; export it again")
    return result


def _unplanned(data: bytes, model: Model, reason: str) -> PlannedModel:
    if PLAN_NAME not in model.metadata:
        return PlannedModel(data, (f"{reason}. The model is written unchanged.",))
    # The earlier plan may rest on other kernels than this one does.
    cleared = _written(data, model, range(len(model.main.operators)), {})
    return PlannedModel(cleared, (f"{reason}. Its earlier plan is cleared, so the runtime plans it.",))


def _notes(graph: ModelGraph, head: int, stock: int) -> tuple[str, ...]:
    notes = [
        f"The planned model needs an arena head of {head:,} bytes; TFLite Micro's own planner needs "
        f"{stock:,}. The arena's tail comes on top."
    ]
    if PLAN_NAME in graph.model.metadata:
        notes.append("This plan replaces the model's earlier one.")
    if _kept_inputs(graph):
        notes.append(
            "Its inputs lie at the top of the head. They stay intact, which the runtime's planner does not "
            "offer, provided that no kernel asks for more scratch than is reserved."
        )
    if graph.overlap != "none":
        notes.append(OVERLAP_WARNING)
    elif not graph.kernel_scratch:
        notes.append(
            "Room is reserved for the reference kernels' scratch; for other kernels, use --kernel-scratch."
        )
    return tuple(notes)
