"""A traced training step as an instance, which holds just the bytes that the step allocates."""

from collections.abc import Mapping

import torch
from torch.utils._pytree import tree_leaves

from allocator.base.errors import InputError
from allocator.frontends.torch.dataflow import Dataflow, Step, Storage
from allocator.frontends.torch.effects import BATCH_NORMS
from allocator.frontends.torch.hazards import Hazards
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Op, Overlap, Tensor


def instance_of(flow: Dataflow, budget: int, alignment: int, measured: Mapping[str, int]) -> Instance:
    """The problem of the fewest cycles within the budget.

    `measured` has the real sizes of storages and workspaces, by name. An op's operands are those of its
    step in order, less what is given; a workspace comes last.
    """
    results = {flow.versions[storage] for storage in flow.results}
    tensors, ops, hazards = [], [], Hazards()
    for step in flow.steps:
        _check_static(step)
        writes = made_here(step.writes)
        for storage, name in writes.items():
            size = measured.get(storage.name, storage.size)
            tensors.append(Tensor(name, size, kind="output" if name in results else "intermediate"))
        outputs = list(writes.values())
        if size := measured.get(workspace_of(step), 0):
            tensors.append(Tensor(workspace_of(step), size, kind="intermediate"))
            outputs.append(workspace_of(step))
        # A custom op may draw random numbers without saying so.
        earlier = (
            hazards.record(step.node.name, [], ["generator"]) if step.is_random or _is_custom(step) else []
        )
        ops.append(
            Op(
                step.node.name,
                list(made_here(step.reads).values()),
                outputs,
                cycles=step.cycles,
                after=list(dict.fromkeys([*step.after, *earlier])),
                # Where the old version is still needed, the step changes a copy.
                overlaps=[Overlap(writes[each], step.reads[each]) for each in step.changes if each in writes],
                recompute=bool(writes) and _can_repeat(step),
            )
        )
    pools = [Pool("step", capacity=budget, alignment=alignment)]
    return Instance(pools=pools, tensors=tensors, ops=ops, objective=Weights(peak=0, cycles=1))


def made_here(versions: Mapping[Storage, str]) -> dict[Storage, str]:
    return {storage: name for storage, name in versions.items() if not storage.is_given}


def workspace_of(step: Step) -> str:
    return f"{step.node.name}.workspace"


def _can_repeat(step: Step) -> bool:
    """Whether a second run can give the same bits. A batch norm's do not depend on what it changes."""
    changing = [storage for storage in step.reads if storage.is_state]
    if getattr(step.node.target, "overloadpacket", None) in BATCH_NORMS:
        changing = [storage for storage in changing if storage not in step.writes]
    has_own_generator = step.is_random and step.node.kwargs.get("generator") is not None
    return not (changing or has_own_generator or _is_custom(step))


def _is_custom(step: Step) -> bool:
    return getattr(step.node.target, "namespace", "aten") != "aten"


def _check_static(step: Step) -> None:
    for value in tree_leaves(step.node.meta.get("val")):
        numbers = value.shape if isinstance(value, torch.Tensor) else [value]
        if not all(isinstance(number, int | None) for number in numbers):
            cause = "it makes a number or a shape from the data, which a planned step cannot follow"
            raise InputError(cause, f"node {step.node.name!r}")
