"""The flags that shape an instance, and the loading that obeys them. All commands share them."""

import sys
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

from allocator.api import loading
from allocator.api.loading import FORMAT_OF_OPTION, Source
from allocator.base import sdks
from allocator.base.errors import InputError, suggestion
from allocator.base.kernel_sets import KernelSet, OverlapMode
from allocator.cli import values
from allocator.formats.files import MOST_TEXT_BYTES, error_context, read_stream
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance

if TYPE_CHECKING:
    from allocator.problem.target import Target

FILE_HELP = (
    "a .json, .csv, .tflite or .onnx file, a TFLite model as a C array, or - for JSON on standard input"
)
_CONFIGURATION = ("system_config", "memory_mode", "accelerator")


def declare(parser: ArgumentParser, *, arena: bool = False) -> _ArgumentGroup:
    """Returns the group of flags for .tflite, to which a command may add. `arena` adds `--arena-size`."""
    add = parser.add_argument_group("the instance").add_argument
    add(
        "--capacity",
        action="append",
        type=values.named(values.size, name_needed=False),
        metavar="[POOL=]BYTES",
        help="a pool's limit, such as 65536, 256K or sram=1MiB; may be repeated. "
        "With no POOL it limits a target's main memory, or else the only pool that counts toward the peak. "
        "For a .tflite with no target, that is only the arena's head",
    )
    add("--keep-order", action="store_true", help="keep the ops of each engine in file order")
    add(
        "--events",
        type=values.count(1, 2**31),
        metavar="N",
        help="the events of each ordered pair of engines, whatever the file or the target says",
    )
    add("--target", metavar="NAME|FILE", help="the hardware model for an input that has no pools")
    declare_configuration(parser)
    add = parser.add_argument_group("for model files").add_argument
    add(
        "--cascade",
        action="store_true",
        help="also run ops a few rows at a time: on a --target through rings, and on TFLite Micro as loops",
    )
    add("--views", action="store_true", help="let reshapes, slices, splits and concatenations share bytes")
    for_tflite = parser.add_argument_group("for .tflite")
    add = for_tflite.add_argument
    add(
        "--overlap",
        choices=get_args(OverlapMode),
        help="let ops write over their inputs where those kernels allow it, which is UNSAFE with any others "
        "(default: none)",
    )
    add(
        "--kernels",
        choices=get_args(KernelSet),
        help="reserve their scratch, and report the arena that they need",
    )
    parser.set_defaults(arena_size=None)
    if arena:
        add(
            "--arena-size",
            type=values.size,
            metavar="BYTES",
            help="a limit on the whole arena, head and tail",
        )
    add(
        "--sdk",
        metavar="NAME|DATE",
        help="the oldest runtime that must run the loops: a date of TFLite Micro, such as 2024-06-30, or "
        f"one of {', '.join(sorted(sdks.AGE_OF))} (default: {sdks.CURRENT.since})",
    )
    add(
        "--stream-input",
        action="store_true",
        help="ask the application for the input's rows, through an op that -o NAME.h writes; "
        "implies --cascade",
    )
    add(
        "--estimate",
        action="store_true",
        help="with --cascade on an Ethos-U, plan the model's own ops for your compiler, and not Vela's",
    )
    add("--keep-inputs", action="store_true", help="keep the model's inputs intact across an invocation")
    add(
        "--kernel-scratch",
        action="append",
        type=values.named(values.size),
        metavar="OP=BYTES",
        help="the scratch memory that your kernel for OP asks for; may be repeated",
    )
    add = parser.add_argument_group("for .onnx").add_argument
    add(
        "--dim",
        dest="dims",
        action="append",
        type=values.named(values.count(0, 2**48)),
        metavar="NAME=N",
        help="the value of a symbolic dimension; may be repeated",
    )
    add(
        "--in-place",
        action="store_true",
        help="let elementwise ops, softmax and scatters write over their inputs",
    )
    add(
        "--channels-last",
        action="store_true",
        help="your compiler stores images so, which lets --cascade stripe convolutions and pooling",
    )
    return for_tflite


def declare_as_for_solve(parser: ArgumentParser) -> None:
    """Declares the flags of a command that must arrive at the very instance that `solve` did."""
    declare(parser, arena=True).add_argument(
        "--time-limit", type=values.seconds, metavar="S", help="has no effect, since nothing is searched"
    )


def declare_configuration(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("for a target").add_argument
    add("--system-config", metavar="NAME", help="its system configuration, as in vela.ini")
    add("--memory-mode", metavar="NAME", help="its memory mode, such as Shared_Sram")
    add("--accelerator", metavar="NAME", help="its accelerator, such as ethos-u55-128")


def read(file: str) -> Source:
    if file != "-":
        return loading.read_source(file)
    with error_context("standard input"):
        if sys.stdin is None:
            raise InputError("it is closed")
        return Source("standard input", ".json", read_stream(sys.stdin.buffer, MOST_TEXT_BYTES))


def target_of(options: Namespace) -> "Target | None":
    configuration = {key: getattr(options, key) for key in _CONFIGURATION}
    if options.target is not None:
        from allocator.formats.targets import load_target

        return load_target(options.target, **configuration)
    if given := [key for key in configuration if configuration[key] is not None]:
        raise InputError(f"{_flag(given[0])} needs --target")
    return None


def _flag(option: str) -> str:
    return "--dim" if option == "dims" else f"--{option.replace('_', '-')}"


def _options_for_models(options: Namespace) -> dict[str, Any]:
    """The arguments of `load` that flags give for model files. A repeated `NAME=N` becomes a mapping."""
    given = {}
    for option in FORMAT_OF_OPTION:
        value = getattr(options, option)
        if value is not None and value is not False and (option, value) != ("overlap", "none"):
            given[option] = dict(value) if isinstance(value, list) else value
    return given


class Loader:
    """Refuses a flag that applies to none of the files, and gives each file those that apply to it."""

    def __init__(self, options: Namespace, files: Sequence[str]) -> None:
        self._options, self._alone = options, len(files) == 1
        self._given = _options_for_models(options)
        formats = {loading.format_of(file) for file in files}
        for option, kinds in FORMAT_OF_OPTION.items():
            if option in self._given and formats.isdisjoint(kinds):
                raise InputError(f"{_flag(option)} is only for {' and '.join(kinds)} files")
        self._capacities: list[tuple[str, int]] = options.capacity or []
        self._target = target = target_of(options)
        if target:  # Before any import, which may size its slices by the capacities.
            self._target = replace(target, pools=self._limited(target.pools, target.capacity_pool))

    def load(self, source: Source) -> Instance:
        options = self._options
        suited = {key: value for key, value in self._given.items() if source.format in FORMAT_OF_OPTION[key]}
        instance = loading.load(
            source,
            target=self._target,
            keep_order=options.keep_order,
            verify=getattr(options, "verify", False),
            **suited,
        )
        with error_context(source.file):
            if self._capacities and not self._target:
                instance = replace(instance, pools=self._limited(instance.pools))
            if options.events and (instance.ops is not None or self._alone):
                instance = replace(instance, events=options.events)
            if options.keep_order and instance.ops is not None:
                instance = replace(instance, reorder=False)
            elif options.keep_order and self._alone:
                raise InputError("--keep-order is only for graphs; live ranges have their order already")
        return instance

    def _limited(self, pools: Sequence[Pool], main: str | None = None) -> list[Pool]:
        names = [pool.name for pool in pools]
        counted = [pool.name for pool in pools if pool.peak_weight or len(pools) == 1]
        main = main or (counted[0] if len(counted) == 1 else None)
        capacities = {}
        for given, size in self._capacities:
            if not (name := given or main):
                example = f"{(counted or names)[0]}={size}"
                raise InputError(f"say which of {', '.join(names)} is meant, as in {example}", "--capacity")
            if name not in names:
                near = suggestion(name, names) or f"; the pools are {', '.join(names)}"
                raise InputError(f"unknown pool {name!r}{near}", "--capacity")
            capacities[name] = size
        return [replace(pool, capacity=capacities.get(pool.name, pool.capacity)) for pool in pools]
