"""Lower bounds on cycles."""
