"""Schedules: their liveness, hazards, timing and addresses, and lowering to a plan."""
