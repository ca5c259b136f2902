"""Shows that a rewritten model computes what Vela's does, layer by layer, and that no timing changes that."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.backends.ethos_u.checks.forms import check_forms
from allocator.backends.ethos_u.checks.interpreter import Interpreter
from allocator.backends.ethos_u.checks.ordering import check_ordering
from allocator.backends.ethos_u.checks.weights import WeightDecoder
from allocator.frontends.ethos_u.accelerators import Accelerator
from allocator.frontends.ethos_u.compiled import Compiled


class Claim(NamedTuple):
    """A kernel is said to make a run of the output of one of Vela's, known by its index in the op."""

    layer: int
    first_element: int


def check_streams(compiled: Compiled, npu: Accelerator) -> None:
    """The checks that need no data."""
    for stream in compiled.streams.values():
        check_forms(stream.commands, npu)
        check_ordering(stream.commands, npu)


def check_equivalent(
    own: Compiled, stock: Compiled, claims: Mapping[tuple[int, int], Claim], npu: Accelerator
) -> None:
    """Raises `StreamFaultError` unless each kernel of `own` computes the part of Vela's that it claims.

    `claims` covers each kernel of `own`, by its op's position and its index.
    The two run on the same random inputs, in memories that hold different noise.
    """
    check_streams(own, npu)
    random, weights = np.random.default_rng(0), WeightDecoder(npu)
    inputs = [random.bytes(tensor.size) for tensor in stock.model.main.inputs]
    layers: dict[tuple[int, int], NDArray[Any]] = {}

    def record(position: int, index: int, output: NDArray[Any]) -> None:
        layers[position, index] = output.ravel()

    expected = Interpreter(stock, npu, weights, seed=1).run(inputs, record)
    unmade = {key: np.ones(output.size, bool) for key, output in layers.items()}

    def compare(position: int, index: int, output: NDArray[Any]) -> None:
        layer, first = claims[position, index]
        made = slice(first, first + output.size)
        if not np.array_equal(output.ravel(), layers[position, layer][made]):
            raise StreamFaultError(f"command {index} does not compute what Vela's command {layer} does")
        unmade[position, layer][made] = False

    weights.sealed = True
    if Interpreter(own, npu, weights, seed=2).run(inputs, compare) != expected:
        raise StreamFaultError("an output, or an input of one of the processor's ops, differs from Vela's")
    if any(left.any() for left in unmade.values()):
        raise StreamFaultError("it leaves out rows that Vela's stream makes")


def check_same_outputs(own: Compiled, other: Compiled, npu: Accelerator) -> None:
    """Compares only what leaves the NPU, for two files whose layers have other shapes."""
    random = np.random.default_rng(1)
    inputs = [random.bytes(tensor.size) for tensor in other.model.main.inputs]
    expected = Interpreter(other, npu, WeightDecoder(npu), seed=1).run(inputs)
    if Interpreter(own, npu, WeightDecoder(npu), seed=2).run(inputs) != expected:
        raise StreamFaultError(
            "with time along the height, an output differs from that of the model as it came"
        )
