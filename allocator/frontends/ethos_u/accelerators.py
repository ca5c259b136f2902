"""The NPUs whose command streams we know, with the figures of Vela 5.2.0's architecture_features.py."""

from typing import NamedTuple

from allocator.base.rounding import divided_up

BANK_BYTES = 1024
"""The NPU's internal buffer (SHRAM) is shared out in banks."""
OUTPUT_BANKS = TABLE_BANKS = 2
"""The first banks hold output, and the last ones look-up tables."""
TABLE_SLOT_BYTES = 256
KERNELS_IN_FLIGHT = 2
MOST_BLOCKDEP = 3


class Shape(NamedTuple):
    """The extent of a feature map, or of a block of one."""

    height: int
    width: int
    depth: int

    @property
    def elements(self) -> int:
        return self.height * self.width * self.depth

    def within(self, other: "Shape") -> "Shape":
        return Shape(*map(min, self, other))

    def in_blocks(self, block: "Shape") -> "Shape":
        """How many blocks cover it, along each axis."""
        return Shape(*map(divided_up, self, block))


LARGEST_BLOCK = Shape(32, 64, 128)


class Accelerator(NamedTuple):
    """One configuration of an Ethos-U."""

    name: str
    micro_block: Shape
    """What it computes at once. A block is a multiple of it."""
    banks: int
    input_granules: tuple[int, int]
    """Input banks come in multiples of these, for elements of up to 16 bits and of 32."""
    accumulator_granules: tuple[int, int]
    """The multiples in which accumulator banks come, for 32 and 40 bits."""
    output_cycles: tuple[float, ...]
    """The cycles for one element of each class of operation in `cycles.py`."""
    table_cycles: float
    cores: int = 1
    copies_in_flight: int = 1

    @property
    def table_address(self) -> int:
        return (self.banks - TABLE_BANKS) * BANK_BYTES

    @property
    def keeps_tables(self) -> bool:
        """Whether the tables have banks of their own. Otherwise a kernel without one overwrites them."""
        return self.banks > 16


_CYCLES_256 = (0.625, 1.125, 0.5, 0.375, 0.75, 0.125, 0.25)
_U55_256 = Accelerator("ethos-u55-256", Shape(2, 2, 8), 48, (8, 16), (16, 20), _CYCLES_256, 1)
_U65_256 = _U55_256._replace(name="ethos-u65-256", copies_in_flight=2)

ACCELERATORS = {
    each.name: each
    for each in (
        Accelerator("ethos-u55-32", Shape(1, 1, 4), 16, (2, 4), (4, 4), (2, 3, 3, 3, 6, 1, 2), 1),
        Accelerator("ethos-u55-64", Shape(1, 1, 8), 16, (2, 4), (4, 8), (1, 1.5, 1.5, 1.5, 3, 0.5, 1), 1),
        Accelerator(
            "ethos-u55-128", Shape(1, 2, 8), 24, (4, 8), (8, 12), (0.75, 1.25, 0.75, 0.75, 1.5, 0.25, 0.5), 1
        ),
        _U55_256,
        _U65_256,
        _U65_256._replace(
            name="ethos-u65-512", cores=2, output_cycles=tuple(n / 2 for n in _CYCLES_256), table_cycles=0.5
        ),
    )
}
