"""Importers of model files, and the cycle estimate that they share."""
