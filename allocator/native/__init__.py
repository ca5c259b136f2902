"""Loops over integer arrays: plain Python, compiled by Cython with the C types in each `.pxd`.

Locals are inferred, but for truth values, which the `.pxd` declares with `cython.locals`. A method
declared `noexcept nogil` fails to compile if one of its locals is not a C value, which keeps the
loops fast. Indices are not checked, and division truncates as in C, so never divide a negative
number. Every long loop takes a work budget and can be resumed, so that deadlines and Ctrl-C work.
"""
