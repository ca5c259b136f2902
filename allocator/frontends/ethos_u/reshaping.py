"""Gives elementwise kernels the rows of the layers around them.

Vela reshapes such a kernel to fill its blocks: 48x48x4 may become 24x24x16. Any shape computes the same
while every map is contiguous, but only the neighbours' own rows let a cascade pass through.
"""

from collections.abc import Sequence
from dataclasses import replace

from allocator.base.rounding import rounded_up
from allocator.frontends.ethos_u.accelerators import Shape
from allocator.frontends.ethos_u.commands import BRICK, Axis, FeatureMap, Operation
from allocator.frontends.ethos_u.tracing import Action, Storage

_LARGEST_EXTENT = 2**16


def align_rows(actions: Sequence[Action]) -> None:
    """Spreads each shape from the layers that fix it: along the order of the actions, then against it."""
    free = [action for action in actions if _takes_any_shape(action)]
    pending, shapes = set(free), dict[Storage, Shape]()
    for action in actions:
        for use in (*action.reads, *action.writes):
            if action not in pending and use.map.shape.height > 1 and _is_contiguous(use.map):
                shapes.setdefault(use.storage, use.map.shape)
    for action in (*free, *reversed(free)):
        uses, elements = (*action.reads, *action.writes), action.writes[0].map.shape.elements
        known = [shapes[use.storage] for use in uses if use.storage in shapes]
        shape = next((shape for shape in known if shape.elements == elements), None)
        if shape and action in pending:
            pending.remove(action)
            _reshape(action, shape)
            for use in uses:
                shapes.setdefault(use.storage, shape)


def _is_contiguous(each: FeatureMap) -> bool:
    height, width, depth = each.shape
    pixel = depth * each.element
    pixels_follow = depth == BRICK if each.bricks else width == 1 or each.column_stride == pixel
    return not each.tiled and pixels_follow and (height == 1 or each.row_stride == width * pixel)


def _takes_any_shape(action: Action) -> bool:
    kernel = action.kernel
    if not kernel or kernel.upscale:
        return False
    copies = kernel.operation is Operation.AVERAGE_POOL and kernel.vertical == kernel.horizontal == Axis()
    if not (copies or kernel.operation.elementwise):
        return False
    if "IFM2" in kernel.maps and kernel.settings["IFM2_BROADCAST"] & 7:
        return False
    return all(map(_is_contiguous, kernel.maps.values()))


def _reshape(action: Action, like: Shape) -> None:
    """Gives a kernel that height, and the deepest pixels that divide a row, which fill blocks best."""
    kernel = action.kernel
    assert kernel
    own, row = kernel.maps["OFM"].shape, like.width * like.depth
    depth = next(depth for depth in (own.depth, BRICK, like.depth) if row % depth == 0)
    shape = Shape(like.height, row // depth, depth)
    if own.height == like.height or shape.width > _LARGEST_EXTENT:
        return

    def reshaped(each: FeatureMap) -> FeatureMap:
        return replace(
            each,
            shape=shape,
            bricks=False,
            left_height=shape.height,
            right_height=shape.height,
            left_width=shape.width,
            row_stride=row * each.element,
            column_stride=depth * each.element,
            brick_stride=each.element,
        )

    block = (
        kernel.block if depth == own.depth else kernel.block._replace(depth=rounded_up(min(depth, BRICK), 8))
    )
    action.kernel = replace(kernel, block=block, maps={role: reshaped(m) for role, m in kernel.maps.items()})
    for use in (*action.reads, *action.writes):
        use.map = reshaped(use.map)
