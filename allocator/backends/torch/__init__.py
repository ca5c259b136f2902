"""A PyTorch training step that runs as planned. Its modules import `torch`, so they are loaded on demand."""
