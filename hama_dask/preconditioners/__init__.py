"""Preconditioners, one a file, written against ``operators`` alone."""
