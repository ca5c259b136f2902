VERSION = "0.1.0"
FORMAT_VERSION = 1
"""The version of instances, plans and hardware models."""
