"""Models for the unmodified TFLite Micro runtime: what to plan, the file to ship, and the arena it needs."""
