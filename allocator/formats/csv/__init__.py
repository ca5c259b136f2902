"""Live ranges and their plans as MiniMalloc's CSV."""
