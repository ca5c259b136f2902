"""The rules for buffers that hold whatever the time: names, pins, pools, alignment, capacity."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from allocator.problem.columns import UNKNOWN, Columns, IntArray, Mask
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer
from allocator.problem.workload import Tensor

_Rule: TypeAlias = tuple[Mask, str | Callable[[Buffer, Tensor], str]]
"""The buffers that break a rule, and its message: a template of a buffer `b` and its tensor `t`."""


class Placement:
    """A plan's well-formed buffers, as arrays with an entry for each.

    `tensors` and `pools` are indices into the instance's. All else relies on `naming_problems` finding none.
    """

    def __init__(self, instance: Instance, buffers: Columns[Buffer]) -> None:
        self.instance, self.buffers = instance, buffers
        self.offsets, self.sizes = buffers.array("offset"), buffers.array("size")
        self.tensors = instance.columns.find(buffers.values("tensor"))
        numbers = {pool.name: number for number, pool in enumerate(instance.pools)}
        samples, group = buffers.groups("pool")
        self.pools = np.array([numbers.get(sample.pool, UNKNOWN) for sample in samples], dtype=np.int8)[group]
        self._namesakes = instance.columns.find(buffers.values("name"))
        self._homes = (self._namesakes == self.tensors) & (self.tensors != UNKNOWN)
        self._last_bytes = np.where(self.sizes > 0, self.offsets + (self.sizes - 1), -1)
        """The offset of each buffer's last byte. Its end could be 2^63, which does not fit."""
        self.permanent: Mask = self._homes & self._of_tensors(
            instance.columns.having("kind", ("constant", "state"))
        )

    def faults(self, *rules: _Rule) -> Iterator[str]:
        """The messages of the rules that are broken, buffer by buffer."""
        for row in np.flatnonzero(np.logical_or.reduce([broken for broken, _ in rules])).tolist():
            buffer, index = self.buffers[row], int(self.tensors[row])
            tensor = Tensor("unknown", 0) if index == UNKNOWN else self.instance.columns[index]
            for broken, message in rules:
                if broken[row]:
                    yield message(buffer, tensor) if callable(message) else message.format(b=buffer, t=tensor)

    def _of_tensors(self, values: IntArray | Mask) -> IntArray:
        """Each buffer's tensor's value. An unknown tensor has 0."""
        return np.append(values, False)[self.tensors]

    def naming_problems(self) -> Iterator[str]:
        instance, homes = self.instance, self._homes
        uses = np.bincount(self._namesakes + 1, minlength=len(instance.tensors) + 1)
        repeated = np.zeros(len(self.buffers), dtype=bool)
        if uses.max() > 1:  # If not, no two names are equal, and hashing a million of them is spared.
            repeated[self.buffers.repeated] = True
        bad_rings, may_be_short = self._rings()
        judged = (self.tensors != UNKNOWN) & ~bad_rings
        resized = (self.sizes != self._of_tensors(instance.columns.array("size"))) & ~may_be_short
        copies = judged & (self._namesakes == UNKNOWN)
        yield from self.faults(
            (repeated, "two buffers are named {b.name!r}"),
            (self.pools == UNKNOWN, "buffer {b.name!r} lies in the unknown pool {b.pool!r}"),
            (self.tensors == UNKNOWN, "buffer {b.name!r} holds the unknown tensor {b.tensor!r}"),
            (bad_rings, "buffer {b.name!r} is not a ring of whole rows of {t.name!r}, fewer than it has"),
            (judged & homes & resized, "buffer {b.name!r} has {b.size} bytes, but its tensor has {t.size}"),
            (
                judged & ~homes & ~copies,
                "buffer {b.name!r} has the name of a tensor's home, but holds {t.name!r}",
            ),
            (copies & (instance.ops is None), "buffer {b.name!r} is a copy, and live ranges have none"),
        )
        for index in np.flatnonzero(uses[1:] == 0).tolist():
            yield f"tensor {instance.tensors[index].name!r} has no buffer of its own name"

    def _rings(self) -> tuple[Mask, Mask]:
        """The rings that are not some of their tensor's rows, and the rings that may be its home."""
        bad, may_be_home = np.zeros((2, len(self.buffers)), dtype=bool)
        for row, ring in self.buffers.sparse("ring").items():
            if self.tensors[row] != UNKNOWN:
                tensor = self.instance.tensor_named[self.buffers.values("tensor")[row]]
                bad[row] = not (0 < ring < (tensor.rows or 0) and self.sizes[row] == ring * tensor.row_size)
                may_be_home[row] = self.instance.kinds[tensor.name] == "intermediate"
        return bad, may_be_home

    def pool_sizes(self) -> dict[str, int]:
        return {
            pool.name: int(self._last_bytes[self.pools == number].max(initial=-1)) + 1
            for number, pool in enumerate(self.instance.pools)
        }

    def problems(self) -> Iterator[str]:
        yield from self._overflows()
        tensors, pools, homes = self.instance.columns, self.instance.pools, self._homes
        samples, group = tensors.groups("home", "pools", "kind")

        def broken(rule: Callable[[Tensor, Pool], bool]) -> Mask:
            table = np.array([[rule(tensor, pool) for pool in pools] for tensor in samples], dtype=bool)
            return table.reshape(-1, len(pools))[group[self.tensors], self.pools]

        pins = tensors.array("offset", -1)[self.tensors]
        read_only = np.array([pool.kind == "constant" for pool in pools])[self.pools]
        misaligned = self._off_grid(np.array([pool.alignment for pool in pools])[self.pools])
        misaligned |= self._off_grid(tensors.array("alignment", 1)[self.tensors])
        yield from self.faults(
            (
                homes & broken(lambda tensor, pool: tensor.home not in (None, pool.name)),
                "buffer {b.name!r} lies in {b.pool!r}, but is pinned to {t.home!r}",
            ),
            (
                homes & (pins >= 0) & (pins != self.offsets),
                "buffer {b.name!r} lies at offset {b.offset}, but is pinned to {t.offset}",
            ),
            (
                broken(lambda tensor, pool: tensor.pools is not None and pool.name not in tensor.pools),
                "buffer {b.name!r} lies in {b.pool!r}, which is not one of its tensor's pools",
            ),
            (
                read_only & ~(homes & tensors.having("kind", ["constant"])[self.tensors]),
                "buffer {b.name!r} lies in the read-only pool {b.pool!r}, but is no constant's home",
            ),
            (misaligned & (self.sizes > 0), self._misalignment),
        )
        for number in range(len(pools)):
            yield from self._intrusions(number)

    def _overflows(self) -> Iterator[str]:
        sizes = self.pool_sizes()
        for number, pool in enumerate(self.instance.pools):
            size = sizes[pool.name]
            if pool.capacity is not None and size > pool.capacity:
                top = self.buffers[int(np.where(self.pools == number, self._last_bytes, -1).argmax())]
                room = f"the {pool.capacity} bytes of pool {pool.name!r}"
                yield f"buffer {top.name!r} ends at {size}, past {room}"

    def _off_grid(self, alignments: IntArray) -> Mask:
        """The buffers whose addresses are no multiples of these. A base may need all 64 bits."""
        bases = np.array([pool.base for pool in self.instance.pools], dtype=np.uint64)[self.pools]
        remainders = (bases % alignments.astype(np.uint64)).astype(np.int64)
        return np.asarray((remainders + self.offsets) % alignments != 0)

    def _misalignment(self, buffer: Buffer, tensor: Tensor) -> str:
        pool = self.instance.pool_named[buffer.pool]
        address = pool.base + buffer.offset
        alignment = pool.alignment if address % pool.alignment else tensor.alignment
        place = f"address {address} of {pool.name!r}"
        return f"buffer {buffer.name!r} lies at {place}, not a multiple of {alignment}"

    def _intrusions(self, pool: int) -> Iterator[str]:
        """Yields the overlaps with a pool's constants and states.

        Going up the pool, a buffer meets an earlier one only if it meets the one that reaches furthest.
        """
        inside = (self.pools == pool) & (self.sizes > 0)
        if not (inside & self.permanent).any():
            return
        rows = np.flatnonzero(inside)
        rows = rows[np.argsort(self.offsets[rows], kind="stable")]
        permanent, offsets, last_bytes = self.permanent[rows], self.offsets[rows], self._last_bytes[rows]
        for earlier, later in ((permanent, np.ones_like(permanent)), (~permanent, permanent)):
            reach = np.maximum.accumulate(np.where(earlier, last_bytes, -1))
            for at in np.flatnonzero(later[1:] & (offsets[1:] <= reach[:-1])).tolist():
                first, second = pair = rows[[reach.searchsorted(reach[at]), at + 1]]
                owner = self.buffers[int(first if self.permanent[first] else second)]
                yield f"{sharing(*self.buffers.take(pair))}, but {owner.name!r} must stay there throughout"


def intersect(first: Buffer, second: Buffer) -> bool:
    ends = first.offset + first.size, second.offset + second.size
    return first.pool == second.pool and max(first.offset, second.offset) < min(ends)


def sharing(first: Buffer, second: Buffer) -> str:
    low, high = max(first.offset, second.offset), min(first.offset + first.size, second.offset + second.size)
    return f"buffers {first.name!r} and {second.name!r} share bytes [{low}, {high}) of {first.pool!r}"
