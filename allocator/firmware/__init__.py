"""Models for the unmodified TFLite Micro runtime: what to plan, the file to ship, and the arena it needs."""

from allocator.firmware.importing import import_model
from allocator.firmware.planned import ModelWriter, PlannedModel

__all__ = ["ModelWriter", "PlannedModel", "import_model"]
