"""Plans as C."""
