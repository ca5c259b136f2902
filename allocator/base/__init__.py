"""What every layer uses: errors, text, rounding, time budgets and threads."""
