"""Finds a target by its name or its file."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path

from allocator.base.errors import InputError, suggestion
from allocator.formats.files import FileName, ending, error_context, read_bytes
from allocator.formats.targets import model_file, vela_ini
from allocator.formats.targets.model_file import ModelFile, chosen
from allocator.problem import fields
from allocator.problem.fields import checked
from allocator.problem.target import Target

MOST_BYTES = 2**18


@cache
def _shipped() -> dict[str, ModelFile]:
    """Each built-in target's name, and the file that describes it."""
    found = {}
    for file in sorted(files("allocator.models").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".json"):
            model = model_file.parse(file.read_bytes(), file.name)
            found.update(dict.fromkeys(model.accelerators or [model.base["name"]], model))
    return found


def built_in() -> list[Target]:
    """Every built-in target, in its default configuration."""
    return [load_target(name) for name in _shipped()]


def load_target(
    name_or_path: FileName,
    *,
    system_config: str | None = None,
    memory_mode: str | None = None,
    accelerator: str | None = None,
) -> Target:
    """A built-in target, a hardware model in a `.json` file, or a system in Vela's `.ini` file.

    >>> load_target("ethos-u65-512", memory_mode="Dedicated_Sram_256KB").pools[0].capacity
    262144
    """
    choices = {"system_config": system_config, "memory_mode": memory_mode, "accelerator": accelerator}
    for key, choice in choices.items():
        checked(key, fields.optional(fields.name), choice)
    with error_context(name_or_path):
        if ending(name_or_path) == ".json":
            model = model_file.parse(read_bytes(name_or_path, MOST_BYTES), Path(name_or_path).stem)
            return model.target(accelerator, system_config, memory_mode)
        if ending(name_or_path) == ".ini":
            data = read_bytes(name_or_path, MOST_BYTES)
            return vela_ini.configured(data, _ethos_u(accelerator), system_config, memory_mode)
        name = os.fspath(name_or_path).lower()
        if name not in _shipped():
            hint = suggestion(name, _shipped())
            cause = f"a target is a .json or .ini file, or one of {', '.join(_shipped())}{hint}"
            raise InputError(cause)
        if accelerator is not None and accelerator.lower() != name:
            raise InputError(f"it is an accelerator already, so it cannot also be {accelerator!r}")
        model = _shipped()[name]
        target, setup = model.configured(name if model.accelerators else None, system_config, memory_mode)
        return vela_ini.for_vela(target, *setup) if name.startswith(vela_ini.FAMILIES) else target


def as_target(given: Target | FileName | None) -> Target | None:
    """The target that an argument of the library gives, as itself or by its name or file."""
    return given if given is None or isinstance(given, Target) else load_target(given)


def _ethos_u(accelerator: str | None) -> Target:
    names = [name for name in _shipped() if name.startswith(vela_ini.FAMILIES)]
    if accelerator is None:
        raise InputError(f"choose its accelerator from {', '.join(names)}")
    return load_target(chosen("accelerators", accelerator, names))
