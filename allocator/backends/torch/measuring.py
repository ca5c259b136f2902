"""Measures what fake tensors cannot tell: the memory that real kernels take for themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig
from torch.autograd.profiler import record_function
from torch.utils._pytree import tree_leaves

from allocator.backends.torch.devices import default_generator
from allocator.backends.torch.layouts import strides_of
from allocator.backends.torch.problem import workspace_of
from allocator.backends.torch.running import Runner
from allocator.base.errors import InputError
from allocator.frontends.torch.dataflow import Dataflow, Step, Storage


def measure(
    runner: Runner, flow: Dataflow, tensors: Sequence[Tensor], device: torch.device
) -> dict[str, int]:
    """Runs a step once, with no lasting effect, and returns the sizes of its storages and workspaces."""
    if torch.autograd._profiler_enabled():
        raise InputError("a step cannot be planned while PyTorch's profiler is on")
    sizes: dict[str, int] = {}

    @contextmanager
    def watch(step: Step, made: dict[Storage, Tensor]) -> Iterator[None]:
        with record_function(workspace_of(step)):
            yield
        for storage, traced in zip(
            tree_leaves(flow.held[step.node]), tree_leaves(step.node.meta.get("val")), strict=True
        ):
            if (real := made.get(storage)) is not None:
                sizes[storage.name] = real.untyped_storage().nbytes()
                if real.numel() and strides_of(real) != strides_of(traced):
                    cause = "its kernel lays its result out otherwise than was traced, so bits could differ"
                    raise InputError(cause, f"node {step.node.name!r}")

    with _effects_undone(runner, flow, tensors, device) as state_size:
        # Unlike its successor, this profiler prints nothing and belongs to one thread.
        config = ProfilerConfig(ProfilerState.CPU, False, True, False, False, False, _ExperimentalConfig())
        torch.autograd._enable_profiler_legacy(config)
        try:
            runner.run(tensors, watch)
        finally:
            threads = torch.autograd._disable_profiler_legacy()
    peaks = _peaks(threads, {workspace_of(step) for step in flow.steps}, device)
    for step in flow.steps:
        made = sum(sizes.get(storage.name, 0) for storage in step.writes if storage not in step.reads)
        workspace = max(0, peaks[workspace_of(step)] - made)
        # A repeat also needs the generator's state, and copies of a batch norm's statistics.
        if step.is_random:
            workspace += state_size
        if made:
            workspace += sum(storage.size for storage in step.changes if storage.is_given)
        sizes[workspace_of(step)] = workspace
    return sizes


@contextmanager
def _effects_undone(
    runner: Runner, flow: Dataflow, tensors: Sequence[Tensor], device: torch.device
) -> Iterator[int]:
    """Restores the generators and what the step writes in place. Yields the bytes of a generator's state."""
    given = runner.given(tensors)
    changed = [value for node, value in given.items() if flow.held[node] and flow.held[node].is_changed]
    generators = [default_generator(device), *(v for v in given.values() if isinstance(v, torch.Generator))]
    values, states = [tensor.clone() for tensor in changed], [each.get_state() for each in generators]
    try:
        yield states[0].nbytes
    finally:
        for tensor, value in zip(changed, values, strict=True):
            tensor.copy_(value)
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def _peaks(threads: Sequence[Sequence[Any]], names: set[str], device: torch.device) -> dict[str, int]:
    """For each of those ranges of the profile, the most bytes that were allocated within it at once."""
    peaks = dict.fromkeys(names, 0)
    for events in threads:
        name, handle, load = None, None, 0
        for event in events:
            if event.kind() == "push" and event.name() in names:
                name, handle, load = event.name(), event.handle(), 0
            elif event.kind() == "pop" and event.handle() == handle:
                name = None
            elif event.kind() == "memory_alloc" and name:
                load += event.cpu_memory_usage() if device.type == "cpu" else event.cuda_memory_usage()
                peaks[name] = max(peaks[name], load)
    return peaks
