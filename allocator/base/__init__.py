"""What every layer uses: errors, text, time budgets and threads."""
