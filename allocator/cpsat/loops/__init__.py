"""The CP-SAT model of a loop: modulo scheduling, with routes and rotating buffers."""
