"""Checks a compiled model from its bytes alone. Nothing here knows the plan, or how streams are written."""
