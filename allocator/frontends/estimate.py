"""Puts an imported model on a target, estimating each op's cycles and traffic from its shapes.

An engine works on one tile of the output at a time. It reads the weights again for each tile of
positions, and a dense layer reads its input again for each tile of channels. Its compute cycles are:

    dense, depthwise   positions * window * depth * channels / macs_per_cycle
    elementwise        positions * window * channels / elements_per_cycle

In the first, `depth` and `channels` are rounded up to the engine's steps. A depthwise layer has a depth of 1,
so most of a wide engine is idle. Elements wider than `element_bytes` take proportionally longer. A dense or
depthwise layer writes, and a depthwise one also reads, in runs of one tile's channels or, with channels
first, of its positions. A dense layer's constant weights are sliced by output channel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from math import ceil, lcm

from allocator.base.errors import InputError
from allocator.base.rounding import divided_up, rounded_up
from allocator.formats.notes import notes_of
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.target import Engine, LayerKind, Target, hardware_fields
from allocator.problem.workload import Op, Operand, Tensor

PLAIN_POOLS = (Pool("scratch", alignment=16), Pool("constants", kind="constant", alignment=16))
"""The pools of an imported graph until it is put on a target."""
SLICE_CHANNELS = 16
"""A slice of weights holds a multiple of this many output channels."""
USUAL_SLICES = 8
MOST_SLICES = 64
ASSUMED_ROOM = 64 * 1024
"""Stands for the fast memory's capacity where the target has none."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """The arithmetic of one op, which makes `positions * channels` output elements.

    - `dense` (convolution, matrix product): each takes `window * depth` multiply-accumulates.
    - `depthwise` (also pooling and reductions): each takes `window` elements of its own channel.
    - `elementwise`: each takes `window` steps; 0 for an op that only moves data.

    A 3x3 convolution from 8 channels to 1x24x24x16 is
    `Layer(kind="dense", positions=576, channels=16, window=9, depth=8, weights="filter")`.
    """

    kind: LayerKind
    positions: int
    """Batch, rows and columns of the output, multiplied."""
    channels: int = 1
    window: int = 1
    depth: int = 1
    weights: str | None = None
    """The input that holds the filter, or a matrix product's right side."""
    channels_last: bool = True
    updated: Fraction = Fraction(1)
    """The share of its output that a scatter changes. On a required overlap, it touches no more."""


def estimated(target: Target, instance: Instance, layers: Mapping[str, Layer]) -> Instance:
    """An imported graph on the target, whose pools replace any that the importer gave it.

    `layers` is keyed by op name; an op without one counts as elementwise. An op with `overlaps`
    keeps them, and so is not sliced.
    """
    alignment = lcm(*(pool.alignment for pool in instance.pools if pool.kind == "scratch"))
    ops = [_timed(target, instance, op, layers.get(op.name)) for op in instance.ops or ()]
    hint = {} if instance.has_windows else {"may_cascade": True}
    note = f"Cycles on {target.name} are estimated from the ops' shapes."
    if any(op.parts > 1 for op in ops):
        note += " Weights that are sliced must be stored one output channel after another."
    return replace(
        instance,
        **hardware_fields(target, vars(instance)),
        tensors=[_at_home(target, instance, tensor, alignment) for tensor in instance.tensors],
        ops=ops,
        meta={**(instance.meta or {}), "notes": [*notes_of(instance), note], **hint},
    )


def _at_home(target: Target, instance: Instance, tensor: Tensor, alignment: int) -> Tensor:
    homes = {"constant": target.constant_pool, "input": target.io_pool, "output": target.io_pool}
    home = homes.get(instance.kinds[tensor.name])
    return replace(tensor, pools=None, home=home, offset=None, alignment=lcm(tensor.alignment, alignment))


def _timed(target: Target, instance: Instance, op: Op, layer: Layer | None) -> Op:
    engine = _engine_for(target, layer.kind if layer else "elementwise")
    written = instance.tensor_named[op.outputs[0].tensor].size if op.outputs else 0
    layer = layer or Layer(kind="elementwise", positions=divided_up(written, engine.element_bytes))
    element_bytes = max(1, written // max(1, layer.positions * layer.channels))
    shares = _channels_by_part(target, engine, instance, op, layer)
    cycles = [_compute_cycles(engine, layer, channels, element_bytes) for channels in shares]
    run = _run(engine, layer, shares[0], element_bytes)
    cache = next((overlap.input for overlap in op.overlaps if overlap.required), None)
    written_share = layer.updated if cache else 1

    def read(operand: Operand) -> Operand:
        tensor = instance.tensor_named[operand.tensor]
        if tensor.name == cache:  # It is not brought to the engine, which sends out only what changes.
            return Operand(tensor.name, passes=0)
        if layer.kind == "elementwise":
            return Operand(tensor.name, pools=engine.input_pools)
        if tensor.name == layer.weights:
            passes = max(1, divided_up(layer.positions, engine.tile_positions))
            slices = _slices(tensor.size, shares)
            return Operand(tensor.name, pools=engine.weight_pools, passes=passes, slices=slices)
        if tensor.kind == "constant":
            return Operand(tensor.name, pools=engine.weight_pools)
        if layer.kind == "depthwise":
            return Operand(tensor.name, pools=engine.input_pools, run=run)
        passes = sum(divided_up(channels, engine.tile_channels) for channels in shares)
        return Operand(tensor.name, pools=engine.input_pools, passes=max(1, passes))

    return Op(
        op.name,
        [replace(read(operand), window=operand.window) for operand in op.inputs],
        [
            Operand(each.tensor, pools=None if cache else engine.output_pools, run=run, passes=written_share)
            for each in op.outputs
        ],
        cycles=ceil(written_share * cycles[0]) if len(cycles) == 1 else 0,
        part_cycles=cycles if len(cycles) > 1 else None,
        engine=engine.name,
        after=op.after,
        overlaps=op.overlaps,
        views=op.views,
        stripe_cycles=engine.stripe_cycles if op.has_windows else 0,
        recompute=op.recompute and len(cycles) == 1,
        meta=op.meta,
    )


def _engine_for(target: Target, kind: LayerKind) -> Engine:
    for engine in target.engines:
        if kind in engine.layers:
            return engine
    raise InputError(f"it has no engine for {kind} layers; add one to 'engines'", f"target {target.name!r}")


def _compute_cycles(engine: Engine, layer: Layer, channels: int, element_bytes: int) -> int:
    steps = layer.positions * layer.window * divided_up(element_bytes, engine.element_bytes)
    if layer.kind == "elementwise":
        return ceil(steps * channels / Fraction(engine.elements_per_cycle))
    depth = rounded_up(layer.depth, engine.depth_step)
    channels = rounded_up(channels, engine.channel_step)
    return ceil(steps * depth * channels / Fraction(engine.macs_per_cycle))


def _channels_by_part(target: Target, engine: Engine, instance: Instance, op: Op, layer: Layer) -> list[int]:
    """The channels of each part: one tile's, within limits, or fewer if a slice would crowd its pool."""
    weights = instance.tensor_named[layer.weights] if layer.weights else None
    reached = engine.weight_pools or [pool.name for pool in target.pools]
    filled = {path.destination for path in target.paths if path.destination in reached}
    if layer.kind != "dense" or op.overlaps or not filled or weights is None or weights.kind != "constant":
        return [layer.channels]
    if not 0 < layer.channels <= weights.size:
        return [layer.channels]
    room = min((p.capacity for p in target.pools if p.name in filled and p.capacity), default=ASSUMED_ROOM)
    usual = min(USUAL_SLICES, divided_up(layer.channels, engine.tile_channels))
    # Two halves should leave half of the room to everything else.
    parts = min(MOST_SLICES, max(usual, divided_up(4 * weights.size, room)))
    share = divided_up(layer.channels, parts * SLICE_CHANNELS) * SLICE_CHANNELS
    return [min(share, layer.channels - first) for first in range(0, layer.channels, share)]


def _slices(size: int, shares: Sequence[int]) -> list[int] | None:
    if len(shares) == 1:
        return None
    ends = [size * sum(shares[:part]) // sum(shares) for part in range(len(shares) + 1)]
    return [end - start for start, end in pairwise(ends)]


def _run(engine: Engine, layer: Layer, channels: int, element_bytes: int) -> int | None:
    """The contiguous bytes in a tile of the output, or `None` if tiles follow each other in memory."""
    tile, whole = (
        (min(engine.tile_channels, channels), layer.channels)
        if layer.channels_last
        else (engine.tile_positions, layer.positions)
    )
    return tile * element_bytes if layer.kind != "elementwise" and tile < whole else None
