"""Seeded networks of small images, as instances with windows and views, and as arithmetic in NumPy."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from math import prod

import numpy as np

from allocator import Instance, Op, Operand, Overlap, Path, Pool, Tensor, View, Weights, Window

CHIPS = ("one pool", "flash", "tiles", "two hops")


def chain(capacity=None):
    """Three 3-row windows over 32 rows, through two wide tensors."""
    sizes = {"x": 4, "a": 64, "b": 64, "y": 4}
    return Instance(
        pools=[Pool("sram", capacity=capacity)],
        tensors=[Tensor(name, 32 * size, rows=32) for name, size in sizes.items()],
        ops=[
            Op(f"make_{y}", [Operand(x, window=Window(3, pad=1))], [y], cycles=3200, stripe_cycles=10)
            for x, y in pairwise(sizes)
        ],
    )


def convolution(x, weights, stride, dilation, above, below):
    """Along the rows, modulo 251. `weights` is output channels by taps by input channels."""
    padded = np.pad(x.astype(int), ((above, below), (0, 0), (0, 0)), constant_values=7)
    reach = (weights.shape[1] - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, axis=0)[::stride, ..., ::dilation]
    return np.einsum("hwct,otc->hwo", windows, weights.astype(int)) % 251


class Network:
    """`functions` maps each op's whole inputs to its whole output, in the `shapes` of their tensors."""

    def __init__(self, seed, chip="one pool", *, layers=6, views=True, rows=(9, 23)):
        self._rng, self._chip = random.Random(f"{chip} {seed}"), chip
        self._near = ["sram"] if chip in ("tiles", "two hops") else None
        self.shapes, self.functions, self._ops, self._tensors = {}, {}, [], []
        self._made = [self._image("x", (self._rng.randint(*rows), 3, 1))]
        kinds = [self._convolve] * 5 + [self._add, self._add, self._upsample, self._total]
        kinds += [self._stack, self._crop, self._identity] * views
        for _ in range(layers):
            self._rng.choice(kinds)(self._made[-1 if self._rng.random() < 0.85 else -2 :][0])
        self.instance = self._instance()

    def _instance(self):
        sram = Pool("sram", read_bandwidth=8, write_bandwidth=8, alignment=self._rarely(4, otherwise=1))
        pools, paths = [sram], []
        if self._chip == "flash":
            pools.append(Pool("flash", kind="constant", read_bandwidth=1, read_latency=4))
            paths = [Path("flash", "sram")]
        elif self._near:
            pools.append(Pool("dram", weight=0, read_bandwidth=2, write_bandwidth=2, read_latency=3))
            paths = [Path("sram", "dram", engine="store"), Path("dram", "sram", engine="load")]
        if self._chip == "two hops":
            pools.append(Pool("cache", weight=Fraction(1, 4)))
            paths[1:] = [Path("dram", "cache", engine="fetch"), Path("cache", "sram", engine="load")]
        objective = Weights(peak=self._rng.choice([1, 8]), cycles=self._rng.choice([0, 1]))
        return Instance(
            pools=[replace(pool, shared=self._rarely(True, otherwise=False)) for pool in pools],
            paths=paths,
            tensors=self._tensors,
            ops=self._ops,
            objective=objective,
            reorder=self._rng.random() < 0.8,
        )

    def _rarely(self, value, otherwise=None):
        return value if self._rng.random() < 0.1 else otherwise

    def _image(self, name, shape):
        self.shapes[name] = shape
        home = "dram" if self._near and name == "x" else None
        self._tensors.append(
            Tensor(name, prod(shape), rows=shape[0], home=home, keep=self._rarely(True, False))
        )
        return name

    def _layer(self, function, inputs, **fields):
        name, y = f"op{len(self._ops)}", f"y{len(self._ops)}"
        shape = function(*(np.zeros(self.shapes[each.tensor], np.uint8) for each in inputs)).shape
        self.functions[name] = function
        self._made.append(self._image(y, shape))
        fields = {key: [replace(each, output=y) for each in pairs] for key, pairs in fields.items()}
        inputs = [replace(each, pools=self._near) for each in inputs]
        cycles, overhead = prod(shape) * self._rng.choice([0, 1, 3]), self._rng.choice([0, 2])
        fields["after"] = [self._rng.choice(self._ops).name] if self._ops and self._rarely(True) else []
        fields["engine"] = self._rarely("vector", otherwise="compute")
        outputs = [Operand(y, pools=self._near)]
        self._ops.append(Op(name, inputs, outputs, cycles=cycles, stripe_cycles=overhead, **fields))

    def _convolve(self, x):
        rng, (rows, _, depth) = self._rng, self.shapes[x]
        taps, stride, dilation = (
            rng.choice([1, 2, 3, 3, 5]),
            rng.choice([1, 1, 1, 2, 3]),
            rng.choice([1, 1, 2]),
        )
        reach, channels, w = (taps - 1) * dilation + 1, rng.choice([1, 2, 3, 7]), f"w{len(self._ops)}"
        above = rng.choice([0, reach // 2, reach // 2, reach])
        below = max(reach - rows - above, rng.choice([0, max(reach - 1 - above, 0)]))
        self.shapes[w] = (channels, taps, depth)
        home = {"flash": "flash", "one pool": None}.get(self._chip, "dram")
        self._tensors.append(Tensor(w, prod(self.shapes[w]), kind="constant", home=home))
        slices = [taps * depth] * channels if channels > 1 and rng.random() < 0.5 else None
        self._layer(
            lambda x, w: convolution(x, w, stride, dilation, above, below),
            [Operand(x, window=Window(reach, stride, above)), Operand(w, slices=slices, passes=4)],
        )

    def _add(self, x):
        other = next(name for name in self._made if self.shapes[name][0] == self.shapes[x][0])
        self._layer(
            lambda x, other: (3 * x.astype(int) + other.sum(axis=2, keepdims=True)) % 251,
            [Operand(x, window=Window()), Operand(other, window=Window())],
            overlaps=[Overlap("?", x)] * (self._rng.random() < 0.5),
        )

    def _upsample(self, x):
        factor = 3 if self.shapes[x][0] < 8 else 1
        self._layer(
            lambda x: x.repeat(factor, axis=0), [Operand(x, window=Window(stride=Fraction(1, factor)))]
        )

    def _total(self, x):
        """Its second input has no window, so every stripe needs all of it."""
        self._layer(
            lambda x, other: (x + np.cumsum(other.astype(int)).sum()) % 251,
            [Operand(x, window=Window()), Operand(self._rng.choice(self._made))],
        )

    def _stack(self, x):
        other = next(name for name in self._made if self.shapes[name][2] == self.shapes[x][2])
        views = [View("?", x), View("?", other, prod(self.shapes[x]))]
        self._layer(lambda *both: np.concatenate(both), [Operand(x), Operand(other)], views=views)

    def _crop(self, x):
        rows = self.shapes[x][0] // 3
        self._layer(lambda x: x[rows:], [Operand(x)], views=[View("?", x, -rows * prod(self.shapes[x][1:]))])

    def _identity(self, x):
        self._layer(lambda x: x, [Operand(x, window=Window())], views=[View("?", x)])
