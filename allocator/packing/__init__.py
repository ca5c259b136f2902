"""Dynamic storage allocation: offsets in one pool, with lifetimes fixed. `solve` is the entry point."""
