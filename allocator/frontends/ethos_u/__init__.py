"""Reads the command streams that Arm's Vela compiles for an Ethos-U55 or U65, as an instance."""
