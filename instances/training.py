"""Seeded graphs whose ops may run again. Their cycles are made up, but in the proportions of real layers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Op, Tensor

_KIB = 1024


class _Layer(NamedTuple):
    inputs: Sequence[str]
    output: str
    cycles: int
    saved: Sequence[str]
    """What its backward op reads, besides the gradient."""


class _Tape:
    """Records a forward pass, and derives the backward pass as automatic differentiation does."""

    def __init__(self, rng: Random) -> None:
        self.rng, self.sizes, self.layers = rng, dict[str, int](), list[_Layer]()
        self.ops: list[Op] = []

    def tensor(self, size: int) -> str:
        name = f"t{len(self.sizes)}"
        self.sizes[name] = size
        return name

    def layer(self, kind: str, inputs: Sequence[str], size: int | None = None) -> str:
        output = self.tensor(size or self.sizes[inputs[0]])
        work = {"linear": 24, "product": 10, "norm": 4, "activation": 2, "sum": 1}[kind]
        moved = sum(self.sizes[name] for name in (*inputs, output))
        cycles = 1 + int(work * moved / _KIB * self.rng.uniform(0.7, 1.3))
        saved = {"activation": [output], "sum": []}.get(kind, inputs)
        self.layers.append(_Layer(inputs, output, cycles, saved))
        self._op(inputs, output, cycles)
        return output

    def _op(self, inputs: Sequence[str], output: str, cycles: int) -> None:
        self.ops.append(Op(f"op{len(self.ops)}", inputs, [output], cycles=cycles, recompute=True))

    def backward(self, loss: str) -> None:
        gradients = defaultdict[str, list[str]](list, {loss: [loss]})
        for inputs, output, cycles, saved in reversed(self.layers):
            gradient, *more = gradients[output]
            if more:
                total = self.tensor(self.sizes[output])
                self._op([gradient, *more], total, 1 + 3 * self.sizes[output] // _KIB)
                gradient = total
            for name in inputs:
                is_passed_on = not saved and self.sizes[name] == self.sizes[output]
                gradients[name].append(gradient if is_passed_on else self.tensor(self.sizes[name]))
                if not is_passed_on:
                    self._op([gradient, *saved], gradients[name][-1], 2 * cycles // len(inputs))


def _transformer_block(tape: _Tape, x: str) -> str:
    width, normed = tape.sizes[x], tape.layer("norm", [x])
    query, key, value = (tape.layer("linear", [normed]) for _ in range(3))
    weights = tape.layer("activation", [tape.layer("product", [query, key], 4 * width)])
    attended = tape.layer("linear", [tape.layer("product", [weights, value], width)])
    x = tape.layer("sum", [x, attended])
    hidden = tape.layer("activation", [tape.layer("linear", [tape.layer("norm", [x])], 4 * width)])
    return tape.layer("sum", [x, tape.layer("linear", [hidden], width)])


def _convolution(tape: _Tape, inputs: Sequence[str], size: int) -> str:
    return tape.layer("activation", [tape.layer("norm", [tape.layer("linear", inputs, size)])])


def _residual_block(tape: _Tape, x: str) -> str:
    if tape.rng.random() < 0.25:
        x = _convolution(tape, [x], tape.rng.choice((64, 128, 256, 512)) * _KIB)
    narrow = _convolution(tape, [_convolution(tape, [x], tape.sizes[x] // 4)], tape.sizes[x] // 4)
    branch = tape.layer("norm", [tape.layer("linear", [narrow], tape.sizes[x])])
    return tape.layer("activation", [tape.layer("sum", [x, branch])])


def _u_block(tape: _Tape, x: str, depth: int = 3) -> str:
    skip = _convolution(tape, [x], tape.sizes[x])
    if not depth:
        return skip
    below = _u_block(tape, _convolution(tape, [skip], tape.sizes[x] // 2), depth - 1)
    return _convolution(tape, [skip, below], tape.sizes[x])


NETWORKS: dict[str, Callable[[_Tape, str], str]] = {
    "transformer": _transformer_block,
    "resnet": _residual_block,
    "unet": _u_block,
}


def training_step(ops: int, seed: int = 0, *, network: str = "transformer") -> Instance:
    """The forward and backward pass of a stack of blocks, in about so many ops. Weights are not counted."""
    tape = _Tape(Random(seed))
    x = tape.tensor(256 * _KIB)
    while len(tape.ops) * 2.2 < ops:
        x = NETWORKS[network](tape, x)
    tape.backward(tape.layer("norm", [x], 64))
    return _instance(f"{network}_training_{ops}", tape.sizes, tape.ops)


def random_layers(ops: int, seed: int = 0, *, width: int = 12, reach: int = 30) -> Instance:
    """Layers of ops that read the layer before, and now and then one up to `reach` layers earlier."""
    rng, sizes, all_ops = Random(seed), dict[str, int](), list[Op]()
    layers: list[list[str]] = []
    while len(all_ops) < ops:
        names = [f"t{len(all_ops) + at}" for at in range(rng.randint(width // 2, 3 * width // 2))]
        reads: list[set[str]] = [set() for _ in names]
        for name in layers[-1] if layers else ():
            rng.choice(reads).add(name)
        for name, own in zip(names, reads, strict=True):
            if layers:
                own.add(rng.choice(layers[-1]))
                if rng.random() < 0.4:
                    own.add(rng.choice(rng.choice(layers[-reach:])))
            sizes[name] = 64 * rng.randint(1, 100)
            cycles = rng.randint(1, 1000)
            all_ops.append(Op(f"op{len(all_ops)}", sorted(own), [name], cycles=cycles, recompute=True))
        layers.append(names)
    return _instance(f"random_layers_{ops}", sizes, all_ops)


def _instance(name: str, sizes: dict[str, int], ops: Sequence[Op]) -> Instance:
    tensors = [Tensor(tensor, size) for tensor, size in sizes.items()]
    pools = [Pool("arena", alignment=64)]
    return Instance(name=name, pools=pools, tensors=tensors, ops=ops, objective=Weights(cycles=1))


def load_in_file_order(instance: Instance) -> int:
    """The most bytes that are live at once if each op runs once, as listed. Budgets are shares of this."""
    ops = instance.ops or ()
    first, last = dict[str, int](), dict[str, int]()
    for position, op in enumerate(ops):
        for operand in (*op.inputs, *op.outputs):
            first.setdefault(operand.tensor, 0 if instance.held_at_start(operand.tensor) else position)
            last[operand.tensor] = len(ops) if operand.tensor in instance.kept else position
    changes = [0] * (len(ops) + 2)
    for name, start in first.items():
        changes[start] += instance.tensor_named[name].size
        changes[last[name] + 1] -= instance.tensor_named[name].size
    return max(accumulate(changes))
