"""Says, in the user's terms, what sets a plan's peak or why there is no plan."""

from allocator.analysis.explain.no_plan import why_no_plan
from allocator.analysis.explain.peak import what_sets_peak

__all__ = ["what_sets_peak", "why_no_plan"]
