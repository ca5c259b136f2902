"""Recovers a kernel's weights from the stream that the NPU's weight decoder is fed."""

from collections.abc import Hashable, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.base.rounding import divided_up, rounded_up
from allocator.frontends.ethos_u.accelerators import Accelerator
from allocator.frontends.ethos_u.blocks import SUB_KERNEL
from allocator.frontends.ethos_u.commands import Kernel, NotUnderstoodError, Operation

_INPUT_STEP = 8
"""The input channels that the array takes at once."""


class WeightDecoder:
    """Decodes each stream once.

    Arm's decoder ends the process if it is given anything else than weights. So it sees only what Vela's own
    stream reads: once `sealed`, any other bytes are a fault.
    """

    def __init__(self, npu: Accelerator) -> None:
        self.sealed, self._npu = False, npu
        self._decoded: dict[bytes, NDArray[np.int16]] = {b"": np.zeros(0, np.int16)}
        self._arranged: dict[Hashable, NDArray[np.int16]] = {}

    def of(self, kernel: Kernel, streams: Sequence[bytes]) -> NDArray[np.int16]:
        """A kernel's weights, by row, column, input and output channel. The cores take outputs in turn."""
        source, channels, cores = kernel.maps["IFM"], kernel.maps["OFM"].shape.depth, len(streams)
        depth = source.shape.depth if kernel.operation is Operation.CONVOLUTION else 1
        shape = (kernel.vertical.taps, kernel.horizontal.taps, depth, channels)
        order = (kernel.settings["KERNEL_STRIDE"], kernel.operation, kernel.block.depth, source.element)
        if (key := (*streams, shape, order)) not in self._arranged:
            weights = np.zeros(shape, np.int16)
            for core, stream in enumerate(streams):
                block = divided_up(kernel.block.depth - core, cores)
                self._fill(weights[..., core::cores], self._values(stream), kernel, block)
            self._arranged[key] = weights
        return self._arranged[key]

    def _values(self, stream: bytes) -> NDArray[np.int16]:
        if stream not in self._decoded:
            if self.sealed:
                raise StreamFaultError("it reads bytes as weights that are none")
            from ethosu import mlw_codec

            self._decoded[stream] = np.array(mlw_codec.decode(bytearray(stream)), np.int16)
        return self._decoded[stream]

    def _fill(
        self, weights: NDArray[np.int16], values: NDArray[np.int16], kernel: Kernel, block: int
    ) -> None:
        """Fills in the weights. The stream has a padded piece for each block and part of the window."""
        rows, columns, depth, channels = weights.shape
        element, used = kernel.maps["IFM"].element, 0
        steps = (
            block,
            16 if kernel.kernel_first or element == 2 else 32,
            SUB_KERNEL // kernel.vertical.dilation,
            SUB_KERNEL // kernel.horizontal.dilation,
        )
        cuts = [
            [slice(first, first + step) for first in range(0, extent, step)]
            for extent, step in zip((channels, depth, rows, columns), steps, strict=True)
        ]
        for outputs, inputs, ys, xs in product(*cuts):
            piece = weights[ys, xs, inputs, outputs]
            height, width, deep, wide = piece.shape
            step, taps = self._npu.micro_block.depth, height * width
            groups = divided_up(wide, step)
            # Each form is brought to: taps, input groups, inputs, output groups, outputs.
            if kernel.operation is Operation.DEPTHWISE:
                stored, axes = (groups, rounded_up(taps, 4), 1, step, 1), (1, 2, 4, 0, 3)
            elif kernel.kernel_first:
                padded = rounded_up(taps, 4 // element)
                stored = (divided_up(deep, _INPUT_STEP), groups, padded, step, _INPUT_STEP)
                axes = (2, 0, 4, 1, 3)
            else:
                stored, axes = (groups, taps, steps[1] // _INPUT_STEP, step, _INPUT_STEP), (1, 2, 4, 0, 3)
            start, used = used, used + int(np.prod(stored))
            if used > len(values):
                raise NotUnderstoodError("a kernel has fewer weights than it needs")
            found = values[start:used].reshape(stored).transpose(axes)
            piece[...] = found.reshape(len(found), -1, groups * step)[:taps, :deep, :wide].reshape(
                piece.shape
            )
        if values[used:].any():
            raise NotUnderstoodError("a kernel has more weights than it needs")
