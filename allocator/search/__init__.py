"""The searches and bounds, with a package for each subproblem. They read only the graph's tables."""
