"""Searches for a sequence of runs, in which tasks repeat so that their outputs need not stay in memory."""
