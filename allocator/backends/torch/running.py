"""Runs a traced step's kernels in a plan's order, and frees each tensor after its last reader.

PyTorch's allocator places the tensors, so the plan's offsets are not used: its peak is an upper bound.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg
from torch.utils._pytree import tree_leaves

from allocator.backends.torch.devices import default_generator
from allocator.backends.torch.problem import made_here
from allocator.base.errors import InputError
from allocator.frontends.torch.dataflow import Dataflow, Step, Storage
from allocator.frontends.torch.effects import storage_of, tensors_in, written_arguments
from allocator.problem.plan import OpCommand, Plan

Watcher = Callable[[Step, dict[Storage, Tensor]], AbstractContextManager[object]]
"""Surrounds each kernel. When that ends, the dictionary has the tensors that it has made."""


@dataclass
class _Run:
    """One run of a step, with the plan's buffer for each storage that it does not get from the caller."""

    step: Step
    reads: dict[Storage, str]
    writes: dict[Storage, str]
    dead: set[str]
    """The buffers that it reads for the last time."""
    is_repeat: bool
    is_repeated: bool


class Runner:
    """A plan, ready to run."""

    def __init__(self, module: GraphModule, flow: Dataflow, plan: Plan, device: torch.device) -> None:
        self._module, self._flow, self._generator = module, flow, default_generator(device)
        self._placeholders = module.graph.find_nodes(op="placeholder")
        self._results = {each: flow.versions[each] for each in flow.results if not each.is_given}
        self._origins = _origins(flow)
        self._runs = _runs(flow, plan, set(self._results.values()))

    def given(self, tensors: Sequence[Tensor]) -> dict[Node, Any]:
        """The values of the graph's placeholders and constants."""
        given = {node: tensor.detach() for node, tensor in zip(self._placeholders, tensors, strict=True)}
        for node in self._module.graph.find_nodes(op="get_attr"):
            given[node] = operator.attrgetter(node.target)(self._module)
        return given

    def run(self, tensors: Sequence[Tensor], watch: Watcher = lambda *_: nullcontext()) -> list[Tensor]:
        """The graph's results for those values of its placeholders."""
        given = self.given(tensors)
        buffers: dict[str, Tensor] = {}
        states: dict[Step, torch.Generator] = {}
        # Nothing here needs a gradient, but an LSTM keeps what its backward pass reads only in grad mode.
        with torch.enable_grad(), torch._C._DisableAutocast():
            for run in self._runs:
                with self._randomness(run, states):
                    self._execute(run, given, buffers, watch)
        bases = {storage: buffers[name] for storage, name in self._results.items()}
        return [self._value(node, given, bases) for node in self._module.graph.output_node().args[0]]

    def _execute(self, run: _Run, given: dict[Node, Any], buffers: dict[str, Tensor], watch: Watcher) -> None:
        step = run.step
        bases = {storage: buffers[name] for storage, name in run.reads.items()}
        for name in run.dead:
            del buffers[name]
        for storage in step.changes:
            if storage.is_given and run.is_repeat:  # A batch norm's statistics move only once.
                given = {**given, storage.node: given[storage.node].clone()}
            elif not storage.is_given and run.reads[storage] not in run.dead:
                bases[storage] = _on_a_copy(bases[storage])
        args, kwargs = self._arguments(step.node, given, bases)
        made: dict[Storage, Tensor] = {}
        with watch(step, made):
            result = step.node.target(*args, **kwargs)
            made |= _new_tensors(step, self._flow.held[step.node], result)
        bases |= made
        # An output that nothing reads is not among the writes, and ends here.
        buffers |= {name: bases[storage] for storage, name in run.writes.items()}

    def _arguments(self, node: Node, given: dict[Node, Any], bases: dict[Storage, Tensor]) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), lambda each: self._value(each, given, bases))
        if torch.Tag.inplace_view in getattr(node.target, "tags", ()):  # As `t_` does, it changes a shape.
            args = (args[0].detach(), *args[1:])
        return args, kwargs

    def _value(self, node: Node, given: dict[Node, Any], bases: dict[Storage, Tensor]) -> Any:
        """A node's value. A view is made again each time, so that it never keeps a storage alive."""
        origin = self._origins.get(node, node)
        if not isinstance(origin, Node):
            return origin and bases[origin]
        if origin in given:
            return given[origin]
        args, kwargs = self._arguments(origin, given, bases)
        return origin.target(*args, **kwargs)

    @contextmanager
    def _randomness(self, run: _Run, states: dict[Step, torch.Generator]) -> Iterator[None]:
        """Gives a repeat the numbers that the first run drew, and leaves the generator as it was."""
        if run.step.is_random and run.is_repeat:
            now = self._generator.clone_state()
            self._generator.set_state(states[run.step].get_state())
            try:
                yield
            finally:
                self._generator.set_state(now.get_state())
            return
        if run.step.is_random and run.is_repeated:
            states[run.step] = self._generator.clone_state()
        yield


def _runs(flow: Dataflow, plan: Plan, results: set[str]) -> list[_Run]:
    steps = {step.node.name: step for step in flow.steps}
    commands = [command for command in plan.commands or () if isinstance(command, OpCommand)]
    earlier, later = Counter(command.op for command in commands), set()
    needed, runs = set(results), []
    for command in reversed(commands):
        step = steps[command.op]
        reads = dict(zip(made_here(step.reads), command.inputs, strict=True))
        written = zip(made_here(step.writes), command.outputs, strict=False)
        writes = {storage: name for storage, name in written if name in needed}
        needed -= set(writes.values())
        earlier[command.op] -= 1
        dead = set(reads.values()) - needed
        runs.append(_Run(step, reads, writes, dead, earlier[command.op] > 0, command.op in later))
        needed |= dead
        later.add(command.op)
    return runs[::-1]


def _origins(flow: Dataflow) -> dict[Node, Storage | Node | None]:
    """For the results of steps, the storage whose first tensor each is, or the operand that it returns."""
    origins: dict[Node, Storage | Node | None] = {}

    def note(node: Node, step: Step) -> None:
        held = flow.held[node]
        if isinstance(held, list | tuple):
            for user in node.users:
                note(user, step)
        elif held is None or held.node is step.node:
            origins[node] = held
        else:
            written = written_arguments(step.node.target, step.node.args, step.node.kwargs)
            operands = [each for each in tree_leaves(written) if each and flow.held[each] is held]
            if not operands:
                raise InputError(
                    "it returns a view of an operand that it does not write", f"node {node.name!r}"
                )
            origins[node] = origins.get(operands[0], operands[0])

    for step in flow.steps:
        results = tensors_in(step.node.meta.get("val"))
        layouts = {(storage_of(each), each.shape, each.stride(), each.storage_offset()) for each in results}
        if len(layouts) > len(set(map(storage_of, results))):
            raise InputError("its results are different views of one storage", f"node {step.node.name!r}")
        note(step.node, step)
    return origins


def _new_tensors(step: Step, held: object, result: object) -> dict[Storage, Tensor]:
    if isinstance(held, Storage):
        return {} if held in step.reads else {held: result}
    pairs = zip(tree_leaves(held), tree_leaves(result), strict=True)
    return {storage: tensor for storage, tensor in pairs if storage and storage not in step.reads}


def _on_a_copy(tensor: Tensor) -> Tensor:
    """The same tensor, strides and all, on a copy of its storage."""
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
