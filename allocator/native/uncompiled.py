"""Stands in for the `cython` module where a kernel runs as plain Python without it."""

from contextlib import nullcontext

compiled = False
nogil = nullcontext()
