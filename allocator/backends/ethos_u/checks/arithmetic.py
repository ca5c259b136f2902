"""What a kernel computes, bit for bit. It raises `NotUnderstoodError` rather than guess."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.frontends.ethos_u.commands import Kernel, NotUnderstoodError, Operation, Upscale
from allocator.frontends.ethos_u.registers import REVERSED, signed

Values: TypeAlias = NDArray[np.int64]

_DOUBLE, _NATURAL = 0, 2
"""The modes of rounding that Vela uses: TensorFlow Lite's, and half up."""
_SCALE_BYTES = 10
_NO_MAXIMUM = -(2**40)
_AS_INT8, _LAST_TABLE = 3, 23


def is_signed(kernel: Kernel, role: str) -> bool:
    return bool(kernel.settings[f"{role}_PRECISION"] & 1)


def convolved(kernel: Kernel, source: Values, weights: NDArray[np.int16], scales: Sequence[bytes]) -> Values:
    """The scaled sums of a convolution.

    `scales` has each core's records: a bias of 40 bits, a multiplier of 32 and a shift of 6.
    """
    # The sums stay far below 2**53, so floats are exact, and much faster to multiply.
    sums = np.zeros(kernel.maps["OFM"].shape)
    for tap, window in _taps(kernel, _centred(kernel, "IFM", source).astype(float), 0):
        if kernel.operation is Operation.DEPTHWISE:
            sums += window * weights[tap][0]
        else:
            sums += (window.reshape(-1, window.shape[2]) @ weights[tap].astype(float)).reshape(sums.shape)
    records = np.zeros((sums.shape[2], _SCALE_BYTES), np.int64)
    for core, stream in enumerate(scales):
        own = records[core :: len(scales)]
        if len(stream) < own.size:
            raise NotUnderstoodError("a kernel has fewer scales than channels")
        own[...] = np.frombuffer(stream, np.uint8, own.size).reshape(own.shape)
    places = 256 ** np.arange(5)
    totals = sums.astype(np.int64) + (records[:, :5] @ places + 2**39) % 2**40 - 2**39
    if kernel.scales_globally:
        raise NotUnderstoodError("a convolution has one scale for all channels")
    return _scaled(totals, records[:, 5:9] @ places[:4], records[:, 9] & 63, _rounding(kernel, "OFM"))


def pooled(kernel: Kernel, source: Values) -> Values:
    source = _centred(kernel, "IFM", source)
    if kernel.operation is Operation.MAX_POOL:
        largest = np.full(kernel.maps["OFM"].shape, _NO_MAXIMUM)
        for _, window in _taps(kernel, source, _NO_MAXIMUM):
            np.maximum(largest, window, out=largest)
        return largest
    if kernel.operation is Operation.REDUCE_SUM:
        source = source.sum(axis=2, keepdims=True)
    totals = _window_sums(kernel, source)
    if not kernel.scales_globally:
        raise NotUnderstoodError("a pooling kernel has a scale for each channel")
    if not (kernel.vertical.is_padded or kernel.horizontal.is_padded):
        return _scaled_output(kernel, totals)
    # With any padding Vela gives a scale of 1, and the NPU divides by the number of real inputs.
    if kernel.operation is Operation.REDUCE_SUM or kernel.settings["OFM_SCALE"] != 1:
        raise NotUnderstoodError("a pooling kernel has both padding and a scale")
    counts = _window_sums(kernel, np.ones_like(source[:, :, :1]))
    return np.asarray(np.sign(totals) * ((np.abs(totals) + counts // 2) // counts))


def combined(kernel: Kernel, first: Values, second: Values | None) -> Values:
    """The result of an elementwise kernel. Without `second`, a binary one takes its scalar."""
    if kernel.upscale:
        raise NotUnderstoodError("an elementwise kernel upscales its input")
    a, operation = _centred(kernel, "IFM", first), kernel.operation
    if operation is Operation.ABS:
        return _scaled_output(kernel, np.abs(a))
    if operation is Operation.LEAKY_RELU:
        return np.where(a < 0, _scaled_output(kernel, a), a)
    if operation is Operation.LEADING_ZEROS:
        return np.asarray(32 - np.frexp(a % 2**32)[1], np.int64)
    if second is None:
        scalar = kernel.settings["IFM2_SCALAR"]
        second = np.array(signed(scalar, 16) if is_signed(kernel, "IFM2") else scalar)
    b = _centred(kernel, "IFM2", second)
    if kernel.settings["IFM2_BROADCAST"] & REVERSED:
        a, b = b, a
    if operation in (Operation.ADD, Operation.SUB):
        a, b = _on_one_scale(kernel, a, b)
        return _scaled_output(kernel, a + b if operation is Operation.ADD else a - b)
    if operation is Operation.MUL:
        return _scaled_output(kernel, a * b)
    if operation is Operation.SHIFT_RIGHT:
        return _scaled(a, 1, b & 63, _rounding(kernel, "OFM"))
    if operation is Operation.SHIFT_LEFT:
        return a << (b & 31)
    return np.minimum(a, b) if operation is Operation.MIN else np.maximum(a, b)


def activated(kernel: Kernel, values: Values, table: bytes | None) -> Values:
    """Adds the output's zero point, clamps, and looks the result up in the kernel's table if it has one."""
    settings, element = kernel.settings, kernel.maps["OFM"].element
    function, clipping = settings["ACTIVATION"] & 0xFFF, settings["ACTIVATION"] >> 12
    if kernel.uses_own_function or function > _LAST_TABLE:
        raise NotUnderstoodError(f"a kernel has the activation function {function}")
    if clipping != (_AS_INT8 if element == 4 and table else 0):
        raise NotUnderstoodError("a kernel clips its output in an unknown way")
    if element == 4 and table is None:
        return np.clip(values, -(2**31), 2**31 - 1)
    low, high = settings["ACTIVATION_MIN"], settings["ACTIVATION_MAX"]
    if is_signed(kernel, "OFM"):
        low, high = signed(low, 16), signed(high, 16)
    values = np.clip(values + _zero_point(kernel, "OFM"), low, high)
    if table is None:
        return values
    if element == 2:
        # Each of 512 entries has a base and a slope, between which the low 7 bits interpolate.
        entries = np.frombuffer(table, "<i2").reshape(-1, 2).astype(np.int64)[(values >> 7) + 256]
        return np.asarray(entries[..., 0] + (entries[..., 1] * (values & 127) + 64 >> 7))
    lowest = -128 if is_signed(kernel, "OFM") else 0
    return np.frombuffer(table, f"<i{element}").astype(np.int64)[values - lowest]


def _zero_point(kernel: Kernel, role: str) -> int:
    value = kernel.settings[f"{role}_ZERO_POINT"]
    return signed(value, 16) if is_signed(kernel, role) or kernel.maps["IFM"].element == 1 else value


def _centred(kernel: Kernel, role: str, values: Values) -> Values:
    return values if kernel.maps["IFM"].element == 4 else values - _zero_point(kernel, role)


def _rounding(kernel: Kernel, role: str) -> int:
    return kernel.settings[f"{role}_PRECISION"] >> 14


def _taps(
    kernel: Kernel, source: NDArray[Any], padding: int
) -> Iterator[tuple[tuple[int, int], NDArray[Any]]]:
    """For each position in the window, the inputs that all outputs see there."""
    if kernel.upscale:
        source = source.repeat(2, axis=0).repeat(2, axis=1)
    if kernel.upscale is Upscale.ZEROS:
        source[1::2], source[:, 1::2] = 0, 0
    down, across = kernel.vertical, kernel.horizontal
    height, width, _ = kernel.maps["OFM"].shape
    rows, columns = (axis.needed(0, n)[1] - axis.after for axis, n in ((down, height), (across, width)))
    extents = (down.before + rows + down.after, across.before + columns + across.after, source.shape[2])
    padded = np.full(extents, padding, source.dtype)
    padded[down.before :, across.before :][:rows, :columns] = source[:rows, :columns]
    for y in range(down.taps):
        for x in range(across.taps):
            seen = padded[y * down.dilation :: down.stride, x * across.dilation :: across.stride]
            yield (y, x), seen[:height, :width]


def _window_sums(kernel: Kernel, source: Values) -> Values:
    return np.asarray(sum(window for _, window in _taps(kernel, source, 0)))


def _on_one_scale(kernel: Kernel, a: Values, b: Values) -> tuple[Values, Values]:
    """A sum's operands on one scale: both have a 16-bit factor, or one a 32-bit factor and a shift."""
    settings, element = kernel.settings, kernel.maps["IFM"].element
    which = settings["IFM_PRECISION"] >> 8 & 3
    if element == 4:
        return a, b
    if which == 0:
        return a * (settings["OPA_SCALE"] & 0xFFFF), b * (settings["OPB_SCALE"] & 0xFFFF)
    headroom, (shift, factor) = 20 if element == 1 else 15, divmod(settings["OPA_SCALE"], 2**32)

    def finely(values: Values) -> Values:
        return _scaled(values << headroom, factor, shift + headroom, _rounding(kernel, "IFM"))

    return (finely(a), b << headroom - 1) if which == 1 else (a << headroom - 1, finely(b))


def _scaled_output(kernel: Kernel, values: Values) -> Values:
    """The values by the scale that all channels share. Of that, 32-bit inputs get only the shift."""
    if not kernel.scales_globally:
        return values
    shift, factor = divmod(kernel.settings["OFM_SCALE"], 2**32)
    return _scaled(values, 1 if kernel.maps["IFM"].element == 4 else factor, shift, _rounding(kernel, "OFM"))


def _scaled(values: Values, factor: Values | int, shift: Values | int, rounding: int) -> Values:
    """`values * factor / 2**shift`, rounded."""
    factors, shifts = np.asarray(factor), np.asarray(shift)
    if int(np.abs(values).max()) * int(factors.max()) >= 2**62 or shifts.max() > 62:
        values, factors, shifts = (each.astype(object) for each in (values, factors, shifts))
    products, half = values * factors, (1 << shifts) >> 1
    if rounding == _NATURAL:
        result = products + half >> shifts
    elif rounding == _DOUBLE:
        result = products + half + np.where(products < 0, -(2**30), 2**30) * (shifts > 31) >> shifts
    else:
        raise NotUnderstoodError("a kernel rounds in an unknown way")
    return np.asarray(np.clip(result, -(2**62), 2**62), np.int64)
