"""Sums, norms, variances and Gram matrices of blocks."""
