"""A plan lowered to the bytes that each command touches, and what follows from those."""
