"""TFLite models: imported as graphs, and written back with a plan that TFLite Micro follows."""

from allocator.frontends.tflite.importer import OVERLAP_MODES, import_model
from allocator.frontends.tflite.planned import PlannedModel, check_rewritable, planned_model
from allocator.frontends.tflite.verification import Arena, Verification, verify

__all__ = [
    "OVERLAP_MODES",
    "Arena",
    "PlannedModel",
    "Verification",
    "check_rewritable",
    "import_model",
    "planned_model",
    "verify",
]
