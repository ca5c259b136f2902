"""What a kernel's blocks take of the NPU's internal buffer, by the rules of Vela's architecture_allocator.py.

| output | input, twice | second input, twice | ... | accumulators, twice | tables |
"""

from allocator.base.rounding import divided_up, rounded_up
from allocator.frontends.ethos_u.accelerators import (
    BANK_BYTES,
    LARGEST_BLOCK,
    OUTPUT_BANKS,
    TABLE_BANKS,
    Accelerator,
    Shape,
)
from allocator.frontends.ethos_u.commands import Axis, Banks, Kernel, Upscale

SUB_KERNEL = 8
"""A window that reaches further is computed in pieces of this extent."""


def is_allowed(block: Shape, npu: Accelerator) -> bool:
    limits = zip(block, npu.micro_block, LARGEST_BLOCK, strict=True)
    return all(extent % step == 0 and extent <= most for extent, step, most in limits)


def input_block(kernel: Kernel, block: Shape, npu: Accelerator) -> Shape:
    """What one job loads of the input, for an output block of that shape."""

    def extent(axis: Axis, outputs: int, step: int) -> int:
        reach = (outputs - 1) * axis.stride + min(axis.reach, SUB_KERNEL)
        if kernel.upscale:
            reach = divided_up(reach + (kernel.upscale is Upscale.NEAREST), 2)
        return rounded_up(reach, step)

    source, depth = kernel.maps["IFM"], block.depth
    if kernel.operation.sums_channels and source.element == 2:
        depth = rounded_up(min(source.shape.depth, 16), 4)
    elif kernel.operation.sums_channels:
        depth = rounded_up(min(source.shape.depth, 16 if kernel.kernel_first else 32), 8)
    height = extent(kernel.vertical, block.height, npu.micro_block.height)
    return Shape(height, extent(kernel.horizontal, block.width, npu.micro_block.width), depth)


def input_banks(kernel: Kernel, block: Shape, npu: Accelerator) -> int:
    """The banks that each input needs."""
    element, (height, width, depth) = kernel.maps["IFM"].element, input_block(kernel, block, npu)
    return _doubled(height * width * rounded_up(depth * element, 8), npu.input_granules[element == 4])


def accumulator_banks(kernel: Kernel, block: Shape, npu: Accelerator) -> int:
    if kernel.operation.elementwise:
        return 0
    wide = kernel.settings["ACC_FORMAT"]
    # The NPUs that make two rows at once turn their micro block sideways for a single row.
    height = 1 if kernel.maps["OFM"].shape.height == kernel.vertical.reach == 1 else block.height
    if npu.micro_block.height == 1:
        height = block.height
    size = height * block.width * rounded_up(block.depth, 8) * (5 if wide else 4)
    return _doubled(size, npu.accumulator_granules[wide])


def usable_banks(kernel: Kernel, npu: Accelerator) -> int:
    return npu.banks - TABLE_BANKS if kernel.uses_table or npu.keeps_tables else npu.banks


def banks_for(kernel: Kernel, block: Shape, npu: Accelerator) -> Banks | None:
    """Shares out the buffer as Vela does, or returns `None` if such blocks do not fit."""
    each, end = input_banks(kernel, block, npu), usable_banks(kernel, npu)
    accumulators = end - accumulator_banks(kernel, block, npu)
    if OUTPUT_BANKS + each * len(kernel.inputs) > accumulators:
        return None
    if kernel.operation.elementwise:
        return Banks(end, end, OUTPUT_BANKS + each if "IFM2" in kernel.maps else None)
    return Banks(OUTPUT_BANKS + each, accumulators, None)


def _doubled(size: int, granule: int) -> int:
    return rounded_up(2 * divided_up(size, BANK_BYTES), granule)
