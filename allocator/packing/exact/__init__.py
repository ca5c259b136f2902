"""Branch and bound over offsets."""
