"""The devices on which a step can run."""

from collections.abc import Sequence

import torch

from allocator.base.errors import InputError

ALIGNMENTS = {"cpu": 64, "cuda": 512}
"""The multiples in which each device's allocator hands out bytes."""


def device_of(tensors: Sequence[torch.Tensor]) -> torch.device:
    devices = {tensor.device for tensor in tensors} or {torch.device("cpu")}
    if len(devices) > 1 or not all(device.type in ALIGNMENTS for device in devices):
        found = ", ".join(sorted(map(str, devices)))
        raise InputError(f"a step runs on the CPU or on one CUDA device, and its tensors are on {found}")
    return devices.pop()


def default_generator(device: torch.device) -> torch.Generator:
    if device.type == "cpu":
        return torch.default_generator
    return torch.get_device_module(device).default_generators[device.index]
