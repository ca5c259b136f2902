"""The names by which users say which of TFLite Micro's kernels will run a model."""

from typing import Literal, TypeAlias

OverlapMode: TypeAlias = Literal["none", "tflm-reference", "cmsis-nn"]
KernelSet: TypeAlias = Literal["reference", "cmsis-nn", "cmsis-nn-dsp", "cmsis-nn-mve", "esp-nn", "esp-nn-s3"]
