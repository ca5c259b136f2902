"""Says, in the user's terms, what sets a plan's peak or why there is no plan."""
