"""The library's calls for PyTorch. `allocator` exports them, and they import `torch` only when called."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from allocator.api import solve
from allocator.base.errors import MissingExtraError
from allocator.formats.files import FileName
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.instance import Instance

if TYPE_CHECKING:
    from allocator.backends.torch.step import TrainingStep
    from allocator.problem.target import Target


def from_torch(
    program: object,
    example_inputs: Sequence[object] | None = None,
    *,
    target: "Target | FileName | None" = None,
    recompute: bool = False,
) -> Instance:
    """Turns a PyTorch exported program or FX graph into an instance, whose names are the nodes'.

    A tensor of the instance is a storage, and its `meta["views"]` lists the other nodes that lie in it.
    A write in place is a required overlap, or makes a buffer or an input `state`. Random ops keep their
    order. Dynamic shapes take their upper bounds, and `InputError` names a node that has none.

    Args:
        program: An `ExportedProgram`, a `GraphModule` with fake tensors as `make_fx` leaves them, or any
            module with `example_inputs`.
        example_inputs: The arguments with which to export a module first.
        target: The hardware model, or its name or file. Without one, cycles are a rough desktop's.
        recompute: Whether ops may run again, unless they are random, write in place or use state.
    """
    _require_torch("importing a PyTorch graph")
    from allocator.formats.targets import as_target
    from allocator.frontends.torch.importer import import_program

    return import_program(
        program,
        example_inputs,
        target=as_target(target),
        recompute=checked("recompute", fields.flag, recompute),
    )


def training_step(
    module: Any,
    example_inputs: Sequence[object],
    budget: int | str,
    *,
    loss: Callable[..., Any] | None = None,
    time_limit: float = 10,
    seed: int = 0,
    reproducible: bool = False,
) -> "TrainingStep":
    """Plans a PyTorch module's forward and backward pass within a budget, recomputing as little as it can.

    Calling the result with inputs like the examples has the effects of `loss.backward()`, bit for bit, and
    returns the loss. It has the `instance` and the `plan`. Planning runs the step once, to measure its
    kernels, and undoes the effects. Raises `InputError` if the step cannot be traced or does not fit.

    Args:
        example_inputs: The arguments of one step.
        budget: The most bytes that a step may have allocated at once, such as `"512MiB"`. That counts
            activations, new gradients and the kernels' workspaces, but not parameters, buffers or inputs.
        loss: Computes the loss as `loss(module, *inputs)`. By default the module returns it.
        time_limit: Seconds for the search. `seed` and `reproducible` are also as for `solve`.
    """
    _require_torch("planning a training step")
    from allocator.backends.torch.step import TrainingStep

    return TrainingStep(
        module,
        example_inputs,
        loss or (lambda module, *inputs: module(*inputs)),
        checked("budget", fields.whole(0, units=True), budget),
        time_limit,
        partial(solve, seed=seed, reproducible=reproducible),
    )


def _require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        raise MissingExtraError(purpose, "torch")
