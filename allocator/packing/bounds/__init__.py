"""Lower bounds on one pool's size."""
