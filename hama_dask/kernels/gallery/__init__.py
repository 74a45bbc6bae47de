"""The rows of generated matrices."""
