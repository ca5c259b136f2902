"""Turns the values of the NPU's registers into a kernel, and back."""

from collections.abc import Iterator, Mapping

from allocator.base.rounding import divided_up
from allocator.frontends.ethos_u.accelerators import Shape
from allocator.frontends.ethos_u.commands import (
    Axis,
    Banks,
    FeatureMap,
    Kernel,
    NotUnderstoodError,
    Operation,
    Span,
    Upscale,
)

WIDE = 0x4000
"""The bit of a register's code that says that a second word follows, with the lowest 32 bits."""


def _numbered(first: int, names: str) -> dict[str, int]:
    return {name: first + step for step, name in enumerate(names.split()) if name != "-"}


def _of_map(role: str, narrow: int, wide: int) -> dict[str, int]:
    own = _numbered(narrow + 10, "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1 - - REGION")
    own |= _numbered(WIDE + wide, "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C")
    return {f"{role}_{name}": code for name, code in own.items()}


CODES = {
    **_of_map("IFM", 0x100, 0x00),
    **_of_map("OFM", 0x110, 0x10),
    **_of_map("IFM2", 0x180, 0x80),
    **_numbered(0x100, "IFM_PAD_TOP IFM_PAD_LEFT IFM_PAD_RIGHT IFM_PAD_BOTTOM IFM_DEPTH_M1 IFM_PRECISION"),
    **_numbered(0x107, "IFM_UPSCALE - IFM_ZERO_POINT - - - IFM_IB_END"),
    **_numbered(0x111, "OFM_WIDTH_M1 OFM_HEIGHT_M1 OFM_DEPTH_M1 OFM_PRECISION"),
    **_numbered(0x115, "OFM_BLK_WIDTH_M1 OFM_BLK_HEIGHT_M1 OFM_BLK_DEPTH_M1 OFM_ZERO_POINT"),
    **_numbered(0x120, "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE PARALLEL_MODE ACC_FORMAT"),
    **_numbered(0x125, "ACTIVATION ACTIVATION_MIN ACTIVATION_MAX WEIGHT_REGION SCALE_REGION"),
    **_numbered(0x12D, "AB_START - BLOCKDEP DMA0_SRC_REGION DMA0_DST_REGION"),
    **_numbered(0x180, "IFM2_BROADCAST IFM2_SCALAR - - - IFM2_PRECISION - - - IFM2_ZERO_POINT"),
    "IFM2_IB_START": 0x18D,
    **_numbered(
        WIDE + 0x20, "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH OFM_SCALE OPA_SCALE OPB_SCALE"
    ),
    **_numbered(WIDE + 0x30, "DMA0_SRC DMA0_DST DMA0_LEN"),
    **_numbered(WIDE + 0x90, "WEIGHT1_BASE WEIGHT1_LENGTH SCALE1_BASE SCALE1_LENGTH"),
}
SCALAR, REVERSED = 0x80, 0x40
"""Bits of IFM2_BROADCAST. Its lowest three broadcast the rows, the columns and the channels."""

_IN_BRICKS = 0x40
_ADDRESS_BITS = 40
_AXES = ("HEIGHT", "WIDTH", "DEPTH")
_CORES = ("", "1")
_KNOWN_BITS = {
    "IFM_PRECISION": 0xC34D,
    "IFM2_PRECISION": 0x004D,
    "OFM_PRECISION": 0xC147,
    "KERNEL_STRIDE": 0x025F,
    "IFM2_BROADCAST": 0x00C7,
    "ACC_FORMAT": 0x0001,
}


def kernel_from(operation: Operation, registers: Mapping[str, int]) -> Kernel:
    """The kernel that the registers describe. Raises `KeyError` for one that the stream has not set."""
    settings = {name: registers[name] for name in _settings_of(operation, registers)}
    for name, value in settings.items():
        if value & ~_KNOWN_BITS.get(name, value) or (name == "IFM_UPSCALE" and value > Upscale.ZEROS):
            raise NotUnderstoodError(f"the register {name} has the value {value:#x}")
    vertical, horizontal = (Axis(), Axis()) if operation.elementwise else _axes(registers)
    output = Shape(*(registers[f"OFM_{axis}_M1"] + 1 for axis in _AXES))
    factor = 2 if registers["IFM_UPSCALE"] else 1
    height, width = (
        divided_up(axis.needed(0, outputs)[1] - axis.after, factor)
        for axis, outputs in ((vertical, output.height), (horizontal, output.width))
    )
    shapes = {"IFM": Shape(height, width, registers["IFM_DEPTH_M1"] + 1), "OFM": output}
    if min(height, width) < 1 or not (operation.sums_channels or shapes["IFM"].depth == output.depth):
        raise NotUnderstoodError("a kernel's input and output do not agree in shape")
    if operation.binary and not (broadcast := registers["IFM2_BROADCAST"]) & SCALAR:
        shapes["IFM2"] = Shape(*(1 if broadcast >> axis & 1 else n for axis, n in enumerate(output)))
    second_start = registers["IFM2_IB_START"] if "IFM2" in shapes else None
    return Kernel(
        operation=operation,
        maps={role: _map_from(registers, role, shape) for role, shape in shapes.items()},
        vertical=vertical,
        horizontal=horizontal,
        weights=_spans_from(registers, "WEIGHT") if operation.weighted else (),
        scales=_spans_from(registers, "SCALE") if operation.weighted else (),
        block=Shape(*(registers[f"OFM_BLK_{axis}_M1"] + 1 for axis in _AXES)),
        banks=Banks(registers["IFM_IB_END"], registers["AB_START"], second_start),
        blockdep=registers["BLOCKDEP"],
        settings=settings,
    )


def registers_of(kernel: Kernel) -> dict[str, int]:
    """Every register that the kernel reads."""
    registers = dict(kernel.settings)
    for role, each in kernel.maps.items():
        registers[f"{role}_PRECISION"] &= ~_IN_BRICKS
        if each.bricks:
            registers[f"{role}_PRECISION"] |= _IN_BRICKS
        registers |= {f"{role}_BASE{tile}": base for tile, base in enumerate(each.bases)}
        registers |= {
            f"{role}_REGION": each.region,
            f"{role}_HEIGHT0_M1": each.left_height - 1,
            f"{role}_HEIGHT1_M1": each.right_height - 1,
            f"{role}_WIDTH0_M1": each.left_width - 1,
            f"{role}_STRIDE_Y": each.row_stride % 2**_ADDRESS_BITS,
            f"{role}_STRIDE_X": each.column_stride % 2**_ADDRESS_BITS,
            f"{role}_STRIDE_C": each.brick_stride % 2**_ADDRESS_BITS,
        }
    for axis, extent, block in zip(_AXES, kernel.maps["OFM"].shape, kernel.block, strict=True):
        registers |= {f"OFM_{axis}_M1": extent - 1, f"OFM_BLK_{axis}_M1": block - 1}
    if not kernel.operation.elementwise:
        registers |= {"IFM_PAD_TOP": kernel.vertical.before, "IFM_PAD_BOTTOM": kernel.vertical.after}
        registers |= {"IFM_PAD_LEFT": kernel.horizontal.before, "IFM_PAD_RIGHT": kernel.horizontal.after}
    for kind, spans in (("WEIGHT", kernel.weights), ("SCALE", kernel.scales)):
        for core, span in zip(_CORES, spans, strict=False):
            registers[f"{kind}{core}_LENGTH"] = span.size
            if span.size:
                registers |= {f"{kind}_REGION": span.region, f"{kind}{core}_BASE": span.start}
    if kernel.banks.second_input_start is not None:
        registers["IFM2_IB_START"] = kernel.banks.second_input_start
    return registers | {
        "IFM_DEPTH_M1": kernel.maps["IFM"].shape.depth - 1,
        "IFM_IB_END": kernel.banks.input_end,
        "AB_START": kernel.banks.accumulator_start,
        "BLOCKDEP": kernel.blockdep,
    }


def signed(value: int, bits: int) -> int:
    """The value whose two's complement is in the lowest bits."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


def _settings_of(operation: Operation, registers: Mapping[str, int]) -> Iterator[str]:
    """The names of those that Vela sets for the operation. Others are left over from earlier kernels."""
    yield from ("IFM_PRECISION", "IFM_UPSCALE", "IFM_ZERO_POINT", "OFM_PRECISION", "OFM_ZERO_POINT")
    yield from ("ACC_FORMAT", "ACTIVATION", "ACTIVATION_MIN", "ACTIVATION_MAX")
    if "PARALLEL_MODE" in registers:
        yield "PARALLEL_MODE"
    if not operation.elementwise:
        yield from ("KERNEL_HEIGHT_M1", "KERNEL_WIDTH_M1", "KERNEL_STRIDE")
    if registers["OFM_PRECISION"] & 0x100 or (not operation.weighted and "OFM_SCALE" in registers):
        yield "OFM_SCALE"
    if operation in (Operation.ADD, Operation.SUB):
        yield from ("OPA_SCALE", "OPB_SCALE")
    if operation.binary:
        yield from ("IFM2_BROADCAST", "IFM2_PRECISION", "IFM2_ZERO_POINT")
        if registers["IFM2_BROADCAST"] & SCALAR:
            yield "IFM2_SCALAR"


def _axes(registers: Mapping[str, int]) -> tuple[Axis, Axis]:
    bits = registers["KERNEL_STRIDE"]

    def axis(name: str, stride_bits: tuple[int, int], dilation_bit: int, sides: tuple[str, str]) -> Axis:
        stride = 1 + (bits >> stride_bits[0] & 1) + 2 * (bits >> stride_bits[1] & 1)
        padding = (registers[f"IFM_PAD_{side}"] for side in sides)
        return Axis(registers[f"KERNEL_{name}_M1"] + 1, stride, 1 + (bits >> dilation_bit & 1), *padding)

    return axis("HEIGHT", (1, 9), 4, ("TOP", "BOTTOM")), axis("WIDTH", (0, 6), 3, ("LEFT", "RIGHT"))


def _map_from(registers: Mapping[str, int], role: str, shape: Shape) -> FeatureMap:
    precision = registers[f"{role}_PRECISION"]
    return FeatureMap(
        region=registers[f"{role}_REGION"],
        shape=shape,
        element=1 << (precision >> (1 if role == "OFM" else 2) & 3),
        bricks=bool(precision & _IN_BRICKS),
        bases=tuple(registers[f"{role}_BASE{tile}"] for tile in range(4)),
        left_height=registers[f"{role}_HEIGHT0_M1"] + 1,
        right_height=registers[f"{role}_HEIGHT1_M1"] + 1,
        left_width=registers[f"{role}_WIDTH0_M1"] + 1,
        row_stride=signed(registers[f"{role}_STRIDE_Y"], _ADDRESS_BITS),
        column_stride=signed(registers[f"{role}_STRIDE_X"], _ADDRESS_BITS),
        brick_stride=signed(registers[f"{role}_STRIDE_C"], _ADDRESS_BITS),
    )


def _spans_from(registers: Mapping[str, int], kind: str) -> tuple[Span, ...]:
    spans = []
    for core in _CORES[: 1 + registers.get("PARALLEL_MODE", 0)]:
        size = registers[f"{kind}{core}_LENGTH"]
        start = registers[f"{kind}{core}_BASE"] if size else 0
        spans.append(Span(registers[f"{kind}_REGION"], start, start + size))
    return tuple(spans)
