"""Models for the unmodified TFLite Micro runtime: what to plan, the file to ship, and the arena it needs."""

from allocator.firmware.importing import import_model
from allocator.firmware.planned import PlannedModel, planned_model
from allocator.firmware.recovery import check_rewritable, is_rewritable
from allocator.firmware.verification import Verification, verify

__all__ = [
    "PlannedModel",
    "Verification",
    "check_rewritable",
    "import_model",
    "is_rewritable",
    "planned_model",
    "verify",
]
