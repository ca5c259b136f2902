"""Runs Arm's Vela compiler, in a process of its own since it prints and reseeds `random`."""

import subprocess
import sys
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from allocator.base.errors import InputError, MissingExtraError
from allocator.frontends.ethos_u.system import Configuration

TESTED_VERSIONS = ("5.2.0",)
SMALLEST = ("--optimise", "Size")
FASTEST = ("--optimise", "Performance")
WHOLE_LAYERS = (*FASTEST, "--arena-cache-size", str(2**30))
"""The options for the stream that we plan: with room to spare, Vela cuts no layer into stripes."""
_MOST_SECONDS = 600


def installed_version() -> str | None:
    try:
        return metadata.version("ethos-u-vela")
    except metadata.PackageNotFoundError:
        return None


def require() -> None:
    """Raises unless a version of Vela is installed whose streams we have tested."""
    version = installed_version()
    if version is None:
        raise MissingExtraError("a model for an Ethos-U", "ethos-u")
    if version not in TESTED_VERSIONS:
        tested = TESTED_VERSIONS[-1]
        raise InputError(
            f"the streams of Vela {version} are untested; run pip install ethos-u-vela=={tested}"
        )


@lru_cache(maxsize=4)  # Loading and saving compile the same model.
def compiled(model: bytes, configuration: Configuration, options: tuple[str, ...]) -> bytes:
    """The file that `vela` writes for the model."""
    require()
    with TemporaryDirectory() as name:
        folder, ini = Path(name), "Arm/vela.ini"
        (folder / "model.tflite").write_bytes(model)
        if configuration.ini is not None:
            ini = str(folder / "system.ini")
            Path(ini).write_text(configuration.ini, encoding="utf-8")
        command = [
            *(sys.executable, "-m", "ethosu.vela", "model.tflite", "--output-dir", ".", "--config", ini),
            *("--accelerator-config", configuration.accelerator),
            *("--system-config", configuration.system_config),
            *("--memory-mode", configuration.memory_mode),
            *options,
        ]
        try:
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"Vela did not compile it in {_MOST_SECONDS} seconds") from None
        output = folder / "model_vela.tflite"
        if done.returncode or not output.exists():
            said = (done.stderr.strip() or done.stdout.strip()).decode(errors="replace").splitlines()
            cause = said[-1][:300] if said else "it crashed"
            raise InputError(f"Vela cannot compile it ({cause}); --estimate plans it without Vela")
        return output.read_bytes()
