"""Iterative methods, one a file, written against ``operators`` alone."""
