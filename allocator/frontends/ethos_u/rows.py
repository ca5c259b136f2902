"""Gives each storage a layout in rows, and says which kernels can run as stripes of them."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from allocator.base.rounding import divided_up, rounded_up
from allocator.frontends.ethos_u.commands import BRICK, Axis, Kernel, Operation, Upscale
from allocator.frontends.ethos_u.tracing import Action, Storage, StorageUse
from allocator.problem.workload import Window

TILE_ALIGNMENT = 16
"""Wherever Vela uses several tiles, their bases are multiples of this."""


def lay_out(storage: Storage) -> None:
    """Takes its rows from its writers if they can make stripes, and else from a reader that can."""
    _drop_padding(storage)
    uses = [use for use in (*storage.writes, *storage.uses) if can_split(use.action)]
    for use in uses:
        size = use.map.row_stride
        if use.map.shape.height > 1 and size > 0 and _lies_in_rows(use, size):
            storage.rows = divided_up(storage.size, size)
            storage.size = storage.rows * size
            _align_rows(storage)
            return


def can_split(action: Action) -> bool:
    """Whether some rows of its output can be made alone, with registers of a form that Vela emits."""
    kernel = action.kernel
    if not kernel or any(each.tiled or each.is_reversed for each in kernel.maps.values()):
        return False
    down, across = kernel.vertical, kernel.horizontal
    if kernel.upscale:
        return kernel.upscale is Upscale.NEAREST and down == Axis()
    # The NPU divides an average by itself only while there is padding, and an inner stripe would have none.
    if kernel.operation is Operation.AVERAGE_POOL and down.is_padded and not across.is_padded:
        return False
    return max(down.before, down.after) < down.reach


def first_row(use: StorageUse) -> int | None:
    """The row of its storage at which a map starts, if each of its rows lies in one of the storage's."""
    storage = use.storage
    if storage.rows == 1 or not _lies_in_rows(use, storage.row_size):
        return None
    return use.map.bases[0] // storage.row_size


def row_step(use: StorageUse) -> int:
    """The rows of its storage from one row of such a map to the next: more than 1 for a strided slice."""
    return use.map.row_stride // use.storage.row_size if use.map.shape.height > 1 else 1


def fills_rows(use: StorageUse) -> bool:
    """Whether its rows are those of its storage, one for one."""
    return first_row(use) == 0 and use.map.shape.height == use.storage.rows


def makes_rows(action: Action) -> bool:
    """Whether it can fill its storage stripe by stripe."""
    return can_split(action) and fills_rows(action.writes[0])


def is_broadcast(kernel: Kernel, role: str) -> bool:
    """Whether every row of the output reads the input's only row."""
    return role == "IFM2" and bool(kernel.settings["IFM2_BROADCAST"] & 1)


def can_wrap(use: StorageUse) -> bool:
    """Whether a map that lies in its storage's rows may continue at the start of a ring, as a second tile."""
    return use.map.bases[0] % TILE_ALIGNMENT == use.storage.row_size % TILE_ALIGNMENT == 0


def window_over(reads: Sequence[StorageUse]) -> Window | None:
    """The least window that covers these reads of one storage, by kernels that can be split."""
    strides, lows, highs = set[Fraction](), [0], [1]
    for use in reads:
        kernel, start = use.action.kernel, first_row(use)
        if not kernel or start is None or is_broadcast(kernel, use.role):
            return None
        step, (low, high) = row_step(use), kernel.vertical.needed(0, 1)
        # A window of several rows cannot be cut where a ring ends.
        must_wrap = kernel.vertical.reach > 1 and not _is_whole(use.storage)
        if (kernel.upscale and step > 1) or (must_wrap and not can_wrap(use)):
            return None
        strides.add(Fraction(step * kernel.vertical.stride, 2 if kernel.upscale else 1))
        lows.append(start + step * low)
        highs.append(start + step * (high - 1) + 1)
    if len(strides) > 1:
        return None
    return Window(max(highs) - min(lows), strides.pop(), -min(lows))


def _is_whole(storage: Storage) -> bool:
    """Whether it can never be a ring, since the runtime sees it or it is not written in stripes."""
    return bool(storage.tensors) or not all(makes_rows(use.action) for use in storage.writes)


def _lies_in_rows(use: StorageUse, size: int) -> bool:
    each = use.map
    if (
        each.tiled
        or each.is_reversed
        or (each.shape.height > 1 and (each.row_stride < size or each.row_stride % size))
    ):
        return False
    top = each.rows(0, 1).spans()[0]
    return top.start % size + top.size <= size


def _align_rows(storage: Storage) -> None:
    """Pads the rows where a window may have to wrap, if every use goes by them."""
    kernels = [use.action.kernel for use in storage.uses if not use.written]
    if _is_whole(storage) or not any(kernel and kernel.vertical.reach > 1 for kernel in kernels):
        return
    if any(first_row(use) is None for use in storage.uses):
        return
    size = rounded_up(storage.row_size, TILE_ALIGNMENT)
    for use in storage.uses:
        row, within = divmod(use.map.bases[0], storage.row_size)
        use.map = replace(use.map, bases=(row * size + within, 0, 0, 0), row_stride=row_step(use) * size)
    storage.size = storage.rows * size


def _drop_padding(storage: Storage) -> None:
    """Changes NHCWB16 to NHWC where bricks pad the channels, if every use is a box of one array."""
    first = storage.uses[0].map
    element, row_size, brick_size = first.element, first.row_stride, first.brick_stride
    pixel, corners = BRICK * element, []
    if storage.tensors or not (first.bricks and brick_size > 0 and row_size > 0) or row_size % brick_size:
        return
    for each in (use.map for use in storage.uses):
        alike = (each.element, each.row_stride, each.brick_stride) == (element, row_size, brick_size)
        if (
            not (each.bricks and alike)
            or each.tiled
            or each.is_reversed
            or each.bases[0] % pixel
            or brick_size % pixel
        ):
            return
        row, rest = divmod(each.bases[0], row_size)
        brick, rest = divmod(rest, brick_size)
        if rest + each.shape.width * pixel > brick_size:
            return
        corners.append((row, rest // pixel, brick * BRICK))
    pairs = list(zip(storage.uses, corners, strict=True))
    height, width, depth = (max(at[axis] + use.map.shape[axis] for use, at in pairs) for axis in range(3))
    if depth % BRICK == 0 or divided_up(depth, BRICK) * brick_size > row_size:
        return
    storage.size = height * width * depth * element
    for use, (row, column, channel) in pairs:
        use.map = replace(
            use.map,
            bricks=False,
            bases=(((row * width + column) * depth + channel) * element, 0, 0, 0),
            row_stride=width * depth * element,
            column_stride=depth * element,
            brick_stride=element,
        )
