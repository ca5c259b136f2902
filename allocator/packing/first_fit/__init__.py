"""First fit: each buffer in turn at the lowest free offset."""
