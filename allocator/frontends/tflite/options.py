"""What the user says of the runtime that will run a model, and what follows from that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, get_args

from allocator.base import sdks
from allocator.base.errors import InputError
from allocator.base.kernel_sets import KernelSet, OverlapMode
from allocator.frontends.tflite import cmsis_nn, esp_nn
from allocator.problem import fields

OVERLAP_MODES, KERNEL_SETS = get_args(OverlapMode), get_args(KernelSet)


class Build(NamedTuple):
    """A build of TFLite Micro, as far as its arena depends on that."""

    kernels: str
    pointer: int = 4
    """The bytes of a pointer."""
    recording: bool = False
    """Whether it has the larger allocator that records what it does."""
    compression: bool = False
    """Whether it is built to read compressed tensors, as it must be for a model that has any."""

    @property
    def name(self) -> str:
        return "host" if self.recording else self.kernels


HOST = Build("reference", 8, recording=True, compression=True)
"""The interpreter of the `tflite-micro` package."""
DEVICES = {
    "reference": Build("reference"),
    # Plain C is also what a test on a 64-bit host runs, so its figure covers both.
    cmsis_nn.PLAIN: Build(cmsis_nn.PLAIN, 8),
    cmsis_nn.DSP: Build(cmsis_nn.DSP),
    cmsis_nn.MVE: Build(cmsis_nn.MVE),
    esp_nn.GENERIC: Build(esp_nn.GENERIC),
    esp_nn.S3: Build(esp_nn.S3),
}

_RULES = {
    "overlap": fields.one_of(*OVERLAP_MODES),
    "keep_inputs": fields.flag,
    "kernels": fields.optional(fields.one_of(*KERNEL_SETS)),
    "arena_size": fields.optional(fields.whole(0, units=True)),
    "stream_input": fields.flag,
    "keep_order": fields.flag,
    "verify": fields.flag,
}


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """The arguments of `allocator.load` that are only for TFLite models, and two of the command's flags."""

    overlap: str = "none"
    keep_inputs: bool = False
    kernel_scratch: Mapping[str, int] = field(default_factory=dict)
    kernels: str | None = None
    arena_size: int | None = None
    sdk: str | None = None
    stream_input: bool = False
    keep_order: bool = False
    verify: bool = False

    def __post_init__(self) -> None:
        fields.normalise(self, "", _RULES)
        fields.checked("sdk", sdks.age_of, self.sdk)
        if self.stream_input and self.keep_inputs:
            raise InputError("--keep-inputs cannot keep an input that --stream-input never holds whole")
        if self.overlap == "tflm-reference" and self.kernels in cmsis_nn.VARIANTS:
            raise InputError(
                "--overlap tflm-reference gives wrong outputs with CMSIS-NN; use --overlap cmsis-nn"
            )
        if self.overlap != "none" and self.kernels in esp_nn.VARIANTS:
            raise InputError(f"--overlap {self.overlap} is not safe with ESP-NN; leave it out")
        if self.sdk == sdks.WITH_ESP_NN and not self.may_run_esp_nn:
            raise InputError(
                f"--sdk {self.sdk} runs ESP-NN, so it takes neither --overlap nor CMSIS-NN's kernels"
            )

    def to_dict(self) -> dict[str, object]:
        """The options as an instance records them."""
        return asdict(replace(self, kernel_scratch={op: int(n) for op, n in self.kernel_scratch.items()}))

    @property
    def age(self) -> sdks.Age:
        """The oldest runtimes that must run the model."""
        return sdks.age_of(self.sdk)

    @property
    def _allowed_kernels(self) -> tuple[str, ...]:
        """The kernels that the user names, or else all that the overlaps allow."""
        if self.kernels:
            return (self.kernels,)
        return {"tflm-reference": ("reference",), "cmsis-nn": cmsis_nn.VARIANTS}.get(
            self.overlap, KERNEL_SETS
        )

    @property
    def possible_kernels(self) -> tuple[str, ...]:
        """The kernels that may run the model. It must be no worse than it came with any of them."""
        allowed = self._allowed_kernels
        if self.age != sdks.CURRENT and set(allowed) <= set(cmsis_nn.VARIANTS):
            return (*allowed, "reference")  # An older CMSIS-NN leaves more ops to those.
        return allowed

    @property
    def reserved_kernels(self) -> tuple[str, ...]:
        """The kernels for whose scratch the plan has room. The runtime fits in any other's where it can."""
        possible = self.possible_kernels
        return ("reference",) if possible == KERNEL_SETS and not self.keep_inputs else possible

    @property
    def may_run_cmsis_nn(self) -> bool:
        return any(kernels in cmsis_nn.VARIANTS for kernels in self.possible_kernels)

    @property
    def may_run_esp_nn(self) -> bool:
        """Whether ESP-NN may run the model.

        Only CMSIS-NN and overlaps rule it out, since `reference` also stands for kernels that are not named.
        """
        return self.overlap == "none" and self.kernels not in cmsis_nn.VARIANTS

    @property
    def measures(self) -> bool:
        """Whether the arena that `--verify` finds on the host counts, beside the estimates."""
        return self.verify and "reference" in self._allowed_kernels and not self.stream_input

    @property
    def estimated_builds(self) -> list[Build]:
        """The builds whose largest estimate is the least arena that is reported and limited."""
        builds = [DEVICES[kernels] for kernels in self.possible_kernels]
        if not self.kernels and "reference" in self._allowed_kernels:
            builds.append(HOST)
        return builds

    @property
    def possible_builds(self) -> list[Build]:
        builds = self.estimated_builds
        return [*builds, HOST] if self.measures and HOST not in builds else builds

    @property
    def planned_builds(self) -> list[Build]:
        """The builds whose largest arena is minimised."""
        return [build for build in self.possible_builds if build.kernels in self.reserved_kernels]
