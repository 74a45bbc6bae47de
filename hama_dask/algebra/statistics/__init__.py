"""Sums, extremes and norms, of a whole matrix or of each row or column."""
