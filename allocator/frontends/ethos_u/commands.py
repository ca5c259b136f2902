"""The commands of a stream, each with all that its registers say."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.frontends.ethos_u.accelerators import TABLE_SLOT_BYTES, Accelerator, Shape

CONSTANTS, ARENA, CACHE, INTERNAL = 0, 1, 2, 0x103
"""The regions that an address counts from. The cache is the dedicated SRAM, if there is one."""
BRICK = 16
"""The layout NHCWB16 stores each row in bricks of so many channels."""


class NotUnderstoodError(Exception):
    """A stream or a model has something whose meaning we have not established."""


class Span(NamedTuple):
    """The bytes `[start, end)` of a region."""

    region: int
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def meets(self, other: "Span") -> bool:
        return self.region == other.region and max(self.start, other.start) < min(self.end, other.end)


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureMap:
    """Where the elements of one operand lie.

    It has up to four tiles, each with a base address:

        0 | 1      `left_width` columns are in tiles 0 and 2,
        --+--      `left_height` rows in tile 0, and `right_height` rows in tile 1.
        2 | 3
    """

    region: int
    shape: Shape
    element: int
    """The bytes of one element."""
    bricks: bool
    bases: tuple[int, ...]
    left_height: int
    right_height: int
    left_width: int
    row_stride: int
    column_stride: int
    brick_stride: int

    @staticmethod
    def of_bytes(span: Span) -> "FeatureMap":
        return FeatureMap(
            region=span.region,
            shape=Shape(1, 1, span.size),
            element=1,
            bricks=False,
            bases=(span.start, 0, 0, 0),
            left_height=1,
            right_height=1,
            left_width=1,
            row_stride=span.size,
            column_stride=span.size,
            brick_stride=1,
        )

    @property
    def tiled(self) -> bool:
        return self.shape.height > self.left_height or self.shape.width > self.left_width

    @property
    def is_reversed(self) -> bool:
        return min(self.row_stride, self.column_stride) < 0

    def tiles(self) -> Iterator[tuple[int, int, int]]:
        """The number, height and width of each tile that is in use."""
        height, width, _ = self.shape
        left = min(width, self.left_width)
        for side, (upper, columns) in enumerate(
            [(self.left_height, left), (self.right_height, width - left)]
        ):
            if columns:
                yield side, min(height, upper), columns
                if height > upper:
                    yield side + 2, height - upper, columns

    def spans(self, *, padded: bool = True) -> list[Span]:
        """For each tile, from its lowest byte to its highest. If `padded`, the last brick counts whole."""
        found, depth = [], self.shape.depth
        if self.bricks:
            full, last = divmod(depth - 1, BRICK)
            pixel = full * self.brick_stride + (BRICK if padded else last + 1) * self.element
        else:
            pixel = depth * self.element
        for tile, height, width in self.tiles():
            down, across = (height - 1) * self.row_stride, (width - 1) * self._column_step
            start = self.bases[tile] + min(down, 0) + min(across, 0)
            found.append(Span(self.region, start, start + abs(down) + abs(across) + pixel))
        return found

    def addresses(
        self, rows: slice = slice(None), columns: slice = slice(None), channels: slice = slice(None)
    ) -> NDArray[np.int64]:
        """The address of each element in a box, by row, column and channel."""
        y, x, c = (np.arange(n)[part] for n, part in zip(self.shape, (rows, columns, channels), strict=True))
        y, right = y[:, None], x >= self.left_width
        upper = np.where(right, self.right_height, self.left_height)
        lower = y >= upper
        pixels = np.array(self.bases)[right + 2 * lower] + (y - upper * lower) * self.row_stride
        pixels += (x - self.left_width * right) * self._column_step
        within = (
            c // BRICK * self.brick_stride + c % BRICK * self.element if self.bricks else c * self.element
        )
        return np.asarray(pixels[:, :, None] + within, np.int64)

    def moved(self, region: int, distance: int) -> "FeatureMap":
        used = [tile for tile, _, _ in self.tiles()]
        bases = tuple(base + distance if tile in used else 0 for tile, base in enumerate(self.bases))
        return replace(self, region=region, bases=bases)

    def rows(self, first: int, end: int) -> "FeatureMap":
        """Some rows of a map that has one tile."""
        return replace(
            self,
            shape=self.shape._replace(height=end - first),
            bases=(self.bases[0] + first * self.row_stride, 0, 0, 0),
            left_height=end - first,
            right_height=end - first,
        )

    @property
    def _column_step(self) -> int:
        return BRICK * self.element if self.bricks else self.column_stride


class Operation(Enum):
    """What a kernel computes, as its command's code and parameter."""

    CONVOLUTION = 2, 0
    DEPTHWISE = 3, 0
    MAX_POOL = 5, 0
    AVERAGE_POOL = 5, 1
    REDUCE_SUM = 5, 2
    MUL = 6, 0
    ADD = 6, 1
    SUB = 6, 2
    MIN = 6, 3
    MAX = 6, 4
    LEAKY_RELU = 6, 5
    ABS = 6, 6
    LEADING_ZEROS = 6, 7
    SHIFT_RIGHT = 6, 8
    SHIFT_LEFT = 6, 9

    def __init__(self, code: int, mode: int) -> None:
        self.weighted, self.elementwise = code in (2, 3), code == 6
        self.binary = self.elementwise and mode not in (5, 6, 7)
        self.sums_channels = (code, mode) in ((2, 0), (5, 2))


class Upscale(IntEnum):
    """How a kernel doubles its input's height and width."""

    NONE = 0
    NEAREST = 1
    ZEROS = 2


class Axis(NamedTuple):
    """A kernel's window along its rows or its columns."""

    reach: int = 1
    """Its extent, dilation included."""
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    """The padding before the input, and after it."""

    @property
    def taps(self) -> int:
        return (self.reach - 1) // self.dilation + 1

    @property
    def is_padded(self) -> bool:
        return bool(self.before or self.after)

    def needed(self, first: int, end: int) -> tuple[int, int]:
        """The inputs that the outputs `[first, end)` need, where those outside the input are padding."""
        return first * self.stride - self.before, (end - 1) * self.stride - self.before + self.reach


class Banks(NamedTuple):
    """How a kernel shares out the internal buffer."""

    input_end: int
    accumulator_start: int
    second_input_start: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Kernel:
    """One run of the NPU's arithmetic, which makes its output block by block."""

    operation: Operation
    maps: Mapping[str, FeatureMap]
    """`IFM`, `OFM` and, if it reads a second input from memory, `IFM2`."""
    vertical: Axis
    horizontal: Axis
    weights: tuple[Span, ...]
    scales: tuple[Span, ...]
    """The weights and the scales, one span of each for every core."""
    block: Shape
    banks: Banks
    blockdep: int
    """How many of the previous kernel's blocks may be unwritten when it starts."""
    settings: Mapping[str, int]
    """The registers that say nothing of where its data lies, and that we never change."""

    @property
    def upscale(self) -> Upscale:
        return Upscale(self.settings["IFM_UPSCALE"])

    @property
    def kernel_first(self) -> bool:
        """Whether its weights are in the order that Arm calls part-kernel-first."""
        return self.operation is Operation.CONVOLUTION and bool(self.settings["KERNEL_STRIDE"] & 4)

    @property
    def scales_globally(self) -> bool:
        return bool(self.settings["OFM_PRECISION"] & 0x100)

    @property
    def uses_table(self) -> bool:
        return bool(self.settings["ACTIVATION"] & 16)

    @property
    def uses_own_function(self) -> bool:
        """Whether it ends in the NPU's built-in tanh or sigmoid, whose exact values we do not know."""
        return not self.uses_table and bool(self.settings["ACTIVATION"] & 0xFFF)

    def table(self, npu: Accelerator) -> Span | None:
        """Where its look-up table lies."""
        if not self.uses_table:
            return None
        start = npu.table_address + (self.settings["ACTIVATION"] & 7) * TABLE_SLOT_BYTES
        size = {1: 256, 2: 2048, 4: 1024}[self.maps["OFM"].element]
        return Span(INTERNAL, start, start + size)

    @property
    def inputs(self) -> list[FeatureMap]:
        return [each for role, each in self.maps.items() if role != "OFM"]


class Copy(NamedTuple):
    """One transfer by the DMA engine."""

    source: Span
    destination: Span


class Wait(NamedTuple):
    """Holds up the stream until at most `allowed` kernels, or copies, are unfinished."""

    for_kernels: bool
    allowed: int


Command: TypeAlias = Kernel | Copy | Wait
