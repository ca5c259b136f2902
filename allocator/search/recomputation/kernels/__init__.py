"""The compiled loops of the search for a sequence of runs."""
