"""Makes the kernel for some rows of a layer, with a block that suits them."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from allocator.base.rounding import divided_up, rounded_up
from allocator.frontends.ethos_u.accelerators import LARGEST_BLOCK, Shape
from allocator.frontends.ethos_u.blocks import banks_for
from allocator.frontends.ethos_u.commands import Banks, Kernel
from allocator.frontends.ethos_u.cycles import kernel_cycles, likeness
from allocator.frontends.ethos_u.rows import is_broadcast
from allocator.frontends.ethos_u.system import System

_WIDTHS_TRIED = 3
"""How many of the widest blocks that fit are estimated, for each height."""


def rows_needed(kernel: Kernel, role: str, first: int, end: int) -> tuple[int, int]:
    """The rows of one of its maps that the output rows `[first, end)` use."""
    if role == "OFM":
        return first, end
    if is_broadcast(kernel, role):
        return 0, 1
    if kernel.upscale:
        return first // 2, divided_up(end, 2)
    low, high = kernel.vertical.needed(first, end)
    return max(low, 0), min(high, kernel.maps[role].shape.height)


def stripe_of(kernel: Kernel, first: int, end: int) -> Kernel:
    """The kernel for those rows. If it upscales, a stripe from an odd row must have only that row."""
    if (first, end) == (0, kernel.maps["OFM"].shape.height):
        return kernel
    maps = {role: each.rows(*rows_needed(kernel, role, first, end)) for role, each in kernel.maps.items()}
    down = kernel.vertical
    if not kernel.upscale:
        low, high = down.needed(first, end)
        down = down._replace(before=max(0, -low), after=max(0, high - kernel.maps["IFM"].shape.height))
    return replace(kernel, maps=maps, vertical=down)


def as_one_row(kernel: Kernel) -> Kernel:
    """The kernel for one row of a layer that is joined from such, with no stride for the NPU to refuse."""
    return replace(kernel, vertical=kernel.vertical._replace(stride=1))


class BlockChooser:
    """Finds the fastest height and width of a kernel's blocks. Its weights' encoding fixes the depth."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._chosen: dict[Hashable, tuple[Shape, Banks]] = {}

    def fitted(self, kernel: Kernel) -> Kernel:
        """The kernel with its best block. Vela's own stays, unless another is faster or it does not fit."""
        if (key := likeness(kernel)) not in self._chosen:
            self._chosen[key] = min(
                self._options(kernel),
                key=lambda option: kernel_cycles(kernel, option[0], self._system),
                default=(kernel.block, kernel.banks),
            )
        block, banks = self._chosen[key]
        return replace(kernel, block=block, banks=banks)

    def _options(self, kernel: Kernel) -> Iterator[tuple[Shape, Banks]]:
        npu, shape = self._system.npu, kernel.maps["OFM"].shape
        tallest = rounded_up(shape.height, npu.micro_block.height)
        own = kernel.block._replace(height=min(kernel.block.height, tallest))
        if banks := banks_for(kernel, own, npu):
            yield own, banks
        widths = _even_cuts(shape.width, npu.micro_block.width, LARGEST_BLOCK.width)
        for height in _even_cuts(shape.height, npu.micro_block.height, LARGEST_BLOCK.height):
            found = 0
            for width in widths:
                block = Shape(height, width, own.depth)
                if banks := banks_for(kernel, block, npu):
                    yield block, banks
                    found += 1
                if found == _WIDTHS_TRIED:
                    break


def _even_cuts(extent: int, step: int, most: int) -> list[int]:
    """The least size for each number of blocks that cover an extent, from the largest down."""
    sizes = {rounded_up(divided_up(extent, divided_up(extent, size)), step) for size in range(1, most + 1)}
    return sorted(sizes, reverse=True)
