"""Writes a plan back as a model that an Ethos-U runs, and checks it first."""
