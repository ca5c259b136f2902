"""Models for the unmodified TFLite Micro runtime: what to plan, the file to ship, and the arena it needs."""

from allocator.backends.tflm.importing import import_model
from allocator.backends.tflm.planned import ModelWriter, PlannedModel

__all__ = ["ModelWriter", "PlannedModel", "import_model"]
