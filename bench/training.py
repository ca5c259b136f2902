"""A planned training step beside eager mode, `torch.utils.checkpoint` and `activation_memory_budget`."""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from statistics import median

import torch
import torch._functorch.config
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import allocator
from bench.results import Table, amount, duration
from instances.torch_models import Cnn, Gpt2, class_loss, next_word_loss

Loss = Callable[..., Tensor]
Step = Callable[[], object]
_BACKENDS = ("aot_eager", "inductor")


def gpt2() -> tuple[nn.Module, tuple[Tensor, ...], Loss]:
    return Gpt2(layers=6, width=128, length=128), (torch.randint(256, (8, 129)),), next_word_loss


def cnn() -> tuple[nn.Module, tuple[Tensor, ...], Loss]:
    return Cnn(layers=8, channels=32), (torch.randn(16, 3, 32, 32), torch.randint(10, (16,))), class_loss


MODELS = {"gpt2": gpt2, "cnn": cnn}


def peak_bytes(step: Step) -> int:
    """The most bytes that a call has allocated at once, by PyTorch's profiler."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events), initial=0))


def _eager(model: nn.Module, inputs: tuple[Tensor, ...], loss: Loss) -> Step:
    return lambda: loss(model, *inputs).backward()


def _checkpointed(model: nn.Module, inputs: tuple[Tensor, ...], loss: Loss) -> Step:
    for block in model.blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)
    return _eager(model, inputs, loss)


def _compiled(backend: str, share: float, model: nn.Module, inputs: tuple[Tensor, ...], loss: Loss) -> Step:
    torch.compiler.reset()
    compiled = torch.compile(loss, backend=backend)

    def step(model: nn.Module) -> None:
        with torch._functorch.config.patch(activation_memory_budget=share):
            compiled(model, *inputs).backward()

    step(copy.deepcopy(model))  # This compiles it, and leaves the model's own buffers as they are.
    return partial(step, model)


def _planned(budget: int, limit: float, model: nn.Module, inputs: tuple[Tensor, ...], loss: Loss) -> Step:
    return partial(allocator.training_step(model, inputs, budget, loss=loss, time_limit=limit), *inputs)


def _methods(given: argparse.Namespace, eager_peak: int) -> Iterator[tuple[str, Callable[..., Step]]]:
    yield "eager", _eager
    yield "checkpoint, each block", _checkpointed
    for share in given.shares:
        yield f"ours, {share:.0%} of eager", partial(_planned, int(share * eager_peak), given.time_limit)
    for backend in given.backends:
        for share in given.activation_budgets:
            yield f"activation_memory_budget {share:g}, {backend}", partial(_compiled, backend, share)


def _outcome(model: nn.Module, step: Step) -> tuple[int, list[Tensor]]:
    """The peak of a step, and the gradients and buffers that it leaves."""
    torch.manual_seed(0)
    peak = peak_bytes(step)
    return peak, [*(each.grad for each in model.parameters()), *(each.clone() for each in model.buffers())]


def _seconds(model: nn.Module, step: Step) -> float:
    model.zero_grad()
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def compare(name: str, given: argparse.Namespace) -> Table:
    columns = ["Method", "Peak bytes", "Of eager's", "Step", "Of eager's", "Eager's bits", "Set-up"]
    table = Table(f"A training step: {name}", columns)
    torch.manual_seed(0)
    original, inputs, loss = MODELS[name]()
    eager = copy.deepcopy(original)
    eager_step = _eager(eager, inputs, loss)
    eager_peak, expected = _outcome(eager, eager_step)
    for method, prepare in _methods(given, eager_peak):
        model, started = copy.deepcopy(original), time.perf_counter()
        try:
            step = prepare(model, inputs, loss)
        except allocator.InputError as error:
            print(f"{name}, {method}: {error}", file=sys.stderr)
            continue
        set_up = time.perf_counter() - started
        peak, left = _outcome(model, step)
        same = "yes" if all(map(torch.equal, left, expected)) else "no"
        # Taking turns with eager mode cancels a drift in the machine's speed.
        pairs = [(_seconds(model, step), _seconds(eager, eager_step)) for _ in range(given.repeats)]
        seconds, ratio = median(own for own, _ in pairs), median(own / other for own, other in pairs)
        figures = [amount(peak), f"{peak / eager_peak:.0%}", duration(seconds), f"{ratio:.0%}"]
        table.rows.append([method, *figures, same, duration(set_up)])
    return table


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m bench.training", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(MODELS), default=list(MODELS), help="default: all")
    add("--shares", nargs="*", type=float, default=[0.5, 0.3, 0.2], help="our budgets, of eager's peak")
    add("--backends", nargs="*", choices=_BACKENDS, default=_BACKENDS, help="for torch.compile")
    add("--activation-budgets", nargs="+", type=float, default=[0.5, 0.2, 0.05], help="for torch.compile")
    add("--time-limit", type=float, default=10, metavar="S", help="for each of our plans (10)")
    add("--repeats", type=int, default=9, metavar="N", help="steps for each median (9)")
    given = parser.parse_args(arguments)
    for name in given.models:
        print(compare(name, given).markdown(), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:])
