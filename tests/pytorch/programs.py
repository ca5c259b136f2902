"""Modules for the tests, and ExecuTorch's real runtime."""

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge
from executorch.runtime import Runtime


class Function(torch.nn.Module):
    """A function as a module. It gets the module first, which has those attributes."""

    def __init__(self, function, *, buffers=None, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)
        for name, value in (buffers or {}).items():
            self.register_buffer(name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def lowered(exported, planning, **config):
    return to_edge(exported).to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning, **config))


def arena_sizes(program):
    return program.executorch_program.execution_plan[0].non_const_buffer_sizes


def results(program, *calls):
    """The outputs of each call, one after another on the same method."""
    method = Runtime.get().load_program(program.buffer).load_method("forward")
    return [[output.clone() for output in method.execute(inputs)] for inputs in calls]
