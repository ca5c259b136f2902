"""Traces a module's forward and backward pass into one graph of the kernels that eager mode runs."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

from allocator.backends.torch.attributes import attributes_restored, constants_of, generators_of, tensors_of
from allocator.backends.torch.devices import default_generator, device_of
from allocator.backends.torch.layouts import RealLayouts, strides_of
from allocator.backends.torch.untraceable import untraceable_refused
from allocator.base.errors import InputError
from allocator.frontends.torch.dataflow import first_line
from allocator.frontends.torch.effects import storage_of

_aten = torch.ops.aten
_FILLS = {
    **dict.fromkeys([_aten.empty_like, _aten.new_empty, _aten.new_empty_strided]),
    **dict.fromkeys([_aten.zeros_like, _aten.new_zeros], 0),
    **dict.fromkeys([_aten.ones_like, _aten.new_ones], 1),
}
"""The ops that take only a shape from their operand, and what they fill their result with."""
_ABSENT = "absent"


class Trace:
    """A step as a graph, and what must stay as it was for that graph to be right.

    The graph takes the `tensors` of a call. It returns the loss, the gradients of those named in
    `differentiated`, and the new values of the module's attributes that are named in `assigned`.
    """

    def __init__(self, module: nn.Module, inputs: Sequence[object], loss: Callable[..., Tensor]) -> None:
        self.module = module
        self.differentiated: list[str] = []
        self.assigned: list[str] = []
        self._facts = self._facts_of(inputs)
        tensors = self.tensors(inputs)
        self.device = device_of(list(tensors.values()))
        generator = default_generator(self.device)
        given = [leaf for leaf in _leaves(inputs).values() if isinstance(leaf, torch.Generator)]
        generators = [generator, *generators_of(module), *given]
        fake = RealLayouts(generator).from_tensor
        # Each is a new object, so that an example which is given twice becomes two placeholders.
        examples = [fake(tensor.detach().requires_grad_(tensor.requires_grad)) for tensor in tensors.values()]

        def step(*fakes: Tensor) -> list[Tensor]:
            with untraceable_refused(generators):
                return self._step(dict(zip(tensors, fakes, strict=True)), inputs, loss)

        try:
            with attributes_restored(module), torch.enable_grad():
                self.graph: GraphModule = make_fx(step, tracing_mode="fake")(*examples)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"the step cannot be traced without its data: {first_line(error)}") from error
        _refuse_foreign_parameters(self.graph)
        _detach_factories(self.graph)
        placeholders = self.graph.graph.find_nodes(op="placeholder")
        self._read = {name for name, node in zip(tensors, placeholders, strict=True) if node.users}
        self._refuse_histories(tensors)

    def tensors(self, inputs: Sequence[object]) -> dict[str, Tensor]:
        """The module's tensors and then those among the inputs, by name."""
        given = {name: leaf for name, leaf in _leaves(inputs).items() if isinstance(leaf, Tensor)}
        return {**tensors_of(self.module), **given}

    def check(self, inputs: Sequence[object]) -> None:
        """Refuses a call for which the graph would compute something else than the module does."""
        facts = self._facts_of(inputs)
        if name := _first_difference(self._facts, facts):
            was, now = self._facts.get(name, _ABSENT), facts.get(name, _ABSENT)
            raise InputError(f"it is {now}, and the step was planned for {was}; plan another", name)
        self._refuse_histories(self.tensors(inputs))

    def _refuse_histories(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if tensor.grad_fn and name in self._read:
                raise InputError("it was computed with gradients, which cannot flow back; detach it", name)

    def _facts_of(self, inputs: Sequence[object]) -> dict[str, object]:
        facts: dict[str, object] = {**constants_of(self.module), **_leaves(inputs)}
        for name, each in self.module.named_modules():
            hooks = (
                each._forward_pre_hooks,
                each._forward_hooks,
                each._backward_pre_hooks,
                each._backward_hooks,
            )
            facts[name or "module"] = f"a {type(each).__name__} with {sum(map(len, hooks))} hooks"
        for name, tensor in self.tensors(inputs).items():
            if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
                raise InputError("it has hooks on its gradient, which a planned step would not call", name)
            if nn.parameter.is_lazy(tensor):
                raise InputError("it has no shape yet; run the module once first", name)
            gradient = "with" if tensor.requires_grad and tensor.is_leaf else "without"
            kind = f"{tensor.dtype}{list(tensor.shape)} on {tensor.device}"
            facts[name] = f"{kind}, with strides {strides_of(tensor)} and {gradient} a gradient"
            if torch.is_autocast_enabled(tensor.device.type):
                facts["autocast"] = torch.get_autocast_dtype(tensor.device.type)
        return facts

    def _step(
        self, fakes: dict[str, Tensor], inputs: Sequence[object], loss: Callable[..., Tensor]
    ) -> list[Tensor]:
        own = tensors_of(self.module)
        state = {f"module.{name}": fakes[name] for name in own}
        given = (fake for name, fake in fakes.items() if name not in own)
        arguments = tree_map_only(Tensor, lambda _: next(given), tuple(inputs))
        leaves = {name: fake for name, fake in fakes.items() if fake.requires_grad}

        def both_passes() -> tuple[Tensor, Sequence[Tensor | None]]:
            value = loss(self.module, *arguments)
            if not (isinstance(value, Tensor) and value.numel() == 1 and value.requires_grad):
                raise InputError(
                    "the loss must be one number with a gradient; give a 'loss' that computes it"
                )
            with torch._C._DisableAutocast():
                return value, torch.autograd.grad(value, list(leaves.values()), allow_unused=True)

        before = constants_of(self.module)
        # A checkpointed block reads the module's tensors again in the backward pass.
        value, found = torch.func.functional_call(_Around(self.module), state, (both_passes,))
        if changed := _first_difference(before, constants_of(self.module)):
            cause = "the forward pass changes it, and a planned step runs no Python; keep it in a buffer"
            raise InputError(f"{cause}, or run the module once first if it is a cache", changed)
        gradients = {name: each for name, each in zip(leaves, found, strict=True) if each is not None}
        self.differentiated = list(gradients)
        self.assigned = [name for name in own if state[f"module.{name}"] is not fakes[name]]
        results = [value, *(state[f"module.{name}"] for name in self.assigned)]
        for name in self.assigned:
            if not isinstance(state[f"module.{name}"], Tensor):
                raise InputError("the forward pass replaces it with something that is no tensor", name)
        taken = {storage_of(tensor) for tensor in [*results, *fakes.values()]}
        owned = [_owned(name, gradient, leaves[name], taken) for name, gradient in gradients.items()]
        return [value, *owned, *results[1:]]


class _Around(nn.Module):
    """Lets `functional_call` swap a module's tensors around any function."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[[], object]) -> object:
        return function()


def _owned(name: str, gradient: Tensor, leaf: Tensor, taken: set[int]) -> Tensor:
    """The gradient as `.grad` must hold it: laid out like its tensor, and in bytes of its own."""
    if gradient.layout != torch.strided:
        raise InputError("its gradient is sparse, and so has no size", name)
    is_whole = gradient.untyped_storage().nbytes() == gradient.nbytes
    if storage_of(gradient) in taken or not is_whole or strides_of(gradient) != strides_of(leaf):
        return torch.empty_like(leaf).copy_(gradient)
    taken.add(storage_of(gradient))
    return gradient


def _leaves(inputs: Sequence[object]) -> dict[str, object]:
    return {f"inputs{keystr(path)}": leaf for path, leaf in tree_flatten_with_path(tuple(inputs))[0]}


def _first_difference(was: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    return next((name for name in {**was, **now} if was.get(name, _ABSENT) != now.get(name, _ABSENT)), None)


def _refuse_foreign_parameters(graph: GraphModule) -> None:
    for node in graph.graph.find_nodes(op="get_attr"):
        constant = operator.attrgetter(node.target)(graph)
        if isinstance(constant, Tensor) and constant.requires_grad:
            cause = f"the step uses a tensor of shape {list(constant.shape)} that needs a gradient"
            raise InputError(f"{cause} and is not the module's; make it a parameter or an input")


def _detach_factories(module: GraphModule) -> None:
    """Frees `empty_like` and its kin of their operand, so that remaking a dropout mask needs no input."""
    graph = module.graph
    for node in list(graph.nodes):
        kind, made = getattr(node.target, "overloadpacket", None), node.meta.get("val")
        if kind in _FILLS and all(isinstance(size, int) for size in made.shape):
            layout = (list(made.shape), list(made.stride()))
            node.target, node.args, node.kwargs = (
                _filled,
                (*layout, _FILLS[kind]),
                {"dtype": made.dtype, "device": made.device},
            )


def _filled(shape: list[int], strides: list[int], value: int | None, **options: Any) -> Tensor:
    tensor = torch.empty_strided(shape, strides, **options)
    return tensor if value is None else tensor.fill_(value)
