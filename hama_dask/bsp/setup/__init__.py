"""Partitioning a matrix: the search for a layout, and building the parts."""
