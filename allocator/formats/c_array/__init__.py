"""A TFLite model as an array in C or C++ source, as `xxd -i` and TFLite Micro's generator write it."""

SOURCES = (".c", ".cc", ".cpp", ".cxx")
HEADERS = (".hh", ".hpp", ".hxx", ".inc")
"""The endings of files that are included, but for `.h`, which as an output means the plan's header."""
