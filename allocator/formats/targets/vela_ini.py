"""Reads the memories of an Ethos-U system from the configuration file of Arm's Vela compiler.

Sram, Dram, OnChipFlash or OffChipFlash          the pool `sram`, `dram` or `flash`
*_ports_used, *_clock_scale                      its bandwidth: their product, times a port's bytes
*_burst_length, *_read_latency, *_write_latency  its burst and latencies
const_mem_area, arena_mem_area                   the homes of constants, and of inputs and outputs
arena_cache_size                                 the capacity of `sram`, a hard limit in every mode

`inherit` is followed. Other keys, such as `*_max_reads`, are ignored.
"""

import configparser
import io
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from allocator.base.errors import InputError
from allocator.formats.files import decode
from allocator.formats.targets.model_file import chosen
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.hardware import Path, Pool
from allocator.problem.target import Target

_POOL_NAMES = {"Sram": "sram", "Dram": "dram", "OnChipFlash": "flash", "OffChipFlash": "flash"}
_PORT_BYTES = {"ethos-u55": 8, "ethos-u65": 16, "ethos-u85": 16}
_ALIGNMENT = 16
FAMILIES = tuple(_PORT_BYTES)


class _Section:
    """A section's options, with those that it inherits."""

    def __init__(self, file: configparser.ConfigParser, kind: str, name: str | None) -> None:
        names = [title.partition(".")[2] for title in file.sections() if title.startswith(f"{kind}.")]
        if not names:
            raise InputError(f"it has no [{kind}.NAME] section, so it is not a configuration for Vela")
        if name is None and len(names) > 1:
            raise InputError(f"choose its {kind.lower().replace('_', ' ')} from {', '.join(names)}")
        self.name = chosen(f"{kind.lower()}s", name, names)
        self._place = f"[{kind}.{self.name}]"
        self._options: dict[str, str] = {}
        title: str | None = f"{kind}.{self.name}"
        seen = set()
        while title is not None:
            if title in seen or not file.has_section(title):
                fault = "leads back to itself" if title in seen else "is not a section"
                raise InputError(f"it inherits from {title!r}, which {fault}", self._place)
            seen.add(title)
            self._options = {**file[title], **self._options}
            title = file[title].get("inherit")

    def word(self, key: str, *choices: str) -> str:
        if key not in self._options:
            raise InputError(f"{key!r} is missing", self._place)
        return str(checked(key, fields.one_of(*choices), self._options[key], self._place))

    def number(self, key: str, rule: fields.Rule, default: int | None) -> Any:
        text = self._options.get(key.lower())
        if text is None:
            return default
        try:
            return checked(key, rule, Decimal(text), self._place)
        except InvalidOperation:
            return checked(key, rule, text, self._place)


def configured(data: bytes, npu: Target, system_config: str | None, memory_mode: str | None) -> Target:
    """The built-in model `npu`, with the file's clock and memories in place of its own."""
    file = _parse(decode(data))
    system, mode = _Section(file, "System_Config", system_config), _Section(file, "Memory_Mode", memory_mode)
    ports = {port: system.word(f"{port.lower()}_port", *_POOL_NAMES) for port in ("Axi0", "Axi1")}
    used = [mode.word(f"{use}_mem_area", *ports) for use in ("const", "arena", "cache")]
    constants, arena, cache = (ports[port] for port in used)
    if cache != "Sram" or arena not in ("Sram", "Dram"):
        cause = f"the cache must be in Sram and the arena in Sram or Dram, not in {cache} and {arena}"
        raise InputError(cause, f"{system.name} with {mode.name}")
    if constants == "Sram" and len(set(used)) > 1:
        cause = "constants can be in Sram only if the arena and the cache are on the same port as they are"
        raise InputError(cause, f"{system.name} with {mode.name}")
    port_bytes = _PORT_BYTES[npu.name.rpartition("-")[0]]
    capacity = mode.number("arena_cache_size", fields.whole(), None)
    pools, paths = [replace(_pool(system, "Sram", port_bytes), capacity=capacity)], []
    if arena == "Dram":
        pools.append(replace(_pool(system, arena, port_bytes), weight=0))
        paths = [Path("dram", "sram"), Path("sram", "dram")]
    elif constants != "Sram":
        pools.append(replace(_pool(system, constants, port_bytes), kind="constant"))
        paths = [Path(_POOL_NAMES[constants], "sram")]
    return replace(
        for_vela(npu, system.name, mode.name, decode(data)),
        description=f"Configured for Vela ({system.name}, {mode.name})",
        clock_hz=system.number("core_clock", fields.real(positive=True), None),
        pools=pools,
        paths=paths,
        constant_pool=_POOL_NAMES[constants],
        io_pool=_POOL_NAMES[arena],
    )


def for_vela(target: Target, system_config: str, memory_mode: str, ini: str | None = None) -> Target:
    """The target, with what Vela must be told of it in its `meta`. Without `ini`, Vela reads Arm's file."""
    return replace(
        target, meta={"vela": {"system_config": system_config, "memory_mode": memory_mode, "ini": ini}}
    )


def _parse(text: str) -> configparser.ConfigParser:
    file = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        file.read_file(io.StringIO(text, newline=None))
    except configparser.MissingSectionHeaderError as error:
        raise InputError("a [section] must come first", f"line {error.lineno}") from None
    except configparser.ParsingError as error:
        raise InputError("this is neither [section] nor key=value", f"line {error.errors[0][0]}") from None
    except configparser.DuplicateSectionError as error:
        raise InputError(f"the section {error.section!r} is repeated", f"line {error.lineno}") from None
    except configparser.DuplicateOptionError as error:
        raise InputError(f"the key {error.option!r} is repeated", f"line {error.lineno}") from None
    return file


def _pool(system: _Section, memory: str, port_bytes: int) -> Pool:
    """One memory of a system as a pool. An option that is left out has the value that Vela gives it."""
    ports = max(1, system.number(f"{memory}_ports_used", fields.whole(), 1))
    bandwidth = port_bytes * ports * system.number(f"{memory}_clock_scale", fields.real(positive=True), 1)
    return Pool(
        _POOL_NAMES[memory],
        alignment=_ALIGNMENT,
        read_bandwidth=bandwidth,
        write_bandwidth=bandwidth,
        read_latency=system.number(f"{memory}_read_latency", fields.whole(), 0),
        write_latency=system.number(f"{memory}_write_latency", fields.whole(), 0),
        burst=system.number(f"{memory}_burst_length", fields.whole(1), 1),
        shared=True,
    )
