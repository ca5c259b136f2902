"""TFLite models: read, imported as graphs, and written; and how TFLite Micro lays out their arenas."""
