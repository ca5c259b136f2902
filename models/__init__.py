"""Hardware models, as data. Installed as `allocator.models`."""
