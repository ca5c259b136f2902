"""What each counted unit of work takes, in seconds on a typical core.

Searches report their work to the deadline in these units, which is the only clock in reproducible mode.
They also size batches, and the time that is kept back to finish.
"""


class Seconds:
    # Kernels.
    UNCOMPILED_SLOWDOWN = 200  # A factor, for a kernel that runs as plain Python.

    # Packing one pool.
    PACK_CALL, PACK_BUFFER, PACK_CONFLICT = 3e-4, 1.5e-6, 1e-7
    FIRST_FIT_CALL, FIRST_FIT_BUFFER, FIRST_FIT_STEP = 1e-4, 2e-7, 3e-9
    SKYLINE_BUFFER, SKYLINE_STEP, LOWEST_FIRST_STEP = 3e-7, 8e-9, 2e-9
    SORT_BUFFER = 1e-7
    LEX_BFS_STEP = 1e-7
    BRANCHING_SET_UP, BRANCHING_EDGE, BRANCHING_BATCH, BRANCHING_STEP = 3e-4, 2e-8, 2e-5, 1.3e-9
    TIME_WINDOW, TIME_WINDOW_BUFFER = 1e-3, 2e-8
    BREAKOUT_STEP = 2e-8
    FUSE_CALL, FUSE_BUFFER = 5e-4, 5e-6

    # Assigning pools, and the baselines.
    POOL_BOUND_TENSOR = 5e-7
    CLIQUE_NEIGHBOUR = 1e-7
    LAGRANGIAN_STEP, LAGRANGIAN_CELL = 1e-4, 4e-8
    FILL_BUFFER = 2e-6
    POOL_ANNEALING_RUN, POOL_ANNEALING_BUFFER, POOL_ANNEALING_STEP = 1e-3, 1e-6, 4e-9
    HILL_CLIMB_ATTEMPT = 1e-4
    PASS_TENSOR = 4e-6  # Before a pass over live ranges can look at the deadline.

    # Ordering ops.
    ORDER_STEP = 5e-9  # One step of any ordering kernel.
    ORDER_OP = 1e-5  # One pass over the graph in Python, for each op.
    PEAK_BOUND_TENSOR = 4e-5

    # Scheduling transfers.
    ANNEAL_STEP = 9e-8  # To build and time one step in the kernel.
    LIST_STEP = 6e-7  # The same, at addresses.
    CONTENTION_STEP = 6e-8
    LOWER_STEP = 5e-5  # To pack and time one step in Python.
    LIST_MODE = 1e-4
    TRY_MODE = 5e-6

    # Recomputation.
    SEQUENCE_BATCH, SEQUENCE_STEP = 2e-5, 4e-9
    PROBE_OP = 3e-5  # The least annealing that shows whether repeats are of use.
    PACK_RUN = 1e-5  # For the few greedy passes that pack most sequences.
    SEQUENCE_OP = 3e-5  # One pass over the graph in Python, for each op.

    # Cascades.
    CASCADE_OP = 2e-4  # To add one op to a run, and price the result.
    ROUTE_EDGE = 2e-6  # For each edge, to find one family of shortest paths.
    FINISH_STRIPE = 3e-4

    # Loops for TFLite Micro.
    SKETCH_OP = 1e-5  # To add one op to the rough price of a loop.
    LOOP_OP = 6e-5  # To make and price one op of a loop's body.
    LOOP_TRIAL_OP = 1e-3  # For each op of the model.

    # Loops of kernels.
    LOOP_STEP = 6e-5  # To place and time one step of a timetable.

    # CP-SAT.
    IMPORT_CPSAT = 0.6
    CPSAT_CALL = 2e-3  # However little of its deterministic time a solve takes.
    NEIGHBOURHOOD_BUFFER = 2e-7  # To choose a neighbourhood, for each buffer of the pool.
    CPSAT_VARIABLE = 4e-5  # To state one variable and its constraints.
    CPSAT_GRAPH_NODE = 5e-4  # To state one node of a lifetime graph.
    CPSAT_WORK_UNIT = 15.0  # One unit of its deterministic time, on these models.

    # Finishing a solve.
    FINISH_TENSOR = 1.4e-5
    FINISH_STEP = 1e-4  # To lower, check and explain a plan.

    # Explanations and Pareto fronts, for each tensor and op.
    QUICKEST_PLAN_ITEM = 4e-5
    FINISH_POINT_ITEM = 2e-5

    # The command line, for each buffer and command.
    END_COMMAND, SUMMARY_ITEM = 0.1, 4e-6
    WRITE_TEXT_ITEM, WRITE_PICTURE_ITEM, WRITE_PAGE_ITEM, WRITE_MODEL_ITEM = 8e-6, 2e-5, 4e-5, 2e-4
