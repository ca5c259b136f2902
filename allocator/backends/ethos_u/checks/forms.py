"""Checks that each command is one that the NPU accepts: aligned, and with blocks that fit its buffer."""

from collections.abc import Sequence

from allocator.backends.ethos_u.checks.fault import StreamFaultError
from allocator.frontends.ethos_u import blocks
from allocator.frontends.ethos_u.accelerators import OUTPUT_BANKS, Accelerator
from allocator.frontends.ethos_u.commands import INTERNAL, Command, Copy, FeatureMap, Kernel

_ALIGNMENT = 16


def check_forms(commands: Sequence[Command], npu: Accelerator) -> None:
    """Raises `StreamFaultError` for the first command that breaks a rule."""
    for index, command in enumerate(commands):
        fault = None
        if isinstance(command, Copy):
            fault = _copy_fault(command, npu)
        elif isinstance(command, Kernel):
            fault = _alignment_fault(command) or _block_fault(command, npu)
        if fault:
            raise StreamFaultError(f"command {index} {fault}")


def _copy_fault(copy: Copy, npu: Accelerator) -> str | None:
    """What is wrong with a copy's alignment, if anything. A U65 copies any bytes between memories."""
    strict = [span for span in copy if span.region == INTERNAL or npu.name.startswith("ethos-u55")]
    if any(span.start % _ALIGNMENT or span.size % _ALIGNMENT for span in strict):
        return "copies bytes that are not aligned"
    return None


def _alignment_fault(kernel: Kernel) -> str | None:
    if any(span.start % _ALIGNMENT or span.size % _ALIGNMENT for span in (*kernel.weights, *kernel.scales)):
        return "has weights that are not aligned"
    return None if all(map(_is_aligned, kernel.maps.values())) else "has a feature map that is not aligned"


def _is_aligned(each: FeatureMap) -> bool:
    bases = [each.bases[tile] for tile, _, _ in each.tiles()]
    if (each.bricks or each.tiled) and any(base % _ALIGNMENT for base in bases):
        return False
    if each.bricks:
        return each.row_stride % _ALIGNMENT == each.brick_stride % _ALIGNMENT == 0
    return not any(value % each.element for value in (*bases, each.row_stride, each.column_stride))


def _block_fault(kernel: Kernel, npu: Accelerator) -> str | None:
    """What is wrong with a kernel's block, by the banks that its registers give and not by ours."""
    if not blocks.is_allowed(kernel.block, npu):
        return f"has a block of {tuple(kernel.block)}, which the NPU cannot make"
    needed, banks = blocks.input_banks(kernel, kernel.block, npu), kernel.banks
    last_input = OUTPUT_BANKS if banks.second_input_start is None else banks.second_input_start
    end = blocks.usable_banks(kernel, npu)
    if banks.second_input_start is not None and OUTPUT_BANKS + needed > last_input:
        return "has too few banks for its first input"
    if last_input + needed > banks.input_end:
        return "has too few banks for its input"
    if (
        not banks.input_end
        <= banks.accumulator_start
        <= end - blocks.accumulator_banks(kernel, kernel.block, npu)
    ):
        return "has too few banks for its accumulators"
    return None
