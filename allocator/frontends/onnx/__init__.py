"""ONNX models, imported as graphs. Only the child process imports the modules that need `onnx`."""

from allocator.frontends.onnx.importer import import_model

__all__ = ["import_model"]
