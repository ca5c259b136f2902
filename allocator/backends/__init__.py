"""Back ends: what turns a plan into something that a toolchain runs."""
