"""What each counted unit of work takes, in seconds on a typical core.

Searches report their work to the deadline in these units, which is the only clock in reproducible mode.
They also size batches, and the time that is kept back to finish.
"""


class Seconds:
    # Packing one pool.

    # Assigning pools, and the baselines.

    # Ordering ops.

    # Scheduling transfers.

    # CP-SAT.
    IMPORT_CPSAT = 0.6

    # Finishing a solve.

    # Explanations and Pareto fronts.

    # The command line.
