"""PyTorch graphs, imported as instances. Most modules here import `torch`, so they are loaded on demand."""
