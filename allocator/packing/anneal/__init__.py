"""Simulated annealing over the order of a first fit."""
