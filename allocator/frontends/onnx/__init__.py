"""ONNX models, imported as graphs. Only the child process imports the modules that need `onnx`.

- Initializers, and standard ops on constants or static shapes, become constants. External weights are sized
  from their shapes, and their files are never opened. Types of less than a byte are packed.
- An initializer that is also an input is a constant, whose values give shapes, unless its shape is symbolic.
- Local functions are inlined, with their default attributes and their own operator sets.
- `If`, `Loop` and `Scan` are one op each, which reads what its subgraphs do. An `If` has the larger branch's
  outputs, unless its condition is a constant that the caller cannot override. A loop-carried value has its
  largest size in any iteration, and a scan output one row for each iteration.
- onnxruntime's own ops, such as `QLinearAdd`, are sized by its shape inference. Other ops outside the core
  set have outputs of at most the shapes that the model declares.
- An output that nothing reads has a buffer for the time of its op or, if its size is unknown, only a note.
  Any other value of unknown size, a string or a sequence is an error that names it and the remedy.
- A `Shape` of a tensor whose size depends on the data is not folded.
"""

from allocator.frontends.onnx.importer import import_model

__all__ = ["import_model"]
