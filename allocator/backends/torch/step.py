"""A training step that keeps to a budget: tracing, measuring and planning it, and calling it."""

import time
from collections.abc import Callable, Mapping, Sequence

from torch import Tensor, nn

from allocator.backends.torch.devices import ALIGNMENTS
from allocator.backends.torch.measuring import measure
from allocator.backends.torch.problem import instance_of
from allocator.backends.torch.running import Runner
from allocator.backends.torch.tracing import Trace
from allocator.base.errors import InputError
from allocator.frontends.torch.dataflow import Dataflow
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan


class TrainingStep:
    """A forward and backward pass as planned. Calling it adds to each `.grad`, and returns the loss."""

    instance: Instance
    plan: Plan

    def __init__(
        self,
        module: nn.Module,
        inputs: Sequence[object],
        loss: Callable[..., Tensor],
        budget: int,
        time_limit: float,
        solve: Callable[..., Plan],
    ) -> None:
        _check_arguments(module, inputs)
        self._trace = Trace(module, inputs, loss)
        tensors = list(self._trace.tensors(inputs).values())
        device = self._trace.device
        flow = Dataflow(self._trace.graph)

        def plan(measured: Mapping[str, int], **options: object) -> None:
            self.instance = instance_of(flow, budget, ALIGNMENTS[device.type], measured)
            self.plan = solve(self.instance, **options)
            if not self.plan.found:
                raise InputError(f"no plan was found within {budget:,} bytes. {self.plan.reason}", "'budget'")
            self._runner = Runner(self._trace.graph, flow, self.plan, device)

        # Measuring takes a run, and only a planned run stays near the budget.
        started = time.monotonic()
        plan({}, objective="fit", time_limit=time_limit / 2)
        left = max(time_limit / 2, time_limit - (time.monotonic() - started))
        plan(measure(self._runner, flow, tensors, device), time_limit=left)

    def __call__(self, *inputs: object) -> Tensor:
        trace = self._trace
        trace.check(inputs)
        tensors = trace.tensors(inputs)
        loss, *results = self._runner.run(list(tensors.values()))
        for name, gradient in zip(trace.differentiated, results, strict=False):
            if tensors[name].grad is None:
                tensors[name].grad = gradient
            else:
                tensors[name].grad.add_(gradient)
        for name, value in zip(trace.assigned, results[len(trace.differentiated) :], strict=True):
            owner, _, attribute = name.rpartition(".")
            setattr(trace.module.get_submodule(owner), attribute, value)
        return loss


def _check_arguments(module: object, inputs: object) -> None:
    if not isinstance(module, nn.Module):
        raise InputError(f"'module' must be a torch.nn.Module, not {type(module).__name__}")
    if not isinstance(inputs, list | tuple):
        raise InputError(f"'example_inputs' must be a tuple of arguments, not {type(inputs).__name__}")
    if any(isinstance(each, nn.parallel.DistributedDataParallel) for each in module.modules()):
        raise InputError("a planned step would not average its gradients; plan the inner module", "'module'")
