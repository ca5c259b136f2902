"""A TFLite model as an array in C or C++ source, as `xxd -i` and TFLite Micro's generator write it."""

from allocator.formats.c_array.array_file import ArrayFile
from allocator.formats.c_array.leftovers import warnings_about
from allocator.formats.c_array.reading import parse
from allocator.formats.c_array.syntax import HEADERS, SOURCES
from allocator.formats.c_array.writing import render

__all__ = ["HEADERS", "SOURCES", "ArrayFile", "parse", "render", "warnings_about"]
