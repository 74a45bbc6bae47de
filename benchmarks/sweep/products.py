"""Partitioning, and the products of a partitioned matrix."""
