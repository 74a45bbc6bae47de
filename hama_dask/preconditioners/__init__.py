"""Preconditioners, one a file, written against ``space.py`` alone."""
