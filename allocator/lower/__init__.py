"""Turns decisions into a plan: commands, the waits between them, and their timing."""
