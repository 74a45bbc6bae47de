"""Sparse blocks: building, cutting, adding, multiplying and reordering them."""
