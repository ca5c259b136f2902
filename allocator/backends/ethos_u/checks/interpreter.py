"""Runs a compiled model on bytes, one command after another. `ordering.py` shows that this order holds."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.backends.ethos_u.checks import arithmetic
from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.backends.ethos_u.checks.weights import WeightDecoder
from allocator.frontends.ethos_u.accelerators import BANK_BYTES, Accelerator
from allocator.frontends.ethos_u.commands import ARENA, CACHE, CONSTANTS, INTERNAL, Copy, Kernel, Span
from allocator.frontends.ethos_u.compiled import CONSTANTS_INPUT, REGION_INPUTS, Compiled
from allocator.frontends.tflite.model import ModelTensor

Bytes: TypeAlias = NDArray[np.uint8]
Observer: TypeAlias = Callable[[int, int, NDArray[Any]], None]
"""Gets an NPU op's position, the index of a kernel in its stream, and the kernel's output."""


class Interpreter:
    """Memory starts as noise, and the NPU gets exactly as much of it as the file asks for.

    An op of the processor is stood in for: it writes noise that depends on every byte that it reads.
    """

    def __init__(self, compiled: Compiled, npu: Accelerator, weights: WeightDecoder, seed: int) -> None:
        self._compiled, self._npu, self._weights = compiled, npu, weights
        self._random = np.random.default_rng(seed)
        ends = [span.end for span in compiled.tensors.values()]
        self._arena = self._noise(max([0, *ends, *(t.size for t in compiled.region_tensors(ARENA))]))
        self._memory: dict[int, Bytes] = {}

    def run(self, inputs: Sequence[bytes], observe: Observer | None = None) -> list[bytes]:
        """Returns the model's outputs, and then a digest of what each op of the processor has read."""
        main, digests = self._compiled.model.main, []
        for tensor, data in zip(main.inputs, inputs, strict=True):
            place = self._tensor(tensor)
            place[:] = np.frombuffer(data, np.uint8)[: len(place)]
        for position, op in enumerate(main.operators):
            if position in self._compiled.npu_ops:
                self._run_stream(position, observe)
                continue
            digest = sha256(b"".join([op.name.encode(), *map(bytes, map(self._tensor, op.given_inputs))]))
            digests.append(digest.digest())
            random = np.random.default_rng(list(digests[-1]))
            for place in map(self._tensor, op.outputs):
                place[:] = random.integers(0, 256, len(place), np.uint8)
        return [*(bytes(self._tensor(tensor)) for tensor in main.outputs), *digests]

    def _noise(self, size: int) -> Bytes:
        return self._random.integers(0, 256, size, np.uint8)

    def _tensor(self, tensor: ModelTensor) -> Bytes:
        span = self._compiled.tensors.get(tensor.index)
        return self._arena[span.start : span.end] if span else self._arena[:0]

    def _run_stream(self, position: int, observe: Observer | None) -> None:
        """Other models may use the NPU and its cache in between, so neither keeps anything."""
        given = self._compiled.npu_ops[position].given_inputs
        self._memory = {
            CONSTANTS: np.frombuffer(bytes(given[CONSTANTS_INPUT].data), np.uint8),
            ARENA: self._arena[: given[REGION_INPUTS[ARENA]].size],
            CACHE: self._noise(given[REGION_INPUTS[CACHE]].size),
            INTERNAL: self._noise(self._npu.banks * BANK_BYTES),
        }
        for index, command in enumerate(self._compiled.streams[position].commands):
            if isinstance(command, Copy):
                self._bytes(command.destination, written=True)[:] = self._bytes(command.source)
            elif isinstance(command, Kernel):
                output = self._run_kernel(command)
                if observe:
                    observe(position, index, output)

    def _bytes(self, span: Span, *, written: bool = False) -> Bytes:
        memory = self._memory.get(span.region)
        if memory is None or span.end > len(memory) or (written and span.region == CONSTANTS):
            raise StreamFaultError(f"it touches the bytes {span.start} to {span.end} of region {span.region}")
        return memory[span.start : span.end]

    def _elements(self, kernel: Kernel, role: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """A map's region as an array of its elements, and the index of each of its own."""
        each = kernel.maps[role]
        for span in each.spans():
            self._bytes(span, written=role == "OFM")
        memory, kind = self._memory[each.region], "i" if arithmetic.is_signed(kernel, role) else "u"
        whole = memory[: len(memory) // each.element * each.element]
        return whole.view(f"<{kind}{each.element}"), each.addresses() // each.element

    def _load(self, kernel: Kernel, role: str) -> arithmetic.Values:
        memory, indices = self._elements(kernel, role)
        return memory[indices].astype(np.int64)

    def _run_kernel(self, kernel: Kernel) -> NDArray[Any]:
        source = self._load(kernel, "IFM")
        if kernel.operation.weighted:
            weights = self._weights.of(kernel, [bytes(self._bytes(span)) for span in kernel.weights])
            scales = [bytes(self._bytes(span)) for span in kernel.scales]
            values = arithmetic.convolved(kernel, source, weights, scales)
        elif kernel.operation.elementwise:
            second = self._load(kernel, "IFM2") if "IFM2" in kernel.maps else None
            values = arithmetic.combined(kernel, source, second)
        else:
            values = arithmetic.pooled(kernel, source)
        table = kernel.table(self._npu)
        values = arithmetic.activated(kernel, values, bytes(self._bytes(table)) if table else None)
        if not (table or self._npu.keeps_tables):
            self._memory[INTERNAL][self._npu.table_address :] = 0x5A
        memory, indices = self._elements(kernel, "OFM")
        output = values.astype(memory.dtype)
        memory[indices] = output
        return output
