"""Runs planned steps beside eager mode: the same bits, in the bytes that PyTorch's profiler counts."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from allocator import InputError, training_step
from bench.training import peak_bytes
from instances.torch_models import Cnn, Gpt2, class_loss, next_word_loss
from tests.pytorch.programs import Function

PLENTY = "1GiB"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def squares(model, *inputs):
    return torch.utils._pytree.tree_leaves(model(*inputs))[0].square().mean()


def everything(model, loss):
    gradients = {name: each.grad for name, each in model.named_parameters()}
    return loss, gradients, dict(model.named_buffers()), torch.get_rng_state()


def assert_like_eager(model, loss, draw, share=None):
    """Plans for a share of eager's peak, and compares two steps whose gradients add up."""
    eager, inputs = copy.deepcopy(model), draw()
    budget = PLENTY
    if share:
        budget = int(share * peak_bytes(lambda: loss(copy.deepcopy(model), *inputs).backward()))
    state = torch.get_rng_state()
    step = training_step(model, inputs, budget, loss=loss, time_limit=2, reproducible=True)
    assert torch.equal(state, torch.get_rng_state())
    for seed in range(2):
        inputs = draw()
        torch.manual_seed(seed)
        (value := loss(eager, *inputs)).backward()
        expected = everything(eager, value)
        torch.manual_seed(seed)
        torch.testing.assert_close(everything(model, step(*inputs)), expected, rtol=0, atol=0)
    model.zero_grad()
    assert peak_bytes(lambda: step(*inputs)) <= step.plan.peak <= (budget if share else 2**30)
    return step


def repeated(step):
    ops = [command.op for command in step.plan.commands]
    return " ".join(op for op in ops if ops.count(op) > 1)


def test_gpt2_runs_in_a_third_of_the_memory_and_draws_its_dropout_again():
    step = assert_like_eager(Gpt2(width=64), next_word_loss, lambda: (torch.randint(256, (16, 65)),), 1 / 3)
    assert "bernoulli" in repeated(step)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_cnn_runs_in_half_the_memory_and_moves_its_statistics_once(layout):
    def draw():
        return torch.randn(8, 3, 32, 32).contiguous(memory_format=layout), torch.randint(10, (8,))

    step = assert_like_eager(Cnn(layers=4).to(memory_format=layout), class_loss, draw, 1 / 2)
    assert "native_batch_norm" in repeated(step)


def test_with_room_to_spare_nothing_runs_twice():
    assert not repeated(
        assert_like_eager(Gpt2(layers=1), next_word_loss, lambda: (torch.randint(256, (2, 9)),))
    )


def in_place(module, x):
    y = module.layer(x)
    before = y.sum()
    y[:, :4].mul_(2)
    y.t_().add_(1)
    out = y.new_zeros(16, 8)
    for row in range(3):
        out[row] += y[row]
    return out * before


def averaging(module, x):
    y = module.layer(x)
    module.mean = 0.9 * module.mean + 0.1 * y.detach().mean(0)
    return y - module.mean


def twice(module, x):
    return module.norm(module.norm(module.layer(x)).relu()) + module.left + module.right


@torch.library.custom_op("tests::noise", mutates_args=())
def noise(x: torch.Tensor) -> torch.Tensor:
    return torch.rand_like(x)


noise.register_fake(torch.empty_like)

MODELS = {
    "attention": lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True),
    "fused attention": lambda: nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True),
    "lstm": lambda: nn.LSTM(16, 8, 2, dropout=0.2),
    "instance norm": lambda: nn.InstanceNorm1d(8, affine=True, track_running_stats=True),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(16, 4)),
    "frozen": lambda: nn.Sequential(nn.Linear(16, 8).requires_grad_(False), nn.RReLU(), nn.Linear(8, 2)),
    "transposed batch norm": lambda: Function(
        lambda own, x: (
            torch.rand_like(y := own.norm(x.flatten(0, 1).t())) * torch.zeros_like(y).add_(y).sum(0)
        ),
        norm=nn.BatchNorm1d(32),
    ),
    "custom op": lambda: Function(
        lambda own, x: noise(x) * torch.rand_like(x) * own.layer(x), layer=nn.Linear(16, 1)
    ),
    "in place": lambda: Function(lambda own, x: in_place(own, x[0]), layer=nn.Linear(16, 16)),
    "assigned buffer": lambda: Function(
        averaging, layer=nn.Linear(16, 4), buffers={"mean": torch.zeros(8, 4)}
    ),
    "checkpointed": lambda: Function(
        lambda own, x: checkpoint(own.norm, own.layer(x), use_reentrant=False),
        layer=nn.Linear(16, 4),
        norm=nn.BatchNorm1d(8),
    ),
    "own generator": lambda: Function(
        lambda own, x: own.layer(x) * torch.rand(4, generator=own.generator),
        layer=nn.Linear(16, 4),
        generator=torch.Generator(),
    ),
    "shared": lambda: Function(
        twice,
        layer=nn.Linear(16, 4),
        norm=nn.BatchNorm1d(8),
        unused=nn.Linear(1, 1),
        **{name: nn.Parameter(torch.randn(4, 8, 4)) for name in ("left", "right")},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_other_layers_give_eagers_bits(name):
    assert_like_eager(MODELS[name](), squares, lambda: (torch.randn(4, 8, 16),))


def test_autocast_inside_the_loss_gives_eagers_bits():
    loss = torch.autocast("cpu", torch.bfloat16)(squares)
    assert_like_eager(MODELS["attention"](), loss, lambda: (torch.randn(4, 8, 16),))


def test_one_example_given_twice_is_two_inputs_and_they_get_gradients():
    model = Function(lambda own, x, y: (own.layer(x) * y).sum(), layer=nn.Linear(4, 4))
    x, y = (torch.randn(2, 4, requires_grad=True) for _ in range(2))
    training_step(model, (x, x), PLENTY)(x, y)
    assert all(map(torch.equal, (x.grad, y.grad), torch.autograd.grad(model(x, y), (x, y))))


def test_a_call_that_the_plan_does_not_cover_is_refused():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout()), torch.ones(2, 4)
    step = training_step(model, (x,), PLENTY, loss=squares)
    with pytest.raises(InputError, match=r"inputs\[0\]: it is torch.float32\[3, 4\]"):
        step(torch.ones(3, 4))
    with torch.autocast("cpu"), pytest.raises(InputError, match="autocast"):
        step(x)
    model[1].eval()
    with pytest.raises(InputError, match=r"1\.training: it is False"):
        step(x)
    model.train()[0].weight.register_hook(torch.neg)
    with pytest.raises(InputError, match=r"0\.weight: it has hooks"):
        step(x)


def test_a_change_inside_a_list_or_a_tensor_with_a_history_is_refused():
    model = Function(lambda own, x: (own.layer(x) * own.masks[0] + own.context).sum(), layer=nn.Linear(4, 4))
    x = model.context = torch.ones(4)
    model.masks = [torch.ones(4)]
    step = training_step(model, (x,), PLENTY)
    model.context = model.layer(x)
    with pytest.raises(InputError, match="context: it was computed with gradients"):
        step(x)
    model.masks[0] = torch.zeros(4)
    with pytest.raises(InputError, match=r"masks\[0\]: it is the Tensor at"):
        step(x)


def test_a_lazy_module_must_run_first():
    with pytest.raises(InputError, match="weight: it has no shape yet"):
        training_step(nn.LazyLinear(1), (torch.ones(4),), PLENTY)


def counting(module, x):
    module.calls += 1
    return module.layer(x).sum() * module.calls


def checkpointed(module, x):
    return checkpoint(nn.functional.dropout, module.layer(x), use_reentrant=False).sum()


def after(effect):
    def function(module, x):
        effect(module, y := module.layer(x))
        return y.sum()

    return function


OUTSIDE = torch.ones(4, requires_grad=True)


@pytest.mark.parametrize(
    ("function", "budget", "message"),
    [
        (lambda own, x: own.layer(x).sum(), 100, "'budget': no plan was found within 100 bytes"),
        (lambda own, x: own.layer(x), PLENTY, "must be one number"),
        (lambda own, x: own.layer(x if x.sum() > 0 else -x).sum(), PLENTY, "without its data"),
        (lambda own, x: own.layer(x)[x > 0].sum(), PLENTY, "node 'index'.*from the data"),
        (lambda own, x: own.layer(x * OUTSIDE).sum(), PLENTY, "is not the module's"),
        (checkpointed, PLENTY, "sets the random generator's state"),
        (counting, PLENTY, "calls: the forward pass changes it"),
        (after(lambda own, y: setattr(own, "last", y)), PLENTY, "last: the forward pass changes it"),
        (after(lambda own, y: setattr(own, "mean", y)), PLENTY, "mean: the forward pass changes it"),
        (after(lambda own, y: own.history.append(y)), PLENTY, r"history\[0\]: the forward pass changes it"),
        (after(lambda own, y: setattr(y, "data", y.sign())), PLENTY, "assigns to a tensor's .data"),
        (after(lambda own, y: y.mul_(random.random())), PLENTY, "Python's or NumPy's generator"),
        (after(lambda own, y: y.mul_(np.random.rand())), PLENTY, "Python's or NumPy's generator"),
        (after(lambda own, y: torch.rand(1, generator=torch.Generator())), PLENTY, "may make anew"),
    ],
)
def test_what_cannot_be_planned_is_refused_and_leaves_the_module_alone(function, budget, message):
    model = Function(function, layer=nn.Linear(4, 4), calls=0, history=[], buffers={"mean": None})
    state, pythons = torch.get_rng_state(), random.getstate()
    with pytest.raises(InputError, match=message):
        training_step(model, (torch.ones(8, 4),), budget)
    assert (model.calls, type(model.layer.weight), model.layer.weight.grad) == (0, nn.Parameter, None)
    assert (model.history, model.mean, random.getstate()) == ([], None, pythons)
    assert torch.equal(state, torch.get_rng_state())
