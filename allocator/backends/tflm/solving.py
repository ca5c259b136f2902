"""The step of `solve` that chooses a model's loops, and plans its subgraphs."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from allocator.backends.tflm.loops.folding import turned
from allocator.backends.tflm.rewriter import Rewriter
from allocator.backends.tflm.selection.trials import LoopSearch
from allocator.backends.tflm.subgraphs import Callees
from allocator.base.budget import Deadline
from allocator.base.errors import InputError
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Rewrite

_CHOOSING_SHARE = 0.8
_FINAL_WORK = 1.0
"""The seconds of counted work for the plan around the loops, so that the clock does not change it either."""


class Chosen(NamedTuple):
    """A rewrite, its instance, and how to search that."""

    rewrite: Rewrite | None
    instance: Instance
    options: SolveOptions
    needs: float = 0
    """The seconds that must be left after that search, for the clock not to have changed it."""


def chosen(instance: Instance, options: SolveOptions, deadline: Deadline) -> Chosen:
    """The best rewrite found. Ctrl-C ends the choice of loops early, and stops the deadline."""
    rewriter = Rewriter(instance)
    if options.is_baseline and rewriter.least_loops is None:
        return Chosen(None, instance, options)
    callees = Callees(rewriter.model, rewriter.options, seconds=options.time_limit)
    # The model as it came goes first, so that turning its 1-D layers can only add to the choices.
    rewriters = [rewriter]
    if rewriter.may_loop and turned(rewriter.model, rewriter.options) is not rewriter.model:
        rewriters.append(Rewriter(instance, time_as_rows=True))
    if options.is_baseline or not rewriter.may_loop:
        for each in rewriters:
            with suppress(InputError):  # The instance's owner has changed it, or its input has no rows yet.
                program = each.program(each.least_loops, callees, {})
                return Chosen(program.rewrite, each.applied(program), options)
        return Chosen(None, instance, options)
    choosing = deadline.within(_CHOOSING_SHARE * deadline.remaining)
    searches = {each.time_as_rows: LoopSearch(each, callees, choosing) for each in rewriters}
    earlier = (options.warm_start and options.warm_start.rewrite) or Rewrite()
    try:
        for time_as_rows, search in searches.items():
            search.run(earlier.loops if earlier.time_as_rows == time_as_rows else None)
    except KeyboardInterrupt:
        deadline.stop()
        searches[False].is_cut_short = True
    trials = [search.best for search in searches.values() if search.best]
    if not (best := min(trials, key=lambda trial: trial.rank, default=None)):
        return Chosen(None, instance, options)
    is_kept = (
        options.warm_start
        and options.warm_start.rewrite
        and (earlier.loops, earlier.time_as_rows) == (best.program.runs, best.program.time_as_rows)
    )
    start = options.warm_start if is_kept else best.plan
    return Chosen(
        replace(best.program.rewrite, finished=not any(each.is_cut_short for each in searches.values())),
        best.instance,
        replace(options, most_work=_FINAL_WORK, explaining_share=0, warm_start=start),
        needs=0 if best.plan.status == "optimal" else _FINAL_WORK,
    )
