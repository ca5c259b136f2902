"""A TFLite model as an array in C or C++ source, as `xxd -i` and TFLite Micro's generator write it."""

SOURCES = (".c", ".cc", ".cpp", ".cxx")
HEADERS = (".hh", ".hpp", ".hxx", ".inc")
