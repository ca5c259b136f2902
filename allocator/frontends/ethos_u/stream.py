"""Decodes and encodes what the driver is given: a header, and then the NPU's command stream."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from allocator.frontends.ethos_u.commands import (
    Command,
    Copy,
    Kernel,
    NotUnderstoodError,
    Operation,
    Span,
    Wait,
)
from allocator.frontends.ethos_u.registers import CODES, WIDE, kernel_from, registers_of

_MAGIC = b"COP1"
_CONFIGURE, _STREAM, _PADDING = 1, 2, 5
"""The driver's actions."""
_STOP, _COPY, _WAIT_FOR_COPIES, _WAIT_FOR_KERNELS = 0x00, 0x10, 0x11, 0x12
_LAST_WORD = 0xFFFF << 16 | _STOP
_MOST_WORDS = 2**22
"""The NPU takes a stream of less than 16 MiB."""
_NAMES = {code: name for name, code in CODES.items()}
_OPERATIONS = {operation.value: operation for operation in Operation}


class CommandStream(NamedTuple):
    """A decoded stream."""

    header: bytes
    """The driver's actions before the stream, which name the NPU that it is for."""
    commands: list[Command]
    sizes: list[int]
    """The bytes of each command, with the registers that are set for it."""


def decode(payload: bytes) -> CommandStream:
    """A payload's stream. Raises `NotUnderstoodError` for a command or register that we do not know."""
    if payload[:4] != _MAGIC or len(payload) % 4:
        raise NotUnderstoodError("the driver's payload has an unknown format")
    words, at = struct.unpack(f"<{len(payload) // 4}I", payload), 1
    while at < len(words) and words[at] & 0xFF in (_CONFIGURE, _PADDING):
        at += 3 if words[at] & 0xFF == _CONFIGURE else 1
    if words[at : at + 1] != (_length_word(len(words) - at - 1),) or words[-1] != _LAST_WORD:
        raise NotUnderstoodError("the driver's payload is not one command stream")
    stream, registers, size = CommandStream(payload[: 4 * at], [], []), dict[str, int](), 0
    for code, value in _instructions(words[at + 1 : -1]):
        size += 8 if code & WIDE else 4
        if code in _NAMES:
            registers[_NAMES[code]] = value
            continue
        try:
            stream.commands.append(_command(code, value, registers))
        except KeyError as error:
            raise NotUnderstoodError(f"a command runs before the register {error} is set") from None
        stream.sizes.append(size)
        size = 0
    return stream


def encode(header: bytes, commands: Iterable[Command]) -> bytes:
    """The payload of these commands. As Vela's does, it sets only the registers whose values change."""
    words, held = list[int](), dict[str, int]()
    for command in commands:
        registers, code, parameter = _parts(command)
        for name, value in registers.items():
            if held.get(name) == value:
                continue
            held[name] = value
            if CODES[name] & WIDE:
                words += [CODES[name] | value >> 32 << 16, value & 0xFFFFFFFF]
            else:
                words.append(CODES[name] | value << 16)
        words.append(code | parameter << 16)
    words.append(_LAST_WORD)
    if len(words) >= _MOST_WORDS:
        raise NotUnderstoodError("the command stream is longer than the NPU allows")
    return header + struct.pack(f"<{len(words) + 1}I", _length_word(len(words)), *words)


def _length_word(words: int) -> int:
    return _STREAM | words >> 16 << 8 | (words & 0xFFFF) << 16


def _instructions(words: Iterable[int]) -> Iterator[tuple[int, int]]:
    remaining = iter(words)
    for word in remaining:
        code, value = word & 0xFFFF, word >> 16
        yield code, value << 32 | next(remaining, 0) if code & WIDE else value


def _command(code: int, parameter: int, registers: Mapping[str, int]) -> Command:
    if (code, parameter) in _OPERATIONS:
        return kernel_from(_OPERATIONS[code, parameter], registers)
    if code in (_WAIT_FOR_COPIES, _WAIT_FOR_KERNELS) and parameter < 4:
        return Wait(code == _WAIT_FOR_KERNELS, parameter)
    if (code, parameter) != (_COPY, 0):
        raise NotUnderstoodError(f"the stream has the command {code:#x}, with the parameter {parameter:#x}")

    def side(name: str) -> Span:
        return Span(registers[f"{name}_REGION"], registers[name], registers[name] + registers["DMA0_LEN"])

    return Copy(side("DMA0_SRC"), side("DMA0_DST"))


def _parts(command: Command) -> tuple[Mapping[str, int], int, int]:
    """A command's registers, code and parameter."""
    if isinstance(command, Kernel):
        return registers_of(command), *command.operation.value
    if isinstance(command, Wait):
        return {}, _WAIT_FOR_KERNELS if command.for_kernels else _WAIT_FOR_COPIES, command.allowed
    registers = {"DMA0_LEN": command.source.size}
    for name, span in (("DMA0_SRC", command.source), ("DMA0_DST", command.destination)):
        registers |= {f"{name}_REGION": span.region, name: span.start}
    return registers, _COPY, 0
